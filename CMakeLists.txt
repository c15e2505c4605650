cmake_minimum_required(VERSION 3.24)

# The header is the one place that states the version.
file(READ include/tilewright/base.h base_header)
string(REGEX MATCH "MAJOR ([0-9]+)\n[^\n]*MINOR ([0-9]+)\n[^\n]*PATCH ([0-9]+)" _ "${base_header}")
project(tilewright VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3} LANGUAGES C CXX)

include(CMakeDependentOption)
cmake_dependent_option(TILEWRIGHT_GPU "Build the GPU back end (needs no GPU toolkit)" ON
  "NOT WIN32" OFF)
cmake_dependent_option(TILEWRIGHT_OPENMP "Take threads from OpenMP, as PyTorch does" ON
  "CMAKE_SYSTEM_NAME STREQUAL Linux" OFF)
option(TILEWRIGHT_CLI "Build the tilewright command" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(TILEWRIGHT_SIM "Build the AMD GPU simulator" ON
  "TILEWRIGHT_CLI;CMAKE_SYSTEM_NAME STREQUAL Linux" OFF)
cmake_dependent_option(TILEWRIGHT_TUNER "Build the command's tuner" ON
  "TILEWRIGHT_CLI;TILEWRIGHT_GPU" OFF)
option(TILEWRIGHT_INSTALL "Install the C libraries, their headers and the command"
  ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_LTO "Optimise the library at link time, with g++ on Linux" OFF)
option(TILEWRIGHT_TESTS "Build the tests" OFF)
option(TILEWRIGHT_FUZZ "Build the tests' fuzzers, which take Clang and a sanitizer" OFF)
option(TILEWRIGHT_BENCH "Build the benchmarks against other libraries" OFF)
option(TILEWRIGHT_COMPAT "Build libtensorcore, which serves tensorcore's C interface" OFF)
option(TILEWRIGHT_PYTHON "Build the Python module" OFF)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/parts.cmake)

add_subdirectory(src/os)
add_subdirectory(src/core)
add_subdirectory(src/select)
add_subdirectory(src/cpu)
add_subdirectory(src/gpu)
add_subdirectory(src/api)
add_subdirectory(src/model)
add_subdirectory(src/dist)
include(cmake/libraries.cmake)

# Compiled only for the programs that link them.
add_subdirectory(src/reference EXCLUDE_FROM_ALL)
add_subdirectory(src/tune EXCLUDE_FROM_ALL)

if(TILEWRIGHT_SIM)
  add_subdirectory(sim)
endif()
if(TILEWRIGHT_CLI)
  add_subdirectory(cli)
endif()
# A wheel holds only what python/ installs.
if(TILEWRIGHT_INSTALL AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()
if(TILEWRIGHT_COMPAT)
  add_subdirectory(compat)
endif()
if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(tests/install)
  endif()
endif()
if(TILEWRIGHT_BENCH)
  add_subdirectory(bench)
endif()
