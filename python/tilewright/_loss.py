"""Cross-entropy, alone and fused with the projection that makes its logits.

Means and sums are taken by the arrays' own methods, so they stay on the arrays' device.
"""

from collections.abc import Sequence
from typing import Any, Literal

import tilewright
from tilewright import _core
from tilewright._arrays import Array, are_wanted, is_tensor, one_or_all, row_ops

Reduction = Literal["mean", "sum", "none"]


def cross_entropy(
    input: Array,
    target: Array,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    return_lse: bool = False,
) -> Any:
    """Like torch.nn.functional.cross_entropy, with the classes on the last axis.

    Args:
        input: The logits, [..., V]. The result is float32 whatever they are.
        target: Class numbers, [...], in int32 or int64.
        ignore_index: A row with this target has a loss of 0, and does not count in the mean.
        reduction: How the rows' losses become one; "none" returns them all.
        return_lse: Returns (loss, lse), for cross_entropy_backward(). An ignored row's lse is 0.
    """
    _check_reduction(reduction, target)
    losses, lse = row_ops(input).cross_entropy(input, target, ignore_index)
    loss = losses if reduction == "none" else losses.sum()
    if reduction == "mean":
        loss = loss / (target != ignore_index).sum(dtype=loss.dtype)
    return (loss, lse) if return_lse else loss


def cross_entropy_backward(
    d_loss: Array | float,
    input: Array,
    target: Array,
    lse: Array,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    out: Array | None = None,
) -> Array:
    """Returns the gradient of the logits, in their type.

    `d_loss` is a number, usually 1; with no reduction, it is an array like `target`. `lse` is what
    cross_entropy() returned with the same options. `out` may be `input`.
    """
    _check_reduction(reduction, target)
    d_losses: Any = d_loss
    if reduction != "none":
        _core.rank_of(lse, "lse")  # refuses what is no array
        d_loss = float(d_loss) if isinstance(d_loss, float) else d_loss  # NumPy's would widen
        is_counted = target != ignore_index
        # A sum divides by 1, and so does the mean of no rows, whose gradient is zero.
        divisor = is_counted.sum(dtype=lse.dtype).clip(1, 1 if reduction == "sum" else None)
        d_losses = (is_counted / divisor * d_loss)[...]  # a NumPy scalar is no array
    backward = row_ops(input).cross_entropy_backward
    d_logits: Array = backward(input, target, lse, d_losses, ignore_index, out)[0]
    return d_logits


def linear_cross_entropy(
    input: Array,
    weight: Array,
    target: Array,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    chunk_rows: int | None = None,
    gradients: Sequence[str] = (),
) -> Any:
    """Returns cross_entropy(input @ weight.T, target), without ever storing the logits whole.

    Args:
        input: [..., K].
        weight: [V, K], in input's type unless autocast lowers both.
        target: [...], int32 or int64.
        ignore_index: Rows with this target do not count.
        reduction: How the rows' losses become one. "none" returns them all, with the gradients of
            their sum; autograd cannot record that.
        chunk_rows: How many rows of logits exist at once. By default they hold about 2**28
            elements on a GPU and 2**26 on a CPU.
        gradients: "input", "weight" or both. Their gradients are found along with the loss, and
            follow it in float32, input's first. Leave this empty where autograd finds them.
    """
    _check_reduction(reduction, target)
    x, targets = _as_rows(input, weight, target)
    arguments = (x, weight, targets, ignore_index, chunk_rows)
    found: list[Any] = []
    if is_tensor(input) and not gradients and reduction != "none":
        loss = tilewright.torch._loss.recorded_total(*arguments)
    else:
        wanted = are_wanted(gradients, ("input", "weight"))
        if is_tensor(input):
            cause = "linear_cross_entropy with `gradients` or no reduction"
            routing = tilewright.torch._routing
            routing.prepare_without_gradient(cause, arguments, ())
            if dtype := routing.autocast_type(x):
                arguments = (x.to(dtype), weight.to(dtype), *arguments[2:])
        losses, *found = _core.linear_cross_entropy(*arguments, *wanted)
        if x is not input:
            losses = losses.reshape(target.shape)
            found[: wanted[0]] = [d_x.reshape(input.shape) for d_x in found[: wanted[0]]]
        loss = losses if reduction == "none" else losses.sum()
    if reduction == "mean":
        count = (target != ignore_index).sum(dtype=loss.dtype)
        loss = loss / count
        for index in range(len(found)):
            found[index] /= count.clip(1)  # the mean of no rows has zero gradients
    return one_or_all([loss, *found])


def _check_reduction(reduction: str, target: Any) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is {reduction!r}; expected 'mean', 'sum' or 'none'")
    if reduction != "none" and not hasattr(target, "sum"):
        kind = type(target).__name__
        raise TypeError(f"target is a {kind}; expected an array with sum(), or reduction='none'")


def _as_rows(input: Any, weight: Any, target: Any) -> tuple[Any, Any]:
    """`input` as a matrix and `target` as a vector. Arrays that offer DLPack alone must be so."""
    if not (hasattr(input, "shape") and hasattr(weight, "shape") and hasattr(target, "shape")):
        return input, target
    if not input.shape or input.shape[:-1] != target.shape or len(weight.shape) != 2:
        shapes = [list(each.shape) for each in (input, weight, target)]
        raise ValueError(f"the shapes are {shapes}; expected [..., K], [V, K] and [...]")
    if len(input.shape) == 2:
        return input, target
    targets = target.reshape(-1)
    return input.reshape(targets.shape[0], input.shape[-1]), targets
