"""Matmul with further options, for PyTorch. It has no gradient, and autocast leaves it alone."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from tilewright import _core
from tilewright._core import Packed
from tilewright._matmul_options import OUTPUTS, Inputs, Settings
from tilewright.torch import _routing

_INPUTS = tuple(Inputs.__annotations__)
_SETTINGS = tuple(Settings.__annotations__)


def matmul(arguments: tuple[Any, ...], out: Tensor | None, options: dict[str, Any]) -> Tensor:
    """`arguments` are those of the plain op."""
    arrays = (*arguments[:4], out, *options.values())
    route = _routing.choose(*arrays)
    if _routing.needs_gradient(*arrays):
        _refuse_gradient()
    is_functional = all(name in _INPUTS + _SETTINGS for name in options)
    if route != _routing.DIRECT and is_functional and type(arguments[1]) is not Packed:
        *others, out_dtype, kernel = arguments
        out_dtype = getattr(torch, out_dtype) if isinstance(out_dtype, str) else out_dtype
        new: Tensor = _op(
            *others,
            out_dtype or (None if out is None else out.dtype),
            kernel,
            *(options.get(name) for name in _INPUTS + _SETTINGS),
        )
        return new if out is None else _routing.copy_into(out, new)
    if route != _routing.DIRECT:
        _routing.require_direct("matmul with a packed b or further outputs", *arrays)
    result: Tensor = _core.matmul(*arguments, out, options)  # type: ignore[call-arg]
    for written in (out, *map(options.get, OUTPUTS)):
        if written is not None:
            torch.autograd.graph.increment_version(written)
    return result


def empty_product(a: Tensor, b: Tensor, dtype: torch.dtype | None, is_scaled: bool) -> Tensor:
    """A tensor with the shape of a @ b, and by default its type."""
    wider = b if a.element_size() == 1 else a
    if dtype is None and wider.element_size() == 1:
        is_integer = a.dtype == b.dtype == torch.int8 and not is_scaled
        dtype = torch.int32 if is_integer else torch.bfloat16
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = b.shape[-1:] if b.dim() > 1 else ()
    return a.new_empty((*batch, *a.shape[-2:-1], *columns), dtype=dtype or wider.dtype)


def _refuse_gradient(*_: Any) -> NoReturn:
    raise RuntimeError("an argument requires grad, but matmul with options has no gradient")


def _options(arguments: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(_INPUTS + _SETTINGS, arguments[9:], strict=True))


def _kernel(*arguments: Any) -> Any:
    return _core.matmul(*arguments[:9], None, _options(arguments))  # type: ignore[call-arg]


def _fake(*arguments: Any) -> Tensor:
    a, b, *_, out_dtype, _kernel_name = arguments[:9]
    options = _options(arguments)
    scaling = ("scale_a", "scale_b", "a_dtype", "b_dtype")  # any of which rules out int32
    b = b if options["group_ends"] is None else b.new_empty(b.shape[1:])
    return empty_product(a, b, out_dtype, any(options[name] is not None for name in scaling))


_op = _routing.register(
    "general_matmul(Tensor a, Tensor b, Tensor? bias, Tensor? c, float alpha, float? beta,"
    " str? activation, ScalarType? out_dtype, str? kernel, "
    + "".join(f"Tensor? {name}, " for name in _INPUTS)
    + "str? precision, float[]? activation_arguments, str? a_dtype, str? b_dtype) -> Tensor",
    kernel=_kernel,
    fake=_fake,
    differentiable=_refuse_gradient,
    autocast_operands=0,
)
