"""Matrix multiplication."""

from typing import Any

import tilewright
from tilewright import _core
from tilewright._arrays import Activation, Array, is_tensor
from tilewright._core import Packed


def matmul(
    a: Array,
    b: Array | Packed,
    bias: Array | None = None,
    activation: Activation | None = None,
    out: Array | None = None,
    *,
    c: Array | None = None,
    alpha: float = 1.0,
    beta: float | None = None,
    out_dtype: Any = None,
    kernel: str | None = None,
) -> Array:
    """Returns activation(alpha * a @ b + beta * c + bias), as an array of a's library.

    Args:
        a: [..., M, K] or [K], in float32, float16, bfloat16 or int8, with any strides.
        b: [..., K, N] or [K], in a's type; or the result of pack(). Leading axes broadcast.
        bias: Of any type; broadcasts to the result.
        activation: "relu", "gelu", "gelu_tanh" or "silu".
        out: Takes the result. It may be `c`, but shares no memory with `a` or `b`.
        c: Of any type; broadcasts to the result. Not read when beta is 0.
        alpha: Scales the product.
        beta: Scales `c`; 1 by default.
        out_dtype: The result's type, or its name. By default a's, or int32 for int8.
        kernel: Forces one of the device's kernel families, or a name from last_kernel().
    """
    if is_tensor(a):
        return tilewright.torch.matmul(  # type: ignore[return-value]
            a, b, bias, activation, out,
            c=c, alpha=alpha, beta=beta, out_dtype=out_dtype, kernel=kernel,
        )  # fmt: skip
    result: Array = _core.matmul(a, b, bias, c, alpha, beta, activation, out_dtype, kernel, out)
    return result


def pack(b: Any, *, kernel: str | None = None) -> Packed:
    """Copies the [K, N] matrix `b` into the layout that its device multiplies fastest.

    The copy is a constant: it follows no later change of `b`, and carries no gradient. If matmul()
    will be given a `kernel`, give the same here.
    """
    return tilewright.torch.pack(b, kernel=kernel) if is_tensor(b) else _core.pack(b, kernel)
