# A program for each peer that is installed. They share all but the peer's own file.
add_library(bench_matmul OBJECT EXCLUDE_FROM_ALL matmul_main.cpp)
target_link_libraries(bench_matmul PUBLIC tw_tune CLI11::CLI11)
target_compile_options(bench_matmul PRIVATE -O0)  # it only reads arguments and prints

find_package(dnnl 3 CONFIG QUIET)
if(dnnl_FOUND)
  add_executable(bench_conv_onednn conv_onednn.cpp)
  target_link_libraries(bench_conv_onednn PRIVATE tw_tune DNNL::dnnl)
  target_compile_options(bench_conv_onednn PRIVATE -O0)
  add_executable(bench_matmul_onednn matmul_onednn.cpp)
  target_link_libraries(bench_matmul_onednn PRIVATE bench_matmul DNNL::dnnl)
  add_executable(bench_rows_onednn rows_onednn.cpp)
  target_link_libraries(bench_rows_onednn PRIVATE tw_tune DNNL::dnnl)
  target_compile_options(bench_rows_onednn PRIVATE -O0)  # it only makes calls
  # conda-forge's oneDNN needs the newer C++ and OpenMP runtimes that lie beside it. The linker
  # does not see those; at run time they serve us too.
  foreach(program IN ITEMS bench_conv_onednn bench_matmul_onednn bench_rows_onednn)
    set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON)
    target_link_options(${program} PRIVATE
      LINKER:--allow-shlib-undefined,--disable-new-dtags,-rpath,$<TARGET_FILE_DIR:DNNL::dnnl>)
  endforeach()
else()
  message(NOTICE "Leaving out the benchmarks beside oneDNN: version 3 is not on CMAKE_PREFIX_PATH")
endif()

find_package(CUDAToolkit 12 QUIET)
if(TARGET CUDA::cublasLt)
  add_executable(bench_matmul_cublaslt matmul_cublaslt.cpp)
  target_link_libraries(bench_matmul_cublaslt PRIVATE
    bench_matmul CUDA::cublasLt CUDA::cudart_static)
else()
  message(NOTICE "Leaving out bench_matmul_cublaslt: there is no CUDA toolkit of 12 or later")
endif()

# The cost model's tools. They have no peer, so `make bench` does not run them.
if(TARGET tw_tuner)
  add_executable(gemm_picks gemm_picks.cpp)
  target_link_libraries(gemm_picks PRIVATE tw_tuner CLI11::CLI11)
  target_compile_options(gemm_picks PRIVATE -O0)
endif()
add_executable(gemm_fit gemm_fit.cpp)
target_link_libraries(gemm_fit PRIVATE tw_tune)

if(TILEWRIGHT_COMPAT)
  add_executable(bench_tensorcore_cost tensorcore_cost.cpp)
  target_link_libraries(bench_tensorcore_cost PRIVATE tensorcore_shared tilewright_shared)
endif()
