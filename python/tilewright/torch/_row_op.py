"""What the row ops share in PyTorch. Each takes its tensors first, and returns new ones."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.torch import _routing

Op = Callable[..., Sequence[Tensor]]


def define(
    schema: str,
    fake: Op,
    function: type[torch.autograd.Function] | None = None,
    kernel: Op | None = None,
) -> Op:
    """Registers an op, and returns the function that routes a call to it.

    Args:
        schema: Without the result.
        fake: Returns empty tensors like the results.
        function: Records the op. Its forward() takes the op's arguments, and last a function that
            computes the op unrecorded. Without it, the op refuses to be differentiated.
        kernel: Computes the op. By default it is the function of that name in _core.
    """
    name = schema.partition("(")[0]
    kernel = kernel or getattr(_core, name)
    tensors = schema.count("Tensor")
    apply_eagerly = function and _routing.eager_apply(function)

    def differentiable(compute: Op, *arguments: Any) -> Any:
        if function is None:
            raise RuntimeError(f"tilewright's {name} has no gradient")
        return function.apply(*arguments, compute)

    op = _routing.register(
        f"{schema} -> Tensor[]",
        kernel=kernel,
        fake=fake,
        differentiable=differentiable,
        autocast_operands=0,
    )

    def call(*arguments: Any) -> Any:
        route = _routing.choose(*arguments[:tensors])
        if route == _routing.DIRECT:
            return kernel(*arguments)
        if route == _routing.AUTOGRAD and apply_eagerly:
            return apply_eagerly(*arguments, kernel)
        return op(*arguments)

    return call


def write(op: Op, kernel: Op, arguments: tuple[Any, ...], *outs: Tensor | None) -> Sequence[Tensor]:
    """Calls an op. Its results go to those of `outs` that are given; then it has no gradient."""
    given = [out for out in outs if out is not None]
    if not given:
        return op(*arguments)
    if _routing.needs_gradient(*arguments, *given):
        raise RuntimeError("an argument requires grad, but a call that overwrites has no gradient")
    if _routing.choose(*arguments, *given) == _routing.DIRECT:
        results = kernel(*arguments, *outs)
        torch.autograd.graph.increment_version(given)
        return results
    return [
        new if out is None else _routing.copy_into(out, new.to(out.dtype))
        for new, out in zip(op(*arguments), outs, strict=False)
    ]


def dense_like(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return tensor.new_empty(tensor.shape, dtype=dtype)


def recorded_gradients(
    formula: Callable[..., Tensor], inputs: Sequence[Tensor | None], d_out: Tensor
) -> list[Tensor | None]:
    """An op's gradients by PyTorch's own ops in float32, for a backward pass that is itself to be
    differentiated."""
    # Copies, so that a tensor that is given twice gets each of its two gradients once.
    copies = [None if each is None else each.to(torch.float32, copy=True) for each in inputs]
    wanted = [each for each in copies if each is not None and each.requires_grad]
    found = iter(torch.autograd.grad(formula(*copies), wanted, d_out.float(), create_graph=True))
    return [next(found) if each is not None and each.requires_grad else None for each in copies]
