"""SageAttention 3's calls, with no need of FP4 hardware. Causal masks align bottom-right."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
from tf_kernel import _fp4
from tf_kernel._swizzle import ATTENTION_BAND, GROUP, swizzle, unswizzle
from tf_kernel.sageattn2 import _check_tuning
from tf_kernel.utils import _forward_only, _without_autocast

_TILE = 4 * ATTENTION_BAND  # a tile of scales covers this many rows, and as many columns
_MEAN_ROWS = 128  # queries that share a row of delta_s


@_forward_only
@_without_autocast
def sageattn3_blackwell(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    per_block_mean: bool = True,
    **kwargs: Any,
) -> Tensor:
    """Attention on [B, H, S, D], with 8-bit products where they are faster. k is not changed."""
    scale = kwargs.pop("sm_scale", None)
    _check_tuning({**kwargs, "per_block_mean": per_block_mean})
    out: Tensor = tw.attention(q, k, v, is_causal, None, scale, "8bit", mask=attn_mask).contiguous()
    return out


@_forward_only
@_without_autocast
def preprocess_qkv(
    q: Tensor, k: Tensor, v: Tensor, per_block_mean: bool = True
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Centres q and k, and pads all three to whole blocks, for the quantisers.

    The fourth result is delta_s: what the queries' means add to the dot products.
    """
    k = k - k.mean(2, keepdim=True)
    q, k, v = (functional.pad(x, (0, 0, 0, -x.shape[2] % _MEAN_ROWS)) for x in (q, k, v))
    blocks = q.unflatten(2, (-1, _MEAN_ROWS if per_block_mean else q.shape[2]))
    means = blocks.mean(3, keepdim=True)
    delta_s = tw.matmul(means.squeeze(3), k.mT, out_dtype=torch.float32)
    return (blocks - means).flatten(2, 3), k, v, delta_s


def _require_tiles(x: Tensor) -> None:
    if x.dim() != 4 or x.shape[2] % _TILE or x.shape[3] % _TILE:
        raise ValueError(f"x has shape {list(x.shape)}; expected [B, H, {_TILE}n, {_TILE}m]")


def _permute(x: Tensor) -> Tensor:
    """Transposes the 4 x 4 pairs of each 32 tokens. It is its own inverse."""
    return torch.unflatten(x, 2, (-1, 4, 4, 2)).transpose(3, 4).flatten(2, 5)


@_forward_only
def scale_and_quant_fp4(x: Tensor) -> tuple[Tensor, Tensor]:
    """For [B, H, S, D], returns uint8 [B, H, S, D / 2] and swizzled scales [B, H, S, D / 16]."""
    _require_tiles(x)
    coded, scales = _fp4.quantize(x, x.new_ones((), dtype=torch.float32), ATTENTION_BAND)
    return coded, swizzle(scales, ATTENTION_BAND)


def scale_and_quant_fp4_permute(x: Tensor) -> tuple[Tensor, Tensor]:
    """The same, with the tokens in the order in which blockscaled_fp4_attn() takes its keys."""
    _require_tiles(x)
    return scale_and_quant_fp4(_permute(x))


def scale_and_quant_fp4_transpose(x: Tensor) -> tuple[Tensor, Tensor]:
    """The same, of the transpose: groups run along the tokens, as the values' must."""
    return scale_and_quant_fp4(x.mT)


def _decode(pair: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
    """As a product with the identity, which is exact."""
    coded, scales = pair
    *batch, rows, groups = scales.shape
    plain = unswizzle(scales, rows, groups, ATTENTION_BAND)
    values = tw.matmul(
        coded.reshape(-1, _TILE // 2),
        torch.eye(_TILE, dtype=dtype, device=coded.device),
        a_dtype=_fp4.PAIRS,
        scale_a=plain.reshape(-1, _TILE // GROUP),
    )
    return values.view(*batch, rows, groups * GROUP)


@_forward_only
@_without_autocast
def blockscaled_fp4_attn(
    qlist: Sequence[Tensor],
    klist: Sequence[Tensor],
    vlist: Sequence[Tensor],
    delta_s: Tensor,
    KL: int,
    is_causal: bool = False,
    per_block_mean: bool = True,
    is_bf16: bool = True,
    return_lse: bool = True,
) -> Any:
    """Attention to the first KL keys, on the results of the three quantisers in turn.

    `delta_s` is added to the dot products. It has one row, or with `per_block_mean` one for each
    128 queries, which makes a mask of every query and key here.
    """
    dtype = torch.bfloat16 if is_bf16 else torch.float16
    q, k, v = _decode(qlist, dtype), _permute(_decode(klist, dtype)), _decode(vlist, dtype).mT
    mask = delta_s * q.shape[3] ** -0.5
    mask[..., KL:] = -torch.inf
    if per_block_mean:
        mask = mask.repeat_interleave(_MEAN_ROWS, 2)[:, :, : q.shape[2]]
    return tw.attention(q, k, v, is_causal, mask=mask, return_lse=return_lse)
