"""Lets layers be served under the offloading hooks of Hugging Face's `accelerate` package.

Such a hook takes the place of forward() in the layer's own attributes, and keeps the bound method
that it found there. Removing the hook leaves that method behind.
"""

from types import MethodType

from torch import nn


def set_class(layer: nn.Module, new_class: type) -> None:
    """Changes a layer's class, and the forward() that a hook calls with it."""
    names = _bound_forwards(layer)
    layer.__class__ = new_class
    for name in names:
        vars(layer)[name] = MethodType(type(layer).forward, layer)


def overrides(layer: nn.Module, method: str) -> bool:
    """Whether the layer's own attributes hide its class's method from a call."""
    return method in vars(layer) and not (method == "forward" and _bound_forwards(layer))


def only_moves_tensors(layer: nn.Module) -> bool:
    """Whether forward() is the class's, with at most a hook that moves tensors between devices."""
    hook = vars(layer).get("_hf_hook")
    is_plain = hook is None or type(hook).__name__ == "AlignDevicesHook"
    return is_plain and not overrides(layer, "forward")


def is_offloaded(layer: nn.Module) -> bool:
    """Whether a hook brings the layer's weights for each call."""
    return "_hf_hook" in vars(layer) and any(each.is_meta for each in layer.parameters(False))


def _bound_forwards(layer: nn.Module) -> list[str]:
    own = MethodType(type(layer).forward, layer)
    return [name for name in ("forward", "_old_forward") if vars(layer).get(name) == own]
