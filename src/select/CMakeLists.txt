tw_add_part(tw_select
  SOURCES attention_pick.cpp config_text.cpp conv_pick.cpp gemm_cost.cpp gemm_pick.cpp gemm_rules.cpp gemm_shape.cpp
  gpu_target.cpp row_pick.cpp
  linear_pick.cpp matmul_key.cpp tuned_matmul.cpp tuned_picks.cpp)
