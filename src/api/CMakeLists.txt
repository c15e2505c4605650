tw_add_part(tw_api SOURCES
  attention.cpp attention_check.cpp boundary.cpp device.cpp linear.cpp matmul.cpp
  matmul_coding.cpp matmul_complex.cpp matmul_options.cpp matmul_product.cpp
  block_linear.cpp conv.cpp weights.cpp
  operands.cpp quantize_rows.cpp sample.cpp
  adamw.cpp cross_entropy.cpp gradient_norm.cpp rope.cpp row_call.cpp rows.cpp tensor.cpp)
target_compile_definitions(tw_api PRIVATE TW_VERSION_TEXT="${PROJECT_VERSION}")
