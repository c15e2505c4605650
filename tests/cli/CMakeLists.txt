add_library(tw_cli_tests OBJECT cli_test.cpp)
target_include_directories(tw_cli_tests PRIVATE ..)
target_link_libraries(tw_cli_tests PRIVATE tw_tune GTest::gmock)
target_compile_options(tw_cli_tests PRIVATE $<${TW_GNU_FLAGS}:-Og>)
target_link_libraries(tilewright_tests PRIVATE tw_cli_tests)
add_dependencies(tilewright_tests tilewright_cli)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT CMAKE_CROSSCOMPILING)
  add_library(tw_wrong_erfc MODULE wrong_erfc.c)
  add_dependencies(tilewright_tests tw_wrong_erfc)
  set(wrong_erfc $<TARGET_FILE:tw_wrong_erfc>)
endif()
# A program in Wine starts another by itself.
if(NOT WIN32)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
endif()
target_compile_definitions(tw_cli_tests PRIVATE TW_COMMAND="$<TARGET_FILE:tilewright_cli>"
  TW_EMULATOR="${emulator}" TW_WRONG_ERFC="${wrong_erfc}")
