"""The backward passes of the norms, the gates and softmax.

Each takes the gradient of its op's result, and then the op's own arguments. A gradient that it
returns has the shape and type of its array.
"""

from typing import Any

from tilewright._arrays import Activation, Array, one_or_all, row_ops


def _norm_backward(x: Any, vectors: tuple[Any, ...], *others: Any) -> Any:
    wanted = sum((vector is not None) << bit for bit, vector in enumerate(vectors))
    return one_or_all(row_ops(x).norm_backward(x, *vectors, *others, wanted))


def rms_norm_backward(
    d_out: Array,
    x: Array,
    weight: Array | None = None,
    eps: float = 1e-6,
    *,
    weight_offset: float = 0.0,
    scale: Array | None = None,
    shift: Array | None = None,
    d_sum: Array | None = None,
) -> Any:
    """Returns the gradients of x and of those among weight, scale and shift that are given.

    If rms_norm() had a residual, give the sum that it returned as `x`, and any gradient of that sum
    as `d_sum`. The first result is then the gradient of both of its terms.

    `scale` and `shift` have x's shape with 1 for none or more of the axes just before the last:
    [B, 1, N] for [B, S, N].
    """
    return _norm_backward(x, (weight, None, scale, shift), d_out, d_sum, False, eps, weight_offset)


def layer_norm_backward(
    d_out: Array,
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    scale: Array | None = None,
    shift: Array | None = None,
    d_sum: Array | None = None,
) -> Any:
    """Returns the gradients of x and of those among weight, bias, scale and shift that are given.

    The arguments are as in rms_norm_backward().
    """
    return _norm_backward(x, (weight, bias, scale, shift), d_out, d_sum, True, eps, 0.0)


def glu_backward(
    d_out: Array, gate: Array, up: Array, activation: Activation
) -> tuple[Array, Array]:
    """Returns the gradients of gate and up."""
    d_gate, d_up = row_ops(gate).gate_backward(gate, up, d_out, activation)
    return d_gate, d_up


def swiglu_backward(d_out: Array, gate: Array, up: Array) -> tuple[Array, Array]:
    """Returns the gradients of gate and up."""
    return glu_backward(d_out, gate, up, "silu")


def softmax_backward(d_out: Array, out: Array) -> Array:
    """Returns the gradient of x, where `out` is softmax(x)."""
    d_x: Array = row_ops(out).softmax_backward(out, d_out)[0]
    return d_x
