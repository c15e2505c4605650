"""Matmul, and its opt-in takeover of torch.matmul on the CPU."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

import tilewright.torch
from tensorcore_torch import _device
from tensorcore_torch._device import DeviceTensor
from tensorcore_torch._execution import record
from tensorcore_torch._runtime import NAME

_DTYPES = (torch.float32, torch.bfloat16)
_DEVICE_DTYPES = (*_DTYPES, torch.float16, torch.float64)

# Registered only while it is on, so that PyTorch is otherwise as it was.
_takeover: torch.library.Library | None = None


def _reason(a: Tensor, b: Tensor) -> str:
    if a.dtype is not b.dtype:
        return "dtype_mismatch"
    if a.dtype not in _DTYPES:
        return "unsupported_dtype"
    if a.layout is not torch.strided or b.layout is not torch.strided:
        return "non_strided_layout"
    if a.ndim != 2 or b.ndim != 2:
        return "rank_mismatch"
    if a.shape[1] != b.shape[0]:
        return "shape_mismatch"
    if a.is_cpu and b.is_cpu:
        return "eligible"
    if not (isinstance(a, DeviceTensor) and isinstance(b, DeviceTensor)):
        return "unsupported_device_pair"
    return "eligible" if a.is_contiguous() and b.is_contiguous() else "non_contiguous_privateuse1"


def is_matmul_eligible(a: Tensor, b: Tensor, /) -> bool:
    return _reason(a, b) == "eligible"


def matmul_eligibility(a: Tensor, b: Tensor, /) -> dict[str, Any]:
    """Whether matmul() takes these, why not, and what they are."""
    reason = _reason(a, b)
    report: dict[str, Any] = {"eligible": reason == "eligible", "reason": reason}
    for name, tensor in (("a", a), ("b", b)):
        # The name of the type in C++, such as "Float".
        scalar = torch.empty(0, dtype=tensor.dtype, device="cpu").type()
        report[f"{name}_sizes"] = list(tensor.shape)
        report[f"{name}_dtype"] = scalar.removeprefix("torch.").removesuffix("Tensor")
        report[f"{name}_device"] = str(tensor.device)
    return report | {"default_matmul_enabled": default_matmul_enabled()}


def matmul(a: Tensor, b: Tensor, /) -> Tensor:
    """a @ b for two matrices in float32 or bfloat16, both on the CPU or both on the device."""
    if (reason := _reason(a, b)) != "eligible":
        raise RuntimeError(f"matmul refuses its operands: {reason}: {matmul_eligibility(a, b)}")
    return _on_cpu(a, b) if a.is_cpu else torch.mm(a, b)


def matmul_bf16(a: Tensor, b: Tensor, /) -> Tensor:
    """The same, for bfloat16 alone."""
    if a.dtype is not torch.bfloat16 or b.dtype is not torch.bfloat16:
        raise RuntimeError(f"the operands are {a.dtype} and {b.dtype}; expected torch.bfloat16")
    return matmul(a, b)


def _on_cpu(a: Tensor, b: Tensor) -> Tensor:
    product = tilewright.torch.matmul(a, b)
    record("matmul", "forward", "cpu")
    if product.requires_grad:
        product.register_hook(lambda _: record("matmul", "backward", "cpu"))
    return product


def _on_device(a: Tensor, b: Tensor) -> Tensor:
    """Takes the wrapped tensors."""
    # The library lacks most integer types, and widens int8, which torch.mm does not.
    reason = None if a.dtype in _DEVICE_DTYPES else "unsupported_dtype"
    product = tilewright.torch.matmul(a, b) if reason is None else torch.mm(a, b)
    is_backward = torch._C._current_graph_task_id() != -1
    record("matmul", "backward" if is_backward else "forward", f"{NAME}:0", reason)
    return product


_device.OPS[torch.ops.aten.mm.default] = _on_device


def _takeover_reason(a: Tensor, b: Tensor) -> str:
    """Tracing subclasses, torch.func and forward-mode gradients need PyTorch's own ops."""
    if not {type(a), type(b)} <= {Tensor, torch.nn.Parameter}:
        return "tensor_subclass"
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "transformed"
    return _reason(a, b)


def _take_over(a: Tensor, b: Tensor) -> Tensor:
    reason = _takeover_reason(a, b)
    if reason == "eligible":
        return _on_cpu(a, b)
    record("matmul", "forward", "cpu", reason)
    product: Tensor = torch.ops.aten.matmul.default.decompose(a, b)
    return product


def default_matmul_enabled() -> bool:
    return _takeover is not None


def set_default_matmul(enabled: bool = True) -> bool:
    """Sends eligible calls of torch.matmul and `@` to matmul(). Returns the earlier setting."""
    global _takeover
    was_enabled = default_matmul_enabled()
    if enabled and _takeover is None:
        _takeover = torch.library.Library("aten", "IMPL")
        for key in ("AutogradCPU", "CPU"):  # the second is for inference mode
            _takeover.impl("matmul", _take_over, key)
    elif not enabled and _takeover is not None:
        _takeover._destroy()
        _takeover = None
    return was_enabled
