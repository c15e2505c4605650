"""Serves a model's layers with our ops.

A layer is served by giving it a subclass that overrides how it computes and nothing else. Its
parameters, hooks and state_dict stay as they are, and nothing is derived from its weights, so no
change to them can go unseen. Whether a call can be served is decided call by call, since .to() can
change that.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from torch import fx, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from tilewright._attention import Precision
from tilewright.torch import _layers, _limits, _redirect

Model = TypeVar("Model", bound=nn.Module)

# By module and name, so that transformers need not be imported.
_MIXINS: dict[tuple[str, str], type] = {
    ("torch.nn.modules.linear", "Linear"): _layers.Linear,
    ("torch.nn.modules.activation", "MultiheadAttention"): _layers.MultiheadAttention,
    ("torch.nn.modules.transformer", "TransformerEncoderLayer"): _layers.EncoderLayer,
    ("transformers.pytorch_utils", "Conv1D"): _layers.Conv1D,
}


def accelerate(model: Model, *, attention: Precision | None = None) -> Model:
    """Serves the linear layers and the attention of `model`, in place, and returns it.

    attention="8bit" allows 8-bit attention in the calls that record no gradient. Warns of the
    layers that are left to PyTorch; unserved() lists them all.
    """
    if attention not in (None, "full", "8bit"):
        raise ValueError(f"attention is {attention!r}; expected None, 'full' or '8bit'")
    for layer in model.modules():
        if _is_servable(type(layer)) and not _is_served(layer) and not _bar(layer):
            _serve(layer)
        if _is_served(layer) and not isinstance(layer, _layers.Projection):
            setattr(layer, _redirect.PRECISION, attention)
    if left := unserved(model):
        examples = "; ".join(f"{name!r}: {reason}" for name, reason in list(left.items())[:3])
        warnings.warn(f"{len(left)} layers are left to PyTorch ({examples})", stacklevel=2)
    return model


def unserved(model: nn.Module) -> dict[str, str]:
    """The linear and attention layers that PyTorch would compute now: their names, and why."""

    def reason(layer: nn.Module) -> str | None:
        if not _is_served(layer):
            return _bar(layer) or "accelerate() was not called on it"
        if isinstance(layer, _layers.Projection):
            return _limits.tensor_bar(layer.weight, "its weight")
        if isinstance(layer, _layers.MultiheadAttention):
            return layer.bar()
        return _redirect.implementation_bar(layer)

    layers = ((name, layer) for name, layer in model.named_modules() if _is_servable(type(layer)))
    return {name: why for name, layer in layers if (why := reason(layer))}


class _Served:
    """What the served subclasses share."""

    original: type[nn.Module]

    def __reduce_ex__(self, protocol: Any) -> tuple[Callable[..., Any], tuple[Any, ...], Any]:
        # Pickle finds a class by name, and ours are made at run time.
        return _new_served, (self.original,), self.__getstate__()


def _is_served(layer: nn.Module) -> bool:
    return isinstance(layer, _Served) or hasattr(layer, _redirect.PRECISION)


def _is_servable(layer_class: type) -> bool:
    if issubclass(layer_class, _Served):
        return True
    return bool(_mixin_for(layer_class) or _redirect.attending_methods(layer_class))


def _serve(layer: nn.Module) -> None:
    if _redirect.can_use_registry(layer):
        from tilewright.torch._transformers import ConfigView

        layer.config = ConfigView(layer.config)  # type: ignore[assignment]
        setattr(layer, _redirect.PRECISION, None)
        return
    original: type = type(layer)
    layer.__class__ = _served_class(original)
    if isinstance(layer, nn.TransformerEncoderLayer):
        # This only selects PyTorch's fused inference path, which calls none of the layer's parts.
        layer.activation_relu_or_gelu = 0


def _mixin_for(layer_class: type) -> type | None:
    names = ((base.__module__, base.__name__) for base in layer_class.__mro__)
    return next((_MIXINS[name] for name in names if name in _MIXINS), None)


@functools.cache
def _served_class(original: type) -> type[nn.Module]:
    methods = _redirect.attending_methods(original)
    members = {name: _redirect.redirected(getattr(original, name)) for name in methods}
    bases = (_Served, original) if methods else (_Served, _mixin_for(original), original)
    # It keeps the name, by which some libraries recognise layers.
    return type(original.__name__, bases, {"original": original, **members})  # type: ignore[arg-type]


def _new_served(original: type) -> nn.Module:
    """Pickles refer to this function by its module and name: keep both."""
    return object.__new__(_served_class(original))


def _bar(layer: nn.Module) -> str | None:
    """Why a layer cannot be served."""
    if _redirect.can_use_registry(layer):
        return None
    methods = _redirect.attending_methods(type(layer))
    owner = next(base for base in type(layer).__mro__ if "forward" in vars(base))
    is_known = bool(methods) or (owner.__module__, owner.__name__) in _MIXINS
    if not is_known or any(name in vars(layer) for name in methods or ["forward"]):
        return "it has a forward() of its own"
    if isinstance(layer, fx.GraphModule):
        return "it is a traced graph"
    if parametrize.is_parametrized(layer) or isinstance(layer, LazyModuleMixin):
        return "it is parametrised or lazy, so PyTorch will change its class"
    if any("checkpoint" in word for words in methods.values() for word in words):
        return "it checkpoints in the method that attends, whose recomputation we would miss"
    return None
