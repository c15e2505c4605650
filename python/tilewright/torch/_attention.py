"""Attention for PyTorch: the eager call, its gradients and the registered ops."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tilewright import _core
from tilewright._attention import ARRAY_OPTIONS, Options
from tilewright.torch import _routing


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    options: Options,
    kernel: str | None,
    wants_lse: bool,
    new_k: Tensor | None = None,
    new_v: Tensor | None = None,
    out: Tensor | None = None,
) -> tuple[Any, Any]:
    """_core.attention for tensors."""
    route = _routing.choose(q, k, v, new_k, new_v, out, *options[:ARRAY_OPTIONS])
    if out is not None or new_k is not None or new_v is not None:
        return _attend_in_place(route, q, k, v, options, kernel, wants_lse, new_k, new_v, out)
    if route == _routing.DISPATCHER:
        return _op(q, k, v, *options, kernel)  # type: ignore[no-any-return]
    if _is_any_autocast_enabled():
        q, k, v = _routing.autocast(q), _routing.autocast(k), _routing.autocast(v)
    if route == _routing.AUTOGRAD:
        return _apply_eagerly(_compute, q, k, v, *options, kernel)  # type: ignore[no-any-return]
    return _core.attention(q, k, v, options, kernel, wants_lse)


def backward(*arguments: Any) -> Any:
    """_core.attention_backward for tensors."""
    *tensors, options, kernel = arguments
    if _routing.choose(*tensors, *options[:ARRAY_OPTIONS]) == _routing.DIRECT:
        return _core.attention_backward(*arguments)
    return _backward_op(*tensors, *options, kernel)


def draw_seed(like: Tensor) -> Tensor:
    """A seed drawn on the device, so that checkpointing repeats it and a graph's replays do not."""
    return torch.randint(-(2**31), 2**31 - 1, (2,), dtype=torch.int32, device=like.device)


def empty_like(heads: Tensor, head_size: int) -> Tensor:
    """A result in the layout that the compiled module gives it: [B, S, H, D] if `heads` is so."""
    batch, count, tokens, _ = heads.shape
    if heads.stride(1) < heads.stride(2):
        return heads.new_empty(batch, tokens, count, head_size).transpose_(1, 2)
    return heads.new_empty(batch, count, tokens, head_size)


def _attend_in_place(
    route: int,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    options: Options,
    kernel: str | None,
    wants_lse: bool,
    new_k: Tensor | None,
    new_v: Tensor | None,
    out: Tensor | None,
) -> tuple[Any, Any]:
    """A call that writes to `out` or the cache. As with PyTorch's `out`, it has no autocast."""
    appends = new_k is not None or new_v is not None
    if route == _routing.DIRECT:
        results = _core.attention(q, k, v, options, kernel, wants_lse, new_k, new_v, out)
        for written in (out, k, v) if appends else (out,):
            if written is not None:
                torch.autograd.graph.increment_version(written)
        return results
    if _routing.needs_gradient(q, k, v, new_k, new_v, out, *options[:ARRAY_OPTIONS]):
        _refuse_gradient("new_k" if appends else "out")
    if out is not None and options.query_starts is not None:
        raise RuntimeError("packed attention with out cannot be traced or transformed")
    with torch.autocast("cuda" if q.is_cuda else "cpu", enabled=False):
        if appends:
            result, lse = _append_op(q, k, v, new_k, new_v, *options, kernel)
        else:
            result, lse = _op(q, k, v, *options, kernel)
    return result if out is None else _routing.copy_into(out, result), lse


def _refuse_gradient(cause: str) -> None:
    raise RuntimeError(f"an argument requires grad, but attention with {cause} has no gradient")


class _Attention(torch.autograd.Function):
    """Takes a function that computes the op unrecorded, then the op's arguments."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *arguments: Any) -> Any:
        q, k, v, *rest, kernel = arguments
        options = Options(*rest)
        if options.precision == "8bit":
            _refuse_gradient("precision='8bit'")
        if options.page_table is not None:
            _refuse_gradient("page_table")
        if any(ctx.needs_input_grad[4:]):
            raise RuntimeError("mask or alibi_slopes requires grad; only q, k and v have gradients")
        out, lse = compute(*arguments)
        ctx.save_for_backward(out, lse, q, k, v, *rest[:ARRAY_OPTIONS])
        ctx.numbers = rest[ARRAY_OPTIONS:]
        ctx.kernel = kernel
        ctx.set_materialize_grads(False)
        return out, lse

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_lse: Tensor | None) -> tuple[Any, ...]:
        out, lse, q, k, v, *arrays = ctx.saved_tensors
        d_out = torch.zeros_like(out) if d_out is None else d_out
        options = (*arrays, *ctx.numbers)
        gradients = backward(d_out, d_lse, out, lse, q, k, v, options, _family(ctx.kernel))
        return None, *gradients, *[None] * (len(Options._fields) + 1)


class _Gradients(torch.autograd.Function):
    """Records the backward pass, so that a second derivative is an error and never a silent 0."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *arguments: Any) -> Any:
        return compute(*arguments)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise RuntimeError("attention has no second derivative")


def _family(kernel: str | None) -> str | None:
    """A whole kernel name is the forward pass's alone."""
    return kernel if kernel is None or kernel.isalnum() else None


def _compute(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return _core.attention(q, k, v, rest[:-1], rest[-1], True)


def _compute_append(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    new_k, new_v, *options, kernel = rest
    return _attend_in_place(
        _routing.DIRECT, q, k, v, Options(*options), kernel, True, new_k, new_v, None
    )


def _compute_backward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    d_out, d_lse, out, lse, q, k, v = arguments[:7]
    return _core.attention_backward(d_out, d_lse, out, lse, q, k, v, arguments[7:-1], arguments[-1])


def _fake(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    torch._check_value(
        q.dim() == k.dim() == v.dim() == 4,
        lambda: f"q, k and v have {q.dim()}, {k.dim()} and {v.dim()} axes; expected 4",
    )
    return empty_like(q, v.shape[3]), q.new_empty(q.shape[:3], dtype=torch.float32)


def _fake_backward(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(empty_like(operand, operand.shape[3]) for operand in arguments[4:7])


_OPTIONS = (
    "Tensor? mask, Tensor? block_mask, Tensor? alibi_slopes, Tensor? device_seed,"
    " Tensor? query_starts, Tensor? key_starts, Tensor? key_lengths, Tensor? page_table,"
    " float? scale, str? precision, str? alignment, bool causal, SymInt? window_left,"
    " SymInt? window_right, SymInt? sink_tokens, int? block_rows, int? block_columns,"
    " float? soft_cap, float dropout_p, SymInt? seed, SymInt? max_queries, SymInt? max_keys,"
    " str? kernel"
)
_apply_eagerly = _routing.eager_apply(_Attention)
_op = _routing.register(
    f"attention(Tensor q, Tensor k, Tensor v, {_OPTIONS}) -> (Tensor, Tensor)",
    kernel=_compute,
    fake=_fake,
    differentiable=_Attention.apply,
    autocast_operands=3,
)
_append_op = _routing.register(
    "attention_append(Tensor q, Tensor(a!) k, Tensor(b!) v, Tensor? new_k, Tensor? new_v,"
    f" {_OPTIONS}) -> (Tensor, Tensor)",
    kernel=_compute_append,
    fake=_fake,
    differentiable=lambda *_: _refuse_gradient("new_k"),
    autocast_operands=0,
)
_backward_op = _routing.register(
    "attention_backward(Tensor d_out, Tensor? d_lse, Tensor out, Tensor lse, Tensor q, Tensor k,"
    f" Tensor v, {_OPTIONS}) -> (Tensor, Tensor, Tensor)",
    kernel=_compute_backward,
    fake=_fake_backward,
    differentiable=_Gradients.apply,
    autocast_operands=0,
)
