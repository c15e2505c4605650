"""From the interface's kinds of head to one block mask, on the device and with no wait."""

import torch
from torch import Tensor

from tf_kernel._packing import Packing

BLOCK = 128


def blocks_in(tokens: int) -> int:
    return -(-tokens // BLOCK)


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
