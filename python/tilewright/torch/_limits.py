"""Which calls our ops cannot serve. What stands in for PyTorch leaves those to PyTorch."""

import functools
import sys
import warnings

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.compiler import is_compiling
from torch.nn.modules import module

from tilewright.torch import _routing

FLOAT_TYPES = (torch.float32, torch.float16, torch.bfloat16)
MAX_RANK = 8  # TW_MAX_RANK
MAX_HEAD_SIZE = 256  # TW_MAX_HEAD_SIZE
IS_MAC = sys.platform == "darwin"


def warn(what: str, reason: str) -> None:
    if not is_compiling():
        warnings.warn(f"{what} is left to PyTorch: {reason}", stacklevel=1)


def tensor_bar(
    tensor: Tensor, name: str, dtypes: tuple[torch.dtype, ...] = FLOAT_TYPES
) -> str | None:
    """Why no op can read a tensor."""
    if not _routing.is_plain(tensor) and type(tensor) is not FakeTensor:
        return f"{name} is no plain tensor"
    if tensor.dtype not in dtypes:
        return f"{name} has type {tensor.dtype}"
    if tensor.layout != torch.strided or tensor.is_nested:
        return f"{name} is not dense"
    if not tensor.is_cpu and not (tensor.is_cuda and _is_served_gpu(tensor)):
        return f"{name} is on {tensor.device}"
    return None


def weight_bar(weight: Tensor, name: str) -> str | None:
    """Why a product with this weight is PyTorch's."""
    if IS_MAC and weight.is_cpu:
        return "on a Mac, PyTorch's matmul uses Apple's matrix units, and ours does not"
    return tensor_bar(weight, name)


def input_bar(x: Tensor) -> str | None:
    """Why no op can serve a layer's call on this input."""
    if x.dim() > MAX_RANK:
        return "its input has too many axes"
    return tensor_bar(x, "its input") or transform_bar()


def has_hooks(layer: torch.nn.Module) -> bool:
    """Whether anything would notice that the layer is not called."""
    return has_pytorch_hooks(layer) or "forward" in layer.__dict__


def has_pytorch_hooks(layer: torch.nn.Module) -> bool:
    hooks = (
        layer._forward_hooks,
        layer._forward_pre_hooks,
        layer._backward_hooks,
        layer._backward_pre_hooks,
        module._global_forward_hooks,
        module._global_forward_pre_hooks,
        module._global_backward_hooks,
        module._global_backward_pre_hooks,
    )
    return any(len(each) > 0 for each in hooks)


def transform_bar() -> str | None:
    if _routing.is_transformed():
        return "it runs under torch.func or forward-mode differentiation"
    return None


def _is_served_gpu(tensor: Tensor) -> bool:
    # A tracer may run where the GPU is absent; the op itself refuses one that is too old.
    return torch.version.hip is None and (
        is_compiling() or _is_ampere_or_later(tensor.get_device())
    )


@functools.cache
def _is_ampere_or_later(index: int) -> bool:
    return torch.cuda.get_device_capability(index) >= (8, 0)
