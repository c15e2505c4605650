"""PyTorch's scaled_dot_product_attention, on our attention."""

import math

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from tilewright._attention import Options, Precision
from tilewright.torch import _limits, _routing
from tilewright.torch._attention import attend, draw_seed

_MASK_TYPES = (torch.bool, *_limits.FLOAT_TYPES)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    precision: Precision | None = None,
) -> Tensor:
    """Like torch.nn.functional.scaled_dot_product_attention, whose causal mask is top-left.

    A call that we cannot serve exactly goes to that function, with a warning. precision="8bit"
    applies where no gradient is recorded.
    """
    if reason := (
        _operand_bar(query, key, value)
        or _shape_bar(query, key, value, enable_gqa)
        or _option_bar(attn_mask, dropout_p, is_causal)
    ):
        _limits.warn("attention", reason)
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if precision == "8bit" and (_routing.needs_gradient(query, key, value) or _may_be_replayed()):
        precision = None

    batch = None
    if not _has_our_shapes(query, key, value):
        batch, query, key, value, attn_mask = _to_four_axes(query, key, value, attn_mask)
    options = Options(
        mask=attn_mask,
        device_seed=draw_seed(query) if dropout_p else None,
        scale=scale,
        precision=precision,
        alignment="top_left",
        causal=bool(is_causal),
        dropout_p=dropout_p,
    )
    out: Tensor = attend(query, key, value, options, None, False)[0]
    return out if batch is None else out.view(*batch, *out.shape[2:])


def _may_be_replayed() -> bool:
    """Whether an autograd.Function is running: reentrant checkpointing records its pass later."""
    return not (
        is_dynamo_compiling()
        or torch._C._is_fwd_grad_enabled()
        or torch.is_inference_mode_enabled()
    )


def _operand_bar(query: Tensor, key: Tensor, value: Tensor) -> str | None:
    if reason := (
        _limits.tensor_bar(query, "query")
        or _limits.tensor_bar(key, "key")
        or _limits.tensor_bar(value, "value")
    ):
        return reason
    is_mixed = query.dtype != key.dtype or query.dtype != value.dtype
    if is_mixed and not torch.is_autocast_enabled(query.device.type):
        return "query, key and value differ in type"
    return _limits.transform_bar()


def _shape_bar(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> str | None:
    if query.dim() < 2 or key.dim() < 2 or value.dim() < 2:
        return "query, key or value has fewer than 2 axes"
    for size in (query.shape[-1], value.shape[-1]):
        if not 0 < size <= _limits.MAX_HEAD_SIZE:
            return f"a head size is 0 or over {_limits.MAX_HEAD_SIZE}"
    heads, key_heads, value_heads = _heads(query), _heads(key), _heads(value)
    if heads == key_heads == value_heads:
        return None
    if enable_gqa:
        fits = key_heads > 0 and heads % key_heads == 0 and value_heads in (1, key_heads)
    else:
        most = max(heads, key_heads, value_heads)
        fits = all(count in (1, most) for count in (heads, key_heads, value_heads))
    return None if fits else "query, key and value differ in their numbers of heads"


def _option_bar(attn_mask: Tensor | None, dropout_p: float, is_causal: bool) -> str | None:
    if not 0 <= dropout_p < 1:
        return "dropout_p is not from 0 to below 1"
    if attn_mask is None:
        return None
    if is_causal:
        return "it has both attn_mask and is_causal"  # PyTorch's back ends disagree on that
    if _routing.needs_gradient(attn_mask):
        return "attn_mask requires grad"
    return _limits.tensor_bar(attn_mask, "attn_mask", _MASK_TYPES)


def _heads(operand: Tensor) -> int:
    return operand.shape[-3] if operand.dim() > 2 else 1


def _has_our_shapes(query: Tensor, key: Tensor, value: Tensor) -> bool:
    q, k, v = query.shape, key.shape, value.shape
    return len(q) == len(k) == len(v) == 4 and q[0] == k[0] == v[0] and q[1] >= k[1] == v[1]


def _to_four_axes(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None
) -> tuple[tuple[int, ...], Tensor, Tensor, Tensor, Tensor | None]:
    """The result's axes before its last two, then the tensors with one batch axis and heads."""
    batch = torch.broadcast_shapes(query.shape[:-3], key.shape[:-3], value.shape[:-3])
    key_heads = max(_heads(key), _heads(value))
    heads = max(_heads(query), key_heads)

    def reshape(tensor: Tensor, count: int) -> Tensor:
        rest = (count, *tensor.shape[-2:])
        return tensor.expand(*batch, *rest).reshape(math.prod(batch), *rest)

    if mask is not None and mask.dim() > 3:
        mask = reshape(mask, _heads(mask))
    has_heads = max(query.dim(), key.dim(), value.dim()) > 2
    leading = (*batch, heads) if has_heads else ()
    return leading, reshape(query, heads), reshape(key, key_heads), reshape(value, key_heads), mask
