"""This module becomes torch.tensorcore: what PyTorch asks of any device type."""

from typing import Any

import torch

import tensorcore_torch

NAME = "tensorcore"


def _require_ours(device: Any) -> None:
    if device is not None and device != 0 and str(device) not in (NAME, f"{NAME}:0"):
        raise ValueError(f"the device is {device!r}; expected {NAME}:0")


def is_available() -> bool:
    return True


def supports_device_allocation() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Any) -> None:
    _require_ours(device)


def get_device_name(device: Any = None) -> str:
    _require_ours(device)
    return NAME


def synchronize(device: Any = None) -> None:
    """Its ops return when they are done."""
    _require_ours(device)


def _is_in_bad_fork() -> bool:
    return False


def manual_seed_all(seed: int) -> None:
    """It draws from the CPU's generator, which torch.manual_seed() seeds, so it has no state."""


def get_rng_state(device: Any = None) -> torch.Tensor:
    _require_ours(device)
    return torch.empty(0, dtype=torch.uint8)


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    _require_ours(device)
    if not isinstance(new_state, torch.Tensor):
        raise TypeError(f"new_state is a {type(new_state).__name__}; expected a tensor")


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float32, torch.bfloat16]


def backend_state() -> dict[str, Any]:
    return tensorcore_torch.pytorch_backend_state()


def backend_report() -> str:
    return tensorcore_torch.pytorch_backend_report()
