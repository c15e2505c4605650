"""Attention, and the merging of its partial results."""

import operator
import secrets
from typing import Any, Literal, NamedTuple

import tilewright
from tilewright import _core
from tilewright._arrays import Array, is_tensor

Precision = Literal["full", "8bit"]
Window = int | tuple[int | None, int | None]


class Options(NamedTuple):
    """What the forward and backward passes share, in the order that the compiled module reads.

    None stands for the library's default.
    """

    mask: Any = None
    block_mask: Any = None
    alibi_slopes: Any = None
    device_seed: Any = None
    query_starts: Any = None
    key_starts: Any = None
    key_lengths: Any = None
    page_table: Any = None
    scale: float | None = None
    precision: str | None = None
    alignment: str | None = None
    causal: bool = False
    window_left: int | None = None
    window_right: int | None = None
    sink_tokens: int | None = None
    block_rows: int | None = None
    block_columns: int | None = None
    soft_cap: float | None = None
    dropout_p: float = 0.0
    seed: int | None = None  # signed, as PyTorch's integers are
    max_queries: int | None = None
    max_keys: int | None = None


ARRAY_OPTIONS = Options._fields.index("scale")  # how many of the fields, from the first, are arrays


def attention(
    q: Array,
    k: Array,
    v: Array,
    causal: bool = False,
    window: Window | None = None,
    scale: float | None = None,
    precision: Precision | None = None,
    *,
    alignment: Literal["bottom_right", "top_left"] = "bottom_right",
    sink_tokens: int = 0,
    mask: Array | None = None,
    block_mask: Array | None = None,
    block_size: int | tuple[int, int] = 128,
    alibi_slopes: Array | None = None,
    soft_cap: float | None = None,
    dropout_p: float = 0.0,
    seed: int | Array | None = None,
    query_starts: Array | None = None,
    key_starts: Array | None = None,
    max_queries: int | None = None,
    max_keys: int | None = None,
    key_lengths: Array | None = None,
    page_table: Array | None = None,
    new_k: Array | None = None,
    new_v: Array | None = None,
    return_lse: bool = False,
    out: Array | None = None,
    kernel: str | None = None,
) -> Any:
    """Returns softmax(scale * q @ k.T) @ v over the keys that each query sees: [B, H, Sq, Dv].

    A query that sees no key gets zeros. If q is a view of [B, S, H, D], so is the result.

    Args:
        q: [B, H, Sq, D], in float32, float16 or bfloat16, with any strides. D is at most 256.
        k: [B, Hkv, Sk, D], in q's type. H is a multiple of Hkv.
        v: [B, Hkv, Sk, Dv], in q's type. Dv is at most 256.
        causal: A query sees no key after the one that it stands at.
        window: How many keys a query sees before and after that one, or one number for both.
            None is no limit.
        scale: 1 / sqrt(D) by default.
        precision: "8bit" allows 8-bit products, where they are faster. It has no gradient.
        alignment: Whether the last query stands at the last key, or the first at the first.
        sink_tokens: This many first keys are seen even from beyond the window.
        mask: Broadcasts to [B, H, Sq, Sk]: bool (True is seen), or floats to add to the scores.
        block_mask: Bool; broadcasts to [B, H, ceil(Sq / rows), ceil(Sk / columns)].
        block_size: Those rows and columns, or one number for both: powers of two from 16.
        alibi_slopes: Float32; broadcasts to [B, H]. A score loses this times its distance.
        soft_cap: A score becomes soft_cap * tanh(score / soft_cap), before masks and ALiBi.
        dropout_p: The chance of dropping a weight.
        seed: Of the dropout: 64 bits, or their low and high half as int32 [2] on the device. By
            default a new one, which for tensors comes from PyTorch's generator.
        query_starts: Int32 [B + 1]. Packs the sequences: q is [1, H, rows, D], and sequence b is
            its rows from query_starts[b] up to query_starts[b + 1].
        key_starts: The same for k and v.
        max_queries: A bound on the packed lengths. Giving it is faster.
        max_keys: The same for keys.
        key_lengths: Int32 [B]: how many keys of a cache each sequence has.
        page_table: Int32 [B, P]: each sequence's pages. k and v are [pages, Hkv, page size, D].
        new_k: The queries' own keys. They are first written into k, as each sequence's last;
            key_lengths already counts them.
        new_v: The same for v.
        return_lse: Returns (out, lse), where lse is float32 [B, H, Sq]: log(sum(exp(scores))).
        out: Takes the result. It shares no memory with the other arrays.
        kernel: Forces one of the device's kernel families, or a name from last_kernel().
    """
    options = _options(
        q, causal, window, scale, precision, alignment, sink_tokens, mask, block_mask, block_size,
        alibi_slopes, soft_cap, dropout_p, seed, query_starts, key_starts, max_queries, max_keys,
        key_lengths, page_table,
    )  # fmt: skip
    attend = tilewright.torch._attention.attend if is_tensor(q) else _core.attention
    results = attend(q, k, v, options, kernel, bool(return_lse), new_k, new_v, out)
    return results if return_lse else results[0]


def attention_backward(
    d_out: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    *,
    d_lse: Array | None = None,
    kernel: str | None = None,
    **options: Any,
) -> tuple[Array, Array, Array]:
    """Returns the gradients of q, k and v.

    `out` and `lse` are what attention() returned with `return_lse`, and `options` are those that it
    was given, the seed of any dropout among them. Pages, new keys and 8 bits have no gradient.
    """
    if options.get("dropout_p") and options.get("seed") is None:
        raise ValueError("dropout_p is given without a seed; expected that of the forward pass")
    backward = tilewright.torch._attention.backward if is_tensor(q) else _core.attention_backward
    return backward(d_out, d_lse, out, lse, q, k, v, _options(q, **options), kernel)


def merge_attention(
    out_a: Array, lse_a: Array, out_b: Array, lse_b: Array, out: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """Joins attention's (out, lse) on two separate sets of keys into its (out, lse) on both.

    The result has out_a's type, and out_b may have another. `out` takes the pair of results, and
    may be (out_a, lse_a).
    """
    if out is not None and not (isinstance(out, tuple) and len(out) == 2):
        raise TypeError(f"out is a {type(out).__name__}; expected a tuple (out, lse)")
    merge = tilewright.torch._merge.merge if is_tensor(out_a) else _core.merge_attention
    return merge(out_a, lse_a, out_b, lse_b, *(out or ()))


def _options(
    q: Any,
    causal: bool = False,
    window: Window | None = None,
    scale: float | None = None,
    precision: str | None = None,
    alignment: str | None = None,
    sink_tokens: int | None = None,
    mask: Any = None,
    block_mask: Any = None,
    block_size: int | tuple[int, int] | None = None,
    alibi_slopes: Any = None,
    soft_cap: float | None = None,
    dropout_p: float = 0.0,
    seed: Any = None,
    query_starts: Any = None,
    key_starts: Any = None,
    max_queries: int | None = None,
    max_keys: int | None = None,
    key_lengths: Any = None,
    page_table: Any = None,
) -> Options:
    left, right = (None, None) if window is None else _pair(window, "window")
    rows, columns = _pair(block_size, "block_size")
    device_seed, number = _seeds(q, seed) if dropout_p or seed is not None else (None, None)
    return Options(
        mask, block_mask, alibi_slopes, device_seed, query_starts, key_starts, key_lengths,
        page_table, scale, precision, alignment, bool(causal), left, right, sink_tokens, rows,
        columns, soft_cap, dropout_p, number, max_queries, max_keys,
    )  # fmt: skip


def _pair(value: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(value, (tuple, list)):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} is {value!r}; expected a number or a pair of them")
    return value[0], value[1]


def _seeds(q: Any, seed: Any) -> tuple[Any, int | None]:
    """Options' device_seed and seed."""
    if seed is None:
        if is_tensor(q):
            return tilewright.torch._attention.draw_seed(q), None
        seed = secrets.randbits(64)
    if not isinstance(seed, int):
        if getattr(seed, "ndim", 0) > 0:
            return seed, None
        seed = operator.index(seed)
    if not 0 <= seed < 2**64:
        raise ValueError(f"seed is {seed}; expected 0 to 2**64 - 1")
    return None, seed if seed < 2**63 else seed - 2**64
