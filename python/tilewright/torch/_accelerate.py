"""Serves a model's layers with our ops.

A layer is served by giving it a subclass that overrides forward() and nothing else. Its parameters,
hooks and state_dict stay as they are, and nothing is derived from its weights, so no change to them
can go unseen. Whether a call can be served is decided call by call, since .to() can change that.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.compiler import is_compiling
from torch.nn.utils import parametrize

from tilewright.torch import _routing
from tilewright.torch._matmul import matmul

Model = TypeVar("Model", bound=nn.Module)

_FLOAT_TYPES = (torch.float32, torch.float16, torch.bfloat16)
_MAX_RANK = 8  # TW_MAX_RANK


def accelerate(model: Model) -> Model:
    """Serves the linear layers of `model` (nn.Linear, transformers' Conv1D), in place.

    Returns the model. Warns of the layers that are left to PyTorch; unserved() lists them all.
    """
    for layer in model.modules():
        original: type = type(layer)
        if _mixin_for(original) and not isinstance(layer, _Served) and not _bar(layer):
            layer.__class__ = _served_class(original)
    if left := unserved(model):
        examples = "; ".join(f"{name!r}: {reason}" for name, reason in list(left.items())[:3])
        warnings.warn(f"{len(left)} linear layers are left to PyTorch ({examples})", stacklevel=2)
    return model


def unserved(model: nn.Module) -> dict[str, str]:
    """The linear layers of `model` that PyTorch would compute now: their names, and why."""
    bypassed = {
        part.out_proj for part in model.modules() if isinstance(part, nn.MultiheadAttention)
    }

    def reason(layer: nn.Module) -> str | None:
        if layer in bypassed:
            return "MultiheadAttention uses its weight without calling it"
        if not isinstance(layer, _Served):
            return _bar(layer) or "accelerate() was not called on it"
        return _tensor_bar(layer.weight, "its weight")

    layers = ((name, layer) for name, layer in model.named_modules() if _mixin_for(type(layer)))
    return {name: why for name, layer in layers if (why := reason(layer))}


class _Served:
    """What the served subclasses share."""

    original: type[nn.Module]
    weight: Tensor
    bias: Tensor | None

    def __reduce_ex__(self, protocol: Any) -> tuple[Callable[..., Any], tuple[Any, ...], Any]:
        # Pickle finds a class by name, and ours are made at run time.
        return _new_served, (self.original,), self.__getstate__()

    def _serve(self, x: Tensor, *, transposed: bool) -> Tensor:
        weight, bias = self.weight, self.bias
        if reason := _call_bar(x, weight, bias):
            if not is_compiling():
                warnings.warn(f"a linear layer is left to PyTorch: {reason}", stacklevel=1)
            result: Tensor = self.original.forward(self, x)
            return result
        return matmul(x, weight.t() if transposed else weight, bias)


class _ServedLinear(_Served):
    def forward(self, input: Tensor) -> Tensor:
        return self._serve(input, transposed=True)


class _ServedConv1D(_Served):
    def forward(self, x: Tensor) -> Tensor:
        return self._serve(x, transposed=False)


# By module and name, so that transformers need not be imported.
_MIXINS: dict[tuple[str, str], type[_Served]] = {
    ("torch.nn.modules.linear", "Linear"): _ServedLinear,
    ("transformers.pytorch_utils", "Conv1D"): _ServedConv1D,
}


def _mixin_for(layer_class: type) -> type[_Served] | None:
    names = ((base.__module__, base.__name__) for base in layer_class.__mro__)
    return next((_MIXINS[name] for name in names if name in _MIXINS), None)


@functools.cache
def _served_class(original: type) -> type[nn.Module]:
    mixin = _mixin_for(original)
    assert mixin is not None
    # It keeps the name, by which some libraries recognise layers.
    return type(original.__name__, (mixin, original), {"original": original})


def _new_served(original: type) -> nn.Module:
    """Pickles refer to this function by its module and name: keep both."""
    return object.__new__(_served_class(original))


def _bar(layer: nn.Module) -> str | None:
    """Why a layer cannot be given a served class."""
    owner = next(base for base in type(layer).__mro__ if "forward" in vars(base))
    if "forward" in vars(layer) or (owner.__module__, owner.__name__) not in _MIXINS:
        return "it has a forward() of its own"
    if parametrize.is_parametrized(layer) or isinstance(layer, nn.LazyLinear):
        return "it is parametrised or lazy, so PyTorch will change its class"
    return None


def _call_bar(x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    """Why PyTorch must compute a call, or report what is wrong with it."""
    if reason := _tensor_bar(x, "its input") or _tensor_bar(weight, "its weight"):
        return reason
    if bias is not None and (reason := _tensor_bar(bias, "its bias")):
        return reason
    if x.dim() > _MAX_RANK:
        return "its input has too many axes"
    if x.dtype != weight.dtype and not torch.is_autocast_enabled(x.device.type):
        return "its input and weight differ in type"
    if _routing.is_transformed():
        return "it runs under torch.func or forward-mode differentiation"
    return None


def _tensor_bar(tensor: Tensor, name: str) -> str | None:
    if not _routing.is_plain(tensor) and type(tensor) is not FakeTensor:
        return f"{name} is no plain tensor"
    if tensor.dtype not in _FLOAT_TYPES:
        return f"{name} has type {tensor.dtype}"
    if tensor.layout != torch.strided or tensor.is_nested:
        return f"{name} is not dense"
    if not tensor.is_cpu and not (tensor.is_cuda and _is_served_gpu(tensor)):
        return f"{name} is on {tensor.device}"
    return None


def _is_served_gpu(tensor: Tensor) -> bool:
    # A tracer may run where the GPU is absent; the op itself refuses one that is too old.
    return torch.version.hip is None and (
        is_compiling() or _is_ampere_or_later(tensor.get_device())
    )


@functools.cache
def _is_ampere_or_later(index: int) -> bool:
    return torch.cuda.get_device_capability(index) >= (8, 0)
