"""The interface of tf-kernel 0.1.0, served by Tilewright. See docs/migration.md."""

import tilewright.torch as common_ops
from tf_kernel.block_sparse_attn import (
    block_sparse_attn_func,
    block_streaming_attn_func,
    token_streaming_attn_func,
)
from tf_kernel.elementwise import (
    FusedSetKVBufferArg,
    apply_rope_with_cos_sin_cache_inplace,
    copy_to_gpu_no_ce,
    downcast_fp8,
    fused_add_rmsnorm,
    gelu_and_mul,
    gelu_tanh_and_mul,
    gemma_rmsnorm,
    rmsnorm,
    rotary_embedding,
    silu_and_mul,
)
from tf_kernel.gemm import (
    bmm_fp8,
    cutlass_scaled_fp4_mm,
    fp8_blockwise_scaled_mm,
    fp8_scaled_mm,
    int8_scaled_mm,
    scaled_fp4_experts_quant,
    scaled_fp4_grouped_quant,
    scaled_fp4_quant,
    silu_and_mul_scaled_fp4_grouped_quant,
    tf_per_tensor_quant_fp8,
    tf_per_token_group_quant_8bit,
    tf_per_token_group_quant_fp8,
    tf_per_token_group_quant_int8,
    tf_per_token_quant_fp8,
)
from tf_kernel.memory import set_kv_buffer_kernel, weak_ref_tensor
from tf_kernel.sageattn2 import (
    sageattn,
    sageattn_qk_int8_pv_fp8_cuda,
    sageattn_qk_int8_pv_fp8_cuda_sm90,
    sageattn_qk_int8_pv_fp16_cuda,
    sageattn_qk_int8_pv_fp16_triton,
    sageattn_varlen,
)
from tf_kernel.sageattn3 import (
    blockscaled_fp4_attn,
    sageattn3_blackwell,
    scale_and_quant_fp4,
    scale_and_quant_fp4_permute,
    scale_and_quant_fp4_transpose,
)

__version__ = "0.1.0"  # of the interface
FP4_AVAILABLE = True  # on every device

__all__ = [
    "FP4_AVAILABLE",
    "FusedSetKVBufferArg",
    "apply_rope_with_cos_sin_cache_inplace",
    "block_sparse_attn_func",
    "block_streaming_attn_func",
    "blockscaled_fp4_attn",
    "bmm_fp8",
    "common_ops",
    "copy_to_gpu_no_ce",
    "cutlass_scaled_fp4_mm",
    "downcast_fp8",
    "fp8_blockwise_scaled_mm",
    "fp8_scaled_mm",
    "fused_add_rmsnorm",
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "gemma_rmsnorm",
    "int8_scaled_mm",
    "rmsnorm",
    "rotary_embedding",
    "sageattn",
    "sageattn3_blackwell",
    "sageattn_qk_int8_pv_fp8_cuda",
    "sageattn_qk_int8_pv_fp8_cuda_sm90",
    "sageattn_qk_int8_pv_fp16_cuda",
    "sageattn_qk_int8_pv_fp16_triton",
    "sageattn_varlen",
    "scale_and_quant_fp4",
    "scale_and_quant_fp4_permute",
    "scale_and_quant_fp4_transpose",
    "scaled_fp4_experts_quant",
    "scaled_fp4_grouped_quant",
    "scaled_fp4_quant",
    "set_kv_buffer_kernel",
    "silu_and_mul",
    "silu_and_mul_scaled_fp4_grouped_quant",
    "tf_per_tensor_quant_fp8",
    "tf_per_token_group_quant_8bit",
    "tf_per_token_group_quant_fp8",
    "tf_per_token_group_quant_int8",
    "tf_per_token_quant_fp8",
    "token_streaming_attn_func",
    "weak_ref_tensor",
]
