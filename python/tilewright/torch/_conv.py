"""Convolution for PyTorch: the eager call, the registered ops and the gradient."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.nn import functional

from tilewright import _core
from tilewright.torch import _routing, _row_op


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    steps: list[int],
    groups: int,
    kernel: str | None = None,
    out: Tensor | None = None,
) -> Any:
    """See tilewright.conv2d, and steps_of() beside it."""
    route = _routing.choose(x, weight, bias, out)
    if out is not None:
        _routing.prepare_without_gradient("a convolution with out", (x, weight, bias), (out,))
        return _core.conv(x, weight, bias, steps, groups, kernel, out)
    if route == _routing.DISPATCHER:
        return _op(x, weight, bias, steps, groups, kernel)
    if _is_any_autocast_enabled():
        x, weight = _routing.autocast(x), _routing.autocast(weight)
    if route == _routing.AUTOGRAD:
        return _apply_eagerly(_core.conv, x, weight, bias, steps, groups, kernel)
    return _core.conv(x, weight, bias, steps, groups, kernel)


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, compute: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
    ) -> Any:
        ctx.save_for_backward(x, weight, bias)
        ctx.options = options
        return compute(x, weight, bias, *options)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        inputs = ctx.saved_tensors
        steps, groups, kernel = ctx.options
        if _routing.needs_gradient(*inputs, d_out):
            formula = partial(_formula, steps, groups)
            return None, *_row_op.recorded_gradients(formula, inputs, d_out), None, None, None
        wanted = list(ctx.needs_input_grad[1:4])
        found = iter(conv_backward(*inputs, d_out, steps, groups, kernel, wanted))
        return None, *(next(found) if each else None for each in wanted), None, None, None


def _formula(steps: list[int], groups: int, x: Tensor, weight: Tensor, bias: Any) -> Tensor:
    widths = [width for at in reversed(range(0, len(steps), 4)) for width in steps[at + 1 : at + 3]]
    none = [0] * (x.dim() - 2)
    padded = functional.pad(x, widths)
    return torch.convolution(
        padded, weight, bias, steps[::4], none, steps[3::4], False, none, groups
    )


def _has_channels_last(tensor: Tensor) -> bool:
    """As tw_conv_output decides it."""
    long_axes = [axis for axis in range(2, tensor.dim()) if tensor.shape[axis] > 1]
    if not long_axes or tensor.shape[1] <= 1:
        return False
    return bool(tensor.stride(1) == 1 and tensor.stride(long_axes[-1]) > 1)


def _empty(like: Tensor, shape: Sequence[int], is_channels_last: bool) -> Tensor:
    order = [0, *range(2, len(shape)), 1] if is_channels_last else list(range(len(shape)))
    return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)


def _fake(x: Tensor, weight: Tensor, _bias: Any, steps: list[int], groups: int, _: Any) -> Tensor:
    shapes = f"x has shape {list(x.shape)} and weight {list(weight.shape)}"
    if not x.dim() == weight.dim() == 2 + len(steps) // 4:
        raise ValueError(f"{shapes}; expected {2 + len(steps) // 4} axes in both")
    torch._check_value(
        x.shape[1] == weight.shape[1] * groups, lambda: f"{shapes}; their channels do not agree"
    )
    shape = [x.shape[0], weight.shape[0]]
    for axis in range(2, x.dim()):
        stride, before, after, dilation = steps[4 * axis - 8 : 4 * axis - 4]
        room = x.shape[axis] + before + after - (weight.shape[axis] - 1) * dilation - 1
        torch._check_value(room >= 0, lambda: f"{shapes}; the window does not fit")
        shape.append(room // stride + 1)
    return _empty(x, shape, _has_channels_last(x) or _has_channels_last(weight))


def _empty_gradients(x: Tensor, weight: Tensor, bias: Any, *others: Any) -> list[Tensor]:
    """Those that the last argument says are wanted, each laid out as its tensor is."""
    inputs = (each for each, wanted in zip((x, weight, bias), others[-1], strict=True) if wanted)
    return [_empty(each, each.shape, _has_channels_last(each)) for each in inputs]


_apply_eagerly = _routing.eager_apply(Convolution)
_op = _routing.register(
    "conv(Tensor x, Tensor weight, Tensor? bias, int[] steps, int groups, str? kernel) -> Tensor",
    kernel=_core.conv,
    fake=_fake,
    differentiable=Convolution.apply,
    autocast_operands=2,
)
conv_backward = _row_op.define(
    "conv_backward(Tensor x, Tensor weight, Tensor? bias, Tensor d_out, int[] steps, int groups,"
    " str? kernel, bool[] wanted)",
    _empty_gradients,
)
