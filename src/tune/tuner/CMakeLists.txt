add_library(tw_tuner STATIC
  # Reading problems
  bench_line.cpp blas_problem.cpp job.cpp log_reader.cpp logged_problem.cpp tensile_config.cpp
  tensile_forks.cpp tensile_sizes.cpp tensile_type.cpp yaml.cpp
  # Searching
  candidates.cpp journal.cpp search.cpp testbed.cpp tuner.cpp worker.cpp
  # What comes of it
  kernel_files.cpp outputs.cpp rebuild.cpp report.cpp)
target_link_libraries(tw_tuner PUBLIC tw_compile tw_tune PRIVATE tw_yaml)
target_compile_definitions(tw_tuner INTERFACE TW_HAS_TUNER)
# Its time goes into compilers and kernels.
target_compile_options(tw_tuner PRIVATE -Og)
