"""What the adapters share."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def is_arch_support_pdl() -> bool:
    """Whether the current GPU can start a kernel while the one before it ends."""
    return torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 9


def _coded_type(output: torch.Tensor) -> torch.dtype:
    return torch.float8_e4m3fn if output.dtype == torch.uint8 else output.dtype


def _forward_only(op: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Lets an op with no gradient take tensors that require one, such as a module's weights."""

    # torch.no_grad() does the same, in three times as long.
    @functools.wraps(op)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if not torch.is_grad_enabled():
            return op(*arguments, **keywords)
        torch._C._set_grad_enabled(False)
        try:
            return op(*arguments, **keywords)
        finally:
            torch._C._set_grad_enabled(True)

    return call


def _without_autocast(op: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Keeps the operands' types, as tf-kernel does. Our own attention would follow autocast."""

    @functools.wraps(op)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if not torch._C._is_any_autocast_enabled():
            return op(*arguments, **keywords)
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return op(*arguments, **keywords)

    return call
