"""A linear layer whose weight autocast lowers, in training.

Autograd would keep the lowered copy until the backward pass, round the weight's gradient to that
type, and widen it again. Lowering the weight twice takes no longer, and needs neither.
"""

from typing import Any

import torch
from torch import Tensor

from tilewright.torch import _routing
from tilewright.torch._matmul import matmul


def project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    """x @ weight + bias."""
    if (
        weight.requires_grad
        and _routing.autocast_type(x) not in (None, weight.dtype)
        and _routing.choose(x, weight, bias) == _routing.AUTOGRAD
    ):
        return _apply(_routing.autocast(x), weight, bias)
    return matmul(x, weight, bias)


class _Lowered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return matmul(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        needs_x, _, needs_bias = ctx.needs_input_grad
        d_x = matmul(d_out, weight.to(x.dtype).mT) if needs_x else None
        rows, d_rows = (torch.atleast_2d(each).flatten(0, -2) for each in (x, d_out))
        # A gradient that is laid out like the weight is accumulated with no copy.
        if weight.stride(0) == 1:
            d_weight = matmul(d_rows.mT, rows, out_dtype=torch.float32).mT
        else:
            d_weight = matmul(rows.mT, d_rows, out_dtype=torch.float32)
        return d_x, d_weight, d_out if needs_bias else None


_apply = _routing.eager_apply(_Lowered)
