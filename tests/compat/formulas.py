"""References in float64 on the CPU, and the comparison with them."""

import torch

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]).double()


def exact(tensor):
    return tensor.detach().cpu().double()


def assert_near(found, expected, roundings=1, dtype=None):
    """Allows each element so many roundings of itself and of a typical one, and f32 sums."""
    unit = max(torch.finfo(dtype or found.dtype).eps / 2, 2e-6) * roundings
    expected = exact(expected)
    typical = expected[expected.isfinite()].square().mean().sqrt().item()
    torch.testing.assert_close(exact(found), expected, rtol=unit, atol=unit * typical)


def relative_error(found, expected):
    return ((exact(found) - exact(expected)).norm() / exact(expected).norm()).item()


def leaves(*tensors):
    return [exact(tensor).requires_grad_() for tensor in tensors]


def rms_norm(x, weight, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight


def rotate(x, cos, sin, halves=True):
    """Turns the first columns of x, in pairs of halves or of neighbours."""
    pairs = cos.shape[-1]
    first = torch.arange(pairs) * (1 if halves else 2)
    second = first + (pairs if halves else 1)
    out = x.clone()
    out[..., first] = x[..., first] * cos - x[..., second] * sin
    out[..., second] = x[..., second] * cos + x[..., first] * sin
    return out


def attention_weights(q, k, scale=None, seen=None, bias=0):
    """The weights and the lse for q [..., H, Sq, D] and k [..., Hkv, Sk, D]."""
    k = k.repeat_interleave(q.shape[-3] // k.shape[-3], -3)
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5) + bias
    seen = torch.ones_like(scores, dtype=torch.bool) if seen is None else seen.expand_as(scores)
    is_blind = ~seen.any(-1, keepdim=True)
    scores = scores.masked_fill(~seen & ~is_blind, -torch.inf)
    return scores.softmax(-1) * ~is_blind, scores.logsumexp(-1).where(~is_blind[..., 0], -torch.inf)


def attention(q, k, v, scale=None, seen=None, bias=0):
    weights, lse = attention_weights(q, k, scale, seen, bias)
    return weights @ v.repeat_interleave(q.shape[-3] // v.shape[-3], -3), lse


def grid(queries, keys):
    return torch.arange(queries)[:, None], torch.arange(keys)


def fp4_values(coded, scales):
    """From pairs of elements and one scale for each 16."""
    coded = coded.cpu().long()
    elements = FP4_VALUES[torch.stack([coded & 15, coded >> 4], -1).flatten(-2)]
    return elements * exact(scales).repeat_interleave(16, -1)


def unswizzled(scales, rows, groups, band):
    """A matrix of scales, each read from its place in the flat tiles."""
    row, group = grid(rows, groups)
    tile = row // (4 * band) * -(-groups // 4) + group // 4
    place = tile * 16 * band + row % band * 16 + row // band % 4 * 4 + group % 4
    return scales.view(torch.uint8).cpu().flatten()[place].view(torch.float8_e4m3fn)


def assert_is_fp4_of(coded, scales, x):
    """Each scale is its group's peak over 6, and each element the nearest that it allows."""
    x = exact(x)
    peaks = x.unflatten(-1, (-1, 16)).abs().amax(-1)
    torch.testing.assert_close(exact(scales), peaks / 6, rtol=2**-4 + 1e-6, atol=2**-9)
    steps = exact(scales).repeat_interleave(16, -1)
    least = (x[..., None] - FP4_VALUES * steps[..., None]).abs().amin(-1)
    assert ((fp4_values(coded, scales) - x).abs() <= least + 1e-5 * steps).all()
