"""How an op's call reaches its kernel.

PyTorch's dispatcher costs several times a small op, so an eager call on ordinary tensors goes
straight to the library. Whatever must see or change the call (a tracer, a mode, a tensor subclass)
gets the op that is registered with torch.library.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
    is_grad_enabled,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter

# Plain integers: an Enum's members are slow to look up.
DIRECT = 0  # straight to the library
AUTOGRAD = 1  # the same, inside an autograd.Function
DISPATCHER = 2  # through the registered op

_library = torch.library.Library("tilewright", "DEF")


def choose(*arguments: object) -> int:
    """The route for an op's array arguments. What is no tensor is left for the op to judge."""
    if (
        is_dynamo_compiling()
        or _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _is_tracing()
        or forward_ad._current_level >= 0
    ):
        return DISPATCHER
    route = DIRECT
    for argument in arguments:
        if argument is None:
            continue
        if type(argument) is Tensor or type(argument) is Parameter:
            if argument.is_neg():
                return DISPATCHER
            if argument.requires_grad and is_grad_enabled():
                route = AUTOGRAD
        elif isinstance(argument, Tensor):
            return DISPATCHER
    return route


def is_plain(tensor: object) -> bool:
    return type(tensor) is Tensor or type(tensor) is Parameter


def is_transformed() -> bool:
    """Whether forward-mode differentiation or a transform of torch.func is running."""
    return forward_ad._current_level >= 0 or _are_functorch_transforms_active()


def needs_gradient(*arguments: object) -> bool:
    return is_grad_enabled() and any(
        isinstance(argument, Tensor) and argument.requires_grad for argument in arguments
    )


def require_direct(cause: str, *arguments: object) -> None:
    """For a call that has no registered op: refuses what only the dispatcher could get right."""
    # Under torch.compile, the graph breaks at the library's call, which then runs eagerly.
    if not is_dynamo_compiling() and (
        _len_torch_dispatch_stack() or _is_tracing() or is_transformed()
    ):
        raise RuntimeError(f"{cause} cannot be traced or transformed")
    for argument in arguments:
        if isinstance(argument, Tensor) and (not is_plain(argument) or argument.is_neg()):
            raise TypeError(f"{cause} takes no tensor subclass and no lazily negated tensor")


def prepare_without_gradient(cause: str, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
    """Comes before a call that has no gradient and no registered op, and may write `outputs`."""
    if choose(*inputs, *outputs) != DIRECT:
        if needs_gradient(*inputs, *outputs):
            raise RuntimeError(f"an argument requires grad, but {cause} has no gradient")
        require_direct(cause, *inputs, *outputs)
    torch.autograd.graph.increment_version([each for each in outputs if isinstance(each, Tensor)])


def copy_into(out: Tensor, result: Tensor) -> Tensor:
    """Serves an op's `out` on the DISPATCHER route, where every op returns a new tensor."""
    if out.shape != result.shape or out.device != result.device:
        raise ValueError(
            f"out has shape {list(out.shape)} on {out.device}; "
            f"expected {list(result.shape)} on {result.device}"
        )
    if out.dtype != result.dtype:
        raise TypeError(f"out has type {out.dtype}; expected {result.dtype}")
    return out.copy_(result)


def autocast_type(tensor: Tensor) -> torch.dtype | None:
    """What autocast lowers to on a tensor's device, if it is on."""
    device = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def autocast(tensor: Any) -> Any:
    """An operand as autocast gives it to PyTorch's own matmul."""
    if isinstance(tensor, Tensor) and tensor.is_floating_point() and tensor.dtype != torch.float64:
        dtype = autocast_type(tensor)
        return tensor if dtype is None else tensor.to(dtype)
    return tensor


def eager_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """function.apply for the AUTOGRAD route, less a microsecond of checks that choose() made."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc, no-any-return]


def register(
    schema: str,
    *,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    differentiable: Callable[..., Any],
    autocast_operands: int,
) -> Callable[..., Any]:
    """Defines torch.ops.tilewright.NAME and returns it.

    Args:
        schema: With no defaults, so that each function below gets every argument, by position.
        kernel: Computes the op.
        fake: Returns empty tensors like the kernel's results.
        differentiable: Computes the op so that autograd records it. Ahead of the op's arguments,
            it takes a function that computes the op unrecorded.
        autocast_operands: How many leading arguments autocast lowers.
    """
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op: Callable[..., Any] = getattr(torch.ops.tilewright, name).default

    def below_autograd(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    def with_autograd(*arguments: Any) -> Any:
        # In forward mode, the Function refuses a tangent that the kernel would drop.
        if needs_gradient(*arguments) or forward_ad._current_level >= 0:
            return differentiable(below_autograd, *arguments)
        return below_autograd(*arguments)

    def with_autocast(device: str, *arguments: Any) -> Any:
        operands = [autocast(operand) for operand in arguments[:autocast_operands]]
        with torch.autocast(device, enabled=False):
            return op(*operands, *arguments[autocast_operands:])

    _library.impl(name, kernel, "CompositeExplicitAutograd")
    _library.impl(name, with_autograd, "Autograd")
    if autocast_operands:
        _library.impl(name, partial(with_autocast, "cpu"), "AutocastCPU")
        _library.impl(name, partial(with_autocast, "cuda"), "AutocastCUDA")
    torch.library.register_fake(f"tilewright::{name}", fake, lib=_library)
    return op
