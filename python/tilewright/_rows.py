"""Ops that work on each row, the last axis, by itself.

Each array may be float32, float16 or bfloat16, whatever the others are, and have any strides.
"""

from typing import Any

from tilewright._arrays import Activation, Array, one_or_all, row_ops


def rms_norm(
    x: Array,
    weight: Array | None = None,
    eps: float = 1e-6,
    *,
    weight_offset: float = 0.0,
    residual: Array | None = None,
    scale: Array | None = None,
    shift: Array | None = None,
    out_dtype: Any = None,
    out: Array | None = None,
    sum_out: Array | None = None,
) -> Any:
    """Returns x / sqrt(mean(x ** 2) + eps) * (weight + weight_offset) * (1 + scale) + shift.

    Args:
        x: [..., N].
        weight: [N].
        eps: At least 0.
        weight_offset: 1 for Gemma's norm.
        residual: Like x, and added to it first. Then (result, sum) is returned, and the sum has
            this array's type.
        scale: Broadcasts to x.
        shift: Broadcasts to x.
        out_dtype: The result's type, or its name; by default x's.
        out: Takes the result. It may be `x`.
        sum_out: Takes the sum. It may be `residual`.
    """
    options = (False, eps, weight_offset, out_dtype, out, sum_out)
    return one_or_all(row_ops(x).norm(x, weight, None, scale, shift, residual, *options))


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    residual: Array | None = None,
    scale: Array | None = None,
    shift: Array | None = None,
    out_dtype: Any = None,
    out: Array | None = None,
    sum_out: Array | None = None,
) -> Any:
    """Returns ((x - mean(x)) / sqrt(var(x) + eps) * weight + bias) * (1 + scale) + shift.

    `bias` is [N]. The other arguments are as in rms_norm().
    """
    options = (True, eps, 0.0, out_dtype, out, sum_out)
    return one_or_all(row_ops(x).norm(x, weight, bias, scale, shift, residual, *options))


def glu(gate: Array, up: Array, activation: Activation, *, out: Array | None = None) -> Array:
    """Returns activation(gate) * up, in gate's type. The two have one shape; `out` may be `gate`.

    `activation` is "relu", "gelu", "gelu_tanh" or "silu".
    """
    result: Array = row_ops(gate).gate(gate, up, activation, out)[0]
    return result


def swiglu(gate: Array, up: Array, *, out: Array | None = None) -> Array:
    """Returns silu(gate) * up: see glu()."""
    return glu(gate, up, "silu", out=out)


def softmax(x: Array, *, out: Array | None = None) -> Array:
    """Returns exp(x) / sum(exp(x)) along the last axis. `out` may be `x`."""
    result: Array = row_ops(x).softmax(x, out)[0]
    return result


def rope(
    q: Array,
    k: Array | None = None,
    *,
    cos: Array | None = None,
    sin: Array | None = None,
    positions: Array | None = None,
    frequencies: Array | None = None,
    interleaved: bool = False,
    magnitude: float = 1.0,
    inverse: bool = False,
    inplace: bool = False,
    q_norm_weight: Array | None = None,
    k_norm_weight: Array | None = None,
    eps: float = 1e-6,
    v: Array | None = None,
    k_cache: Array | None = None,
    v_cache: Array | None = None,
    places: Array | None = None,
) -> Any:
    """Turns the first P pairs of columns of each head. Returns q, or (q, k) if there is a k.

    Args:
        q: [..., H, S, D].
        k: [..., Hkv, S, D].
        cos: Broadcasts to [..., heads, S, P]; with `positions`, a table of [any, P].
        sin: Like cos.
        positions: int32 or int64; broadcasts to [..., heads, S].
        frequencies: float32 [P], in place of cos and sin: the angles are positions * frequencies.
        interleaved: Pairs columns 2i and 2i + 1, not i and i + P.
        magnitude: Multiplies the turned columns.
        inverse: Turns the other way. That is the backward pass: given the gradients of the turned
            q and k, it returns those of q and k.
        inplace: Overwrites q and k.
        q_norm_weight: [D]. Each head of q first goes through rms_norm() with it.
        k_norm_weight: The same for k.
        eps: Of those norms.
        v: [..., Hkv, S, Dv], which is only copied to `v_cache`.
        k_cache: [..., Hkv, any, D]. Gets the turned k at each token's place.
        v_cache: [..., Hkv, any, Dv].
        places: Like positions, which are the default.
    """
    if inverse and (q_norm_weight is not None or k_norm_weight is not None):
        raise ValueError("inverse is given with a norm, which it would not undo; expected one")
    fused = {}
    if inplace or any(
        each is not None for each in (q_norm_weight, k_norm_weight, v, k_cache, v_cache, places)
    ):
        fused = {
            "inplace": inplace, "q_norm_weight": q_norm_weight, "k_norm_weight": k_norm_weight,
            "eps": eps, "v": v, "k_cache": k_cache, "v_cache": v_cache, "places": places,
        }  # fmt: skip
    angles = (cos, sin, positions, frequencies, interleaved, magnitude, inverse)
    results = row_ops(q).rope(q, k, *angles, **fused)
    return results[0] if k is None else tuple(results)
