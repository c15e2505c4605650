"""Backward passes, losses and AdamW with no autograd, against PyTorch's autograd in fp64."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewright as tw
from oracle import wide
from test_dlpack import Foreign
from test_rows import FREQUENCIES, TARGETS, N, X, assert_near, loss, norm, turn


@pytest.fixture(params=["numpy cpu", "dlpack cpu", "torch cpu", "dlpack cuda", "torch cuda"])
def lend(request):
    """Makes an array of one library and device from a tensor."""
    library, device = request.param.split()
    device = request.getfixturevalue("cuda") if device == "cuda" else device
    wrap = {"numpy": torch.Tensor.numpy, "dlpack": Foreign, "torch": lambda tensor: tensor}
    return lambda tensor: wrap[library](tensor.to(device))


def tensors(results):
    results = results if isinstance(results, tuple) else (results,)
    return tuple(
        torch.tensor(each) if np.isscalar(each) else torch.from_dlpack(each) for each in results
    )


def exact_gradients(formula, inputs, d_out=None):
    leaves = [wide(each).requires_grad_() for each in inputs]
    return torch.autograd.grad(formula(*leaves), leaves, wide(d_out))


def attention_backward(d_out, *inputs):
    options = {"causal": True, "scale": 0.25}
    out, lse = tw.attention(*inputs, return_lse=True, **options)
    return tw.attention_backward(d_out, *inputs, out, lse, **options)


STEPS = {"stride": 2, "padding": 1, "groups": 2}
# Our backward pass, the formula of the forward one, and the shapes of its arguments.
CASES = {
    "bare rms_norm": (partial(tw.rms_norm_backward, eps=1e-3), norm, [X]),
    "rms_norm": (
        lambda d, x, w, t: tw.rms_norm_backward(d, x, w, 1e-3, weight_offset=1, shift=t),
        lambda x, w, t: norm(x, w + 1, shift=t),
        [X, N, N],
    ),
    "residual": (
        lambda d, total: tw.rms_norm_backward(d, total, eps=1e-3, d_sum=d),
        lambda total: norm(total) + total,
        [X],
    ),
    "layer_norm": (
        lambda d, x, w, b, s, t: tw.layer_norm_backward(d, x, w, b, 1e-3, scale=s, shift=t),
        partial(norm, centred=True),
        [X, N, N, (2, 1, 8), X],
    ),
    "swiglu": (tw.swiglu_backward, lambda g, u: functional.silu(g) * u, [X, X]),
    "glu": (
        partial(tw.glu_backward, activation="gelu"),
        lambda g, u: functional.gelu(g) * u,
        [X, X],
    ),
    "softmax": (lambda d, x: tw.softmax_backward(d, tw.softmax(x)), lambda x: x.softmax(-1), [X]),
    "conv1d": (tw.conv_backward, functional.conv1d, [(2, 3, 9), (4, 3, 2)]),
    "conv2d": (
        partial(tw.conv_backward, **STEPS),
        partial(functional.conv2d, **STEPS),
        [(2, 4, 7, 6), (6, 2, 3, 3), (6,)],
    ),
    "conv3d": (
        partial(tw.conv_backward, dilation=(1, 2, 1)),
        partial(functional.conv3d, dilation=(1, 2, 1)),
        [(1, 2, 3, 5, 4), (3, 2, 2, 2, 2)],
    ),
    "attention": (
        attention_backward,
        partial(
            functional.scaled_dot_product_attention, is_causal=True, scale=0.25, enable_gqa=True
        ),
        [(2, 4, 9, 16), (2, 2, 9, 16), (2, 2, 9, 16)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_gradients(lend, name):
    backward, formula, shapes = CASES[name]
    inputs = [torch.randn(shape) for shape in shapes]
    d_out = torch.randn_like(formula(*inputs))
    found = backward(*map(lend, (d_out, *inputs)))
    assert_near(tensors(found), exact_gradients(formula, inputs, d_out))


def test_the_inverse_rope_is_its_backward_pass(lend):
    q, d_out = torch.randn(2, *X)
    angles = {"positions": lend(torch.arange(3)), "frequencies": lend(FREQUENCIES)}
    found = tw.rope(lend(d_out), inverse=True, **angles)
    assert_near(tensors(found), exact_gradients(turn, [q], d_out))


def test_gradients_keep_their_arrays_types():
    x, weight = np.ones(X, ml_dtypes.bfloat16), np.ones(N, np.float16)
    assert [each.dtype for each in tw.rms_norm_backward(x, x, weight)] == [x.dtype, weight.dtype]


def test_some_gradients_of_an_image_with_no_batch():
    inputs = [torch.randn(6, 5, 3).movedim(-1, 0), torch.randn(4, 3, 3, 3), torch.randn(4)]
    d_out = torch.randn(4, 6, 5)
    exact = exact_gradients(partial(functional.conv2d, padding="same"), inputs, d_out)
    arrays = [each.numpy() for each in (d_out, *inputs)]
    d_x, d_bias = tw.conv_backward(*arrays, padding="same", gradients=["x", "bias"])
    assert_near(tensors((d_x, d_bias)), exact[::2])
    assert d_x.strides == arrays[1].strides
    assert_near(tensors(tw.conv_backward(*arrays, 1, 1, gradients=["weight"])), exact[1])


def test_attention_drops_the_same_weights_in_both_passes():
    inputs = [torch.randn(1, 2, 20, 16, requires_grad=True) for _ in range(3)]
    options = {"dropout_p": 0.3, "seed": 2**63 + 5}
    out, lse = tw.attention(*inputs, return_lse=True, **options)
    d_out, d_lse = torch.randn_like(out), torch.randn_like(lse)
    expected = torch.autograd.grad((out, lse), inputs, (d_out, d_lse))
    arrays = [each.detach().numpy() for each in (d_out, *inputs, out, lse)]
    found = tw.attention_backward(*arrays, d_lse=d_lse.numpy(), **options)
    torch.testing.assert_close(tensors(found), expected, rtol=0, atol=0)
    with pytest.raises(ValueError, match="dropout_p is given without a seed"):
        tw.attention_backward(*arrays, dropout_p=0.3)


def reductions(array):
    """One that offers DLPack alone cannot be summed."""
    return ["none"] if isinstance(array, Foreign) else ["mean", "sum", "none"]


def test_cross_entropy(lend):
    logits, targets = torch.randn(X), lend(TARGETS)
    for reduction in reductions(targets):
        formula, array = partial(loss, reduction=reduction), lend(logits.clone())
        value, lse = tw.cross_entropy(array, targets, reduction=reduction, return_lse=True)
        assert tensors(value)[0].dtype == torch.float32
        assert_near(tensors(value), formula(wide(logits)))
        d_loss = torch.randn_like(formula(logits))
        given = lend(d_loss) if reduction == "none" else d_loss.item()
        found = tw.cross_entropy_backward(
            given, array, targets, lse, reduction=reduction, out=array
        )
        assert found is array
        assert_near(tensors(found), exact_gradients(formula, [logits], d_loss))


@pytest.mark.parametrize("gradients", [[], ["input"], ["weight"], ["input", "weight"]])
def test_the_fused_loss(lend, gradients):
    x, weight, targets = torch.randn(X), torch.randn(11, 8), TARGETS
    if isinstance(lend(x), Foreign):
        x, targets = x.flatten(0, 1), targets.flatten()
    arrays = list(map(lend, (x, weight, targets)))
    for reduction in reductions(arrays[0]):
        leaves = {"input": wide(x).requires_grad_(), "weight": wide(weight).requires_grad_()}
        logits = functional.linear(*leaves.values()).movedim(-1, 1)
        exact = functional.cross_entropy(logits, targets, reduction=reduction)
        exact.sum().backward()
        options = {"reduction": reduction, "chunk_rows": 4, "gradients": gradients}
        found = tensors(tw.linear_cross_entropy(*arrays, **options))
        assert_near(found, (exact, *(leaves[name].grad for name in gradients)))


def test_one_row_of_logits():
    logits, target = np.zeros(4, np.float32), np.array(1)
    value, lse = tw.cross_entropy(logits, target, return_lse=True)
    assert value == pytest.approx(np.log(4))
    found = tw.cross_entropy_backward(1, logits, target, lse)
    np.testing.assert_allclose(found, [0.25, -0.75, 0.25, 0.25], rtol=1e-6)


def test_the_mean_of_no_rows_is_nan_with_zero_gradients():
    x, targets = np.ones((3, 8), np.float32), np.full(3, -100)
    with np.errstate(invalid="ignore"):
        value, lse = tw.cross_entropy(x, targets, return_lse=True)
        fused, *found = tw.linear_cross_entropy(x, x, targets, gradients=["input", "weight"])
    assert np.isnan([value, fused]).all()
    assert not any(each.any() for each in (*found, tw.cross_entropy_backward(1, x, targets, lse)))


def test_adamw_with_clipping(lend):
    start = [torch.randn(shape) for shape in ((5, 7), (3,), ())]
    options = {"lr": 0.1, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.2}
    exact = [wide(each).requires_grad_() for each in start]
    stock = torch.optim.AdamW(exact, **options)
    parameters, *state = ([lend(each * factor) for each in start] for factor in (1, 0, 0))
    for step in range(1, 5):
        gradients = [torch.randn_like(each) * step for each in start]
        for parameter, gradient in zip(exact, gradients, strict=True):
            parameter.grad = wide(gradient)
        exact_norm = torch.nn.utils.clip_grad_norm_(exact, 10)
        stock.step()
        gradients = list(map(lend, gradients))
        found_norm, scale = tw.gradient_norm(gradients, 10)
        tw.adamw(parameters, gradients, *state, step, gradient_scale=scale, **options)
        assert_near(tensors((found_norm, *parameters)), (exact_norm, *exact))
    assert exact_norm > 10


def test_a_master_copy_keeps_small_steps():
    parameter = np.ones(4, ml_dtypes.bfloat16)
    master, mean, square = np.zeros((3, 4), np.float32)
    for step in range(1, 101):
        lists = ([parameter], [np.ones(4, np.float16)], [mean], [square])
        tw.adamw(*lists, step, lr=1e-3, weight_decay=0, masters=[master])
    np.testing.assert_allclose(master, 0.9, rtol=1e-5)
    np.testing.assert_array_equal(parameter, master.astype(parameter.dtype))


A, B, C, D = np.ones((4, 3, 8), np.float32)
IDS = np.array([0, 1, 2])
FROZEN = np.broadcast_to(A, A.shape)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tw.rms_norm_backward(A[:2], A), ValueError, r"d_out has shape \[2, 8\]"),
        (lambda: tw.rms_norm_backward(A, A, scale=A[:, :1]), ValueError, "for its gradient"),
        (lambda: tw.softmax_backward(None, A), ValueError, "d_out is null"),
        (lambda: tw.swiglu_backward(A, A, [1.0]), TypeError, "up is a list"),
        (lambda: tw.conv_backward(A, A, A), ValueError, "weight has 2 axes; expected 3, 4 or 5"),
        (lambda: tw.conv_backward(A, A, A[None]), ValueError, "d_out has shape"),
        (lambda: tw.conv_backward(A, A, A[None], gradients="x"), ValueError, "expected a list"),
        (lambda: tw.attention_backward(*6 * [A]), ValueError, "has 2 axes; expected 4"),
        (lambda: tw.attention_backward(*6 * [A], casual=True), TypeError, "casual"),
        (lambda: tw.cross_entropy(A, IDS + 6), ValueError, "target"),
        (lambda: tw.cross_entropy(A, IDS * 1.0), TypeError, "targets has type"),
        (lambda: tw.cross_entropy(A, IDS, reduction="max"), ValueError, "reduction is 'max'"),
        (lambda: tw.cross_entropy(Foreign(A), Foreign(IDS)), TypeError, "or reduction='none'"),
        (lambda: tw.cross_entropy_backward(1, A, IDS, None), TypeError, "lse is a NoneType"),
        (lambda: tw.linear_cross_entropy(A, A, IDS[:2]), ValueError, "the shapes are"),
        (lambda: tw.linear_cross_entropy(A, A, IDS, chunk_rows=0), ValueError, "chunk_rows is 0"),
        (lambda: tw.linear_cross_entropy(A, A, IDS, gradients=["x"]), ValueError, "gradients is"),
        (lambda: tw.adamw(A, B, C, D, 1), TypeError, "parameters is a ndarray; expected a list"),
        (lambda: tw.adamw([], [], [], [], 1), ValueError, "parameters is empty"),
        (lambda: tw.adamw([A], [B, B], [C], [D], 1), ValueError, "gradients has 2 entries"),
        (lambda: tw.adamw([A], [None], [C], [D], 1), ValueError, "gradient is null"),
        (lambda: tw.adamw([A], [B], [C], [D], 0), ValueError, "step is 0"),
        (lambda: tw.adamw([A], [B], [C], [C], 1), ValueError, "overlap"),
        (lambda: tw.adamw([FROZEN], [B], [C], [D], 1), ValueError, "parameter is read-only"),
        (lambda: tw.gradient_norm([A], 0), ValueError, "max_norm is 0"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert (A.base == 1).all()


def test_tensors_that_require_grad_are_refused():
    x = torch.ones(3, 8, requires_grad=True)
    state = [[torch.zeros_like(x)] for _ in range(3)]
    for call in (
        lambda: tw.softmax_backward(x, x),
        lambda: tw.adamw([x], *state, 1),
        lambda: tw.linear_cross_entropy(x, x, torch.arange(3), gradients=["input"]),
        lambda: tw.linear_cross_entropy(x, x, torch.arange(3), reduction="none"),
    ):
        with pytest.raises(RuntimeError, match="has no gradient"):
            call()
    with torch.no_grad():
        tw.adamw([x], *state, 1)
    assert x._version == 1


def test_the_lse_of_cross_entropy_has_a_gradient():
    logits = torch.randn(5, 7, generator=torch.Generator().manual_seed(0), requires_grad=True)
    target = torch.arange(5)
    loss, lse = tw.cross_entropy(logits, target, return_lse=True)
    theirs = torch.nn.functional.cross_entropy(logits, target) + logits.logsumexp(1).square().sum()
    torch.testing.assert_close(
        *(torch.autograd.grad(each, logits) for each in (loss + lse.square().sum(), theirs))
    )


def test_gradients_in_another_order_are_refused():
    x = np.ones((2, 2), np.float32)
    with pytest.raises(ValueError, match="in that order"):
        tw.linear_cross_entropy(x, x, np.arange(2), gradients=["weight", "input"])


def test_the_fused_loss_follows_autocast_with_no_reduction():
    x, weight, target = torch.randn(3, 4).bfloat16(), torch.randn(5, 4), torch.arange(3)
    with torch.autocast("cpu"):
        losses = tw.linear_cross_entropy(x, weight, target, reduction="none")
        torch.testing.assert_close(losses.mean(), tw.linear_cross_entropy(x, weight, target))
