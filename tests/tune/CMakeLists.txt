target_sources(tilewright_tests PRIVATE
  attention_check_test.cpp check_test.cpp linear_check_test.cpp timing_test.cpp)
