"""Blackwell's layout of FP4 scales.

They lie in tiles of 4 bands of rows by 4 columns. A tile has the first row of each band, then the
second of each, and so on. A band has 32 rows for GEMM, and 16 for attention.
"""

import torch
from torch import Tensor

GROUP = 16  # elements that share a scale
GEMM_BAND = 32
ATTENTION_BAND = 16


def padded_shape(rows: int, groups: int, band: int) -> tuple[int, int]:
    return rows + -rows % (4 * band), groups + -groups % 4


def swizzle(scales: Tensor, band: int) -> Tensor:
    """Bytes [..., rows, groups] of whole tiles, as e4m3 of that shape in the tiles' order."""
    *_, rows, groups = scales.shape
    tiles = scales.view(scales.shape[:-2].numel() * rows // (4 * band), 4, band, groups // 4, 4)
    return tiles.transpose(1, 3).reshape(scales.shape).view(torch.float8_e4m3fn)


def unswizzle(scales: Tensor, rows: int, groups: int, band: int) -> Tensor:
    """The reverse, for matrices that had these sizes before they were padded."""
    all_rows, all_groups = padded_shape(rows, groups, band)
    tiles = scales.view(torch.uint8).reshape(-1, all_groups // 4, band, 4, 4)
    plain = tiles.transpose(1, 3).reshape(-1, all_rows, all_groups)
    return plain[:, :rows, :groups].view(torch.float8_e4m3fn)
