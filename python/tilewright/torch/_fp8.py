"""Linear layers in FP8.

A weight is quantised anew by each call and no copy is kept, so no change to it can go unseen: not
even a write through .data, which leaves no trace. That moves three bytes for each weight.
"""

from typing import Any

import torch
from torch import Tensor

from tilewright._quantize_rows import quantize_rows
from tilewright.torch import _routing
from tilewright.torch._matmul import matmul

Quantized = tuple[Any, ...]  # the elements, and their scales


def fp8_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Like torch.nn.functional.linear, with all three products of training in FP8."""
    if input.numel() == 0 or weight.numel() == 0:
        return matmul(input, weight.t(), bias)
    rows = input.reshape(-1, input.shape[-1])
    dtype = _routing.autocast_type(input) or input.dtype
    if _routing.needs_gradient(input, weight, bias):
        result: Tensor = _Linear.apply(rows, weight, bias, dtype)  # type: ignore[no-untyped-call]
    else:
        result = product(quantize_rows(rows), quantize_weight(weight), bias, dtype)
    return result.view(*input.shape[:-1], weight.shape[0])


def quantize_weight(weight: Tensor) -> Quantized:
    """An [N, K] weight as matmul's b, with a scale for each output if its rows are contiguous."""
    if weight.stride(1) != 1:
        return quantize_rows(weight.t(), group="tensor")
    elements, scales = quantize_rows(weight)
    return elements.t(), scales.t()


def product(
    a: Quantized, b: Quantized, bias: Tensor | None, dtype: torch.dtype, c: Tensor | None = None
) -> Tensor:
    return matmul(a[0], b[0], bias, c=c, out_dtype=dtype, scale_a=a[1], scale_b=b[1])


class _Linear(torch.autograd.Function):
    """The gradients are those of the layer before it was rounded."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Any, dtype: torch.dtype) -> Tensor:
        rows = quantize_rows(x)
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight, rows[1])
        ctx.dtypes = (x.dtype, weight.dtype, None if bias is None else bias.dtype)
        return product(rows, quantize_weight(weight), bias, dtype)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        x, weight, x_scales = ctx.saved_tensors
        needs_x, needs_weight, needs_bias, _ = ctx.needs_input_grad
        d_bias = d_out.sum(0, dtype=ctx.dtypes[2]) if needs_bias else None
        if torch.is_grad_enabled():  # these gradients need gradients themselves
            d_x = matmul(d_out, weight.to(d_out.dtype)) if needs_x else None
            return d_x, matmul(d_out.t(), x.to(d_out.dtype)) if needs_weight else None, d_bias, None
        d_rows = quantize_rows(d_out)
        d_x = d_weight = None
        if needs_x:
            d_x = product(d_rows, quantize_weight(weight.t()), None, ctx.dtypes[0])
        if needs_weight:
            d_weight = _weight_gradient(d_rows, x, x_scales, ctx.dtypes[1])
        return d_x, d_weight, d_bias, None


def _weight_gradient(d_rows: Quantized, x: Tensor, x_scales: Tensor, dtype: torch.dtype) -> Tensor:
    """d_out.T @ x. It sums over the rows, so their scales cannot come out of it. They go into x
    instead, which is then quantised as a whole: the rows' scales have given its peak already."""
    d_elements, d_scales = d_rows
    scale = (d_scales * x_scales).amax()
    (elements,) = quantize_rows(x, group="tensor", tensor_scale=scale / d_scales)
    return matmul(d_elements.t(), elements, out_dtype=dtype, scale_a=scale)
