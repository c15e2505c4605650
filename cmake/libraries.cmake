# The libraries that users link.
get_property(parts GLOBAL PROPERTY TW_PARTS)
add_library(tilewright_shared SHARED)
target_link_libraries(tilewright_shared PRIVATE ${parts})
target_include_directories(tilewright_shared PUBLIC ${PROJECT_SOURCE_DIR}/include)
set_target_properties(tilewright_shared PROPERTIES OUTPUT_NAME tilewright)
