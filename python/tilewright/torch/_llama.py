"""Serves RoPE, the residual sum and the loss in transformers' Llama and Qwen models.

None is a layer of its own there. Their code differs between versions of transformers, so it is
kept, and only the step that we serve is changed.
"""

import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from torch import Tensor
from torch.nn import functional

from tilewright._loss import linear_cross_entropy
from tilewright._rows import rope
from tilewright.torch import _layers, _limits, _row_layers

_FAMILIES = {"llama": "Llama", "qwen2": "Qwen2", "qwen3": "Qwen3"}
_ROTARY = "apply_rotary_pos_emb"


def names_of(part: str) -> list[tuple[str, str]]:
    """The module and name of each family's class for a part, such as "MLP"."""
    return [
        (f"transformers.models.{folder}.modeling_{folder}", prefix + part)
        for folder, prefix in _FAMILIES.items()
    ]


def is_part(layer_class: type, part: str) -> bool:
    return (layer_class.__module__, layer_class.__name__) in names_of(part)


def with_our_rope(function: Any) -> Any:
    """A copy of an attention layer's forward(), decorators and all, whose globals name our RoPE."""
    names, cells = function.__globals__, function.__closure__
    if inner := getattr(function, "__wrapped__", None):
        cells = cells and tuple(
            CellType(with_our_rope(inner)) if cell.cell_contents is inner else cell
            for cell in cells
        )
    elif _ROTARY in names:
        names = {**names, _ROTARY: _rotary_or(names[_ROTARY])}
        del names["__name__"]  # by which torch.compile would look in the module instead
    copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(copy, function)


def _rotary_or(stock: Callable[..., Any]) -> Callable[..., Any]:
    def apply(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
        reason = (
            _limits.input_bar(q) or _limits.tensor_bar(k, "k") or _limits.tensor_bar(cos, "cos")
        )
        if reason or cos.requires_grad:
            _limits.warn("RoPE", reason or "its angles require grad")
            return stock(q, k, cos, sin)
        # The tables hold each angle twice.
        pairs = cos.shape[-1] // 2
        return rope(q, k, cos=cos[:, None, :, :pairs], sin=sin[:, None, :, :pairs])

    return apply


def is_plain_decoder(layer_class: Any) -> bool:
    """Whether a decoder layer only calls its four parts, and returns one tensor."""
    forward = inspect.unwrap(layer_class.forward)
    parts = ("input_layernorm", "self_attn", "post_attention_layernorm", "mlp")
    return forward.__code__.co_names == parts and forward.__annotations__.get("return") is Tensor


def with_fused_residual(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A plain decoder layer's forward() whose second norm adds the residual."""

    @functools.wraps(forward)
    def fused(self: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
        norm = self.post_attention_layernorm
        has_defaults = "attention_mask" not in kwargs or "position_embeddings" not in kwargs
        if args or has_defaults or not isinstance(norm, _row_layers.LlamaNorm):
            return forward(self, hidden_states, *args, **kwargs)
        attended, _ = self.self_attn(hidden_states=self.input_layernorm(hidden_states), **kwargs)
        normed, residual = norm.of_sum(attended, hidden_states)
        return residual + self.mlp(normed)

    return fused


def with_fused_loss(forward: Callable[..., Any]) -> Callable[..., Any]:
    """A causal model's forward() that, given labels by keyword in training, makes no logits."""

    @functools.wraps(forward)
    def fused(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not self.training or kwargs.get("labels") is None:
            return forward(self, *args, **kwargs)
        if reason := loss_bar(self) or _loss_call_bar(self, args, kwargs):
            _limits.warn("the loss", reason)
            return forward(self, *args, **kwargs)
        from transformers.modeling_outputs import CausalLMOutputWithPast

        labels = kwargs.pop("labels")
        outputs = dict(self.model(*args, **kwargs))
        loss = _causal_loss(outputs.pop("last_hidden_state"), self.lm_head.weight, labels, **kwargs)
        return CausalLMOutputWithPast(loss=loss, **outputs)

    return fused


def loss_bar(model: Any) -> str | None:
    """Why no call of a causal model can have its loss fused."""
    head = model.lm_head
    if _limits.has_hooks(head) or not isinstance(head, _layers.Linear) or head.bias is not None:
        return "its lm_head is not a served linear layer without a bias and hooks"
    if "_loss_function" in vars(model) or getattr(model, "loss_type", None) != "ForCausalLM":
        return "it has a loss function of its own"
    return _limits.weight_bar(head.weight, "its lm_head's weight")


def _loss_call_bar(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    if len(args) > 5 or "logits_to_keep" in kwargs:
        return "the call chooses among the logits"
    if not model.config.return_dict or kwargs.get("return_dict") is False:
        return "the call returns a tuple, where the logits have a place"
    return _limits.transform_bar()


def _causal_loss(
    hidden: Tensor,
    weight: Tensor,
    labels: Tensor,
    num_items_in_batch: Tensor | int | None = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **_: Any,
) -> Any:
    if shift_labels is None:
        shift_labels = functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
    targets = shift_labels.to(hidden.device).reshape(hidden.shape[:-1])
    if num_items_in_batch is None:
        return linear_cross_entropy(hidden, weight, targets, ignore_index=ignore_index)
    total = linear_cross_entropy(
        hidden, weight, targets, ignore_index=ignore_index, reduction="sum"
    )
    count = num_items_in_batch
    return total / (count.to(total.device) if isinstance(count, Tensor) else count)
