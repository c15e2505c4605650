"""tensorcore's ops against their formulas."""

import itertools
from ctypes import byref, c_double, c_int, c_size_t, c_void_p

import pytest
import torch
from torch.nn import functional

import abi
import formulas
from abi import BF16, DTYPES, F16, F32, F64, I8, I32
from formulas import assert_near, exact, leaves


def halves(*shape):
    return torch.randn(shape).half()


@pytest.mark.parametrize(
    ("dtype", "out", "sums"),
    [(F16, F16, F32), (BF16, BF16, F32), (F32, F32, F32), (I8, I32, I32), (F64, F64, F64)],
)
def test_gemm_with_transposes_and_gaps(tc, dtype, out, sums):
    m, n, k = 19, 24, 37
    for flip_a, flip_b in itertools.product([False, True], repeat=2):
        a, b = (torch.randn(2, 40, 48) * 9).to(DTYPES[dtype])
        c = (torch.randn(m, 30) * 9).to(DTYPES[out])
        desc = abi.Gemm(m, n, k, dtype, dtype, out, sums, flip_a, flip_b, 2, -3, 48, 48, 30)
        tc.gemm(desc, tc.put(a), tc.put(b), result := tc.put(c))
        left, right = exact(a.T if flip_a else a)[:m, :k], exact(b.T if flip_b else b)[:k, :n]
        expected = exact(c).clone()
        expected[:, :n] = 2 * left @ right - 3 * expected[:, :n]
        assert_near(result.map(), expected, dtype=torch.float32 if out == I32 else None)
    assert abi.last_backend() == tc.backend


def plain_gemm(m, n, k, beta=0):
    return abi.Gemm(m, n, k, F32, F32, F32, F32, False, False, 1, beta)


def test_gemm_on_a_stream_reads_no_c_when_beta_is_zero(tc):
    a, b = torch.randn(2, 8, 8)
    stream = abi.get(c_void_p, "stream_create", tc)
    c = tc.blank(8, 8, dtype=torch.float32)
    tc.gemm_async(plain_gemm(8, 8, 8), tc.put(a), tc.put(b), c, stream)
    abi.call("stream_sync", stream)
    assert_near(c.map(), exact(a) @ exact(b))
    tc.stream_destroy(stream)


def test_gemm_on_borrowed_memory_and_of_no_depth(tc):
    a, b, c = torch.randn(3, 8, 8)
    expected = exact(a) @ exact(b) + exact(c)
    tc.gemm(plain_gemm(8, 8, 8, beta=1), *(buffers := [tc.borrow(each) for each in (a, b, c)]))
    assert_near(c, expected)
    tc.gemm(plain_gemm(8, 8, 0, beta=0.5), *buffers)
    assert_near(c, expected / 2)


def test_batched_gemm(tc):
    a, b, c = torch.randn(3, 3, 70)
    desc = abi.Batched(plain_gemm(8, 8, 8), 3, 70, 70, 70)
    tc.gemm_batched(desc, left := tc.put(a), right := tc.put(b), result := tc.put(c))
    products = exact(a)[:, :64].view(3, 8, 8) @ exact(b)[:, :64].view(3, 8, 8)
    assert_near(result.map(), torch.cat([products.flatten(1), exact(c)[:, 64:]], 1))
    for stride in (0, 71 + 3, 2**62):
        desc.stride_c = stride
        assert abi.raw("gemm_batched", tc, desc, left, right, result) == abi.INVALID_SHAPE


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"m": 0}, abi.INVALID_ARG),
        ({"lda": 7}, abi.INVALID_ARG),
        ({"n": 9}, abi.INVALID_SHAPE),
        ({"m": 2**31 - 1, "k": 2**31 - 1}, abi.INVALID_SHAPE),
        ({"b": F16}, abi.UNSUPPORTED_DTYPE),
        ({"a": 7, "b": 7, "c": 7, "sums": 7}, abi.UNSUPPORTED_DTYPE),
    ],
)
def test_a_refused_gemm_writes_nothing(tc, change, status):
    a, c = tc.put(torch.ones(8, 8)), tc.put(torch.ones(8, 8))
    desc = plain_gemm(8, 8, 8)
    assert abi.raw("gemm", None, desc, a, a, c) == abi.NOT_INITIALIZED
    assert abi.raw("gemm", tc, desc, a, None, c) == abi.INVALID_ARG
    for name, value in change.items():
        setattr(desc, name, value)
    assert abi.raw("gemm", tc, desc, a, a, c) == status
    assert (c.map() == 1).all()


@pytest.mark.parametrize(
    ("dtype", "causal", "window", "has_slopes"),
    [(F16, False, 0, False), (F16, True, 5, True), (F16, False, 5, True), (BF16, True, 0, False)],
)
def test_attention_and_its_gradients(tc, dtype, causal, window, has_slopes):
    q, d_out = torch.randn(2, 2, 4, 21, 64).to(DTYPES[dtype])
    k, v = torch.randn(2, 2, 2, 33, 64).to(DTYPES[dtype])
    slopes = torch.rand(4) / 4 * has_slopes
    pointer = slopes.data_ptr() if has_slopes else None
    desc = abi.Attention(2, 4, 21, 33, 64, dtype, F32, 0.1, causal, True, 2, window, pointer)
    inputs = [tc.put(each) for each in (q, k, v)]
    out, again, *gradients = (tc.blank(*each.shape, dtype=q.dtype) for each in (q, q, q, k, v))
    lse = tc.blank(2, 4, 21, dtype=torch.float32)
    tc.attention_forward(desc, *inputs, out, lse)
    tc.attention_backward(desc, *inputs, out, tc.put(d_out), lse, *gradients)
    stream = abi.get(c_void_p, "stream_create", tc)
    desc.return_lse = False
    tc.attention_forward_async(desc, *inputs, again, None, stream)
    tc.stream_destroy(stream)

    i, j = formulas.grid(21, 33)
    seen = ((j <= i) | (not causal)) & ((i - j <= window) | (window == 0))
    variables = leaves(q, k, v)
    expected = formulas.attention(*variables, 0.1, seen, exact(slopes)[:, None, None] * (j - i))
    assert_near(out.map(), expected[0], 4)
    assert_near(again.map(), expected[0], 4)
    assert_near(lse.map(), expected[1], 4)
    wanted = torch.autograd.grad(expected[0], variables, exact(d_out))
    for gradient, reference in zip(gradients, wanted, strict=True):
        assert formulas.relative_error(gradient.map(), reference) < 2 * torch.finfo(q.dtype).eps


def test_rms_norm(tc):
    x, d_y, gamma = halves(5, 111), halves(5, 111), halves(111)
    inputs = tc.put(x), tc.put(gamma)
    y, d_x = tc.blank(5, 111), tc.blank(5, 111)
    rstd, d_gamma = tc.blank(5, dtype=torch.float32), tc.blank(111, dtype=torch.float32)
    tc.rmsnorm_forward(*inputs, y, rstd, 5, 111, 0.25)
    tc.rmsnorm_backward(*inputs, tc.put(d_y), rstd, d_x, d_gamma, 5, 111)
    variables = leaves(x, gamma)
    (expected := formulas.rms_norm(*variables, 0.25)).backward(exact(d_y))
    assert_near(y.map(), expected)
    assert_near(rstd.map(), (exact(x).square().mean(1) + 0.25).rsqrt())
    assert_near(d_x.map(), variables[0].grad)
    assert_near(d_gamma.map(), variables[1].grad)


def test_layer_norm(tc):
    x, d_y, gamma, beta = halves(5, 111) + 1, halves(5, 111), halves(111), halves(111)
    inputs = tc.put(x), tc.put(gamma)
    y, d_x = tc.blank(5, 111), tc.blank(5, 111)
    mean, rstd = (tc.blank(5, dtype=torch.float32) for _ in range(2))
    tc.layernorm_forward(*inputs, tc.put(beta), y, mean, rstd, 5, 111, 0.25)
    tc.layernorm_backward(*inputs, tc.put(d_y), mean, rstd, d_x, 5, 111)
    (variable,) = leaves(x)
    expected = functional.layer_norm(variable, [111], exact(gamma), exact(beta), 0.25)
    expected.backward(exact(d_y))
    assert_near(y.map(), expected)
    assert_near(mean.map(), exact(x).mean(1))
    assert_near(rstd.map(), (exact(x).var(1, correction=0) + 0.25).rsqrt())
    assert_near(d_x.map(), variable.grad)


@pytest.mark.parametrize(("name", "sign"), [("rope_forward", 1), ("rope_backward", -1)])
def test_rope(tc, name, sign):
    x, angles = halves(2, 3, 5, 16), torch.randn(5, 8)
    abi.call(name, tc, out := tc.put(x), tc.put(angles.cos()), tc.put(angles.sin()), 2, 3, 5, 16)
    assert_near(out.map(), formulas.rotate(exact(x), angles.cos(), sign * angles.sin()))


def test_swiglu(tc):
    gate, up, d_out = halves(3, 1001)
    inputs = tc.put(gate), tc.put(up)
    out, d_gate, d_up = (tc.blank(1001) for _ in range(3))
    tc.swiglu_forward(*inputs, out, 1001)
    tc.swiglu_backward(*inputs, tc.put(d_out), d_gate, d_up, 1001)
    first, second = leaves(gate, up)
    (expected := functional.silu(first) * second).backward(exact(d_out))
    for found, reference in ((out, expected), (d_gate, first.grad), (d_up, second.grad)):
        assert_near(found.map(), reference)
    for overwritten in range(2):
        inputs = tc.put(gate), tc.put(up)
        tc.swiglu_forward(*inputs, inputs[overwritten], 1001)
        assert torch.equal(inputs[overwritten].map(), out.map())


def test_softmax(tc):
    x, d_y = halves(2, 5, 111)
    tc.softmax_forward(tc.put(x), y := tc.blank(5, 111), 5, 111)
    tc.softmax_backward(y, tc.put(d_y), d_x := tc.blank(5, 111), 5, 111)
    assert_near(y.map(), exact(x).softmax(1))
    weights = exact(y.map())
    assert_near(d_x.map(), weights * (exact(d_y) - (weights * exact(d_y)).sum(1, keepdim=True)))


@pytest.mark.parametrize("dtype", [F16, F32])
def test_adamw_takes_any_corrections(tc, dtype):
    weights, mean, square = torch.randn(300), torch.randn(300), torch.rand(300)
    gradient = torch.randn(300).to(DTYPES[dtype])
    state = [tc.put(each) for each in (weights, mean, square)]
    tc.adamw_step(*state, tc.put(gradient), dtype, 300, 0.1, 0.9, 0.99, 0.01, 0.2, 0.3, 0.07)
    mean = 0.9 * exact(mean) + 0.1 * exact(gradient)
    square = 0.99 * exact(square) + 0.01 * exact(gradient) ** 2
    step = mean / 0.3 / ((square / 0.07).sqrt() + 0.01) + 0.2 * exact(weights)
    for found, expected in zip(state, (exact(weights) - 0.1 * step, mean, square), strict=True):
        assert_near(found.map(), expected)


def test_norms_fused_with_gemv(tc):
    x, gamma, beta, weights = halves(3, 96), halves(96), halves(96), halves(96, 50)
    y = tc.blank(3, 50)
    tc.fused_rmsnorm_gemv(*map(tc.put, (x, gamma, weights)), y, 3, 50, 96, 0.25)
    assert_near(y.map(), formulas.rms_norm(exact(x), exact(gamma), 0.25) @ exact(weights), 3)
    tc.fused_layernorm_gemv(*map(tc.put, (x, gamma, beta, weights)), y, 3, 50, 96, 0.25)
    normed = functional.layer_norm(exact(x), [96], exact(gamma), exact(beta), 0.25)
    assert_near(y.map(), normed @ exact(weights), 3)


def test_convolution_and_its_gradients(tc):
    x, weights, bias, d_y = halves(2, 3, 9, 8), halves(5, 3, 3, 2), halves(5), halves(2, 5, 5, 7)
    sizes = (2, 3, 5, 9, 8, 3, 2, 1, 0, 2, 1, 5, 7)
    y, d_x, d_weights = (tc.blank(*each.shape) for each in (d_y, x, weights))
    scratch = tc.blank(2, 18, 35)
    inputs = tc.put(x), tc.put(weights)
    tc.conv2d_forward(*inputs, tc.put(bias), y, scratch, *sizes)
    tc.conv2d_backward_input(tc.put(d_y), inputs[1], d_x, scratch, tc.blank(864), *sizes)
    tc.conv2d_backward_weight(inputs[0], tc.put(d_y), d_weights, scratch, *sizes)
    variables = leaves(x, weights)
    (expected := functional.conv2d(*variables, exact(bias), (2, 1), (1, 0))).backward(exact(d_y))
    assert_near(y.map(), expected)
    assert_near(d_x.map(), variables[0].grad)
    assert_near(d_weights.map(), variables[1].grad)
    assert (
        abi.raw("conv2d_forward", tc, *inputs, None, y, scratch, *sizes[:-1], 6)
        == abi.INVALID_SHAPE
    )


def quantized(weights, form):
    """The blocks' bytes, and the values that they stand for."""
    groups = weights.float().view(-1, 32)
    peaks = groups.abs().amax(1, keepdim=True)
    limit = torch.full_like(peaks, 127 if form else 8)
    scaled = exact(groups * (limit / peaks)).nan_to_num()
    levels = (scaled.sign() * (scaled.abs() + 0.5).floor()).clamp(max=127 if form else 7).char()
    scales = (peaks / limit).half()
    codes = (levels if form else levels + 8).view(torch.uint8)
    codes = codes if form else codes[:, :16] | codes[:, 16:] << 4
    blocks = torch.cat([scales.view(torch.uint8), codes], 1)
    return blocks.flatten(), (exact(scales) * levels).view(weights.shape)


@pytest.mark.parametrize("form", [0, 1])
def test_quantized_weights(tc, form):
    x, gamma, weights = halves(3, 160), halves(160), halves(37, 160)
    weights[0, :32] = 0
    blocks, values = quantized(weights, form)
    assert abi.raw("quantized_size", form, 37, 160, returns=c_size_t) == len(blocks)
    assert abi.raw("quantized_size", form, 37, 161, returns=c_size_t) == 0
    stored, rows, y = tc.blank(len(blocks), dtype=torch.uint8), tc.put(x), tc.blank(3, 37)
    mapped = stored.map()
    tc.quantize_weights(tc.put(weights), stored, form, 37, 160)
    assert torch.equal(mapped, blocks)
    assert abi.last_backend() == "portable_cpu"

    tc.gemv_quantized(rows, stored, y, form, 3, 37, 160)
    assert_near(y.map(), exact(x) @ values.T)
    tc.fused_rmsnorm_gemv_quantized(rows, tc.put(gamma), stored, y, form, 3, 37, 160, 0.25)
    assert_near(y.map(), formulas.rms_norm(exact(x), exact(gamma), 0.25) @ values.T)

    # A change through the pointer that was kept counts too.
    blocks, values = quantized(halves(37, 160), form)
    mapped.copy_(blocks)
    stream = abi.get(c_void_p, "stream_create", tc)
    tc.gemv_quantized_async(rows, stored, y, form, 3, 37, 160, stream)
    tc.stream_destroy(stream)
    assert_near(y.map(), exact(x) @ values.T)


def test_the_names_of_metal_kernels():
    status = c_int(1)
    assert abi.text("tensorops_gemm_kernel_name", plain_gemm(1, 1, 1), None) == "tc4_gemm_f32"
    assert (
        abi.text("tensorops_gemm_kernel_name", abi.Gemm(1, 1, 1, I8, I8, I32, I32), byref(status))
        is None
    )
    assert status.value == abi.UNSUPPORTED_DTYPE


def test_the_flat_calls(tc):
    context = c_void_p(abi.raw("eshkol_init", returns=c_void_p))
    info = abi.get(abi.DeviceInfo, "device_info_get", tc)
    assert abi.text("eshkol_device_name", context) == info.name.decode()
    for flag in (
        "family",
        "unified_memory",
        "supports_bf16",
        "supports_i8",
        "supports_tensorops_m5",
    ):
        assert abi.raw(f"eshkol_device_{flag}", context) == 0
    handle = c_void_p(abi.raw("eshkol_buffer_alloc", context, c_size_t(2048), returns=c_void_p))
    x, out = halves(1, 16, 64), abi.Buffer(handle, (1, 16, 64), torch.float16)
    assert abi.raw("eshkol_buffer_map", out, returns=c_void_p) == out.map().data_ptr()
    rows = tc.put(x)
    abi.call(
        "eshkol_attention_forward",
        context,
        rows,
        rows,
        rows,
        out,
        1,
        1,
        16,
        16,
        64,
        c_double(0.01),
        0,
    )
    assert_near(out.map(), formulas.attention(*[exact(x)] * 3, 0.01)[0], 4)
    abi.call(
        "eshkol_gemm", context, F16, rows, rows, out, 16, 16, 64, c_double(2), c_double(0), 0, 1
    )
    assert_near(out.map().flatten()[:256], 2 * (exact(x) @ exact(x).mT).flatten())
    assert abi.text("eshkol_last_backend") == tc.backend
    assert abi.raw("eshkol_last_backend_code") == abi.raw("last_backend")
    assert abi.text("eshkol_version") == abi.text("version")
    assert abi.text("eshkol_status_string", 0) == "ok"
    abi.call("eshkol_buffer_free", context, out)
    abi.call("eshkol_shutdown", context)
