"""RMSNorm and LayerNorm for PyTorch."""

from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright.torch import _row_op
from tilewright.torch._row_op import dense_like

_INPUTS = "Tensor x, Tensor? weight, Tensor? bias, Tensor? scale, Tensor? shift"
_OPTIONS = "bool is_layer_norm, float eps, float weight_offset"


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *arguments: Any) -> Any:
        *vectors, residual, is_layer_norm, eps, weight_offset, _, compute = arguments
        results = tuple(compute(x, *arguments[:-1]))
        # The sum stands for both of its terms.
        ctx.save_for_backward(x if residual is None else results[1], *vectors)
        ctx.options = (is_layer_norm, eps, weight_offset)
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, d_out: Tensor | None, d_sum: Tensor | None = None) -> Any:
        x, *vectors = ctx.saved_tensors
        gradients: list[Any]
        if d_out is None:
            gradients = [d_sum, None, None, None, None]
        elif torch.is_grad_enabled():
            gradients = _row_op.recorded_gradients(
                lambda *inputs: _formula(*inputs, *ctx.options), [x, *vectors], d_out
            )
            if gradients[0] is not None and d_sum is not None:
                gradients[0] = gradients[0] + d_sum
        else:
            needs = ctx.needs_input_grad[1:5]
            vectors = [
                _summable(v, x) if need else v for v, need in zip(vectors, needs, strict=True)
            ]
            wanted = sum(need << bit for bit, need in enumerate(needs))
            found = iter(norm_backward(x, *vectors, d_out, d_sum, *ctx.options, wanted))
            gradients = [next(found) if need else None for need in (True, *needs)]
        return *gradients, gradients[0] if ctx.needs_input_grad[5] else None, *[None] * 5


def _summable(vector: Tensor, x: Tensor) -> Tensor:
    """`vector`, expanded until its gradient is a sum over runs of rows. Autograd does the rest."""
    if vector.dim() == 1 and vector.shape[0] == x.shape[-1]:
        return vector
    sizes = [1] * (x.dim() - vector.dim()) + list(vector.shape)
    kept = max((axis + 1 for axis in range(x.dim() - 1) if sizes[axis] != 1), default=0)
    return vector.expand(*x.shape[:kept], *sizes[kept:-1], x.shape[-1])


def _formula(x: Tensor, *arguments: Any) -> Tensor:
    weight, bias, scale, shift, is_layer_norm, eps, weight_offset = arguments
    x = x - x.mean(-1, keepdim=True) if is_layer_norm else x
    x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)
    x = x if weight is None else x * (weight + weight_offset)
    x = x if bias is None else x + bias
    x = x if scale is None else x * (1 + scale)
    return x if shift is None else x + shift


def _fake(x: Tensor, *arguments: Any) -> list[Tensor]:
    residual, out_dtype = arguments[4], arguments[-1]
    return [dense_like(x, out_dtype), *([] if residual is None else [dense_like(residual)])]


def _fake_backward(x: Tensor, *arguments: Any) -> list[Tensor]:
    vectors = [vector for bit, vector in enumerate(arguments[:4]) if arguments[-1] >> bit & 1]
    return [dense_like(each) for each in (x, *vectors)]


_forward = _row_op.define(
    f"norm({_INPUTS}, Tensor? residual, {_OPTIONS}, ScalarType? out_dtype)", _fake, _Norm
)
norm_backward = _row_op.define(
    f"norm_backward({_INPUTS}, Tensor d_out, Tensor? d_sum, {_OPTIONS}, int wanted)", _fake_backward
)


def norm(*arguments: Any) -> Any:
    """Takes the arguments of _core.norm."""
    *inputs, out_dtype, out, sum_out = arguments
    if isinstance(out_dtype, str):
        out_dtype = getattr(torch, out_dtype)
    if out_dtype is None and out is not None:
        out_dtype = out.dtype
    return _row_op.write(_forward, _core.norm, (*inputs, out_dtype), out, sum_out)
