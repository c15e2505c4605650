# One GoogleTest program. Each folder below adds its files with target_sources(tilewright_tests ...).
add_executable(tilewright_tests)
target_include_directories(tilewright_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tilewright_tests PRIVATE tw_tune GTest::gmock GTest::gtest_main)
# The tests spend their time in the library, and compile much faster at this level.
target_compile_options(tilewright_tests PRIVATE -Og)
add_test(NAME tilewright_tests COMMAND tilewright_tests --gtest_brief=1)

add_subdirectory(api)
add_subdirectory(conformance)
add_subdirectory(core)
add_subdirectory(tune)
if(TARGET tilewright_cli)
  add_subdirectory(cli)
endif()
add_subdirectory(select)
if(TILEWRIGHT_GPU)
  add_subdirectory(gpu)
endif()
