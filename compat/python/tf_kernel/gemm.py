"""Scaled products of 8-bit matrices, and their quantisers. A scale multiplies back to the value."""

from typing import Any

import torch
from torch import Tensor

import tilewright as tw
from tf_kernel._fp4 import cutlass_scaled_fp4_mm as cutlass_scaled_fp4_mm
from tf_kernel._fp4 import scaled_fp4_experts_quant as scaled_fp4_experts_quant
from tf_kernel._fp4 import scaled_fp4_grouped_quant as scaled_fp4_grouped_quant
from tf_kernel._fp4 import scaled_fp4_quant as scaled_fp4_quant
from tf_kernel._fp4 import (
    silu_and_mul_scaled_fp4_grouped_quant as silu_and_mul_scaled_fp4_grouped_quant,
)
from tf_kernel.elementwise import _halves
from tf_kernel.utils import _coded_type, _forward_only

_BLOCK = 128


@_forward_only
def fp8_scaled_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    scales_a: Tensor,
    scales_b: Tensor,
    out_dtype: torch.dtype,
    bias: Tensor | None = None,
) -> Tensor:
    """Returns [M, K] @ [K, N] + bias, with a scale for each row of a and each column of b."""
    rows, columns = scales_a.flatten(), scales_b.flatten()
    return tw.matmul(mat_a, mat_b, bias, out_dtype=out_dtype, scale_a=rows, scale_b=columns)


int8_scaled_mm = fp8_scaled_mm


@_forward_only
def fp8_blockwise_scaled_mm(
    mat_a: Tensor, mat_b: Tensor, scales_a: Tensor, scales_b: Tensor, out_dtype: torch.dtype
) -> Tensor:
    """The same, with a scale for each 1 x 128 block of a and each 128 x 128 block of b."""
    # The library would take another shape for blocks of another size.
    (rows, depth), columns = mat_a.shape, mat_b.shape[1]
    down, across = -(-depth // _BLOCK), -(-columns // _BLOCK)
    if scales_a.shape != (rows, down) or scales_b.shape != (down, across):
        raise ValueError(
            f"the scales have shapes {list(scales_a.shape)} and {list(scales_b.shape)}; "
            f"expected {[rows, down]} and {[down, across]}"
        )
    return tw.matmul(mat_a, mat_b, out_dtype=out_dtype, scale_a=scales_a, scale_b=scales_b)


@_forward_only
def bmm_fp8(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    dtype: torch.dtype,
    out: Tensor | None = None,
) -> Tensor:
    """Returns [batch, M, K] @ [batch, K, N], with one scale for each operand."""
    scale_a, scale_b = _scalar(A_scale), _scalar(B_scale)
    return tw.matmul(A, B, out=out, out_dtype=dtype, scale_a=scale_a, scale_b=scale_b)


def _scalar(scale: Tensor) -> Tensor:
    return scale.view(()) if scale.dim() else scale


@_forward_only
def tf_per_tensor_quant_fp8(
    input: Tensor, output_q: Tensor, output_s: Tensor, is_static: bool
) -> None:
    """Quantises with one scale, which is read from output_s if `is_static`, else written there."""
    scale: dict[str, Any] = {"tensor_scale" if is_static else "tensor_scale_out": output_s}
    tw.quantize_rows(input, _coded_type(output_q), "tensor", out=output_q, **scale)


@_forward_only
def tf_per_token_quant_fp8(input: Tensor, output_q: Tensor, output_s: Tensor) -> None:
    """Quantises with a scale for each row."""
    scales = output_s if output_s.dim() == input.dim() else output_s.view(*input.shape[:-1], 1)
    tw.quantize_rows(input, _coded_type(output_q), out=output_q, scales_out=scales)


@_forward_only
def tf_per_token_group_quant_8bit(
    input: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    eps: float,
    fp8_min: float,
    fp8_max: float,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    masked_m: Tensor | None = None,
    enable_v2: bool | None = None,
) -> None:
    """Quantises to output_q's type, with a scale of max(peak, eps) / fp8_max for each group.

    With `scale_ue8m0` a scale is rounded up to a power of two, and an int32 output_s takes the
    exponents of four groups in each element. `masked_m` counts the rows of each matrix of a batch.
    One kernel has all the options, whatever `enable_v2` is.
    """
    x, up = _halves(input) if fuse_silu_and_mul else (input, None)
    is_packed = scale_ue8m0 and output_s.dtype == torch.int32
    scales = output_s
    if is_packed:
        # No strides describe the bytes of a column-major int32, so they go through a copy.
        words = output_s.new_empty(output_s.shape).copy_(output_s)
        groups = -(-x.shape[-1] // group_size)
        words.view(torch.uint8)[..., groups:] = 0
        scales = words.view(torch.uint8)[..., :groups]
    if scales.dim() != x.dim():
        scales = scales.view(*x.shape[:-1], -1)
    tw.quantize_rows(
        x,
        _coded_type(output_q),
        "row" if group_size == x.shape[-1] else group_size,
        scale_dtype="float8_e8m0fnu" if is_packed else None,
        rounding="power_of_two" if scale_ue8m0 else None,
        least_peak=eps,
        limits=(fp8_min, fp8_max),
        activation="silu" if fuse_silu_and_mul else None,
        up=up,
        row_counts=masked_m,
        out=output_q,
        scales_out=scales,
    )
    if is_packed:
        output_s.copy_(words)


tf_per_token_group_quant_fp8 = tf_per_token_group_quant_8bit
tf_per_token_group_quant_int8 = tf_per_token_group_quant_8bit
