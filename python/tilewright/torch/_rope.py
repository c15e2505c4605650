"""RoPE for PyTorch. Its gradient is the opposite turn, so it has gradients of any order."""

from typing import Any

import torch
from torch import Tensor

import tilewright
from tilewright import _core
from tilewright.torch import _routing, _row_op


class _Rope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor | None, *arguments: Any) -> Any:
        *angles, interleaved, magnitude, inverse, compute = arguments
        if any(ctx.needs_input_grad[2:]):
            raise RuntimeError("cos, sin or frequencies requires grad, but rope has none for them")
        ctx.save_for_backward(*angles)
        ctx.options = (interleaved, magnitude, not inverse)
        return tuple(compute(q, k, *arguments[:-1]))

    @staticmethod
    def backward(ctx: Any, d_q: Tensor, d_k: Tensor | None = None) -> Any:
        gradients = _turn(d_q, d_k, *ctx.saved_tensors, *ctx.options)
        return *gradients, *[None] * (10 - len(gradients))


def _fake(q: Tensor, k: Tensor | None, *_: Any) -> list[Tensor]:
    def result(x: Tensor) -> Tensor:
        if x.dim() == 4 and x.stride(1) < x.stride(2):
            return _row_op.dense_like(x.transpose(1, 2)).transpose(1, 2)
        return _row_op.dense_like(x)

    return [result(x) for x in (q, k) if x is not None]


_turn = _row_op.define(
    "rope(Tensor q, Tensor? k, Tensor? cos, Tensor? sin, Tensor? positions, Tensor? frequencies,"
    " bool interleaved, float magnitude, bool inverse)",
    _fake,
    _Rope,
)


def rope(q: Tensor, k: Any, *angles: Any, **fused: Any) -> Any:
    """Takes the arguments of _core.rope."""
    if not fused:
        return _turn(q, k, *angles)
    caches = [fused[name] for name in ("k_cache", "v_cache") if fused[name] is not None]
    tensors = (q, k, *angles, *fused.values())
    is_direct = _routing.choose(*tensors) == _routing.DIRECT
    if not is_direct and (caches or fused["inplace"]) and _routing.needs_gradient(*tensors):
        raise RuntimeError("an argument requires grad, but a call that overwrites has no gradient")
    if is_direct or caches:
        _routing.require_direct("rope with a cache", *tensors)
        results = _core.rope(q, k, *angles, **fused)
        torch.autograd.graph.increment_version([*caches, *(results if fused["inplace"] else ())])
        return results
    normed = [
        x if weight is None else tilewright.rms_norm(x, weight, fused["eps"])
        for x, weight in ((q, fused["q_norm_weight"]), (k, fused["k_norm_weight"]))
    ]
    turned = _turn(*normed, *angles)
    if fused["inplace"]:
        return [x.copy_(new) for x, new in zip((q, k), turned, strict=False)]
    return turned
