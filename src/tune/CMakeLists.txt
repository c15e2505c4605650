# Making up inputs, checking results and timing, for the command, the tests and the benchmarks.
add_library(tw_tune STATIC
  attention_case.cpp
  attention_check.cpp
  attention_inputs.cpp
  attention_measurement.cpp
  attention_tolerance.cpp
  attention_trial.cpp
  check.cpp
  conv_case.cpp
  conv_measurement.cpp
  conv_trial.cpp
  linear_case.cpp
  linear_measurement.cpp
  linear_oracle.cpp
  linear_trial.cpp
  matmul_case.cpp
  matmul_measurement.cpp
  matmul_tolerance.cpp matmul_trial.cpp
  operand.cpp
  random_weights.cpp
  resources.cpp
  result.cpp
  row_ops.cpp
  row_trial.cpp
  text.cpp
  timing.cpp)
target_link_libraries(tw_tune PUBLIC tw_reference tw_internal nlohmann_json::nlohmann_json)
set_target_properties(tw_tune PROPERTIES EXCLUDE_FROM_ALL ON)

if(TILEWRIGHT_TUNER)
  add_subdirectory(compile)
  add_subdirectory(tuner)
endif()
