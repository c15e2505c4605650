"""What the ops' Python functions share."""

import sys
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import tilewright
from tilewright import _core

# A NumPy array, a torch tensor or any object with __dlpack__.
Array = TypeVar("Array", bound=Any)

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]


def is_tensor(array: object) -> bool:
    """Whether an op must go through tilewright.torch, for the sake of autograd and tracing."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def row_ops(first: object) -> Any:
    """The compiled row ops; for tensors, the same functions with autograd and tracing."""
    return tilewright.torch._rows if is_tensor(first) else _core


def one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def are_wanted(gradients: Sequence[str], names: tuple[str, ...]) -> list[bool]:
    """Whether the caller asks for the gradient of each of `names`."""
    # Results come in the order of `names`, so any other would be silently swapped.
    is_list = isinstance(gradients, (list, tuple))
    if not is_list or list(gradients) != [name for name in names if name in gradients]:
        raise ValueError(
            f"gradients is {gradients!r}; expected a list from {list(names)}, in that order"
        )
    return [name in gradients for name in names]
