"""What the bridge reports of itself."""

import sys
from typing import Any

import torch

from tensorcore_torch import _device, _runtime
from tensorcore_torch._execution import last_backend_name
from tensorcore_torch._matmul import default_matmul_enabled, matmul_eligibility


def pytorch_backend_registered() -> bool:
    """False if another package had taken PyTorch's spare device type. CPU products still work."""
    return _device.KERNELS is not None


def pytorch_amp_supported_dtypes() -> list[torch.dtype]:
    return _runtime.get_amp_supported_dtype()


def pytorch_backend_state() -> dict[str, Any]:
    is_registered = pytorch_backend_registered()
    probe = torch.empty(1, 1, dtype=torch.float32, device="cpu")
    amp_dtypes = pytorch_amp_supported_dtypes() if is_registered else []
    return {
        "backend_name": _runtime.NAME,
        "privateuse1_backend_name": _device.privateuse1_backend_name(),
        "extension_privateuse1_backend_name": _device.privateuse1_backend_name(),
        "registered": is_registered,
        "torch_module_registered": sys.modules.get(f"torch.{_runtime.NAME}") is _runtime,
        "generated_tensor_methods": hasattr(torch.Tensor, f"is_{_runtime.NAME}"),
        "is_available": is_registered,
        "device_count": _runtime.device_count() if is_registered else 0,
        "current_device": _runtime.current_device() if is_registered else None,
        "supports_device_allocation": is_registered,
        "allocator_status": "available" if is_registered else "unregistered",
        "factory_kernels": is_registered,
        "storage_kernels": is_registered,
        "matmul_extension_loaded": "tilewright._core" in sys.modules,
        "matmul_dispatch_probe": matmul_eligibility(probe, probe),
        "default_matmul_enabled": default_matmul_enabled(),
        "last_backend_name": last_backend_name(),
        "amp_supported_dtypes": [str(dtype) for dtype in amp_dtypes],
    }


def pytorch_backend_report() -> str:
    """The state's main points, on one line."""
    state = pytorch_backend_state()
    points = {
        "registered": state["registered"],
        "privateuse1": state["privateuse1_backend_name"],
        "module": state["torch_module_registered"],
        "tensor_methods": state["generated_tensor_methods"],
        "allocation": state["allocator_status"],
        "dispatch_probe": state["matmul_dispatch_probe"]["reason"],
        "matmul_extension": state["matmul_extension_loaded"],
        "default_matmul": state["default_matmul_enabled"],
        "last_backend": state["last_backend_name"],
    }
    pairs = " ".join(f"{name}={value}" for name, value in points.items())
    return f"{_runtime.NAME} PyTorch backend: {pairs}"
