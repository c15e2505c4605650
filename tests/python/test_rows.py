"""The row ops in Python and PyTorch, against their formulas in fp64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewright as tw
import tilewright.torch as twt
from oracle import wide

FREQUENCIES = torch.tensor([1, 0.5, 0.125])
TARGETS = torch.tensor([[3, -100, 7], [0, 5, 5]])


def norm(x, weight=1, bias=0, scale=0, shift=0, *, centred=False):
    x = x - x.mean(-1, keepdim=True) if centred else x
    normal = x / (x.square().mean(-1, keepdim=True) + 1e-3).sqrt()
    return (normal * weight + bias) * (1 + scale) + shift


def turn(x, interleaved=False):
    angles = torch.arange(x.shape[-2])[:, None] * FREQUENCIES.double()
    first, second = ([0, 2, 4], [1, 3, 5]) if interleaved else ([0, 1, 2], [3, 4, 5])
    out = x.clone()
    out[..., first] = x[..., first] * angles.cos() - x[..., second] * angles.sin()
    out[..., second] = x[..., second] * angles.cos() + x[..., first] * angles.sin()
    return out


def rope(q, k=None, **options):
    positions = torch.arange(q.shape[-2], device=q.device)
    return tw.rope(q, k, positions=positions, frequencies=FREQUENCIES.to(q.device), **options)


def loss(logits, **options):
    return functional.cross_entropy(logits.transpose(1, 2), TARGETS, **options)


X, N = (2, 3, 8), (8,)
# Ours, its formula, and the shapes of their arguments.
CASES = {
    "rms_norm": (lambda x, w: tw.rms_norm(x, w, 1e-3), norm, [X, N]),
    "residual": (
        lambda x, r, w: tw.rms_norm(x, w, 1e-3, weight_offset=1, residual=r),
        lambda x, r, w: (norm(x + r, w + 1), x + r),
        [X, X, N],
    ),
    "modulated": (
        lambda x, w, b, s, t: tw.layer_norm(x, w, b, 1e-3, scale=s, shift=t),
        lambda *inputs: norm(*inputs, centred=True),
        [X, N, N, (2, 1, 8), (3, 1)],
    ),
    "swiglu": (tw.swiglu, lambda g, u: functional.silu(g) * u, [X, X]),
    "one input twice": (lambda x: tw.glu(x, x, "gelu"), lambda x: functional.gelu(x) * x, [X]),
    "softmax": (tw.softmax, lambda x: x.softmax(-1), [X]),
    "rope": (
        lambda q, k: rope(q.transpose(1, 2), k),
        lambda q, k: (turn(q.transpose(1, 2)), turn(k)),
        [(2, 5, 4, 8), (2, 1, 5, 8)],
    ),
    "rope after a norm": (
        lambda q, w: rope(q, interleaved=True, q_norm_weight=w, eps=1e-3),
        lambda q, w: turn(norm(q, w), interleaved=True),
        [X, N],
    ),
}
LOSSES = {
    "cross_entropy": (lambda x: twt.cross_entropy(x, TARGETS.to(x.device)), loss, [X]),
    "each loss": (
        lambda x: twt.cross_entropy(x, TARGETS.to(x.device), reduction="none"),
        lambda x: loss(x, reduction="none"),
        [X],
    ),
    "projected": (
        lambda x, w: twt.linear_cross_entropy(x, w, TARGETS.to(x.device), chunk_rows=4),
        lambda x, w: loss(x @ w.T),
        [X, (11, 8)],
    ),
}


def leaves(shapes, device):
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def score(results):
    """A scalar that gives each element of the results a gradient of its own."""
    results = results if isinstance(results, tuple) else (results,)
    rows = [each.flatten() for each in results]
    return sum(
        (row * (torch.arange(len(row), device=row.device) % 5 + 1)).square().sum() for row in rows
    )


def assert_near(ours, exact):
    ours, exact = (each if isinstance(each, tuple) else (each,) for each in (ours, exact))
    for found, expected in zip(ours, exact, strict=True):
        assert found.shape == expected.shape
        assert (wide(found) - expected).norm() <= 2e-6 * expected.norm()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", [*CASES, *LOSSES])
def test_values_and_gradients(device, name, compiled):
    ours, formula, shapes = {**CASES, **LOSSES}[name]
    if compiled:
        ours = torch.compile(ours, backend="aot_eager", fullgraph=True)
    inputs = leaves(shapes, device)
    exact = [wide(each).requires_grad_() for each in inputs]
    with torch.no_grad():
        assert_near(ours(*inputs), formula(*exact))
    assert_near(
        torch.autograd.grad(score(ours(*inputs)), inputs),
        torch.autograd.grad(score(formula(*exact)), exact),
    )


@pytest.mark.parametrize("name", CASES)
def test_second_derivatives(device, name):
    def second(function, inputs):
        first = torch.autograd.grad(score(function(*inputs)), inputs, create_graph=True)
        return torch.autograd.grad(score(first), inputs)

    ours, formula, shapes = CASES[name]
    inputs = leaves(shapes, device)
    assert_near(second(ours, inputs), second(formula, [wide(x).requires_grad_() for x in inputs]))


def test_opcheck(device):
    x, y, w, heads = leaves([X, X, N, (2, 5, 4, 8)], device)
    targets, table = TARGETS.to(device), torch.randn(5, 4, device=device)
    rows, weight = leaves([(6, 8), (11, 8)], device)
    calls = {
        "norm": (x, w, w, None, None, y, True, 1e-3, 0.0, torch.bfloat16),
        "gate": (x, y, "silu"),
        "softmax": (x,),
        "rope": (heads.transpose(1, 2), None, table, table, None, None, False, 1.0, False),
        "cross_entropy": (x, targets, -100),
        "linear_cross_entropy": (rows, weight, targets.flatten(), -100, 4, True, True, None),
    }
    x, y, w, lse = (each.detach() for each in (x, y, w, x[..., 0]))
    calls |= {
        "norm_backward": (x, w, w, None, None, y, y, True, 1e-3, 0.0, 3),
        "gate_backward": (x, y, y, "silu"),
        "softmax_backward": (x, y),
        "cross_entropy_backward": (x, targets, lse, lse, -100),
    }
    for name, arguments in calls.items():
        torch.library.opcheck(getattr(torch.ops.tilewright, name).default, arguments)


def test_numpy_and_writing_in_place():
    x, residual = np.random.default_rng(0).standard_normal((2, 3, 8), np.float32)
    total = torch.from_numpy(x + residual).double()
    out, added = tw.rms_norm(x, None, 1e-3, residual=residual, out=x, sum_out=residual)
    assert out is x
    assert added is residual
    assert_near((torch.from_numpy(x), torch.from_numpy(residual)), (norm(total), total))
    assert tw.softmax(x.astype(np.float16)).dtype == np.float16
    with pytest.raises(ValueError, match=r"weight has shape \[3, 8\]; expected \[8\]"):
        tw.layer_norm(x, x)


@pytest.mark.parametrize("compiled", [False, True])
def test_tensors_in_place(device, compiled):
    def overwrite(x):
        rope(x, inplace=True)
        tw.softmax(x, out=x)

    x = torch.randn(X, device=device)
    exact = turn(wide(x)).softmax(-1)
    (torch.compile(overwrite, backend="aot_eager", fullgraph=True) if compiled else overwrite)(x)
    assert_near(x, exact)
    assert x._version > 0
    with pytest.raises(RuntimeError, match="overwrites has no gradient"):
        overwrite(x.requires_grad_())


def test_rope_fills_a_cache(device):
    q, k, v = torch.randn(3, 2, 3, 8, device=device)
    k_cache, v_cache = torch.zeros(2, 2, 4, 8, device=device)
    places = torch.tensor([3, 0, 1], device=device)
    rope(q, k, v=v, k_cache=k_cache, v_cache=v_cache, places=places)
    assert_near((k_cache[:, places], v_cache[:, places]), (turn(wide(k)), wide(v)))
    assert not k_cache[:, 2].any()


def test_the_fused_loss_can_be_differentiated_again_from_a_kept_graph(device):
    inputs = leaves([X, (11, 8)], device)
    total = twt.linear_cross_entropy(*inputs, TARGETS.to(device))
    first = torch.autograd.grad(total, inputs, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(total, inputs), first, rtol=0, atol=0)


def test_the_fused_loss_under_autocast_and_with_no_rows(device):
    x, weight = leaves([X, (11, 8)], device)
    targets = TARGETS.to(device)
    with torch.autocast(device, torch.bfloat16):
        ours = twt.linear_cross_entropy(x, weight, targets)
        torch.testing.assert_close(ours, twt.cross_entropy(twt.linear(x, weight), targets))
    twt.linear_cross_entropy(x[:0], weight, targets[:0], reduction="sum").backward()
    assert not weight.grad.any()


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_fused_loss_with_no_targets_has_zero_gradients(device, reduction):
    inputs = [torch.randn(rows, 8, device=device, requires_grad=True) for rows in (3, 5)]
    targets = torch.full((3,), -100, device=device)
    loss = twt.linear_cross_entropy(*inputs, targets, reduction=reduction)
    loss = loss if reduction == "mean" else loss / 0  # as transformers divides by its own count
    assert loss.isnan()
    assert not any(each.any() for each in torch.autograd.grad(loss, inputs))


@pytest.mark.parametrize("needs", [(True, True), (True, False), (False, True)])
def test_a_fused_loss_in_float16_keeps_small_probabilities(device, needs):
    x, weight = torch.randn(2, 5, 8, device=device).half().float() / 4
    x[:, 0], weight[:, 0], weight[0, 0] = 1, 0, 18  # the other classes get about 1e-8 each
    targets = torch.tensor([1, 1, -100, 1, 1], device=device)
    inputs = [each.requires_grad_(need) for each, need in zip((x, weight), needs, strict=True)]
    wanted = [each for each in inputs if each.requires_grad]
    with torch.autocast(device, torch.float16):
        loss = twt.linear_cross_entropy(x, weight, targets, chunk_rows=2)
    exact = functional.cross_entropy(x.double() @ weight.double().T, targets)
    torch.testing.assert_close(loss.double(), exact, rtol=2e-3, atol=0)
    found, expected = (torch.cat(torch.autograd.grad(each, wanted)) for each in (loss, exact))
    # A logit near 18 is rounded by up to 2**-7.
    assert ((found - expected).norm(dim=1) <= 2**-6 * expected.norm(dim=1)).all()
