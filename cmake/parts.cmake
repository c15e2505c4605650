# How the folders of src/ are compiled and put together.

# The settings of all our C++.
add_library(tw_settings INTERFACE)
target_compile_features(tw_settings INTERFACE cxx_std_20)
target_compile_options(tw_settings INTERFACE -Wall -Wextra -Wshadow -Wno-unknown-pragmas)
target_include_directories(tw_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tw_settings INTERFACE fmt::fmt-header-only)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The whole library with its C++ names in reach, for the command, the tests and the benchmarks.
add_library(tw_internal INTERFACE)
target_link_libraries(tw_internal INTERFACE tw_settings)

# tw_add_part(NAME SOURCES ... [LIBRARIES ...]) compiles a folder into the library.
function(tw_add_part name)
  cmake_parse_arguments(PART "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} OBJECT ${PART_SOURCES})
  target_link_libraries(${name} PUBLIC tw_settings ${PART_LIBRARIES})
  target_link_libraries(tw_internal INTERFACE ${name} $<TARGET_OBJECTS:${name}>)
  set_property(GLOBAL APPEND PROPERTY TW_PARTS ${name})
endfunction()
