if(NOT TILEWRIGHT_GPU)
  tw_add_part(tw_gpu SOURCES absent.cpp)
  return()
endif()

set(kernel_folder ${PROJECT_SOURCE_DIR}/kernels)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_kernels.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)
file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS ${kernel_folder}/*.h)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${kernel_folder} -DOUTPUT=${embedded} -P ${embed_script}
  DEPENDS ${kernel_headers} ${embed_script}
  VERBATIM)

tw_add_part(tw_gpu
  SOURCES attention.cpp attention_backward.cpp attention_kernels.cpp attention_launch.cpp
          backend.cpp cuda_api.cpp cuda_gpu.cpp disk_cache.cpp driver_api.cpp driver_gpu.cpp gpu.cpp
          hip_gpu.cpp kernel_source.cpp matmul.cpp matmul_kernels.cpp nvrtc.cpp operand.cpp
          relayout.cpp row_kernels.cpp row_lists.cpp rows.cpp
          runtime_compiler.cpp sample.cpp shared_library.cpp ${embedded}
          matmul_operand.cpp matmul_pass.cpp matmul_recipe.cpp
          conv.cpp conv_depthwise.cpp conv_tensors.cpp conv_pointwise.cpp conv_slices.cpp conv_windows.cpp
          edited_kernel.cpp linear.cpp linear_kernels.cpp weights.cpp block_linear.cpp
  LIBRARIES tw_xxhash ${CMAKE_DL_LIBS})
