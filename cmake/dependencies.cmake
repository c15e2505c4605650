# Every library that the project uses: the system's if it has one, else a download, so that a user
# needs no root. The downloads are Debian 12's versions, which are the oldest that must do.
#
# Nothing that we install needs them to run: PCRE2 and yaml-cpp are linked in, and of the rest,
# GoogleTest aside, we use the headers alone; Gloo and hiredis load on first use. What goes into our
# binaries or the wheel has its licence in THIRD_PARTY_NOTICES.
include(FetchContent)

# Downloads an archive, and sets `source` to its folder. Only with BUILD are its targets added.
function(tw_download name url sha256)
  cmake_parse_arguments(DOWNLOAD "BUILD" "" "" ${ARGN})
  if(NOT DOWNLOAD_BUILD)
    set(no_targets SOURCE_SUBDIR no-such-folder)
  endif()
  string(TOUPPER FETCHCONTENT_SOURCE_DIR_TW_${name} override)
  if(NOT ${override})
    message(STATUS "The system has no ${name}: downloading it. Offline, set ${override}.")
  endif()
  FetchContent_Declare(tw_${name} URL ${url} URL_HASH SHA256=${sha256} ${no_targets})
  FetchContent_MakeAvailable(tw_${name})
  set(source ${tw_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Makes a target of the headers in `folder`. Further arguments are their compile definitions.
function(tw_add_headers target folder)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder})
  target_compile_definitions(${target} INTERFACE ${ARGN})
endfunction()

# A source tree in this folder, such as `fmt`, stands in for both the system's and the download.
set(TILEWRIGHT_SOURCES "" CACHE PATH "A folder of the libraries' source trees")
if(TILEWRIGHT_SOURCES)
  file(GLOB trees RELATIVE ${TILEWRIGHT_SOURCES} ${TILEWRIGHT_SOURCES}/*)
  foreach(tree IN LISTS trees)
    string(TOUPPER ${tree} name)
    set(FETCHCONTENT_SOURCE_DIR_TW_${name} ${TILEWRIGHT_SOURCES}/${tree})
  endforeach()
endif()

if(TILEWRIGHT_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(FATAL_ERROR "The compiler has no OpenMP: install it, or set TILEWRIGHT_OPENMP=OFF.")
  endif()
endif()
find_package(Threads REQUIRED)

# A parent project may have made the targets with upstream names already.
if(NOT TARGET fmt::fmt-header-only AND NOT FETCHCONTENT_SOURCE_DIR_TW_FMT)
  find_package(fmt 9 QUIET)
endif()
if(NOT TARGET fmt::fmt-header-only)
  tw_download(fmt https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
    5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
  tw_add_headers(fmt::fmt-header-only ${source}/include FMT_HEADER_ONLY=1)
endif()

if(NOT FETCHCONTENT_SOURCE_DIR_TW_HIGHWAY)
  find_package(hwy 1.0.3 QUIET)
endif()
if(hwy_FOUND)
  get_target_property(source hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
else()
  tw_download(highway https://github.com/google/highway/archive/refs/tags/1.0.3.tar.gz
    566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e)
endif()
# Highway's debug assertions would call into its library.
tw_add_headers(tw_highway "${source}" HWY_IS_DEBUG_BUILD=0)

find_path(TILEWRIGHT_XXHASH_INCLUDE_DIR xxhash.h)
if(TILEWRIGHT_XXHASH_INCLUDE_DIR AND NOT FETCHCONTENT_SOURCE_DIR_TW_XXHASH)
  set(source ${TILEWRIGHT_XXHASH_INCLUDE_DIR})
else()
  tw_download(xxhash https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz
    3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)
endif()
tw_add_headers(tw_xxhash ${source} XXH_INLINE_ALL)

if(NOT TARGET nlohmann_json::nlohmann_json AND NOT FETCHCONTENT_SOURCE_DIR_TW_JSON)
  find_package(nlohmann_json 3.11 QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  tw_download(json https://github.com/nlohmann/json/releases/download/v3.11.2/json.tar.xz
    8c4b26bf4b422252e13f332bc5e388ec0ab5c3443d24399acb675e68278d341f)
  tw_add_headers(nlohmann_json::nlohmann_json ${source}/include)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/pcre2.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/gloo.cmake)

if((TILEWRIGHT_CLI OR TILEWRIGHT_BENCH) AND NOT TARGET CLI11::CLI11)
  if(NOT FETCHCONTENT_SOURCE_DIR_TW_CLI11)
    find_package(CLI11 2.1 QUIET)
  endif()
  if(NOT CLI11_FOUND)
    tw_download(cli11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz
      26291377e892ba0e5b4972cdfd4a2ab3bf53af8dac1f4ea8fe0d1376b625c8cb)
    tw_add_headers(CLI11::CLI11 ${source}/include)
  endif()
endif()

# Debian's archive is not position-independent, so only programs can link it.
if(TILEWRIGHT_TUNER)
  find_path(TILEWRIGHT_YAML_INCLUDE_DIR yaml-cpp/depthguard.h)  # which came with 0.7
  find_library(TILEWRIGHT_YAML_ARCHIVE libyaml-cpp.a)
  if(TILEWRIGHT_YAML_INCLUDE_DIR AND TILEWRIGHT_YAML_ARCHIVE
      AND NOT FETCHCONTENT_SOURCE_DIR_TW_YAML)
    tw_add_headers(tw_yaml ${TILEWRIGHT_YAML_INCLUDE_DIR})
    target_link_libraries(tw_yaml INTERFACE ${TILEWRIGHT_YAML_ARCHIVE})
  else()
    tw_download(yaml https://github.com/jbeder/yaml-cpp/archive/refs/tags/yaml-cpp-0.7.0.tar.gz
      43e6a9fcb146ad871515f0d0873947e5d497a1c9c60c58cb102a97b47208b7c3)
    file(GLOB files ${source}/src/*.cpp)
    add_library(tw_yaml STATIC ${files})
    target_include_directories(tw_yaml SYSTEM PUBLIC ${source}/include)
    # That version leaves out an include which newer compilers need.
    target_compile_options(tw_yaml PRIVATE -w -O1 -include cstdint)
  endif()
endif()

if(TILEWRIGHT_TESTS AND NOT TARGET GTest::gmock)
  if(NOT FETCHCONTENT_SOURCE_DIR_TW_GOOGLETEST)
    find_package(GTest 1.12 CONFIG QUIET)
  endif()
  if(NOT GTest_FOUND)
    set(INSTALL_GTEST OFF)
    set(gtest_force_shared_crt ON CACHE BOOL "Use the C library that MSVC gives our code")
    tw_download(googletest
      https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz
      81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2 BUILD)
    target_compile_options(gtest PRIVATE -w)
  endif()
endif()
