"""Norms, gates and RoPE.

Kernels overlap wherever the GPU can and it changes no result, so `enable_pdl` may have any value.
"""

from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any

import torch
from torch import Tensor

import tilewright as tw
from tf_kernel.utils import _coded_type, _forward_only


@_forward_only
def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Returns input / sqrt(mean(input ** 2) + eps) * weight."""
    result: Tensor = tw.rms_norm(input, weight, eps, out=out)
    return result


@_forward_only
def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """As rmsnorm(), with 1 + weight."""
    result: Tensor = tw.rms_norm(input, weight, eps, weight_offset=1.0, out=out)
    return result


@_forward_only
def fused_add_rmsnorm(
    input: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    enable_pdl: bool | None = None,
) -> None:
    """Leaves the sum of the two in `residual`, and its norm in `input`."""
    tw.rms_norm(input, weight, eps, residual=residual, out=input, sum_out=residual)


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    half, odd = divmod(x.shape[-1], 2)
    if odd:
        raise ValueError(f"input has shape {list(x.shape)}; expected an even last size")
    first, second = x.split_with_sizes((half, half), -1)
    return first, second


@_forward_only
def silu_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """Returns the SiLU of each row's first half, times its second."""
    return tw.glu(*_halves(input), "silu", out=out)


@_forward_only
def gelu_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """As silu_and_mul(), with GELU."""
    return tw.glu(*_halves(input), "gelu", out=out)


@_forward_only
def gelu_tanh_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """As silu_and_mul(), with GELU's tanh form."""
    return tw.glu(*_halves(input), "gelu_tanh", out=out)


@dataclass
class FusedSetKVBufferArg:
    """Sends each token's turned key, and its `value`, to row `cache_loc` of the two buffers."""

    value: Tensor
    k_buffer: Tensor
    v_buffer: Tensor
    k_scale: float | None
    v_scale: float | None
    cache_loc: Tensor


def _by_head(x: Tensor, rows: int, head_size: int) -> Tensor:
    """A view of x as [heads, rows, head_size]."""
    # The view alone would take two tokens for one with twice the heads.
    if x.shape[0] != rows and rows not in accumulate(x.shape[:-1], mul):
        raise ValueError(
            f"a tensor has shape {list(x.shape)}; expected {rows} tokens, as positions"
        )
    return x.view(rows, -1, head_size).transpose(0, 1)


@_forward_only
def apply_rope_with_cos_sin_cache_inplace(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
    fused_set_kv_buffer_arg: FusedSetKVBufferArg | None = None,
    enable_pdl: bool | None = None,
) -> None:
    """Turns query and key, each [tokens, heads * head_size].

    A row of the cache holds a position's cosines, then its sines. `is_neox` pairs the two halves
    of the turned columns, not neighbours.
    """
    tokens = positions.numel()
    if tokens == 0:
        return
    cached: dict[str, Any] = {}
    if (store := fused_set_kv_buffer_arg) is not None:
        if store.k_scale is not None or store.v_scale is not None:
            raise ValueError("k_scale or v_scale is given; expected None")
        cached = {
            "v": _by_head(store.value, tokens, head_size),
            "k_cache": _by_head(store.k_buffer, len(store.k_buffer), head_size),
            "v_cache": _by_head(store.v_buffer, len(store.v_buffer), head_size),
            "places": store.cache_loc,
        }
    cos, sin = _halves(cos_sin_cache)
    tw.rope(
        _by_head(query, tokens, head_size),
        None if key is None else _by_head(key, tokens, head_size),
        cos=cos,
        sin=sin,
        positions=positions if positions.dim() == 1 else positions.flatten(),
        interleaved=not is_neox,
        inplace=True,
        **cached,
    )


def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
) -> None:
    """The same, in vLLM's form: the tokens may have a batch axis."""
    apply_rope_with_cos_sin_cache_inplace(positions, query, key, head_size, cos_sin_cache, is_neox)


@_forward_only
def downcast_fp8(
    k: Tensor,
    v: Tensor,
    k_out: Tensor,
    v_out: Tensor,
    k_scale: Tensor,
    v_scale: Tensor,
    loc: Tensor,
    mult: int = 1,
    offset: int = 0,
) -> None:
    """Writes k / k_scale and v / v_scale as FP8, each token to row loc * mult + offset."""
    rows = loc if (mult, offset) == (1, 0) else loc * mult + offset
    for x, cache, scale in ((k, k_out, k_scale), (v, v_out, v_scale)):
        (coded,) = tw.quantize_rows(x, _coded_type(cache), "tensor", tensor_scale=scale)
        cache.view(torch.uint8)[rows] = coded.view(torch.uint8)


@_forward_only
def copy_to_gpu_no_ce(input: Tensor, output: Tensor) -> None:
    """Copies a vector of any length. It is an ordinary copy, which may use the copy engine."""
    if input.shape != output.shape:
        raise ValueError(f"output has shape {list(output.shape)}; expected {list(input.shape)}")
    output.copy_(input)
