"""What the ops' Python functions share."""

import sys
from typing import Any, Literal, TypeVar

# A NumPy array, a torch tensor or any object with __dlpack__.
Array = TypeVar("Array", bound=Any)

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]


def is_tensor(array: object) -> bool:
    """Whether an op must go through tilewright.torch, for the sake of autograd and tracing."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)
