target_sources(tilewright_tests PRIVATE
  attention_loops_test.cpp kernel_choice_test.cpp linear_kernels_test.cpp loops_test.cpp
  threads_test.cpp)

# One test loads a second copy of the library into a forked child.
add_dependencies(tilewright_tests tilewright_shared)
target_compile_definitions(tilewright_tests PRIVATE
  TW_SHARED_LIBRARY="$<TARGET_FILE:tilewright_shared>")
target_link_libraries(tilewright_tests PRIVATE ${CMAKE_DL_LIBS})
