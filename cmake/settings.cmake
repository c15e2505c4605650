# How all our C++ is compiled. These variables end with our directory, so a parent project that
# adds it keeps its own.

# With no build type, CMake would leave the kernels unoptimised.
get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(NOT CMAKE_BUILD_TYPE AND NOT is_multi_config)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
  else()
    string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# For a flag in the style of GCC and Clang: $<${TW_GNU_FLAGS}:-O1>.
if(MSVC)
  set(TW_GNU_FLAGS 0)
  # Sources are UTF-8 and standard C++. GCC's pragmas and attributes in them are only hints.
  add_compile_options(/utf-8 /permissive- /bigobj /wd4068 /wd5030
    $<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor> $<$<CXX_COMPILER_ID:MSVC>:/Zc:__cplusplus>)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  set(TW_GNU_FLAGS 1)
endif()
if(MINGW)
  # Windows has none of this compiler's run-time libraries.
  add_link_options(-static)
  # GCC cannot align this system's stack for AVX, but spills as if it had.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
endif()

add_library(tw_settings INTERFACE)
target_compile_options(tw_settings INTERFACE
  "$<${TW_GNU_FLAGS}:-Wall;-Wextra;-Wshadow;-Wno-unknown-pragmas>")
target_include_directories(tw_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tw_settings INTERFACE fmt::fmt-header-only)
