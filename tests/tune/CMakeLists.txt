target_sources(tilewright_tests PRIVATE check_test.cpp timing_test.cpp)
