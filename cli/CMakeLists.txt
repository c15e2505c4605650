add_executable(tilewright_cli
  bench.cpp bench_attention.cpp bench_conv.cpp bench_linear.cpp
  bench_matmul.cpp bench_rows.cpp chat.cpp info.cpp inspect.cpp main.cpp quantize.cpp
  run.cpp tokenize.cpp)
target_link_libraries(tilewright_cli PRIVATE tw_tune CLI11::CLI11)
set_target_properties(tilewright_cli PROPERTIES OUTPUT_NAME tilewright)
# Reading arguments is not hot, and CLI11 and the JSON library take long to optimise.
target_compile_options(tilewright_cli PRIVATE $<${TW_GNU_FLAGS}:-O1>)

if(TILEWRIGHT_TUNER)
  target_sources(tilewright_cli PRIVATE compile.cpp tune.cpp)
  target_link_libraries(tilewright_cli PRIVATE tw_tuner)
endif()

if(TILEWRIGHT_SIM)
  target_sources(tilewright_cli PRIVATE child_process.cpp sim.cpp)
  target_include_directories(tilewright_cli PRIVATE ${PROJECT_SOURCE_DIR}/sim)
  target_compile_definitions(tilewright_cli PRIVATE TW_HAS_SIM)
  add_dependencies(tilewright_cli tilewright_sim)
endif()
