"""Matmul's gradients. They are made of differentiable calls, so they have gradients too."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewright

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    # With their default arguments.
    "abs": torch.abs,
    "leaky_relu": functional.leaky_relu,
    "clipped_relu": functional.relu6,
    "clamp": functional.hardtanh,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "scaled_gelu": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
}


def differentiable(
    apply: Callable[..., Tensor],
    compute: Callable[..., Tensor],
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    c: Tensor | None,
    alpha: float,
    beta: float | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
    kernel: str | None,
) -> Tensor:
    """Records a matmul, through `apply` of Product. `compute` is the unrecorded op."""
    if a.is_complex():
        raise RuntimeError("an argument requires grad, but a complex matmul has no gradient")
    if activation is not None and activation not in ACTIVATIONS:
        raise ValueError(f"activation is {activation!r}; expected one of {list(ACTIVATIONS)}")
    product = apply(a, b, bias, c, (compute, alpha, beta, out_dtype, kernel))
    # The activation's gradient needs its input, and keeping that beats computing it again.
    return product if activation is None else ACTIVATIONS[activation](product)


class Product(torch.autograd.Function):
    """alpha * a @ b + beta * c + bias. Autograd itself sums a gradient over broadcast axes."""

    @staticmethod
    def forward(
        ctx: Any,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None,
        c: Tensor | None,
        options: tuple[Any, ...],
    ) -> Tensor:
        compute, alpha, beta, out_dtype, kernel = options
        result: Tensor = compute(a, b, bias, c, alpha, beta, None, out_dtype, kernel)
        needs = ctx.needs_input_grad
        ctx.save_for_backward(a if needs[1] else None, b if needs[0] else None)
        ctx.facts = (alpha, beta, a.dim(), b.stride())
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        alpha, beta, a_rank, b_strides = ctx.facts
        needs_a, needs_b, needs_bias, needs_c, _ = ctx.needs_input_grad

        # Give back the axes that vector operands lost.
        matrices = grad.unsqueeze(-1) if len(b_strides) == 1 else grad
        matrices = matrices.unsqueeze(-2) if a_rank == 1 else matrices
        return (
            _gradient_of_a(matrices, b, alpha) if needs_a else None,
            _gradient_of_b(matrices, a, b_strides, alpha) if needs_b else None,
            grad if needs_bias else None,
            (grad if beta is None else grad * beta) if needs_c else None,
            None,
        )


def _to_meet(grad: Tensor, operand: Tensor) -> Tensor:
    """An operand of one byte goes with any float type, and its own would ruin the gradient."""
    return grad if operand.element_size() == 1 else grad.to(operand.dtype)


def _gradient_of_a(grad: Tensor, b: Tensor, alpha: float) -> Tensor:
    transposed = b.unsqueeze(0) if b.dim() == 1 else b.mT
    return tilewright.torch.matmul(_to_meet(grad, b), transposed, alpha=alpha)


def _gradient_of_b(grad: Tensor, a: Tensor, b_strides: tuple[int, ...], alpha: float) -> Tensor:
    grad = _to_meet(grad, a)
    a = a.unsqueeze(0) if a.dim() == 1 else a
    if len(b_strides) <= 2:
        # All batches share b, so one long product also does the sum over them.
        grad, a = grad.flatten(0, -2), a.flatten(0, -2)
    if len(b_strides) == 1:
        return tilewright.torch.matmul(grad.mT, a, alpha=alpha)
    # A gradient that is laid out like b, as in a linear layer, is accumulated with no copy.
    if b_strides[-2] == 1:
        return tilewright.torch.matmul(grad.mT, a, alpha=alpha).mT
    return tilewright.torch.matmul(a.mT, grad, alpha=alpha)
