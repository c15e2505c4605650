"""From the interface's kinds of head to one block mask, which is built on the device."""

import torch
from torch import Tensor

from tf_kernel._packing import Packing

BLOCK = 128


def blocks_in(tokens: int) -> int:
    return -(-tokens // BLOCK)


def check_kinds(kinds: Tensor, heads: int, settings: Tensor | None, given: Tensor | None) -> None:
    """Refuses kinds of head that disagree with the call's other arguments.

    Reading them waits for the device, so a tensor remembers what it passed with, and none is read
    while a graph is being made.
    """
    if torch.compiler.is_compiling():
        return
    masks = 0 if given is None else given.shape[1]
    call = (heads, masks, settings is None, None if kinds.is_inference() else kinds._version)
    if getattr(kinds, "_passed_with", None) == call:
        return
    if kinds.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    values = kinds.tolist()
    if len(values) != heads or max(values, default=0) > 1:
        raise ValueError(f"head_mask_type is {values}; expected -1, 0 or 1 for {heads} heads")
    if values.count(1) != masks:
        raise ValueError(f"base_blockmask has {masks} heads; expected {values.count(1)}")
    if settings is None and min(values, default=0) < 0:
        raise ValueError("streaming_info is None; expected a pair for each head, as some stream")
    kinds._passed_with = call  # type: ignore[attr-defined]


def _streaming(packing: Packing, settings: Tensor, is_causal: bool) -> Tensor:
    """Each row of blocks sees its first `sink` blocks and its last `local` ones."""
    device = settings.device
    sink, local = settings.view(-1, 2, 1, 1).unbind(1)
    rows = torch.arange(blocks_in(packing.max_queries), device=device)[:, None]
    columns = torch.arange(blocks_in(packing.max_keys), device=device)
    keys = packing.key_starts.diff().view(-1, 1, 1, 1)
    if is_causal:
        lead = keys - packing.query_starts.diff().view(-1, 1, 1, 1)
        ends = rows + 1 - -lead // BLOCK
    else:
        ends = -(-keys // BLOCK)
    return (columns < sink) | (columns >= ends - local)


def block_mask(
    packing: Packing, kinds: Tensor, settings: Tensor | None, given: Tensor | None, is_causal: bool
) -> Tensor | None:
    """Broadcasts to [B, H, query blocks, key blocks]; None if every block is kept.

    Args:
        packing: The sequences.
        kinds: [H]: 0 for a dense head, 1 for one with a mask, -1 for a streaming one.
        settings: [2H]: each head's sink and local, in blocks.
        given: The masks of those heads that have one.
        is_causal: Whether a row's last blocks are those at its own tokens, not the sequence's.
    """
    if given is not None:
        shape = (blocks_in(packing.max_queries), blocks_in(packing.max_keys))
        given = (given if given.shape[2:] == shape else given[:, :, : shape[0], : shape[1]]).bool()
        if given.shape[1] == kinds.numel():
            return given
    mask = None
    if settings is not None:
        mask = _streaming(packing, settings, is_causal) | (kinds >= 0).view(-1, 1, 1)
    if given is not None and given.shape[1] > 0:
        has_mask = kinds > 0
        chosen = given[:, (has_mask.cumsum(0) - 1).clamp_(min=0)] | ~has_mask.view(-1, 1, 1)
        mask = chosen if mask is None else mask & chosen
    return mask


def token_windows(kinds: Tensor, settings: Tensor) -> dict[tuple[int, int | None], list[int]]:
    """The heads that share each (sink_tokens, window) of attention(). It waits for the device."""
    groups: dict[tuple[int, int | None], list[int]] = {}
    for head, (kind, (sink, local)) in enumerate(
        zip(kinds.tolist(), settings.view(-1, 2).tolist(), strict=True)
    ):
        if kind < 0 and local < 1:
            raise ValueError(f"head {head} has {local} local tokens; expected at least 1")
        groups.setdefault((sink, local - 1) if kind < 0 else (0, None), []).append(head)
    return groups
