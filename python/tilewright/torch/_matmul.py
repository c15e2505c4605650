"""Matmul for PyTorch: the eager call and the registered op."""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tilewright import _core
from tilewright._arrays import Activation
from tilewright._core import Packed
from tilewright._matmul_options import MatmulActivation, Options
from tilewright.torch import _general_matmul, _routing
from tilewright.torch._matmul_gradient import Product, differentiable

if TYPE_CHECKING:
    from typing_extensions import Unpack

_OPTIONS = tuple(Options.__annotations__)
_apply_eagerly = _routing.eager_apply(Product)


def matmul(
    a: Tensor,
    b: Tensor | Packed,
    bias: Tensor | None = None,
    activation: MatmulActivation | None = None,
    out: Tensor | None = None,
    *,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    out_dtype: torch.dtype | str | None = None,
    kernel: str | None = None,
    **options: "Unpack[Options]",
) -> Tensor:
    """Returns activation(alpha * a @ b + beta * c + bias); see tilewright.matmul."""
    arguments: tuple[Any, ...] = (a, b, bias, c, alpha, beta, activation, out_dtype, kernel)
    if options and any(
        value is not None or name not in _OPTIONS for name, value in options.items()
    ):
        return _general_matmul.matmul(arguments, out, dict(options))
    route = _routing.choose(a, b, bias, c, out)
    if out is not None or type(b) is Packed:
        return _without_gradient(route, arguments, out)
    if route == _routing.DISPATCHER:
        return _dispatch(*arguments)
    if _is_any_autocast_enabled():
        arguments = (_routing.autocast(a), _routing.autocast(b), *arguments[2:])
    if route == _routing.AUTOGRAD:
        return differentiable(_apply_eagerly, _core.matmul, *arguments)
    result: Tensor = _core.matmul(*arguments)
    return result


def linear(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: Activation | None = None,
) -> Tensor:
    """Returns activation(input @ weight.T + bias), like torch.nn.functional.linear."""
    return matmul(input, weight.t(), bias, activation)


def pack(b: Tensor, *, kernel: str | None = None) -> Packed:
    """Copies the matrix `b` into its device's fastest layout; see tilewright.pack."""
    _routing.require_direct("pack", b)
    return _core.pack(b, kernel)


def _without_gradient(route: int, arguments: tuple[Any, ...], out: Tensor | None) -> Tensor:
    """A call with `out` or a packed `b`. As with PyTorch's `out`, autocast does not apply."""
    a, b, bias, c, alpha, beta, activation, out_dtype, kernel = arguments
    if route != _routing.DIRECT:
        cause = "matmul with a packed b" if type(b) is Packed else "matmul with out"
        if _routing.needs_gradient(a, b, bias, c, out):
            raise RuntimeError(f"an argument requires grad, but {cause} has no gradient")
        if out is not None and type(b) is not Packed:
            out_dtype = out_dtype or out.dtype
            with torch.autocast("cuda" if a.is_cuda else "cpu", enabled=False):
                new = _dispatch(a, b, bias, c, alpha, beta, activation, out_dtype, kernel)
            return _routing.copy_into(out, new)
        _routing.require_direct(cause, a, bias, c, out)
    result: Tensor = _core.matmul(a, b, bias, c, alpha, beta, activation, out_dtype, kernel, out)
    if out is not None:
        torch.autograd.graph.increment_version(out)
    return result


def _dispatch(*arguments: Any) -> Tensor:
    *others, out_dtype, kernel = arguments
    if isinstance(out_dtype, str):
        out_dtype = getattr(torch, out_dtype)
    result: Tensor = _op(*others, out_dtype, kernel)
    return result


def _fake(a: Tensor, b: Tensor, *others: Any) -> Tensor:
    *_, out_dtype, _kernel = others
    depth = b.shape[-2] if b.dim() > 1 else b.shape[0]
    torch._check_value(
        a.shape[-1] == depth,
        lambda: f"a has shape {list(a.shape)} and b has shape {list(b.shape)}; expected one K",
    )
    return _general_matmul.empty_product(a, b, out_dtype, is_scaled=False)


_op = _routing.register(
    "matmul(Tensor a, Tensor b, Tensor? bias, Tensor? c, float alpha, float? beta,"
    " str? activation, ScalarType? out_dtype, str? kernel) -> Tensor",
    kernel=_core.matmul,
    fake=_fake,
    differentiable=partial(differentiable, Product.apply),
    autocast_operands=2,
)
