"""Convolution in 1, 2 and 3 dimensions."""

from collections.abc import Sequence
from typing import Any, Literal

import tilewright
from tilewright import _core
from tilewright._arrays import Array, are_wanted, is_tensor, one_or_all

Sizes = int | Sequence[int]
Padding = int | Sequence[int | tuple[int, int]] | Literal["valid", "same"]


def conv1d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    out: Array | None = None,
    kernel: str | None = None,
) -> Array:
    """Convolves x of [N, C, W] with a weight of [O, C / groups, taps]; see conv2d."""
    steps = steps_of(1, weight, stride, padding, dilation)
    return convolve(x, weight, bias, steps, groups, kernel, out)


def conv2d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    out: Array | None = None,
    kernel: str | None = None,
) -> Array:
    """Returns what torch.nn.functional.conv2d does, as an array of x's library.

    The result has its channels last in memory if x or weight has.

    Args:
        x: [N, C, H, W] or [C, H, W], in float32, float16 or bfloat16, with any strides.
        weight: [O, C / groups, taps along H, taps along W], of x's type.
        bias: [O], of any of the three types.
        stride: One number, or one for each axis.
        padding: Zeros on both sides: one number, or for each axis a number or a pair (before,
            after). "valid" is none, and "same" keeps x's size if the stride is 1.
        dilation: From one tap to the next: one number, or one for each axis.
        groups: Divides C and O. Each filter sees only its own group's channels.
        out: Takes the result, in any of the three types.
        kernel: Forces one of the device's kernel families, or a name from last_kernel().
    """
    steps = steps_of(2, weight, stride, padding, dilation)
    return convolve(x, weight, bias, steps, groups, kernel, out)


def conv3d(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    out: Array | None = None,
    kernel: str | None = None,
) -> Array:
    """Convolves x of [N, C, D, H, W] with a weight of [O, C / groups, 3 axes]; see conv2d."""
    steps = steps_of(3, weight, stride, padding, dilation)
    return convolve(x, weight, bias, steps, groups, kernel, out)


def conv_backward(
    d_out: Array,
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    gradients: Sequence[str] = ("x", "weight", "bias"),
    kernel: str | None = None,
) -> Any:
    """Returns the gradients of x, weight and any bias, for conv1d(), conv2d() or conv3d().

    Each has the type and layout of its array. `d_out` has x's type. Those that `gradients` does not
    name are neither computed nor returned.
    """
    axes = _core.rank_of(weight, "weight") - 2
    if not 1 <= axes <= 3:
        raise ValueError(f"weight has {axes + 2} axes; expected 3, 4 or 5")
    steps = steps_of(axes, weight, stride, padding, dilation)
    flags = are_wanted(gradients, ("x", "weight", "bias"))
    flags[2] &= bias is not None
    lacks_batch = getattr(x, "ndim", 0) == axes + 1
    if lacks_batch:
        x, d_out = x[None], d_out[None]
    ops: Any = tilewright.torch._conv if is_tensor(x) else _core
    found = ops.conv_backward(x, weight, bias, d_out, steps, groups, kernel, flags)
    if lacks_batch and flags[0]:
        found[0] = found[0][0]
    return one_or_all(found)


def convolve(
    x: Array, weight: Any, bias: Any, steps: list[int], groups: int, kernel: str | None, out: Any
) -> Array:
    if getattr(x, "ndim", 0) == len(steps) // 4 + 1:
        batched_out = None if out is None else out[None]
        batched = convolve(x[None], weight, bias, steps, groups, kernel, batched_out)
        result: Array = batched[0] if out is None else out
    elif is_tensor(x):
        result = tilewright.torch._conv.conv(x, weight, bias, steps, groups, kernel, out)
    else:
        result = _core.conv(x, weight, bias, steps, groups, kernel, out)
    return result


def steps_of(axes: int, weight: Any, stride: Sizes, padding: Padding, dilation: Sizes) -> list[int]:
    """The stride, the padding before and after, and the dilation, of each axis in turn."""
    strides = _for_each_axis(stride, axes, "stride")
    dilations = _for_each_axis(dilation, axes, "dilation")
    if not isinstance(padding, str):
        paddings = _for_each_axis(padding, axes, "padding")
    elif padding == "valid":
        paddings = [0] * axes
    elif padding != "same":
        raise ValueError(f"padding is {padding!r}; expected sizes, 'valid' or 'same'")
    elif any(each != 1 for each in strides):
        raise ValueError(f"stride is {stride}; expected 1 with a padding of 'same'")
    elif len(weight.shape) != 2 + axes:
        raise ValueError(f"weight has shape {list(weight.shape)}; expected {2 + axes} axes")
    else:
        totals = [(weight.shape[2 + axis] - 1) * dilations[axis] for axis in range(axes)]
        paddings = [(total // 2, total - total // 2) for total in totals]
    steps = []
    for axis, each in enumerate(paddings):
        before, after = each if isinstance(each, (tuple, list)) else (each, each)
        steps += [strides[axis], before, after, dilations[axis]]
    return steps


def _for_each_axis(value: Any, axes: int, name: str) -> list[Any]:
    values = list(value) if isinstance(value, (tuple, list)) else [value]
    if len(values) not in (1, axes):
        raise ValueError(f"{name} is {value}; expected one entry, or one for each of {axes} axes")
    return values * (axes // len(values))
