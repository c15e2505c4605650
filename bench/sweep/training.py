"""How the cases of the row ops' backward passes, the losses and AdamW are drawn.

The peer of a backward pass is what autograd would call, given what PyTorch's forward pass saves.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
from sweep.case import Case, Draw, Op, type_name, words

aten = torch.ops.aten


def gradients_of(formula: Op, count: int) -> Op:
    """Takes the result's gradient, the formula's `count` inputs, and any others."""

    def gradients(d_out: Tensor, *operands: Tensor) -> tuple[Tensor, ...]:
        leaves = [each.detach().requires_grad_() for each in operands[:count]]
        return torch.autograd.grad(formula(*leaves), leaves, d_out)

    return gradients


def backward_case(
    draw: Draw, name: str, saved: Callable[..., list[Tensor]], ours: Op, peer: Op, exact: Op | None
) -> Case:
    """`saved` makes the operands that follow the result's gradient, from two random matrices."""
    dtype = draw.float_type()
    shape = draw.matrix_shape(1 << 17 if name == "softmax" else 16384)
    label = words(*shape, "--dtype", type_name(dtype))

    def operands() -> list[Tensor]:
        d_out, *matrices = (draw.tensor(dtype, *shape) for _ in range(3))
        return [d_out, *saved(*matrices)]

    command = [f"{name}_backward", *label.split()]
    return Case(label, operands, ours, peer, exact=exact, has_gradient=False, command=command)


def rms_norm_backward(draw: Draw) -> Case:
    def saved(x: Tensor, other: Tensor) -> list[Tensor]:
        return [x, other[0].clone(), (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()]

    def peer(d_out: Tensor, x: Tensor, weight: Tensor, rstd: Tensor) -> Any:
        if x.is_cuda:
            return aten._fused_rms_norm_backward(d_out, x, weight.shape, rstd, weight, [True, True])
        normal, d_normal = x * rstd, d_out.float() * weight  # there is no fused one for CPUs
        d_x = (d_normal - normal * (d_normal * normal).mean(-1, keepdim=True)) * rstd
        return d_x.to(x.dtype), (d_out * normal).sum(0).to(x.dtype)

    return backward_case(
        draw,
        "rms_norm",
        saved,
        lambda *operands: tw.rms_norm_backward(*operands[:3]),
        peer,
        gradients_of(lambda x, weight: functional.rms_norm(x, weight.shape, weight, 1e-6), 2),
    )


def layer_norm_backward(draw: Draw) -> Case:
    def saved(x: Tensor, other: Tensor) -> list[Tensor]:
        vectors = [other[0].clone(), other[-1].clone()]
        return [x, *vectors, *aten.native_layer_norm(x, x.shape[1:], *vectors, 1e-5)[1:]]

    def peer(d_out: Tensor, x: Tensor, weight: Tensor, bias: Tensor, *moments: Tensor) -> Any:
        wanted = [True] * 3
        return aten.native_layer_norm_backward(d_out, x, bias.shape, *moments, weight, bias, wanted)

    return backward_case(
        draw,
        "layer_norm",
        saved,
        lambda *operands: tw.layer_norm_backward(*operands[:4]),
        peer,
        gradients_of(lambda x, *vectors: functional.layer_norm(x, x.shape[1:], *vectors), 3),
    )


def softmax_backward(draw: Draw) -> Case:
    def peer(d_out: Tensor, out: Tensor) -> Any:
        return aten._softmax_backward_data(d_out, out, -1, out.dtype)

    return backward_case(
        draw, "softmax", lambda x, _: [x.softmax(-1)], tw.softmax_backward, peer, None
    )


def swiglu_backward(draw: Draw) -> Case:
    def peer(d_out: Tensor, gate: Tensor, up: Tensor, activated: Tensor) -> Any:
        return aten.silu_backward(d_out * up, gate), d_out * activated

    return backward_case(
        draw,
        "gate",
        lambda gate, up: [gate, up, functional.silu(gate)],
        lambda *operands: tw.swiglu_backward(*operands[:3]),
        peer,
        gradients_of(lambda gate, up: functional.silu(gate) * up, 2),
    )


def cross_entropy(draw: Draw) -> Case:
    dtype = draw.float_type()
    rows, classes = draw.matrix_shape(1 << 18)
    label = words(rows, classes, "--dtype", type_name(dtype))
    return Case(
        label,
        lambda: [draw.tensor(dtype, rows, classes), draw.classes(classes, rows)],
        partial(tw.cross_entropy, reduction="none"),
        partial(functional.cross_entropy, reduction="none"),
        constants=1,
        command=["cross_entropy", *label.split()],
    )


def linear_cross_entropy(draw: Draw) -> Case:
    rows, classes, width = draw.until(
        lambda t, v, k: t * v * k < draw.on(2e9, 3e11) and (t + k) * v < draw.on(2e7, 2e8),
        lambda: (draw.size(16, 16384), draw.size(1000, 1 << 18), draw.size(64, 8192)),
    )

    def operands() -> list[Tensor]:
        x, weight = (draw.tensor(torch.bfloat16, count, width) for count in (rows, classes))
        return [x, weight / width**0.5, draw.classes(classes, rows)]

    return Case(
        words(rows, classes, width, "--dtype bf16"),
        operands,
        tw.linear_cross_entropy,
        lambda x, weight, targets: functional.cross_entropy(functional.linear(x, weight), targets),
        constants=1,
    )


def adamw(draw: Draw) -> Case:
    dtype = draw.choices([torch.float32, torch.bfloat16], [3, 1])[0]
    count, longest = draw.until(
        lambda count, longest: count * longest < draw.on(2e7, 2e8),
        lambda: (draw.size(1, 400), draw.size(256, 1 << 26)),
    )
    lengths = [draw.size(longest // 64, longest) for _ in range(count)]
    step, lr = 7, 0.1  # long, so that an error in the step shows in the parameters
    steps = list(torch.full((count,), step, dtype=torch.float32, device=draw.device))

    def lists(operands: tuple[Any, ...]) -> list[list[Any]]:
        """The parameters, gradients, means and mean squares."""
        return [list(operands[at : at + count]) for at in range(0, 4 * count, count)]

    def operands() -> list[Tensor]:
        tensors = [draw.tensor(dtype, length) for length in 4 * lengths]
        return [*tensors[:-count], *(each.square() for each in tensors[-count:])]

    def ours(*operands: Any) -> tuple[Any, ...]:
        parameters, gradients, means, squares = lists(operands)
        tw.adamw(parameters, gradients, means, squares, step, lr=lr)
        return operands

    def peer(*operands: Tensor) -> tuple[Tensor, ...]:
        options = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 1e-2, "eps": 1e-8}
        aten._fused_adamw_(
            *lists(operands), [], steps, lr=lr, amsgrad=False, maximize=False, **options
        )
        return operands

    def joined(*operands: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.cat, lists(operands)))

    return Case(
        f"{count} tensors of {sum(lengths)} elements in all --dtype {type_name(dtype)}",
        operands,
        ours,
        peer,
        exact=lambda *operands: joined(*peer(*operands)),
        values=joined,
        has_gradient=False,
    )
