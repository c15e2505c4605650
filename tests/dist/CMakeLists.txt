# The rest of this folder's tests are in Python, where processes are easier to start and kill.
target_sources(tilewright_tests PRIVATE c_api_test.cpp turn_test.cpp)
