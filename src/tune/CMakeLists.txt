# Making up inputs, checking results and timing, for the command, the tests and the benchmarks.
add_library(tw_tune STATIC
  check.cpp matmul_case.cpp matmul_trial.cpp operand.cpp resources.cpp timing.cpp)
target_link_libraries(tw_tune PUBLIC tw_reference tw_internal)
