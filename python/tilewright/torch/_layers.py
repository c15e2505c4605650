"""How the layers that we know by their class compute once served. Each is mixed in ahead of it."""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from tilewright.torch import _limits, _lowered, _redirect
from tilewright.torch._fp8 import fp8_linear
from tilewright.torch._matmul import linear
from tilewright.torch._sdpa import scaled_dot_product_attention

_MultiheadAttention = nn.MultiheadAttention if TYPE_CHECKING else object


class Projection:
    original: type[nn.Module]
    weight: Tensor
    bias: Tensor | None
    is_fp8 = False

    def _project(self, x: Tensor, transposed: bool) -> Any:
        if _redirect.is_innermost_mode():
            return _redirect.call_outside(self._project, x, transposed)
        weight, bias = self.weight, self.bias
        if reason := projection_bar(x, weight, bias):
            _limits.warn("a linear layer", reason)
            return self.original.forward(self, x)
        if self.is_fp8:
            return fp8_linear(x, weight if transposed else weight.t(), bias)
        return _lowered.project(x, weight.t() if transposed else weight, bias)


class Linear(Projection):
    def forward(self, input: Tensor) -> Any:
        return self._project(input, True)


class Conv1D(Projection):
    def forward(self, x: Tensor) -> Any:
        return self._project(x, False)


class EncoderLayer:
    original: type[nn.Module]

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Any:
        if not src.is_nested or src_mask is not None or src_key_padding_mask is not None:
            return self.original.forward(self, src, src_mask, src_key_padding_mask, is_causal)
        # For inference, TransformerEncoder turns a padded batch into a nested tensor.
        padded = src.to_padded_tensor(0.0)
        lengths = src._nested_tensor_size()[:, :1].to(src.device)
        padding = torch.arange(padded.shape[1], device=src.device) >= lengths
        result = self.original.forward(self, padded, None, padding)
        return torch._nested_tensor_from_mask(result, ~padding, mask_check=False)


class MultiheadAttention(_MultiheadAttention):  # type: ignore[misc, valid-type]
    original: type[nn.Module]
    is_fp8 = False

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> Any:
        inputs = (query, key, value)
        reason = "need_weights is True" if need_weights else self.bar()
        if reason := reason or self._call_bar(inputs, key_padding_mask, attn_mask, is_causal):
            _limits.warn("MultiheadAttention", reason)
            options = (key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal)
            return self.original.forward(self, *inputs, *options)

        q, k, v = (self._split_heads(x) for x in self._project(query, key, value))
        is_causal = is_causal and key_padding_mask is None  # it only says what attn_mask holds
        mask = None if is_causal else self._join_masks(key_padding_mask, attn_mask, q.shape[0])
        dropout = self.dropout if self.training else 0.0
        precision = getattr(self, _redirect.PRECISION)
        heads = scaled_dot_product_attention(q, k, v, mask, dropout, is_causal, precision=precision)
        joined = heads.transpose(1, 2).flatten(2)
        if query.dim() == 2:
            joined = joined[0]
        elif not self.batch_first:
            joined = joined.transpose(0, 1)
        project = fp8_linear if getattr(self.out_proj, "is_fp8", False) else linear
        return project(joined, self.out_proj.weight, self.out_proj.bias), None

    def bar(self) -> str | None:
        """Why no call can be served."""
        if self.bias_k is not None or self.add_zero_attn:
            return "it has add_bias_kv or add_zero_attn"
        return _limits.weight_bar(self.out_proj.weight, "its weight")

    def _call_bar(
        self,
        inputs: tuple[Tensor, Tensor, Tensor],
        padding: Tensor | None,
        mask: Tensor | None,
        is_causal: bool,
    ) -> str | None:
        """Why PyTorch must compute a call, or report what is wrong with it."""
        for x in inputs:
            if reason := projection_bar(x, self.out_proj.weight, self.out_proj.bias):
                return reason
        query, key, value = inputs
        if not 2 <= query.dim() == key.dim() <= 3 or key.shape[:-1] != value.shape[:-1]:
            return "its inputs' shapes do not agree"
        *batch, queries, _ = self._batch_first(query).shape
        *key_batch, keys, _ = self._batch_first(key).shape
        if batch != key_batch or (padding is not None and list(padding.shape) != [*batch, keys]):
            return "its inputs' batches do not agree"
        if mask is None:
            return "is_causal has no attn_mask" if is_causal else None
        heads = [math.prod(batch) * self.num_heads] if mask.dim() == 3 else []
        return None if list(mask.shape) == [*heads, queries, keys] else "attn_mask does not fit"

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return fp8_linear(x, weight, bias) if self.is_fp8 else linear(x, weight, bias)

    def _batch_first(self, x: Tensor) -> Tensor:
        return x if self.batch_first or x.dim() == 2 else x.transpose(0, 1)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> Any:
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if weight is not None and query is key and key is value:
            return self._linear(query, weight, bias).chunk(3, -1)
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = separate if weight is None else weight.chunk(3)
        biases = (None, None, None) if bias is None else bias.chunk(3)
        return [
            self._linear(*each) for each in zip((query, key, value), weights, biases, strict=True)
        ]

    def _split_heads(self, x: Tensor) -> Tensor:
        """A [B, H, S, D] view."""
        batched = x.unsqueeze(0) if x.dim() == 2 else self._batch_first(x)
        return torch.unflatten(batched, 2, (self.num_heads, self.head_dim)).transpose(1, 2)

    def _join_masks(self, padding: Tensor | None, mask: Tensor | None, batch: int) -> Tensor | None:
        """One mask with attention's meaning. In these two, True hides a key."""
        masks = []
        if padding is not None:
            masks.append(padding.reshape(batch, 1, 1, padding.shape[-1]))
        if mask is not None:
            masks.append(mask if mask.dim() == 2 else mask.unflatten(0, (batch, self.num_heads)))
        if len(masks) == 2:
            return _additive(masks[0]) + _additive(masks[1])
        return None if not masks else ~masks[0] if masks[0].dtype == torch.bool else masks[0]


def _additive(mask: Tensor) -> Tensor:
    return mask if mask.is_floating_point() else torch.where(mask, -math.inf, 0.0)


def projection_bar(x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    """Why PyTorch must compute a linear layer's call, or report what is wrong with it."""
    if reason := _limits.input_bar(x) or _limits.weight_bar(weight, "its weight"):
        return reason
    if bias is not None and (reason := _limits.tensor_bar(bias, "its bias")):
        return reason
    if x.dtype != weight.dtype and not torch.is_autocast_enabled(x.device.type):
        return "its input and weight differ in type"
    return None
