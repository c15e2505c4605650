"""Linear layers on stored weights, and embeddings."""

from typing import Any, Literal, NamedTuple

import numpy as np

import tilewright
from tilewright import _core
from tilewright._arrays import Activation, Array, is_tensor
from tilewright._weights import Weights


class FusedRope(NamedTuple):
    """Sends a layer's columns, as heads, to the result, k_cache and v_cache, in that order.

    In the first two, columns 2i and 2i + 1 of each head are turned by position * frequencies[i].
    """

    head_size: int
    positions: Any  # int32, one for each row: its place in the caches
    frequencies: Any  # float32 [at most head_size / 2]
    k_cache: Any = None  # [key heads, places, head_size]
    v_cache: Any = None
    magnitude: float = 1.0  # multiplies what is turned


def linear(
    x: Array,
    weights: Weights,
    bias: Array | None = None,
    activation: Activation | None = None,
    out: Array | None = None,
    *,
    norm: Literal["rms", "layer"] | None = None,
    norm_weight: Array | None = None,
    norm_bias: Array | None = None,
    eps: float = 1e-6,
    gated: bool = False,
    residual: Array | None = None,
    rope: FusedRope | None = None,
    out_dtype: Any = None,
    kernel: str | None = None,
) -> Array:
    """Returns activation(norm(x) @ weights.T + bias) + residual, as an array of x's library.

    Args:
        x: [..., K], in float32, float16 or bfloat16.
        weights: [N, K], on x's device.
        bias: float32 [N].
        activation: "relu", "gelu", "gelu_tanh" or "silu".
        out: Takes the result. It may be `residual`, but shares no memory with `x`.
        norm: Normalises each row of x first.
        norm_weight: float32 [K]; multiplies the normalised row.
        norm_bias: float32 [K]; is then added to it.
        eps: Is added to the mean square, or the variance.
        gated: Column j of the result is activation(column 2j) * column 2j + 1.
        residual: Shaped like the result.
        rope: Turns queries and keys, and writes the caches. Only the queries are returned.
        out_dtype: The result's type, or its name. By default x's.
        kernel: Forces one of the device's kernel families, or a name from last_kernel().
    """
    if is_tensor(x):
        inputs = (x, bias, norm_weight, norm_bias, residual, *(rope or ()))
        outputs = (out, rope.k_cache, rope.v_cache) if rope else (out,)
        tilewright.torch._routing.prepare_without_gradient("linear on Weights", inputs, outputs)
    result: Array = _core.linear(
        x, weights, bias, activation, out,
        norm, norm_weight, norm_bias, eps, gated, residual, rope, out_dtype, kernel,
    )  # fmt: skip
    return result


def embedding(
    ids: Array, weights: Weights, out: Array | None = None, *, out_dtype: Any = None
) -> Array:
    """Returns the rows `ids` of `weights`, as [..., K], in float32 unless `out_dtype` is given.

    `ids` is a contiguous int32 array; NumPy's and PyTorch's may be int64, with any strides.
    """
    # Clamped first, so that a bad id cannot wrap into a good one.
    if is_tensor(ids):
        tilewright.torch._routing.prepare_without_gradient("embedding on Weights", (ids,), (out,))
        ids = (
            ids.clamp(-1, 2**31 - 1).int() if str(ids.dtype) == "torch.int64" else ids
        ).contiguous()
    elif isinstance(ids, np.ndarray) and ids.dtype in (np.int32, np.int64):
        ids = np.array(ids.clip(-1, 2**31 - 1), np.int32, order="C")  # type: ignore[assignment]
    result: Array = _core.embedding(ids, weights, out, out_dtype)
    return result
