"""Matrix multiplication."""

from typing import TYPE_CHECKING, Any

import tilewright
from tilewright import _core
from tilewright._arrays import Array, is_tensor
from tilewright._core import MatrixList, Packed
from tilewright._matmul_options import OUTPUTS, MatmulActivation, Options

if TYPE_CHECKING:
    from typing_extensions import Unpack


def matmul(
    a: Array,
    b: Array | Packed,
    bias: Array | None = None,
    activation: MatmulActivation | None = None,
    out: Array | None = None,
    *,
    c: Array | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    out_dtype: Any = None,
    kernel: str | None = None,
    **options: "Unpack[Options]",
) -> Array:
    """Returns activation(alpha * a @ b + beta * c + bias), as an array of a's library.

    Args:
        a: [..., M, K] or [K], in any float type or int8, with any strides.
        b: [..., K, N] or [K], or the result of pack(). Leading axes broadcast. It has a's type,
            unless one of the two has 8 bits or fewer.
        bias: Of any type; broadcasts to the result.
        activation: "relu", "gelu", "gelu_tanh", "silu", or another MatmulActivation.
        out: Takes the result. It may be `c`, but shares no memory with `a` or `b`.
        c: Of any type; broadcasts to the result. Not read when beta is 0.
        alpha: Scales the product.
        beta: Scales `c`; 1 by default.
        out_dtype: The result's type, or its name. By default the wider operand's; bfloat16 if
            both have 8 bits or fewer, but int32 for unscaled int8.
        kernel: Forces one of the device's kernel families, or a name from last_kernel().
        **options: Scales, groups, precision and rarer steps: see docs/matmul.md.
    """
    if is_tensor(a):
        return tilewright.torch.matmul(  # type: ignore[return-value]
            a, b, bias, activation, out,
            c=c, alpha=alpha, beta=beta, out_dtype=out_dtype, kernel=kernel, **options,
        )  # fmt: skip
    result: Array = _core.matmul(
        a, b, bias, c, alpha, beta, activation, out_dtype, kernel, out, options or None
    )
    return result


def matmul_listed(
    a: Any,
    b: Any,
    out: Any,
    bias: Any = None,
    activation: MatmulActivation | None = None,
    *,
    c: Any = None,
    alpha: float = 1.0,
    beta: float | None = None,
    kernel: str | None = None,
    **options: "Unpack[Options]",
) -> None:
    """Does matmul() into `out`, where any of a, b, c and out may be a MatrixList.

    A list stands for [count, rows, columns]. The call has no gradient.
    """
    inputs = _arrays_in(a, b, c, bias, *options.values())
    if is_tensor(inputs[0]):
        from tilewright.torch import _routing

        outputs = _arrays_in(out, *map(options.get, OUTPUTS))
        _routing.prepare_without_gradient("matmul_listed", inputs, outputs)
    _core.matmul_listed(a, b, out, bias, c, alpha, beta, activation, kernel, options)


def _arrays_in(*arguments: Any) -> tuple[Any, ...]:
    lists = (each.matrices if type(each) is MatrixList else (each,) for each in arguments)
    return tuple(array for arrays in lists for array in arrays)


def pack(b: Any, *, kernel: str | None = None) -> Packed:
    """Copies the [K, N] matrix `b` into the layout that its device multiplies fastest.

    The copy is a constant: it follows no later change of `b`, and carries no gradient. If matmul()
    will be given a `kernel`, give the same here.
    """
    return tilewright.torch.pack(b, kernel=kernel) if is_tensor(b) else _core.pack(b, kernel)
