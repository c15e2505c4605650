add_library(tw_c_caller OBJECT c_caller.c)
target_include_directories(tw_c_caller PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(tw_c_caller PRIVATE "$<${TW_GNU_FLAGS}:-Wall;-Wextra;-pedantic-errors>")
set_target_properties(tw_c_caller PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

target_sources(tilewright_tests PRIVATE
  attention_test.cpp concurrency_test.cpp device_test.cpp linear_test.cpp matmul_test.cpp
  conv_test.cpp
  rows_test.cpp)
target_link_libraries(tilewright_tests PRIVATE tw_c_caller)
