"""The interface of tensorcore's PyTorch bridge, served by Tilewright. See docs/migration.md.

Importing it names PyTorch's spare device type "tensorcore". That device is the host's memory.
"""

from tensorcore_torch._device import privateuse1_backend_name, to_cpu, to_tensorcore
from tensorcore_torch._execution import execution_state, last_backend_name, reset_execution_state
from tensorcore_torch._matmul import (
    default_matmul_enabled,
    is_matmul_eligible,
    matmul,
    matmul_bf16,
    matmul_eligibility,
    set_default_matmul,
)
from tensorcore_torch._state import (
    pytorch_amp_supported_dtypes,
    pytorch_backend_registered,
    pytorch_backend_report,
    pytorch_backend_state,
)

__all__ = [
    "default_matmul_enabled",
    "execution_state",
    "is_matmul_eligible",
    "last_backend_name",
    "matmul",
    "matmul_bf16",
    "matmul_eligibility",
    "privateuse1_backend_name",
    "pytorch_amp_supported_dtypes",
    "pytorch_backend_registered",
    "pytorch_backend_report",
    "pytorch_backend_state",
    "reset_execution_state",
    "set_default_matmul",
    "to_cpu",
    "to_tensorcore",
]
