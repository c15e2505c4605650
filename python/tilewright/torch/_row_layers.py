"""How norms, softmax and gated MLPs compute once served. Each is mixed in ahead of its class."""

from typing import Any

import torch
from torch import Tensor, nn

from tilewright._arrays import Activation
from tilewright._rows import glu, layer_norm, rms_norm, softmax
from tilewright.torch import _limits, _offload, _redirect, _routing

# By module and name, so that transformers need not be imported.
_ACTIVATIONS: dict[tuple[str, str], Activation] = {
    ("torch.nn.modules.activation", "SiLU"): "silu",
    ("torch.nn.modules.activation", "ReLU"): "relu",
    ("transformers.activations", "SiLUActivation"): "silu",
    ("transformers.activations", "GELUActivation"): "gelu",
    ("transformers.activations", "GELUTanh"): "gelu_tanh",
}

# These two differ between versions of PyTorch.
_AUTOCAST_WIDENS = {
    (op, device): torch._C._dispatch_has_kernel_for_dispatch_key(
        f"aten::{op}", f"Autocast{device.upper()}"
    )
    for op in ("layer_norm", "rms_norm", "softmax.int")
    for device in ("cpu", "cuda")
}
_DEFAULT_EPS_IS_FLOAT32S = bool(
    torch.rms_norm(torch.full((1,), 2**-11, dtype=torch.bfloat16, device="cpu"), (1,)) > 0.5
)


class Norm:
    original: type[nn.Module]
    weight: Any

    def bar(self) -> str | None:
        """Why no call can be served."""
        return None if self.weight is None else _limits.tensor_bar(self.weight, "its weight")

    def _serve(self, x: Tensor, shape: tuple[int, ...]) -> Any:
        if _redirect.is_innermost_mode():
            return _redirect.call_outside(self._serve, x, shape)
        reason = _limits.input_bar(x) or self.bar()
        if not reason and x.shape[-len(shape) :] != shape:
            reason = "its input does not end in its shape"
        if reason:
            _limits.warn("a norm", reason)
            return self.original.forward(self, x)
        if len(shape) == 1:
            return self._normalise(x, self.weight, getattr(self, "bias", None))
        vectors = [
            v if v is None else v.flatten() for v in (self.weight, getattr(self, "bias", None))
        ]
        return self._normalise(x.flatten(-len(shape)), *vectors).view(x.shape)

    def _normalise(self, x: Tensor, weight: Any, bias: Any) -> Any:
        raise NotImplementedError


def _widened(op: str, x: Tensor) -> torch.dtype | None:
    device = "cuda" if x.is_cuda else "cpu"
    is_widened = _AUTOCAST_WIDENS[op, device] and torch.is_autocast_enabled(device)
    return torch.float32 if is_widened else None


class LayerNorm(Norm):
    normalized_shape: tuple[int, ...]
    eps: float

    def forward(self, input: Tensor) -> Any:
        return self._serve(input, self.normalized_shape)

    def _normalise(self, x: Tensor, weight: Any, bias: Any) -> Any:
        return layer_norm(x, weight, bias, self.eps, out_dtype=_widened("layer_norm", x))


class Float32LayerNorm(LayerNorm):
    """diffusers', which computes in float32 and returns its input's type."""

    def forward(self, inputs: Tensor) -> Any:
        return self._serve(inputs, self.normalized_shape)

    def _normalise(self, x: Tensor, weight: Any, bias: Any) -> Any:
        return layer_norm(x, weight, bias, self.eps)


class RMSNorm(Norm):
    normalized_shape: tuple[int, ...]
    eps: float | None

    def forward(self, x: Tensor) -> Any:
        return self._serve(x, self.normalized_shape)

    def _normalise(self, x: Tensor, weight: Any, bias: Any) -> Any:
        dtype = _widened("rms_norm", x)
        eps = self.eps
        if eps is None:
            eps = torch.finfo(torch.float32 if _DEFAULT_EPS_IS_FLOAT32S else dtype or x.dtype).eps
        return rms_norm(x, weight, eps, out_dtype=dtype)


class LlamaNorm(Norm):
    variance_epsilon: float
    # Then under autocast it makes the one copy that each of them would make.
    feeds_only_projections = False

    def forward(self, hidden_states: Tensor) -> Any:
        return self._serve(hidden_states, self.weight.shape)

    def of_sum(self: Any, x: Tensor, residual: Tensor) -> Any:
        """The norm of residual + x, and that sum: in one pass, unless anything could tell."""
        is_fused = (
            not _limits.has_hooks(self)
            and not (_limits.input_bar(x) or _limits.input_bar(residual) or self.bar())
            and x.shape == residual.shape
            and x.device == residual.device
            and torch.promote_types(x.dtype, residual.dtype) == residual.dtype
        )
        if not is_fused:
            total = residual + x
            return self(total), total
        dtype = self._result_type(residual)
        return rms_norm(x, self.weight, self.variance_epsilon, residual=residual, out_dtype=dtype)

    def _normalise(self, x: Tensor, weight: Any, bias: Any) -> Any:
        return rms_norm(x, weight, self.variance_epsilon, out_dtype=self._result_type(x))

    def _result_type(self: Any, x: Tensor) -> torch.dtype:
        may_lower = self.feeds_only_projections and not _limits.has_pytorch_hooks(self)
        dtype = _routing.autocast_type(x) if may_lower else None
        return dtype or torch.promote_types(x.dtype, self.weight.dtype)


class Softmax:
    original: type[nn.Module]
    dim: int | None

    def forward(self, input: Tensor) -> Any:
        if _redirect.is_innermost_mode():
            return _redirect.call_outside(Softmax.forward, self, input)
        reason = "its input has no axis" if input.dim() == 0 else _limits.input_bar(input)
        if reason := self.bar() or reason:
            _limits.warn("a softmax", reason)
            return self.original.forward(self, input)
        return softmax(input.to(_widened("softmax.int", input) or input.dtype))

    def bar(self) -> str | None:
        """Why no call can be served."""
        return None if self.dim == -1 else f"its dim is {self.dim}, not -1"


class GatedMLP:
    gate_proj: nn.Module
    up_proj: nn.Module
    down_proj: nn.Module
    act_fn: nn.Module

    def forward(self, x: Tensor) -> Any:
        gate, up = self.gate_proj(x), self.up_proj(x)
        reason = self.bar() or _limits.input_bar(gate) or _limits.tensor_bar(up, "its input")
        if not reason and (gate.dtype, gate.shape) != (up.dtype, up.shape):
            reason = "its two projections differ in type or shape"
        if reason:
            _limits.warn("an MLP's gate", reason)
            return self.down_proj(self.act_fn(gate) * up)
        return self.down_proj(glu(gate, up, _ACTIVATIONS[self._activation_class()]))

    def bar(self) -> str | None:
        """Why no call can be served."""
        if self._activation_class() not in _ACTIVATIONS:
            return f"its activation is {type(self.act_fn).__name__}"
        is_watched = _limits.has_pytorch_hooks(self.act_fn) or (
            "forward" in self.act_fn.__dict__ and not _offload.only_moves_tensors(self.act_fn)
        )
        return "its activation has hooks" if is_watched else None

    def _activation_class(self) -> tuple[str, str]:
        return type(self.act_fn).__module__, type(self.act_fn).__name__
