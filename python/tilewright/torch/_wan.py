"""Serves the block of diffusers' Wan video models.

Its modulation, RoPE and gated residuals are no layers of their own, and in PyTorch they take longer
than its linear layers. Here each joins the op beside it. A part is passed over only if nothing
would notice: one with hooks, an adapter or another processor is called as the block would call it.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tilewright._arrays import Activation
from tilewright._quantize_rows import FusedNorm, quantize_rows
from tilewright._rows import layer_norm, rope
from tilewright.torch import _fp8, _layers, _limits, _redirect, _routing, _row_layers
from tilewright.torch._matmul import linear

MODULE = "diffusers.models.transformers.transformer_wan"


class _Input:
    """What projections read: x after a norm or GELU, found once in each form that they want."""

    def __init__(self, x: Tensor, norm: FusedNorm | None = None, has_gelu: bool = False) -> None:
        self.x, self.norm, self.has_gelu = x, norm, has_gelu
        self._dense: Tensor | None = None
        self._quantized: _fp8.Quantized | None = None

    def dense(self) -> Tensor:
        if self._dense is None:
            x, norm = self.x, self.norm
            if norm is not None:
                modulation = {"scale": norm.scale, "shift": norm.shift}
                x = layer_norm(x, norm.weight, norm.bias, norm.epsilon(), **modulation)
            self._dense = functional.gelu(x, approximate="tanh") if self.has_gelu else x
        return self._dense

    def quantized(self) -> _fp8.Quantized:
        if self._quantized is None:
            activation: Activation | None = "gelu_tanh" if self.has_gelu else None
            self._quantized = quantize_rows(self.x, activation=activation, norm=self.norm)
        return self._quantized


class Block:
    original: type[nn.Module]
    norm1: Any
    norm2: Any
    norm3: Any
    attn1: Any
    attn2: Any
    ffn: Any
    scale_shift_table: Tensor

    def forward(
        self, hidden_states: Tensor, encoder_hidden_states: Tensor, temb: Tensor, rotary_emb: Any
    ) -> Any:
        x, text = hidden_states, encoder_hidden_states
        if reason := _limits.input_bar(x) or self.bar():
            _limits.warn("the modulation of a Wan block", reason)
            return self.original.forward(self, x, text, temb, rotary_emb)
        # Each is [B, 1, N], or [B, S, N] where each token has its own time step.
        steps = temb.float() if temb.dim() == 4 else temb.float().unsqueeze(1)
        shift, scale, gate, *later = (self.scale_shift_table + steps).unbind(2)
        x = _attend(self.attn1, _normed(self.norm1, x, scale, shift), None, rotary_emb, gate)
        x = _attend(self.attn2, _normed(self.norm2, x), text, None, None)
        shift, scale, gate = later
        return _feed_forward(self.ffn, _normed(self.norm3, x, scale, shift), gate)

    def bar(self) -> str | None:
        """Why no call can be served."""
        return self.norm_bar() or _limits.tensor_bar(self.scale_shift_table, "its table")

    def norm_bar(self) -> str | None:
        for norm in (self.norm1, self.norm2, self.norm3):
            is_absent = norm is self.norm2 and type(norm) is nn.Identity
            if _limits.has_hooks(norm) or not (
                is_absent or isinstance(norm, _row_layers.LayerNorm)
            ):
                return "one of its norms has hooks, or is not served"
        return None


def _normed(norm: Any, x: Tensor, scale: Any = None, shift: Any = None) -> _Input:
    if type(norm) is nn.Identity:
        return _Input(x)
    return _Input(x, FusedNorm("layer", norm.weight, norm.bias, norm.eps, scale=scale, shift=shift))


def _is_unchanged(layer: Any, module: str, name: str) -> bool:
    layer_class = getattr(layer, "original", type(layer))
    is_known = (layer_class.__module__, layer_class.__name__) == (module, name)
    return is_known and not (isinstance(layer, nn.Module) and _limits.has_hooks(layer))


def _drops_nothing(dropout: Any) -> bool:
    return _is_unchanged(dropout, nn.Dropout.__module__, "Dropout") and dropout.p == 0


def _is_plain_linear(layer: Any, source: _Input) -> bool:
    if _limits.has_hooks(layer) or not isinstance(layer, _layers.Linear):
        return False
    return _layers.projection_bar(source.x, layer.weight, layer.bias) is None


def _added(x: Tensor, update: Tensor, gate: Tensor | None) -> Tensor:
    return x + update if gate is None else torch.addcmul(x, update, gate).to(x.dtype)


def _project(layer: Any, source: _Input, x: Tensor | None = None, gate: Any = None) -> Any:
    """layer(source), or x + gate * that."""
    is_fp8 = _is_plain_linear(layer, source) and layer.is_fp8
    others = (source.x, *(source.norm or ()), x, gate)
    if not is_fp8 or _routing.needs_gradient(layer.weight, layer.bias, *others):
        result = layer(source.dense())
        return result if x is None else _added(x, result, gate)
    (elements, scales), bias = _fp8.quantize_weight(layer.weight), layer.bias
    if x is None or (gate is not None and gate.shape[1] > 1):
        dtype = _routing.autocast_type(source.x) or source.x.dtype
        result = _fp8.product(source.quantized(), (elements, scales), bias, dtype)
        return result if x is None else _added(x, result, gate)
    if gate is not None:
        scales, bias = scales * gate, None if bias is None else bias * gate
    return _fp8.product(source.quantized(), (elements, scales), bias, x.dtype, c=x)


def _feed_forward(ffn: Any, source: _Input, gate: Tensor) -> Any:
    is_plain = _is_unchanged(ffn, "diffusers.models.attention", "FeedForward") and len(ffn.net) == 3
    if not (
        is_plain
        and _is_unchanged(ffn.net[0], "diffusers.models.activations", "GELU")
        and ffn.net[0].approximate == "tanh"
        and _drops_nothing(ffn.net[1])
    ):
        return _added(source.x, ffn(source.dense()), gate)
    first = ffn.net[0].proj
    if _is_plain_linear(first, source) and not first.is_fp8:
        inner = _Input(linear(source.dense(), first.weight, first.bias, "gelu_tanh"))
    else:
        inner = _Input(_project(first, source), has_gelu=True)
    return _project(ffn.net[2], inner, source.x, gate)


def _attend(attn: Any, source: _Input, text: Tensor | None, angles: Any, gate: Any) -> Any:
    if not _is_plain_attention(attn):
        return _added(source.x, attn(source.dense(), text, None, angles), gate)
    from diffusers.models.attention_dispatch import dispatch_attention_fn

    context = source if text is None else _Input(text)
    q = attn.norm_q(_project(attn.to_q, source))
    k = attn.norm_k(_project(attn.to_k, context))
    v = _project(attn.to_v, context)
    q, k, v = (torch.unflatten(each, 2, (attn.heads, -1)) for each in (q, k, v))
    if angles is not None:
        q, k = _turned(q, k, *angles)
    with _redirect.Redirect(attn):
        heads = dispatch_attention_fn(q, k, v, backend=attn.processor._attention_backend)
    return _project(attn.to_out[0], _Input(heads.flatten(2).type_as(q)), source.x, gate)


def _is_plain_attention(attn: Any) -> bool:
    return (
        hasattr(attn, _redirect.PRECISION)
        and _is_unchanged(attn, MODULE, "WanAttention")
        and _is_unchanged(attn.processor, MODULE, "WanAttnProcessor")
        and attn.processor._parallel_config is None
        and attn.add_k_proj is None
        and not attn.fused_projections
        and _drops_nothing(attn.to_out[1])
    )


def _turned(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """All four are [B, S, H, D]. The tables hold each angle twice."""
    cos, sin = (table[..., ::2].transpose(1, 2).float().contiguous() for table in (cos, sin))
    q, k = rope(q.transpose(1, 2), k.transpose(1, 2), cos=cos, sin=sin, interleaved=True)
    return q.transpose(1, 2), k.transpose(1, 2)
