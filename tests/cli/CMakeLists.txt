add_library(tw_wrong_erfc MODULE wrong_erfc.c)

add_library(tw_cli_tests OBJECT cli_test.cpp)
target_link_libraries(tw_cli_tests PRIVATE tw_tune GTest::gmock)
target_compile_options(tw_cli_tests PRIVATE -Og)
target_compile_definitions(tw_cli_tests PRIVATE
  TW_COMMAND="$<TARGET_FILE:tilewright_cli>" TW_WRONG_ERFC="$<TARGET_FILE:tw_wrong_erfc>")
target_link_libraries(tilewright_tests PRIVATE tw_cli_tests)
add_dependencies(tilewright_tests tilewright_cli tw_wrong_erfc)
