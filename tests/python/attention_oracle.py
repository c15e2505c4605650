"""Attention's definition in fp64, and the error that rounding allows."""

import math

import torch


def operands(device, dtype=torch.float32, *, batch=2, queries=37, keys=53, grad=False):
    """q, k and v, with 4 heads over 2. Any head size to 64 needs the same GPU kernels."""
    shapes = (batch, 4, queries, 24), (batch, 2, keys, 24), (batch, 2, keys, 40)
    return [torch.randn(shape).to(device, dtype).requires_grad_(grad) for shape in shapes]


def formula(
    q, k, v, causal=False, window=(None, None), scale=None, *, alignment="bottom_right",
    sink_tokens=0, mask=None, block_mask=None, block_size=(128, 128), alibi_slopes=None,
    soft_cap=None, key_lengths=None,
):  # fmt: skip
    """(out, lse), differentiable."""
    groups = q.shape[1] // k.shape[1]
    k, v = (x.double().repeat_interleave(groups, 1) for x in (k, v))
    scores = q.double() @ k.mT * (q.shape[3] ** -0.5 if scale is None else scale)
    query = torch.arange(q.shape[2], device=q.device)[:, None]
    key = torch.arange(k.shape[2], device=q.device)
    length = k.shape[2] if key_lengths is None else key_lengths.view(-1, 1, 1, 1)
    ahead = key - query - (0 if alignment == "top_left" else length - q.shape[2])

    if soft_cap:
        scores = soft_cap * torch.tanh(scores / soft_cap)
    if alibi_slopes is not None:
        scores = scores - alibi_slopes[..., None, None].double() * ahead.abs()
    seen = (key < length) & ((ahead <= 0) | (not causal))
    if window[0] is not None:
        seen = seen & ((ahead >= -window[0]) | (key < sink_tokens))
    if window[1] is not None:
        seen = seen & (ahead <= window[1])
    if block_mask is not None:
        seen = seen & block_mask[..., query // block_size[0], key // block_size[1]]
    if mask is not None:
        scores, seen = (scores + mask, seen) if mask.is_floating_point() else (scores, seen & mask)

    blind = ~seen.any(-1, keepdim=True)
    scores = scores.masked_fill(~seen, -math.inf).masked_fill(blind, 0)
    lse = scores.logsumexp(-1, keepdim=True).masked_fill(blind, -math.inf)
    return (scores.softmax(-1) @ v).masked_fill(blind, 0), lse.squeeze(-1)


def assert_rounded(actual, exact):
    """A 16-bit result may be off by a few roundings of the largest value: of the weights, of their
    gradients and of itself. An fp32 one also shows the error of the scores, which exp() magnifies.
    """
    if not isinstance(actual, torch.Tensor):
        for pair in zip(actual, exact, strict=True):
            assert_rounded(*pair)
        return
    roundings = 64 if actual.dtype == torch.float32 else 2
    largest = float(exact.detach().nan_to_num(neginf=0).abs().max()) if exact.numel() else 0
    allowed = roundings * torch.finfo(actual.dtype).eps * largest
    torch.testing.assert_close(actual.double(), exact.double(), rtol=0, atol=allowed)
