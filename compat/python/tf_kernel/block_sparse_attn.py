"""Attention on packed sequences, where each head is dense, block-sparse or streaming.

Blocks are 128 x 128, and causal masks align bottom-right. Gradients have the same bits on every
run, so `deterministic` always holds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tilewright as tw
from tf_kernel._head_masks import BLOCK, block_mask, blocks_in, check_kinds, token_windows
from tf_kernel._packing import Packing, by_head, by_token
from tf_kernel.utils import _without_autocast


def _attend_by_window(
    windows: dict[Any, list[int]], q: Tensor, k: Tensor, v: Tensor, **options: Any
) -> Any:
    """The library has one window in a call, so heads that differ in theirs go in turns."""
    if len(windows) == 1:
        ((sink, window),) = windows
        return tw.attention(q, k, v, window=window, sink_tokens=sink, **options)
    out = q.new_empty(*q.shape[:3], v.shape[3])
    lse = q.new_empty(q.shape[:3], dtype=torch.float32)
    mask, wants_lse = options.pop("block_mask"), options.pop("return_lse", False)
    for (sink, window), heads in windows.items():
        key_heads = [head * k.shape[1] // q.shape[1] for head in heads]
        out[:, heads], lse[:, heads] = tw.attention(
            q[:, heads], k[:, key_heads], v[:, key_heads], window=window, sink_tokens=sink,
            block_mask=None if mask is None else mask[:, heads], return_lse=True, **options,
        )  # fmt: skip
    return (out, lse) if wants_lse else out


def _by_sequence(x: Tensor, packing: Packing, rows: int, filler: float) -> Tensor:
    """[1, H, tokens, ...] as [B, H, rows, ...], with `filler` past each sequence's end."""
    starts = packing.query_starts[:, None]
    tokens = starts[:-1] + torch.arange(rows, device=x.device)
    padded = torch.cat([x[0], x.new_full((x.shape[1], 1, *x.shape[3:]), filler)], 1)
    return padded[:, tokens.where(tokens < starts[1:], x.shape[2])].transpose(0, 1).contiguous()


@torch.no_grad()
def _signed_weights(
    attend: Callable[..., Any], v: Tensor, packing: Packing, dropout: dict[str, Any]
) -> Tensor:
    """Each weight, negated if it was dropped. One-hot values read them out, a block at a time."""
    keys = torch.arange(v.shape[2], dtype=torch.int32, device=v.device)
    starts = packing.key_starts
    places = keys - starts[torch.searchsorted(starts, keys, right=True) - 1]
    columns = torch.arange(blocks_in(packing.max_keys) * BLOCK, device=v.device)
    parts = []
    for block in columns.split(BLOCK):
        one_hot = (places[:, None] == block).to(v.dtype).expand(1, v.shape[1], -1, -1)
        weights, kept = attend(one_hot), attend(one_hot, **dropout)
        parts.append(weights.where(kept > 0, -weights))
    return _by_sequence(torch.cat(parts, 3), packing, blocks_in(packing.max_queries) * BLOCK, 0)


@_without_autocast
def block_sparse_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    head_mask_type: Tensor,
    streaming_info: Tensor | None,
    base_blockmask: Tensor | None,
    max_seqlen_q_: int,
    max_seqlen_k_: int,
    p_dropout: float,
    deterministic: bool = False,
    softmax_scale: float | None = None,
    is_causal: bool = False,
    exact_streaming: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention on q, k and v of [tokens, heads, D], with gradients.

    head_mask_type is 0 for a dense head; 1 for one that takes the next mask of base_blockmask,
    [B, masked heads, query blocks, key blocks]; and -1 for one that sees only its first `sink` and
    its last `local` blocks, or with exact_streaming tokens. streaming_info has that pair for every
    head.

    With return_attn_probs it returns (out, lse, weights). lse is [B, H, max_seqlen_q_], and +inf
    where no key is seen. The weights are negated where they were dropped; with no dropout that
    tensor is empty.
    """
    check_kinds(head_mask_type, q.shape[1], streaming_info, base_blockmask)
    packing = Packing.of(cu_seqlens_q, cu_seqlens_k, max_seqlen_q_, max_seqlen_k_)
    q, k, v = by_head(q), by_head(k), by_head(v)
    attend: Callable[..., Any] = tw.attention
    if exact_streaming:
        if streaming_info is None or not is_causal:
            raise ValueError("exact_streaming needs streaming_info and is_causal")
        attend = partial(_attend_by_window, token_windows(head_mask_type, streaming_info))
        streaming_info = None
    mask = block_mask(packing, head_mask_type, streaming_info, base_blockmask, is_causal)
    options = packing.arguments(causal=is_causal, scale=softmax_scale, block_mask=mask)
    if not return_attn_probs:
        return by_token(attend(q, k, v, dropout_p=p_dropout, **options))

    attend = partial(attend, q, k, **options)
    dropout: dict[str, Any] = {}
    if p_dropout:
        seed = torch.randint(2**31 - 1, (2,), dtype=torch.int32, device=q.device)
        dropout = {"dropout_p": p_dropout, "seed": seed}
    out, lse = attend(v, return_lse=True, **dropout)
    lse = _by_sequence(
        lse.where(lse != -torch.inf, torch.inf), packing, packing.max_queries, torch.inf
    )
    weights = _signed_weights(attend, v, packing, dropout) if dropout else q.new_empty(0)
    return by_token(out), lse, weights


def block_streaming_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    head_mask_type: Tensor,
    streaming_info: Tensor,
    max_seqlen_q_: int,
    max_seqlen_k_: int,
    p_dropout: float,
    deterministic: bool = False,
    softmax_scale: float | None = None,
    is_causal: bool = True,
    return_attn_probs: bool = False,
) -> Any:
    """block_sparse_attn_func() with no masked heads."""
    return block_sparse_attn_func(
        q, k, v, cu_seqlens_q, cu_seqlens_k, head_mask_type, streaming_info, None, max_seqlen_q_,
        max_seqlen_k_, p_dropout, deterministic, softmax_scale, is_causal, False, return_attn_probs,
    )  # fmt: skip


def token_streaming_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    head_mask_type: Tensor,
    streaming_info: Tensor,
    max_seqlen_q_: int,
    max_seqlen_k_: int,
    deterministic: bool = False,
    softmax_scale: float | None = None,
    return_attn_probs: bool = False,
) -> Any:
    """The same, causal, with sinks and windows counted in tokens. It waits for the device."""
    return block_sparse_attn_func(
        q, k, v, cu_seqlens_q, cu_seqlens_k, head_mask_type, streaming_info, None, max_seqlen_q_,
        max_seqlen_k_, 0.0, deterministic, softmax_scale, True, True, return_attn_probs,
    )  # fmt: skip
