target_sources(tilewright_tests PRIVATE c_api_test.cpp conversation_test.cpp)
