target_sources(tilewright_tests PRIVATE batch_axes_test.cpp numbers_test.cpp overlap_test.cpp)
