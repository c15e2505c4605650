"""The gate and softmax for PyTorch, beside the other row ops. Each stands in for that of _core."""

from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.torch import _row_op
from tilewright.torch._loss import cross_entropy as cross_entropy
from tilewright.torch._loss import cross_entropy_backward as cross_entropy_backward
from tilewright.torch._matmul_gradient import ACTIVATIONS
from tilewright.torch._norm import norm as norm
from tilewright.torch._norm import norm_backward as norm_backward
from tilewright.torch._rope import rope as rope
from tilewright.torch._row_op import dense_like


class _Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor, activation: str, compute: _row_op.Op) -> Any:
        ctx.save_for_backward(gate, up)
        ctx.activation = activation
        return tuple(compute(gate, up, activation))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        if not torch.is_grad_enabled():
            return *gate_backward(*ctx.saved_tensors, d_out, ctx.activation), None, None
        activate = ACTIVATIONS[ctx.activation]
        gradients = _row_op.recorded_gradients(
            lambda gate, up: activate(gate) * up, ctx.saved_tensors, d_out
        )
        return *gradients, None, None


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, compute: _row_op.Op) -> Any:
        (out,) = compute(x)
        ctx.save_for_backward(out)
        return (out,)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        (out,) = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return *softmax_backward(out, d_out), None
        out = out.float()
        return out * (d_out - (out * d_out).sum(-1, keepdim=True)), None


def _like_first(first: Tensor, *_: Any) -> list[Tensor]:
    return [dense_like(first)]


_gate = _row_op.define("gate(Tensor gate, Tensor up, str activation)", _like_first, _Gate)
gate_backward = _row_op.define(
    "gate_backward(Tensor gate, Tensor up, Tensor d_out, str activation)",
    lambda gate, up, *_: [dense_like(gate), dense_like(up)],
)
_softmax = _row_op.define("softmax(Tensor x)", _like_first, _Softmax)
softmax_backward = _row_op.define("softmax_backward(Tensor out, Tensor d_out)", _like_first)


def gate(x: Tensor, up: Tensor, activation: str, out: Tensor | None) -> Any:
    return _row_op.write(_gate, _core.gate, (x, up, activation), out)


def softmax(x: Tensor, out: Tensor | None) -> Any:
    return _row_op.write(_softmax, _core.softmax, (x,), out)
