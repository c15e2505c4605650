"""Cross-entropy for PyTorch, alone and fused with the projection that makes its logits."""

from typing import Any

import torch
from torch import Tensor
from torch._C._autograd import _get_current_graph_task_keep_graph as _keeps_graph
from torch.autograd.function import once_differentiable

from tilewright import _core
from tilewright.torch import _routing, _row_op


def cross_entropy_backward(*arguments: Any) -> Any:
    """Takes the arguments of _core.cross_entropy_backward."""
    return _row_op.write(_backward, _core.cross_entropy_backward, arguments[:-1], arguments[-1])


def recorded_total(
    x: Tensor, weight: Tensor, targets: Tensor, ignore_index: int, chunk_rows: int | None
) -> Tensor:
    """The sum of linear_cross_entropy's losses, as autograd and tracers see it."""
    needs = [_routing.needs_gradient(each) for each in (x, weight)]
    dtype = _routing.autocast_type(x)
    total = _fused(x, weight, targets, ignore_index, chunk_rows, *needs, dtype)[0]
    # A division by no targets sends back Inf, which would turn the saved zeros into NaN.
    return torch.where((targets != ignore_index).any(), total, 0)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, ignored: int, compute: _row_op.Op) -> Any:
        losses, lse = compute(logits, target, ignored)
        ctx.save_for_backward(logits, target, lse)
        ctx.set_materialize_grads(False)
        ctx.ignored = ignored
        return losses, lse

    @staticmethod
    def backward(ctx: Any, d_losses: Tensor | None, d_lse: Tensor | None) -> Any:
        logits, target, lse = ctx.saved_tensors
        d_losses = torch.zeros_like(lse) if d_losses is None else d_losses
        [d_logits] = _backward(logits, target, lse, d_losses, ctx.ignored)
        if d_lse is not None:
            weights = torch.where((target != ctx.ignored)[..., None], logits.float().softmax(-1), 0)
            d_logits = (d_logits + d_lse[..., None] * weights).to(logits.dtype)
        return d_logits, None, None, None


class _Fused(torch.autograd.Function):
    """Finds the gradients with the loss, while each chunk's logits are at hand."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, *arguments: Any) -> Any:
        total, *gradients = arguments[-1](x, weight, *arguments[:-1])
        ctx.save_for_backward(*gradients)
        ctx.mark_non_differentiable(*gradients)
        ctx.set_materialize_grads(False)
        ctx.found = arguments[3:5]
        return total, *gradients

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_total: Tensor, *_: None) -> Any:
        saved = ctx.saved_tensors
        # Memory is at its fullest now, so the gradients are scaled in place if none will ask again.
        is_last_use = _routing.choose(*saved) == _routing.DIRECT and not _keeps_graph()
        scaled = (each.mul_(d_total) if is_last_use else each * d_total for each in saved)
        return *[next(scaled) if found else None for found in ctx.found], *[None] * 7


def _project(x: Tensor, weight: Tensor, *arguments: Any) -> list[Tensor]:
    # Autocast's copies are made here, so that the gradients reach the originals in float32.
    *others, dtype = arguments
    losses, *gradients = _core.linear_cross_entropy(x.to(dtype), weight.to(dtype), *others)
    return [losses.sum(), *gradients]


def _fake_fused(x: Tensor, weight: Tensor, *arguments: Any) -> list[Tensor]:
    shapes = [each.shape for each, need in zip((x, weight), arguments[3:5], strict=True) if need]
    return [x.new_empty(shape, dtype=torch.float32) for shape in ((), *shapes)]


cross_entropy = _row_op.define(
    "cross_entropy(Tensor logits, Tensor targets, int ignore_index)",
    lambda logits, *_: [logits.new_empty(logits.shape[:-1], dtype=torch.float32) for _ in range(2)],
    _CrossEntropy,
)
_backward = _row_op.define(
    "cross_entropy_backward(Tensor logits, Tensor targets, Tensor lse, Tensor d_losses,"
    " int ignore_index)",
    lambda logits, *_: [_row_op.dense_like(logits)],
)
_fused = _row_op.define(
    "linear_cross_entropy(Tensor x, Tensor weight, Tensor targets, int ignore_index,"
    " int? chunk_rows, bool wants_d_x, bool wants_d_weight, ScalarType? dtype)",
    _fake_fused,
    _Fused,
    kernel=_project,
)
