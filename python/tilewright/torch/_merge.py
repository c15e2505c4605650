"""The merging of attention's partial results, for PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.torch import _routing
from tilewright.torch._attention import empty_like


def merge(
    out_a: Tensor,
    lse_a: Tensor,
    out_b: Tensor,
    lse_b: Tensor,
    out: Tensor | None = None,
    lse: Tensor | None = None,
) -> tuple[Any, Any]:
    """_core.merge_attention for tensors."""
    parts = (out_a, lse_a, out_b, lse_b)
    route = _routing.choose(*parts, out, lse)
    if route == _routing.DIRECT:
        results = _core.merge_attention(*parts, out, lse)
        for written in (out, lse):
            if written is not None:
                torch.autograd.graph.increment_version(written)
        return results
    if (out is not None or lse is not None) and _routing.needs_gradient(*parts, out, lse):
        raise RuntimeError("an argument requires grad, but merge_attention with out has none")
    if route == _routing.AUTOGRAD:
        return _apply_eagerly(_core.merge_attention, *parts)  # type: ignore[no-any-return]
    new_out, new_lse = _op(out_a if out is None else _at_least(out_a, out), *parts[1:])
    return (
        new_out if out is None else _routing.copy_into(out, new_out.to(out.dtype)),
        new_lse if lse is None else _routing.copy_into(lse, new_lse),
    )


def _at_least(part: Tensor, out: Tensor) -> Tensor:
    """The op's result has its first argument's type, which must not be narrower than out's."""
    return part.to(torch.promote_types(part.dtype, out.dtype))


class _Merge(torch.autograd.Function):
    """out = share_a * out_a + share_b * out_b, where a share is exp(its lse - the merged lse)."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *parts: Tensor) -> Any:
        out, lse = compute(*parts)
        ctx.save_for_backward(*parts, lse)
        return out, lse

    @staticmethod
    def backward(ctx: Any, d_out: Tensor, d_lse: Tensor) -> tuple[Tensor | None, ...]:
        out_a, lse_a, out_b, lse_b, lse = ctx.saved_tensors
        finite = lse.masked_fill(lse.isneginf(), 0)  # a query with no key has two shares of 0
        share_a, share_b = (lse_a - finite).exp(), (lse_b - finite).exp()
        shift = share_a * share_b * (d_out * (out_a.float() - out_b)).sum(-1)
        return (
            None,
            d_out * share_a.unsqueeze(-1),
            share_a * d_lse + shift,
            d_out * share_b.unsqueeze(-1),
            share_b * d_lse - shift,
        )


def _fake(out_a: Tensor, lse_a: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    return empty_like(out_a, out_a.shape[3]), lse_a.new_empty(out_a.shape[:3])


_apply_eagerly = _routing.eager_apply(_Merge)
_op = _routing.register(
    "merge_attention(Tensor out_a, Tensor lse_a, Tensor out_b, Tensor lse_b) -> (Tensor, Tensor)",
    kernel=_core.merge_attention,
    fake=_fake,
    differentiable=_Merge.apply,
    autocast_operands=0,
)
