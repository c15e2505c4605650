target_sources(tilewright_tests PRIVATE
  attention_check_test.cpp check_test.cpp linear_check_test.cpp timing_test.cpp)

if(TILEWRIGHT_TUNER)
  target_sources(tilewright_tests PRIVATE tuner_test.cpp)
  target_link_libraries(tilewright_tests PRIVATE tw_tuner)
endif()
