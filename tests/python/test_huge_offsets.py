"""Row ops on rows that lie over 2**31 elements apart. The memory between them is never touched."""

import pytest
import torch

import tilewright as tw

STRIDE = 2**31 + 64
COLUMNS = 32


def pair(first, second, like):
    return torch.tensor([first, second], device=like.device)


def fill_caches(q, k, k_cache, v_cache):
    angles = {"positions": pair(1, 0, q), "frequencies": torch.ones(16, device=q.device)}
    caches = {"v": k[None].clone(), "k_cache": k_cache[None], "v_cache": v_cache[None]}
    return tw.rope(q[None], k[None], inplace=True, **angles, **caches)


def loss_and_gradient(logits, *_):
    targets = pair(3, 30, logits)
    loss, lse = tw.cross_entropy(logits, targets, return_lse=True)
    return loss, tw.cross_entropy_backward(1, logits, targets, lse, out=logits)


def step(parameter, gradient, mean, square):
    norm, scale = tw.gradient_norm([gradient], 1)
    tw.adamw([parameter], [gradient], [mean], [square.abs_()], 1, lr=0.5, gradient_scale=scale)
    return norm


# Each takes four matrices of two rows, and may write to them.
OPS = {
    "rms_norm": lambda a, b, c, d: tw.rms_norm(a, residual=b, out=c, sum_out=d),
    "norm_backward": lambda a, b, c, d: tw.layer_norm_backward(a, b, c[0], scale=d),
    "swiglu": lambda a, b, c, d: (tw.swiglu(a, b, out=c), tw.swiglu_backward(a, b, d)),
    "softmax": lambda a, b, c, _: (tw.softmax(a, out=b), tw.softmax_backward(c, b)),
    "rope": fill_caches,
    "cross_entropy": loss_and_gradient,
    "adamw": step,
    "quantize_rows": lambda a, b, c, _: tw.quantize_rows(
        a, "int8", activation="silu", up=b, out=c.view(torch.int8)[:, :COLUMNS]
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_far_rows_give_what_near_ones_do(device, name):
    near = torch.randn(2, 4 * COLUMNS, device=device).bfloat16()
    far = torch.empty_strided(near.shape, (STRIDE, 1), dtype=near.dtype, device=device).copy_(near)
    results = [(OPS[name](*rows.split(COLUMNS, 1)), rows.view(torch.int16)) for rows in (far, near)]
    torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)
