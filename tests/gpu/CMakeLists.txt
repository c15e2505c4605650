target_sources(tilewright_tests PRIVATE
  compile_test.cpp cuda_api_test.cpp disk_cache_test.cpp every_candidate_test.cpp)

find_program(TW_AMD_CLANG clang-22)
set_property(SOURCE compile_test.cpp TARGET_DIRECTORY tilewright_tests PROPERTY COMPILE_DEFINITIONS
  TW_AMD_CLANG="${TW_AMD_CLANG}" TW_KERNEL_FOLDER="${PROJECT_SOURCE_DIR}/kernels")

find_path(TW_CUDA_HEADERS cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(TW_CUDA_HEADERS)
  set_property(SOURCE cuda_api_test.cpp TARGET_DIRECTORY tilewright_tests
    PROPERTY COMPILE_OPTIONS -idirafter ${TW_CUDA_HEADERS})
endif()
