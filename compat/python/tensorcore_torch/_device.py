"""The "tensorcore" device. Each of its tensors wraps one on the CPU, so it needs no C++."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

from tensorcore_torch import _runtime
from tensorcore_torch._runtime import NAME

# An older PyTorch takes no device guard from Python. Tensor.to() and autograd need one.
_set_up = getattr(backend_registration, "_setup_privateuseone_for_python_backend", None)


class DeviceTensor(Tensor):
    host: Tensor

    def __new__(cls, host: Tensor) -> "DeviceTensor":
        tensor = Tensor._make_wrapper_subclass(
            cls,
            host.shape,
            host.stride(),
            host.storage_offset(),
            dtype=host.dtype,
            device=torch.device(NAME, 0),
        )
        tensor.host = host
        return tensor

    def __repr__(self) -> str:  # type: ignore[override]
        return f"to_tensorcore({self.host!r})"

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(
        cls, op: Any, _types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        """Runs an op on the wrapped tensors: PyTorch's own, unless OPS has another."""
        keywords = keywords or {}
        plain, named = tree_map_only(cls, lambda each: each.host, (arguments, dict(keywords)))
        target = named.get("device")
        stays = target is None or target.type == NAME
        if target is not None and stays:
            named["device"] = torch.device("cpu")
        result = OPS.get(op, op)(*plain, **named)
        if op is torch.ops.aten.copy_.default:
            return arguments[0]
        if not stays:
            return result
        wrapped = tree_map_only(Tensor, cls, result)
        return return_and_correct_aliasing(op, arguments, keywords, wrapped)


OPS: dict[Any, Any] = {}


def privateuse1_backend_name() -> str:
    return torch._C._get_privateuse1_backend_name()


def to_tensorcore(tensor: Tensor, /) -> Tensor:
    """A contiguous copy of a CPU tensor on the device."""
    if not tensor.is_cpu:
        raise RuntimeError(f"the tensor is on {tensor.device}; expected the CPU")
    if tensor.requires_grad and _set_up is not None:
        return tensor.to(NAME, memory_format=torch.contiguous_format)
    return DeviceTensor(tensor.detach().clone(memory_format=torch.contiguous_format))


def to_cpu(tensor: Tensor, /) -> Tensor:
    """The reverse."""
    if not isinstance(tensor, DeviceTensor):
        raise RuntimeError(f"the tensor is on {tensor.device}; expected {NAME}")
    return tensor.cpu() if tensor.requires_grad else tensor.host.clone()


def _factory(op: Any) -> Any:
    def make(*arguments: Any, device: Any = None, **keywords: Any) -> Tensor:
        _runtime.set_device(device)
        return DeviceTensor(op(*arguments, device=torch.device("cpu"), **keywords))

    return make


def _register() -> torch.library.Library | None:
    """None if another package has named the device type already."""
    if privateuse1_backend_name() != "privateuseone":
        return None
    if _set_up is not None:
        _set_up(NAME, _runtime)
    else:
        backend_registration.rename_privateuse1_backend(NAME)
        backend_registration.generate_methods_for_privateuse1_backend()
        torch._register_device_module(NAME, _runtime)
    library = torch.library.Library("aten", "IMPL")
    for op in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        library.impl(op, _factory(op), "PrivateUse1")
    return library


KERNELS = _register()
