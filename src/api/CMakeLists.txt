tw_add_part(tw_api SOURCES boundary.cpp device.cpp matmul.cpp tensor.cpp)
target_compile_definitions(tw_api PRIVATE TW_VERSION_TEXT="${PROJECT_VERSION}")
