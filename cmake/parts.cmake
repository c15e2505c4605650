# How the folders of src/ are put together.

# The whole library with its C++ names in reach, for the command, the tests and the benchmarks.
add_library(tw_internal INTERFACE)
target_link_libraries(tw_internal INTERFACE tw_settings)

# tw_add_part(NAME SOURCES ... [LIBRARIES ...]) compiles a folder into the library.
function(tw_add_part name)
  cmake_parse_arguments(PART "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_library(${name} OBJECT ${PART_SOURCES})
  target_link_libraries(${name} PUBLIC tw_settings ${PART_LIBRARIES})
  # The static library hides our names with objcopy, which can do that neither in link-time
  # bytecode nor to a GNU unique symbol.
  target_compile_options(${name} PRIVATE
    $<${TW_GNU_FLAGS}:-fno-lto> $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  target_compile_definitions(${name} PRIVATE $<$<PLATFORM_ID:Windows>:TW_BUILDING_LIBRARY>)
  target_link_libraries(tw_internal INTERFACE ${name} $<TARGET_OBJECTS:${name}>)
  set_property(GLOBAL APPEND PROPERTY TW_PARTS ${name})
endfunction()
