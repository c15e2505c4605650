"""How nn.Conv1d, Conv2d and Conv3d compute once served.

Their forward() only calls _conv_forward(), which is what we replace. So a subclass that pads or
casts and then calls either of the two is served as well.
"""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tilewright._conv import convolve, steps_of
from tilewright.torch import _limits, _redirect
from tilewright.torch._layers import projection_bar

_Conv = nn.Conv2d if TYPE_CHECKING else object


class Conv(_Conv):  # type: ignore[misc, valid-type]
    original: Any

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        if _redirect.is_innermost_mode():
            return _redirect.call_outside(self._conv_forward, input, weight, bias)
        if reason := projection_bar(input, weight, bias) or _tf32_bar(input):
            _limits.warn("a convolution", reason)
            return self.original._conv_forward(self, input, weight, bias)
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            input = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = 0
        steps = steps_of(len(self.kernel_size), weight, self.stride, padding, self.dilation)
        return _laid_out(
            convolve(input, weight, bias, steps, self.groups, None, None), input, weight
        )

    def bar(self) -> str | None:
        """Why no call can be served now."""
        return _limits.weight_bar(self.weight, "its weight") or _tf32_bar(self.weight)


def calls_stock_method(layer: nn.Module) -> bool:
    """Whether a layer is a convolution whose forward() ends in PyTorch's own _conv_forward()."""
    if not isinstance(layer, (nn.Conv1d, nn.Conv2d, nn.Conv3d)) or "_conv_forward" in vars(layer):
        return False
    for base in type(layer).__mro__:
        if "_conv_forward" in vars(base):
            return base.__module__ == nn.Conv2d.__module__
        code = getattr(vars(base).get("forward"), "__code__", None)
        if "forward" in vars(base) and not (code and {"super", "_conv_forward"} & {*code.co_names}):
            return False
    return False


def _tf32_bar(x: Tensor) -> str | None:
    is_f32 = x.is_cuda and x.dtype == torch.float32 and not torch.is_autocast_enabled("cuda")
    if is_f32 and _allows_tf32():
        return "it is in float32 outside autocast, and cuDNN is allowed the faster TF32"
    return None


def _allows_tf32() -> bool:
    cudnn: Any = torch.backends.cudnn
    # Reading the older flag raises once the newer one, of PyTorch 2.9, has been set.
    return bool(cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32)


# As torch.compiler.assume_constant_result, which would import the compiler at once.
_allows_tf32._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _laid_out(out: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """The result in the layout that PyTorch gives it, on which a model's view() may rely."""
    if out.dim() < weight.dim():
        return _laid_out(out[None], x[None], weight)[0]
    # In one dimension, PyTorch makes x contiguous before it looks.
    follows_x = (x.dim() > 3 or x.is_contiguous()) and _suggests_channels_last(x)
    if not (follows_x or _suggests_channels_last(weight)):
        return out.contiguous()
    moved = out.movedim(1, -1)
    return out if moved.is_contiguous() else moved.contiguous().movedim(-1, 1)


def _suggests_channels_last(tensor: Tensor) -> bool:
    """Whether the strides grow from the channels, through the positions, to the batch."""
    shape, strides = tensor.shape, tensor.stride()
    span = strides[1] * shape[1]
    for axis in range(len(shape) - 1, 1, -1):
        if strides[axis] < span:
            return False
        span = strides[axis] * shape[axis]
    # One channel at one position is in both layouts, and counts as channels first.
    return bool(strides[1] < span <= strides[0])
