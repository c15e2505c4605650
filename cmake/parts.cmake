# How the folders of src/ are put together.

# The whole library with its C++ names in reach, for the command, the tests and the benchmarks.
add_library(tw_internal INTERFACE)
target_link_libraries(tw_internal INTERFACE tw_settings)

if(TILEWRIGHT_LTO AND NOT (CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_NAME STREQUAL Linux))
  message(FATAL_ERROR "TILEWRIGHT_LTO needs g++ on Linux.")
endif()

# tw_add_part(NAME SOURCES ... [LIBRARIES ...]) compiles a folder into the library.
function(tw_add_part name)
  cmake_parse_arguments(PART "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} OBJECT ${PART_SOURCES})
  target_link_libraries(${name} PUBLIC tw_settings ${PART_LIBRARIES})
  # The static library hides our names with objcopy, which can do that neither in link-time
  # bytecode nor to a GNU unique symbol. Only with TILEWRIGHT_LTO does its link compile bytecode.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  if(TILEWRIGHT_LTO)
    target_compile_options(${name} PRIVATE -flto=auto)
    target_link_options(${name} INTERFACE -flto=auto -fno-gnu-unique)
    # The code of one instruction set must not move into a caller that any processor runs.
    list(FILTER PART_SOURCES INCLUDE REGEX "^isa/")
    set_property(SOURCE ${PART_SOURCES} PROPERTY COMPILE_FLAGS -fno-lto)
  else()
    target_compile_options(${name} PRIVATE $<${TW_GNU_FLAGS}:-fno-lto>)
  endif()
  target_compile_definitions(${name} PRIVATE $<$<PLATFORM_ID:Windows>:TW_BUILDING_LIBRARY>)
  target_link_libraries(tw_internal INTERFACE ${name} $<TARGET_OBJECTS:${name}>)
  set_property(GLOBAL APPEND PROPERTY TW_PARTS ${name})
endfunction()
