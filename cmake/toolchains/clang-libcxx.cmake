# Clang with libc++: the one that `scripts/setup.sh libcxx` unpacked, or else the system's.
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
cmake_path(SET libcxx NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/libcxx/usr/lib/llvm-22)
if(EXISTS ${libcxx})
  set(CMAKE_CXX_FLAGS_INIT "-nostdinc++ -isystem \"${libcxx}/include/c++/v1\"")
  set(CMAKE_CXX_STANDARD_LIBRARIES_INIT
    "-nostdlib++ \"${libcxx}/lib/libc++.a\" \"${libcxx}/lib/libc++abi.a\"")
else()
  set(CMAKE_CXX_FLAGS_INIT -stdlib=libc++)
endif()
