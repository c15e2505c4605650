"""AdamW and gradient clipping, on state that the caller keeps."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import tilewright
from tilewright import _core
from tilewright._arrays import Array, is_tensor


def adamw(
    parameters: Sequence[Array],
    gradients: Sequence[Array],
    exp_avgs: Sequence[Array],
    exp_avg_sqs: Sequence[Array],
    step: int,
    *,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
    masters: Sequence[Array | None] | None = None,
    gradient_scale: Array | None = None,
) -> None:
    """Takes one step of AdamW on all the parameters, in place, as torch.optim.AdamW does.

    Args:
        parameters: A list of arrays in float32, float16 or bfloat16. Each other list has an array
            of the same shape for each of them, in any of these types.
        gradients: Only read.
        exp_avgs: The gradients' running means. They begin as zeros, best in float32.
        exp_avg_sqs: The same for their squares.
        step: 1 for the first.
        lr: The learning rate.
        betas: The decay of the two running means.
        eps: Added to the root of the second.
        weight_decay: A parameter loses lr times this share of itself.
        masters: For 16-bit parameters, float32 copies that keep the steps which rounding would
            lose; None for the others. They may begin as zeros, and follow any change that is made
            to their parameters.
        gradient_scale: A float32 array with no axes that multiplies the gradients, as
            gradient_norm() returns.
    """
    _require_list(parameters, "parameters")
    absent = [None] * len(parameters)
    kept = absent if masters is None else masters
    lists = {"gradients": gradients, "exp_avgs": exp_avgs, "exp_avg_sqs": exp_avg_sqs}
    for name, arrays in {**lists, "masters": kept}.items():
        _require_list(arrays, name)
        if len(arrays) != len(parameters):
            raise ValueError(f"{name} has {len(arrays)} entries; expected {len(parameters)}")
    if is_tensor(parameters[0]):
        written = (*parameters, *exp_avgs, *exp_avg_sqs, *kept)
        routing = tilewright.torch._routing
        routing.prepare_without_gradient("adamw", (*gradients, gradient_scale), written)
    entries = list(zip(parameters, *lists.values(), kept, absent, strict=True))
    beta1, beta2 = betas
    if hasattr(gradient_scale, "__getitem__"):
        gradient_scale = gradient_scale[...]  # type: ignore[index]  # NumPy's arithmetic gives scalars
    _core.adamw(
        entries, gradient_scale, operator.index(step), None, lr, beta1, beta2, eps, weight_decay
    )


def gradient_norm(gradients: Sequence[Array], max_norm: float = math.inf) -> tuple[Array, Array]:
    """Returns the norm of all the gradients, and the scale that clips it to `max_norm`.

    Both are float32 arrays with no axes, so a GPU need not be waited for. The gradients are only
    read: give the scale, min(max_norm / (norm + 1e-6), 1), to adamw().
    """
    _require_list(gradients, "gradients")
    if is_tensor(gradients[0]):
        tilewright.torch._routing.prepare_without_gradient("gradient_norm", (*gradients,), ())
    norm, scale = _core.gradient_norm(gradients, max_norm)
    return norm, scale


def _require_list(arrays: Any, name: str) -> None:
    if not isinstance(arrays, Sequence):
        raise TypeError(f"{name} is a {type(arrays).__name__}; expected a list of arrays")
    if not arrays:
        raise ValueError(f"{name} is empty; expected at least one array")
