"""Matmul's further types and options from Python. The conformance suite has the many cases."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional

import tilewright as tw
from oracle import whole_numbers

FP8 = torch.float8_e4m3fn


def spread(scale, rows, columns, shape):
    return scale.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[: shape[0], : shape[1]]


@pytest.mark.parametrize("compiled", [False, True])
def test_fp8_with_row_scales(device, compiled):
    a, w = whole_numbers(33, 64, device=device), whole_numbers(40, 64, device=device)
    scale_a, scale_b, bias = (torch.rand(size, device=device) for size in (33, 40, 40))

    def linear(a, w):
        return tw.matmul(a, w.T, bias, scale_a=scale_a, scale_b=scale_b) * 2

    if compiled:
        linear = torch.compile(linear, backend="aot_eager", fullgraph=True)
    expected = (a @ w.T * scale_a[:, None] * scale_b + bias).bfloat16() * 2
    torch.testing.assert_close(linear(a.to(FP8), w.to(FP8)), expected)


def test_fp8_with_block_scales(device):
    a, b = whole_numbers(33, 300, device=device), whole_numbers(300, 200, device=device)
    scale_a, scale_b = torch.rand(33, 3, device=device), torch.rand(3, 2, device=device)
    found = tw.matmul(a.to(FP8), b.to(FP8), scale_a=scale_a, scale_b=scale_b, out_dtype="float32")
    expected = (a * spread(scale_a, 1, 128, a.shape)) @ (b * spread(scale_b, 128, 128, b.shape))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)


def test_numpy_takes_f64_and_the_types_of_ml_dtypes():
    a, b = whole_numbers(5, 64).numpy(), whole_numbers(64, 7).numpy()
    np.testing.assert_array_equal(
        tw.matmul(np.float64(a) + 2**-30, np.float64(b)), (np.float64(a) + 2**-30) @ b
    )
    scale = np.full((5, 2), 4, ml_dtypes.float8_e8m0fnu)
    found = tw.matmul(
        a.astype(ml_dtypes.float4_e2m1fn), b.astype(ml_dtypes.float8_e5m2), scale_a=scale
    )
    assert found.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(found.astype(np.float32), 4 * a @ b)


def test_four_bit_weights(device):
    x = whole_numbers(3, 64, device=device).half()
    codes = torch.randint(0, 16, (64, 5), dtype=torch.uint8, device=device)
    scale, zero = torch.full((2, 5), 0.5, device=device), torch.full((2, 5), 8.0, device=device)
    pairs = codes[::2] | codes[1::2] << 4
    found = tw.matmul(x, pairs, b_dtype="uint4_x2", scale_b=scale, zero_b=zero)
    assert found.equal((x.float() @ (codes.float() - 8) / 2).half())


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex(device, dtype):
    shapes = ((2, 9, 16), (16, 7), (2, 9, 7), (7,))
    a, b, c, bias = (torch.randn(shape, dtype=dtype, device=device) for shape in shapes)
    expected = 0.5 * a @ b + 2 * c + bias
    torch.testing.assert_close(tw.matmul(a, b, bias, out=c, c=c, alpha=0.5, beta=2), expected)
    with pytest.raises(TypeError, match="b is lazily conjugated"):
        tw.matmul(a, b.conj())
    with pytest.raises(TypeError, match="bias has type f"):
        tw.matmul(a, b, bias.real)
    with pytest.raises(TypeError, match="an operand is complex"):
        tw.matmul(a, b, activation="relu")
    with pytest.raises(RuntimeError, match="has no gradient"):
        tw.matmul(a.requires_grad_(), b)


def test_a_layer_and_its_gradients(device):
    x, w, grad = (torch.randn(shape, device=device) for shape in ((9, 16), (16, 7), (9, 4)))
    after = torch.randn(7, 4, device=device)
    saved, amax, bias_gradient = (torch.empty(shape, device=device) for shape in ((9, 7), (), 7))
    y = tw.matmul(x, w, activation="gelu", pre_activation=saved, amax=amax)
    found = tw.matmul(
        grad, after.T, activation="gelu", gradient_at=saved, bias_gradient=bias_gradient
    )
    inner = (x @ w).requires_grad_()
    (functional.gelu(inner) @ after).backward(grad)
    torch.testing.assert_close(y, functional.gelu(inner))
    assert amax == y.abs().max()
    torch.testing.assert_close(found, inner.grad)
    torch.testing.assert_close(bias_gradient, inner.grad.sum(0))


@pytest.mark.parametrize(
    "name",
    ["abs", "leaky_relu", "clipped_relu", "clamp", "sigmoid", "tanh", "scaled_gelu", "swish"],
)
def test_activations_are_the_same_under_autograd(name):
    a, b = torch.randn(9, 16), torch.randn(16, 7)
    recorded = tw.matmul(a.clone().requires_grad_(), b, activation=name)
    torch.testing.assert_close(tw.matmul(a, b, activation=name), recorded)


def test_activation_arguments():
    a, b = whole_numbers(9, 16), whole_numbers(16, 7)
    found = tw.matmul(a, b, activation="clamp", activation_arguments=(-3, 2))
    assert found.equal((a @ b).clamp(-3, 2))


@pytest.mark.parametrize("compiled", [False, True])
def test_groups(device, compiled):
    a, b = whole_numbers(20, 16, device=device), whole_numbers(3, 16, 8, device=device)
    ends = torch.tensor([7, 7, 20], dtype=torch.int32, device=device)
    matmul = (
        torch.compile(tw.matmul, backend="aot_eager", fullgraph=True) if compiled else tw.matmul
    )
    assert matmul(a, b, group_ends=ends).equal(torch.cat([a[:7] @ b[0], a[7:] @ b[2]]))


def test_lists_of_matrices(device):
    a, out = ([whole_numbers(5, size, device=device) for _ in range(3)] for size in (16, 7))
    b, bias = whole_numbers(3, 16, 7, device=device), whole_numbers(7, device=device)
    expected = (torch.stack(a) @ b + 2 * torch.stack(out) + bias).relu()
    listed = tw.MatrixList(out)
    tw.matmul_listed(tw.MatrixList(a), b, listed, bias, "relu", c=listed, beta=2)
    assert torch.stack(out).equal(expected)

    with pytest.raises(ValueError, match="listed twice"):
        tw.matmul_listed(tw.MatrixList(a), b, tw.MatrixList([out[0]] * 3))
    with pytest.raises(ValueError, match="matrix 1 does not fit"):
        tw.MatrixList([a[0], out[0]])
    out[2].set_(torch.empty_like(out[2]))
    with pytest.raises(ValueError, match="matrix 2 of out has moved"):
        tw.matmul_listed(tw.MatrixList(a), b, listed)
    a[1].requires_grad_()
    with pytest.raises(RuntimeError, match="has no gradient"):
        tw.matmul_listed(tw.MatrixList(a), b, tw.MatrixList(out))


def test_a_list_of_numpy_matrices_against_one():
    a, b = whole_numbers(4, 8).numpy(), [whole_numbers(6, 8).numpy().T for _ in range(2)]
    out = np.empty((2, 4, 6), np.float32)
    tw.matmul_listed(a, tw.MatrixList(b), out)
    np.testing.assert_array_equal(out, a @ np.stack(b))


def test_long_sums_of_int8_do_not_wrap_in_a_float_output(device):
    a = torch.full((2, 147_456), -128, dtype=torch.int8, device=device)
    assert (tw.matmul(a, a.T, out_dtype=torch.float32) == 128 * 128 * 147_456).all()


def test_f64_takes_no_smooth_activation():
    with pytest.raises(TypeError, match="a narrower type for a smooth activation"):
        tw.matmul(np.ones((2, 2)), np.ones((2, 2)), activation="gelu")


def test_the_slope_of_gelu_far_out():
    one, far = torch.ones(1, 1), torch.full((1, 1), 1e20)
    assert tw.matmul(one, one, activation="gelu_tanh", gradient_at=far) == 1


def test_options_that_are_none_keep_the_gradient():
    x = torch.ones(2, 2, requires_grad=True)
    assert tw.matmul(x, x, precision=None).grad_fn is not None


def test_the_gradient_past_fp8_weights_keeps_its_precision():
    x, w = torch.randn(5, 16, requires_grad=True), whole_numbers(16, 7)
    grad = torch.randn(5, 7)
    tw.matmul(x, w.to(FP8)).backward(grad)
    torch.testing.assert_close(x.grad, grad @ w.T)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scales": torch.ones(4)}, TypeError, "unexpected keyword argument 'scales'"),
        ({"scales": None}, TypeError, "unexpected keyword argument 'scales'"),
        ({"scale_a": 2.0}, TypeError, "scale_a is a float"),
        ({"scale_a": torch.ones(3)}, ValueError, "scale_a has shape"),
        ({"scale_a": torch.ones(4, requires_grad=True)}, RuntimeError, "has no gradient"),
        ({"precision": "half"}, ValueError, "precision is 'half'"),
        ({"activation_arguments": (1, 2, 3)}, TypeError, "one or two numbers"),
        ({"activation": "relu", "activation_arguments": [1]}, ValueError, "would do nothing"),
        ({"bias_source": "rows_of_a"}, ValueError, "expected bias_gradient"),
        ({"alpha": 1j}, TypeError, "expected a real number"),
        ({"alpha": np.complex64(1 + 1j)}, TypeError, "expected a real number"),
        ({"scale_c": torch.ones(())}, ValueError, "expected c"),
        ({"b_dtype": "int4_x2"}, TypeError, "for an array of bytes"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        tw.matmul(torch.ones(4, 4), torch.ones(4, 4), **options)
