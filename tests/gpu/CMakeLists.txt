target_sources(tilewright_tests PRIVATE
  compile_test.cpp cuda_api_test.cpp disk_cache_test.cpp every_candidate_test.cpp)

if(TARGET tw_compile)
  target_sources(tilewright_tests PRIVATE targets_test.cpp)
  target_link_libraries(tilewright_tests PRIVATE tw_compile)
endif()

find_path(TW_CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TW_CUDA_HEADERS)
  set_property(SOURCE cuda_api_test.cpp TARGET_DIRECTORY tilewright_tests
    PROPERTY COMPILE_OPTIONS -idirafter ${TW_CUDA_HEADERS})
endif()
