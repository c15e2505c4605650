"""NVFP4: two elements to a byte, an e4m3 scale for each 16, and a multiplier for the tensor."""

import os
from typing import Any

import torch
from torch import Tensor

import tilewright as tw
from tf_kernel._swizzle import GEMM_BAND, GROUP, padded_shape, swizzle, unswizzle
from tf_kernel.elementwise import _halves
from tf_kernel.utils import _forward_only

PAIRS = "float4_e2m1fn_x2"


def quantize(x: Tensor, multiplier: Tensor, band: int, **options: Any) -> tuple[Tensor, Tensor]:
    """Bytes of elements and of scales. The scales are padded with zeros to whole tiles."""
    *batch, rows, columns = x.shape
    if columns % GROUP:
        raise ValueError(f"rows have {columns} elements; expected a multiple of {GROUP}")
    groups = columns // GROUP
    coded = x.new_empty((*batch, rows, columns // 2), dtype=torch.uint8)
    scales = x.new_zeros((*batch, *padded_shape(rows, groups, band)), dtype=torch.uint8)
    used = scales[..., :rows, :groups]
    tw.quantize_rows(x, "nvfp4", global_scale=multiplier, out=coded, scales_out=used, **options)
    return coded, scales


@_forward_only
def scaled_fp4_quant(input: Tensor, input_global_scale: Tensor) -> tuple[Tensor, Tensor]:
    """Returns uint8 [M, K / 2], and swizzled scales. Leading axes are merged into M."""
    rows = input.reshape(-1, input.shape[-1])
    coded, scales = quantize(rows, input_global_scale, GEMM_BAND)
    return coded, swizzle(scales, GEMM_BAND)


@_forward_only
def cutlass_scaled_fp4_mm(
    a: Tensor,
    b: Tensor,
    block_scale_a: Tensor,
    block_scale_b: Tensor,
    alpha: Tensor,
    out_dtype: torch.dtype,
) -> Tensor:
    """Returns alpha * a @ b.T, for two results of scaled_fp4_quant()."""
    groups = 2 * a.shape[1] // GROUP
    return tw.matmul(
        a,
        b.T,
        out_dtype=out_dtype,
        a_dtype=PAIRS,
        b_dtype=PAIRS,
        scale_a=unswizzle(block_scale_a, len(a), groups, GEMM_BAND)[0],
        scale_b=unswizzle(block_scale_b, len(b), groups, GEMM_BAND)[0].T,
        scale=alpha,
    )


def _grouped(x: Tensor, multipliers: Tensor, mask: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
    coded, scales = quantize(x, multipliers.view(-1, 1, 1), GEMM_BAND, row_counts=mask, **options)
    count, rows, groups = scales.shape
    tiles = swizzle(scales, GEMM_BAND).view(count, rows // 128, groups // 4, GEMM_BAND, 4, 4)
    return coded.permute(1, 2, 0), tiles.permute(3, 4, 1, 5, 2, 0)


@_forward_only
def scaled_fp4_grouped_quant(
    input_tensor: Tensor, input_global_scale: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Quantises the first mask[l] rows of each matrix of [L, M, K].

    Returns views with L last: [M, K / 2, L], and scales as [32, 4, M / 128, 4, K / 64, L].
    """
    return _grouped(input_tensor, input_global_scale, mask)


@_forward_only
def silu_and_mul_scaled_fp4_grouped_quant(
    input_tensor: Tensor, input_global_scale: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """The same, of silu_and_mul() of [L, M, 2K]."""
    gate, up = _halves(input_tensor)
    return _grouped(gate, input_global_scale, mask, activation="silu", up=up)


@_forward_only
def scaled_fp4_experts_quant(
    input_tensor: Tensor,
    input_global_scale: Tensor,
    expert_offsets: Tensor,
    blockscale_offsets: Tensor,
    topk: int,
    expert_map: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Quantises rows that are sorted by expert, each with its expert's multiplier.

    An expert's scales start at its row of blockscale_offsets, a multiple of 128. Scales of no row
    are undefined.
    """
    if expert_map is not None:
        raise NotImplementedError("expert_map is given; expected None, and rows sorted by expert")
    count = len(input_tensor)
    capacity = int(os.environ.get("MODELOPT_MAX_TOKENS_PER_EXPERT", "65536")) * topk
    if count > capacity:
        raise ValueError(f"{count} rows exceed MODELOPT_MAX_TOKENS_PER_EXPERT * topk = {capacity}")
    rows = torch.arange(count, dtype=expert_offsets.dtype, device=expert_offsets.device)
    experts = torch.searchsorted(expert_offsets[1:-1], rows, right=True)
    coded, scales = quantize(input_tensor, input_global_scale[experts, None], GEMM_BAND)

    places = rows + (blockscale_offsets - expert_offsets)[experts]
    groups = scales.shape[1]
    result = scales.new_empty(padded_shape(capacity, groups, GEMM_BAND))
    tiles = result.view(-1, groups // 4, GEMM_BAND, 4, 4).transpose(1, 3)
    by_tile = scales[:count].unflatten(1, (-1, 4))
    tiles[places // (4 * GEMM_BAND), places // GEMM_BAND % 4, places % GEMM_BAND] = by_tile
    return coded, result.view(torch.float8_e4m3fn)
