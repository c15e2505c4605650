"""Serves a model's layers with our ops.

A layer is served by giving it a subclass that overrides how it computes and nothing else. Its
parameters, hooks and state_dict stay as they are, and nothing is derived from its weights, so no
change to them can go unseen. Whether a call can be served is decided call by call, since .to() can
change that.
"""

import functools
import warnings
from collections.abc import Callable, Collection
from typing import Any, Literal, TypeVar, cast

from torch import fx, nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils import parametrize

from tilewright._attention import Precision
from tilewright.torch import (
    _conv_layers,
    _layers,
    _limits,
    _llama,
    _offload,
    _redirect,
    _row_layers,
    _wan,
)

Model = TypeVar("Model", bound=nn.Module)

# By module and name, so that transformers need not be imported.
_MIXINS: dict[tuple[str, str], type] = {
    ("torch.nn.modules.linear", "Linear"): _layers.Linear,
    ("torch.nn.modules.activation", "MultiheadAttention"): _layers.MultiheadAttention,
    ("torch.nn.modules.transformer", "TransformerEncoderLayer"): _layers.EncoderLayer,
    ("transformers.pytorch_utils", "Conv1D"): _layers.Conv1D,
    **{("torch.nn.modules.conv", f"Conv{axes}d"): _conv_layers.Conv for axes in (1, 2, 3)},
    ("torch.nn.modules.normalization", "LayerNorm"): _row_layers.LayerNorm,
    ("torch.nn.modules.normalization", "RMSNorm"): _row_layers.RMSNorm,
    ("torch.nn.modules.activation", "Softmax"): _row_layers.Softmax,
    ("diffusers.models.normalization", "FP32LayerNorm"): _row_layers.Float32LayerNorm,
    (_wan.MODULE, "WanTransformerBlock"): _wan.Block,
    **dict.fromkeys(_llama.names_of("RMSNorm"), _row_layers.LlamaNorm),
    **dict.fromkeys(_llama.names_of("MLP"), _row_layers.GatedMLP),
}
_WEIGHTED = (_layers.Projection, _conv_layers.Conv)
_ROW_LAYERS = (_row_layers.Norm, _row_layers.Softmax, _row_layers.GatedMLP, _wan.Block)

_FAST_PATH = "_tilewright_fast_path"  # what a served TransformerEncoderLayer had chosen


def accelerate(
    model: Model,
    *,
    attention: Precision | None = None,
    linear: Literal["full", "fp8"] | None = None,
    fuse_loss: bool = False,
    skip: Collection[str] = (),
) -> Model:
    """Serves the linear layers, convolutions, attention, norms, gates and RoPE of `model` in place.

    Returns the model, and warns of the layers that are left to PyTorch. served() and unserved()
    list them all.

    Args:
        model: Any module.
        attention: "8bit" allows 8-bit attention in the calls that record no gradient.
        linear: "fp8" quantises the operands of linear layers, in inference and in training. LoRA's
            adapters keep their precision, as do the layers that the model keeps in float32.
        fuse_loss: In training, a Llama or Qwen model that is given `labels` finds its loss without
            storing the logits, and returns None for them.
        skip: Names of layers, as in named_modules(), to leave to PyTorch with all that they hold.
    """
    if attention not in (None, "full", "8bit"):
        raise ValueError(f"attention is {attention!r}; expected None, 'full' or '8bit'")
    if linear not in (None, "full", "fp8"):
        raise ValueError(f"linear is {linear!r}; expected None, 'full' or 'fp8'")
    names = [skip] if isinstance(skip, str) else skip
    parts = [model.get_submodule(name) for name in names]
    skipped = {layer for part in parts for layer in restore(part).modules()}
    layers = [layer for layer in model.modules() if layer not in skipped]
    causal = [layer for layer in layers if _llama.is_part(type(layer), "ForCausalLM")]
    if fuse_loss and not causal:
        raise ValueError("fuse_loss is True; expected a causal Llama or Qwen model to apply it to")
    for layer in layers:
        if _is_servable(type(layer)) and not _is_served(layer) and not _bar(layer):
            _serve(layer)
        if _is_served(layer) and not isinstance(layer, (*_WEIGHTED, *_ROW_LAYERS)):
            setattr(layer, _redirect.PRECISION, attention)
    for layer in layers:
        if _llama.is_part(type(layer), "DecoderLayer"):
            _serve_decoder(layer)
    _mark_fp8(model, linear == "fp8")
    for layer in causal:
        _restore_layer(layer)
        if fuse_loss:
            _change_class(layer)
    left = {k: why for k, why in unserved(model).items() if model.get_submodule(k) not in skipped}
    if left:
        examples = "; ".join(f"{name!r}: {reason}" for name, reason in list(left.items())[:3])
        warnings.warn(f"{len(left)} layers are left to PyTorch ({examples})", stacklevel=2)
    return model


def restore(model: Model) -> Model:
    """Undoes accelerate(), in place, and returns the model."""
    for layer in model.modules():
        _restore_layer(layer)
    return model


def served(model: nn.Module) -> dict[str, str]:
    """The layers that our ops would compute now: their names, and those of their classes."""
    left = unserved(model)
    layers = ((name, layer) for name, layer in model.named_modules() if name not in left)
    return {name: type(layer).__name__ for name, layer in layers if _is_served(layer)}


def unserved(model: nn.Module, *, every_kind: bool = False) -> dict[str, str]:
    """The layers of kinds that we serve but PyTorch would compute now: their names, and why.

    `every_kind` adds the innermost layers of all other kinds, such as embeddings and batch norms.
    """
    gates = [layer for layer in model.modules() if isinstance(layer, _row_layers.GatedMLP)]
    fused = {gate.act_fn for gate in gates if not gate.bar()} if every_kind else set()

    def reason(layer: nn.Module) -> str | None:
        if not _is_servable(type(layer)):
            is_listed = every_kind and layer not in fused and next(layer.children(), None) is None
            return f"we have no {type(layer).__name__}" if is_listed else None
        if not _is_served(layer):
            return _bar(layer) or "accelerate() was not called on it"
        if _offload.is_offloaded(layer) or _llama.is_part(type(layer), "DecoderLayer"):
            return layer.norm_bar() if isinstance(layer, _wan.Block) else None
        if isinstance(layer, _layers.Projection):
            return _limits.weight_bar(layer.weight, "its weight")
        if isinstance(layer, (_conv_layers.Conv, _layers.MultiheadAttention, *_ROW_LAYERS)):
            return layer.bar()
        if _llama.is_part(type(layer), "ForCausalLM"):
            return _llama.loss_bar(layer)
        return _redirect.implementation_bar(layer)

    return {name: why for name, layer in model.named_modules() if (why := reason(layer))}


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
        if not _llama.is_part(type(layer), "Attention"):
            return
    _change_class(layer)
    if isinstance(layer, nn.TransformerEncoderLayer):
        # This only selects PyTorch's fused inference path, which calls none of the layer's parts.
        setattr(layer, _FAST_PATH, layer.activation_relu_or_gelu)
        layer.activation_relu_or_gelu = 0


def _change_class(layer: nn.Module) -> None:
    original: type = type(layer)
    _offload.set_class(layer, _served_class(original))


def _restore_layer(layer: nn.Module) -> None:
    state = vars(layer)
    if issubclass(layer_class := type(layer), _Served):
        _offload.set_class(layer, layer_class.original)
    if state.pop(_redirect.PRECISION, False) is not False and "config" in state:
        state["config"] = vars(state["config"]).get("_config", state["config"])
    if _FAST_PATH in state:
        state["activation_relu_or_gelu"] = state.pop(_FAST_PATH)
    state.pop("feeds_only_projections", None)
    state.pop("is_fp8", None)


def _serve_decoder(layer: nn.Module) -> None:
    if not _is_served(layer) and _llama.is_plain_decoder(type(layer)):
        _change_class(layer)
    for norm, reader, part in (
        (layer.input_layernorm, layer.self_attn, "Attention"),
        (layer.post_attention_layernorm, layer.mlp, "MLP"),
    ):
        if isinstance(norm, _row_layers.LlamaNorm):
            is_known = isinstance(reader, _Served) and _llama.is_part(reader.original, part)
            norm.feeds_only_projections = is_known


def _mark_fp8(model: nn.Module, is_wanted: bool) -> None:
    kept = {"lora_A", "lora_B"}  # an adapter is too thin to gain from FP8
    for layer in model.modules():
        # In these, diffusers and transformers name the parts that need their precision.
        for names in ("_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"):
            kept.update(getattr(layer, names, None) or ())
    for name, layer in model.named_modules():
        if isinstance(layer, (_layers.Projection, _layers.MultiheadAttention)):
            layer.is_fp8 = is_wanted and not any(f".{part}." in f".{name}." for part in kept)


def _mixin_for(layer_class: type) -> type | None:
    names = ((base.__module__, base.__name__) for base in layer_class.__mro__)
    return next((_MIXINS[name] for name in names if name in _MIXINS), None)


@functools.cache
def _served_class(original: Any) -> type[nn.Module]:
    subclass: Any = _subclass(original)
    if (ours := subclass.forward) is not original.forward:
        # What wraps a bound forward(), such as diffusers' offloading, holds it past restore().
        @functools.wraps(ours)
        def forward(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            return (ours if isinstance(self, _Served) else original.forward)(self, *args, **kwargs)

        subclass.forward = forward
    return cast(type[nn.Module], subclass)


def _subclass(original: type) -> type[nn.Module]:
    if _llama.is_part(original, "ForCausalLM"):
        return _with_forward(original, _llama.with_fused_loss)
    if _llama.is_part(original, "DecoderLayer"):
        return _with_forward(original, _llama.with_fused_residual)
    if _llama.is_part(original, "Attention") and _redirect.attends_by_registry(original):
        return _with_forward(original, _llama.with_our_rope)
    methods = _redirect.attending_methods(original)
    members = {name: _redirect.redirected(getattr(original, name)) for name in methods}
    bases = (_Served, original) if methods else (_Served, _mixin_for(original), original)
    # It keeps the name, by which some libraries recognise layers.
    return type(original.__name__, bases, {"original": original, **members})  # type: ignore[arg-type]


def _with_forward(original: Any, change: Callable[[Any], Any]) -> type[nn.Module]:
    # transformers looks a class's source up by its module.
    members = {"forward": change(original.forward), "__module__": original.__module__}
    return type(original.__name__, (_Served, original), {"original": original, **members})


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
    if _mixin_for(type(layer)) is _conv_layers.Conv and not methods:
        is_known = _conv_layers.calls_stock_method(layer)
    if not is_known or any(_offload.overrides(layer, name) for name in methods or ["forward"]):
        return "it has a forward() of its own"
    if isinstance(layer, fx.GraphModule):
        return "it is a traced graph"
    if parametrize.is_parametrized(layer) or isinstance(layer, LazyModuleMixin):
        return "it is parametrised or lazy, so PyTorch will change its class"
    if any("checkpoint" in word for words in methods.values() for word in words):
        return "it checkpoints in the method that attends, whose recomputation we would miss"
    return None
