add_library(tw_compile STATIC
  attention_calls.cpp compile.cpp compilers.cpp gemm_calls.cpp known_targets.cpp model_calls.cpp
  program.cpp recorder.cpp usual_calls.cpp)
target_link_libraries(tw_compile PUBLIC tw_tune)
# Its time goes into compilers.
target_compile_options(tw_compile PRIVATE -Og)
