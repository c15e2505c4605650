"""The quantisers, against ml_dtypes' rounding and through matmul."""

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw

FLOATS = [
    "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz",
    "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn",
]  # fmt: skip
E8M0 = "float8_e8m0fnu"
f32 = np.float32


def largest(name):
    return f32(127 if name == "int8" else ml_dtypes.finfo(getattr(ml_dtypes, name)).max)


def rounded(values, name):
    """The bytes of the nearest elements."""
    if name == "int8":
        return np.rint(values.clip(-128, 127)).astype(np.int8).view(np.uint8)
    return values.clip(-largest(name), largest(name)).astype(getattr(ml_dtypes, name)).view("u1")


def as_bytes(tensor):
    return tensor.cpu().view(torch.uint8).numpy()


def peaks(x, group):
    return np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[-1], group), axis=-1)


def spread(scales, group, columns):
    return scales.repeat(group, -1)[..., :columns]


def values_of(q, scales, group=None):
    return (
        q.float() * scales.float().repeat_interleave(group or q.shape[-1], -1)[..., : q.shape[-1]]
    )


@pytest.mark.parametrize("name", [*FLOATS, "int8"])
def test_every_tie_and_its_neighbours_round_as_in_ml_dtypes(device, name):
    bits = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.stack([bits - 1, bits, bits + 1]).view(f32)
    x = np.where(np.isnan(x), f32(0), x)
    one = torch.ones((), device=device)
    (q,) = tw.quantize_rows(torch.from_numpy(x).to(device), name, "tensor", tensor_scale=one)
    np.testing.assert_array_equal(as_bytes(q), rounded(x, name))


def test_packed_pairs_round_as_in_ml_dtypes(device):
    bits = np.arange(0x3C00, 0x4100, dtype=np.uint32) << 16
    x = np.stack([bits - 1, bits, bits + 1]).view(f32).reshape(-1, 8)
    x = np.concatenate([x, -x, np.full((len(x), 16), 4, f32)], 1)  # which makes each scale 1
    q, _ = tw.quantize_rows(torch.from_numpy(x).to(device), "mxfp4", rounding="ocp")
    halves = rounded(x, "float4_e2m1fn")
    np.testing.assert_array_equal(as_bytes(q), halves[:, ::2] | halves[:, 1::2] << 4)


@pytest.mark.parametrize("name", [*FLOATS, "int8"])
def test_nan_stays_nan_where_the_type_has_it(device, name):
    x = torch.tensor([[np.nan, -np.nan]], device=device)
    (q,) = tw.quantize_rows(x, name, "tensor", tensor_scale=torch.ones((), device=device))
    found = as_bytes(q).view(np.int8 if name == "int8" else getattr(ml_dtypes, name)).astype(f32)
    np.testing.assert_array_equal(found, [[np.nan if "float8" in name else 0] * 2])


@given(
    name=st.sampled_from([*FLOATS, "int8"]),
    group=st.sampled_from(["row", "tensor", 16, 32, 128, 1024]),
    shape=st.tuples(st.integers(1, 3), st.sampled_from([1, 15, 64, 111, 1152, 9000])),
    size=st.sampled_from([1e-30, 1e-3, 1, 1e30]),
    step=st.sampled_from([1, 2, -1]),
)
def test_scales_and_elements_have_the_formulas_bits(name, group, shape, size, step):
    x = (np.random.default_rng(0).standard_normal((shape[0], 2 * shape[1])) * size).astype(f32)
    x = x[:, ::step][:, : shape[1]]
    q, scales = tw.quantize_rows(x, name, group)
    columns = group if isinstance(group, int) else shape[1]
    expected = (np.abs(x).max() if group == "tensor" else peaks(x, columns)) / largest(name)
    np.testing.assert_array_equal(scales, expected, strict=True)
    factors = 1 / (scales if group == "tensor" else spread(scales, columns, shape[1]))
    assert q.dtype.name == name
    np.testing.assert_array_equal(q.view(np.uint8), rounded(x * factors, name))


@pytest.mark.parametrize("rounding", [None, "ocp"])
@pytest.mark.parametrize("name", ["float8_e5m2", "float6_e3m2fn", "float4_e2m1fn"])
def test_mx_scales_are_powers_of_two(device, name, rounding):
    x = torch.randn(5, 200) * torch.logspace(-20, 20, 200)
    q, scales = tw.quantize_rows(x.to(device), name, 32, scale_dtype=E8M0, rounding=rounding)
    peak = peaks(x.numpy(), 32).astype(np.float64)
    exponents = np.ceil(np.log2(peak / largest(name)))
    if rounding == "ocp":
        exponents = np.floor(np.log2(peak)) - np.floor(np.log2(largest(name)))
    found = as_bytes(scales).view(ml_dtypes.float8_e8m0fnu).astype(f32)
    np.testing.assert_array_equal(found, 2**exponents)
    np.testing.assert_array_equal(as_bytes(q), rounded(x.numpy() / spread(found, 32, 200), name))


@pytest.mark.parametrize("offset", [0, 1])
def test_nvfp4_has_two_scales_and_packs_pairs(device, offset):
    x = torch.randn(7, 104 + offset, device=device).bfloat16()[:, offset:]
    q, scales, whole = tw.quantize_rows(x, "nvfp4")
    wide, tensor_scale = x.float().cpu().numpy(), f32(whole.item())
    assert tensor_scale == np.abs(wide).max() / f32(6 * 448)
    expected = rounded((1 / tensor_scale) * (peaks(wide, 16) * f32(1 / 6)), "float8_e4m3fn")
    np.testing.assert_array_equal(as_bytes(scales), expected)
    factors = 1 / (scales.float().cpu().numpy() * tensor_scale)
    halves = rounded(wide * spread(factors, 16, 104), "float4_e2m1fn")
    np.testing.assert_array_equal(as_bytes(q), halves[:, ::2] | halves[:, 1::2] << 4)
    given = tw.quantize_rows(x, "nvfp4", tensor_scale=torch.tensor(2.0**-8, device=device))
    inverse = tw.quantize_rows(x, "nvfp4", global_scale=torch.full((7, 1), 256.0, device=device))
    for ours, theirs in zip(given, inverse, strict=True):
        np.testing.assert_array_equal(as_bytes(ours), as_bytes(theirs))


RECIPES = [
    ("float8_e4m3fn", "tensor", 0.05), ("float8_e4m3fn", "row", 0.05), ("float8_e4m3fn", 128, 0.05),
    ("float8_e5m2fnuz", "row", 0.1), ("int8", "row", 0.015), ("int8", 64, 0.015),
    ("mxfp8", None, 0.05), ("mxfp6", None, 0.05), ("mxfp4", None, 0.2), ("nvfp4", None, 0.17),
]  # fmt: skip


@pytest.mark.parametrize(("name", "group", "error"), RECIPES)
@pytest.mark.parametrize("size", [1, 1e-21])
def test_results_feed_matmul_with_zero_rows_and_tiny_scales(device, name, group, error, size):
    x, w = torch.randn(40, 1152, device=device) * size, torch.randn(24, 1152, device=device)
    x[3], x[:, 128:256], w[5] = 0, 0, 0
    (a, scale_a, *whole_a), (b, scale_b, *whole_b) = (
        tw.quantize_rows(each, name, group) for each in (x, w)
    )
    options = {"scale": whole_a[0] * whole_b[0]} if whole_a else {}
    if name == "mxfp6":
        options = {"a_dtype": "float6_e2m3fn", "b_dtype": "float6_e2m3fn"}
    found = tw.matmul(a, b.t(), scale_a=scale_a, scale_b=scale_b.t(), **options).double()
    expected = x.double() @ w.double().T
    assert (found - expected).norm() < error * expected.norm()
    assert not found[3].any()
    assert not found[:, 5].any()


@pytest.mark.parametrize("group", ["row", "tensor", 32])
def test_a_scale_is_never_zero_and_shows_what_is_not_finite(device, group):
    for size in (0.0, 1e-44):
        q, scales = tw.quantize_rows(torch.full((2, 64), size, device=device), group=group)
        assert (scales == 2.0**-126).all()
        assert not q.float().any()
    for bad in (np.nan, -np.inf):
        x = torch.ones(2, 64, device=device)
        x[1, 40] = bad
        expected = {"row": [[False], [True]], "tensor": True, 32: [[False, False], [False, True]]}
        assert tw.quantize_rows(x, "int8", group)[1].isnan().tolist() == expected[group]


def test_limits_a_floor_and_scales_of_any_strides(device):
    x = torch.randn(6, 256, device=device)
    x[2] = 1e-12
    scales = torch.empty(2, 6, device=device).T
    q, same = tw.quantize_rows(
        x, "int8", 128, least_peak=1e-10, limits=(-50, 100), scales_out=scales
    )
    assert same is scales
    expected = peaks(x.cpu().numpy(), 128).clip(f32(1e-10)) / f32(100)
    np.testing.assert_array_equal(scales.cpu(), expected)
    elements = np.rint(x.cpu().numpy() * spread(1 / expected, 128, 256)).clip(-50, 100)
    np.testing.assert_array_equal(q.cpu(), elements)


@pytest.mark.parametrize("group", ["row", "tensor", 16])
def test_rows_past_the_counts_are_neither_read_nor_written(device, group):
    x, up = torch.randn(2, 3, 5, 48, device=device)
    counts = torch.tensor([2, 0, 5], device=device)
    is_there = torch.arange(5, device=device) < counts[:, None]
    x[~is_there] = torch.nan
    out = torch.full(x.shape, 77, dtype=torch.int8, device=device)
    _, scales = tw.quantize_rows(
        x, "int8", group, activation="silu", up=up, row_counts=counts, out=out
    )
    q, expected = tw.quantize_rows(x[is_there], "int8", group, activation="silu", up=up[is_there])
    assert torch.equal(out[is_there], q)
    assert torch.equal(scales if group == "tensor" else scales[is_there], expected)
    assert (out[~is_there] == 77).all()


@pytest.mark.parametrize("group", ["row", "tensor", 64])
def test_a_fused_norm_updates_its_residual_once(device, group):
    x, residual = torch.randn(2, 2, 5, 192, device=device)
    weight, scale, shift = torch.randn(192, device=device), *torch.randn(2, 2, 1, 192).to(device)
    y, total = tw.layer_norm(x, weight, residual=residual, scale=scale, shift=shift)
    norm = tw.FusedNorm("layer", weight, residual=residual, scale=scale, shift=shift)
    q, scales, same = tw.quantize_rows(x, "int8", group, norm=norm, sum_out=residual)
    assert same is residual
    assert torch.equal(residual, total)
    steps = (
        scales if group == "tensor" else values_of(torch.ones_like(q), scales, 64 * (group == 64))
    )
    assert ((q * steps - y).abs() <= 0.5001 * steps).all()


def test_empty_tensors(device):
    assert tw.quantize_rows(torch.ones(0, 32, device=device), group="tensor")[1] == 2.0**-126
    assert tw.quantize_rows(torch.ones(2, 0, device=device))[1].tolist() == [[2.0**-126]] * 2
    assert tw.quantize_rows(torch.ones(2, 0, device=device), "mxfp8")[1].shape == (2, 0)


def test_tracing(device):
    x, weight = torch.randn(3, 80, device=device), torch.randn(80, device=device)

    def work(x):
        norm = tw.FusedNorm("rms", weight, residual=x)
        return *tw.quantize_rows(x, norm=norm), *tw.quantize_rows(x, torch.int8, "tensor")

    compiled = torch.compile(work, fullgraph=True, backend="aot_eager")
    for ours, theirs in zip(compiled(x), work(x), strict=True):
        assert torch.equal(ours.float(), theirs.float())
    settings = ("int8", "float32", 32, None, False, 0.0, 0.0, 0.0, "gelu", None, 0.0, 0.0)
    torch.library.opcheck(torch.ops.tilewright.quantize_rows, (x, x, *[None] * 7, *settings))
    with pytest.raises(RuntimeError, match="no gradient"):
        tw.quantize_rows(x.requires_grad_())


@pytest.mark.parametrize(("dtype", "group"), [("int8", "row"), ("float8_e4m3fn", 16)])
def test_a_traced_call_leaves_the_rows_past_the_counts(device, dtype, group):
    x, counts = torch.randn(2, 3, 32, device=device), torch.tensor([1, 2], device=device)

    def work(out, scales):
        tw.quantize_rows(x, dtype, group, row_counts=counts, out=out, scales_out=scales)

    eager, traced = (tw.quantize_rows(x + 7, dtype, group) for _ in range(2))
    work(*eager)
    torch.compile(work, fullgraph=True, backend="aot_eager")(*traced)
    for ours, theirs in zip(traced, eager, strict=True):
        assert torch.equal(ours.float(), theirs.float())


@pytest.mark.parametrize(("kind", "function"), [("rms", tw.rms_norm), ("layer", tw.layer_norm)])
def test_a_fused_norm_has_its_functions_default_eps(kind, function):
    x, weight = torch.randn(3, 32) / 1000, torch.ones(32)
    _, scales = tw.quantize_rows(x, norm=tw.FusedNorm(kind, weight))
    torch.testing.assert_close(scales, tw.quantize_rows(function(x, weight))[1], rtol=1e-5, atol=0)


ONE = np.ones((), f32)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dtype": "float16"}, TypeError, "out has type f16"),
        ({"group": 48}, ValueError, "group is 48"),
        ({"group": 0}, ValueError, "group is 0"),
        ({"dtype": "mxfp4", "group": "row"}, ValueError, "an even number and a group"),
        ({"scale_dtype": "float16"}, TypeError, "scales has type f16"),
        ({"group": "tensor", "scale_dtype": E8M0}, TypeError, "for the whole tensor"),
        ({"limits": (-500, 500)}, ValueError, "the limits are -500 and 500"),
        ({"limits": (0, 0)}, ValueError, "limits is"),
        ({"group": "tensor", "tensor_scale": ONE, "rounding": "ocp"}, ValueError, "no scale"),
        ({"group": "tensor", "global_scale": ONE, "least_peak": 1}, ValueError, "no scale"),
        ({"norm": tw.FusedNorm(None)}, ValueError, "kind is None"),
        ({"least_peak": -1}, ValueError, "least_peak is -1"),
        ({"rounding": "up"}, ValueError, "rounding is 'up'"),
        ({"tensor_scale": np.ones(3, f32)}, ValueError, "tensor_scale has shape"),
        ({"tensor_scale": ONE, "global_scale": ONE}, ValueError, "one at most"),
        ({"norm": tw.FusedNorm("rms"), "activation": "relu"}, ValueError, "expected it alone"),
        ({"row_counts": np.ones(2, np.int32)}, ValueError, "row_counts has shape"),
        ({"out": np.ones((2, 32), np.int8)}, TypeError, "an output has type int8"),
        ({"scales_out": np.ones((2, 2), f32)}, ValueError, "scales has shape"),
        ({"sum_out": np.ones((2, 32), f32)}, ValueError, "no such result"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        tw.quantize_rows(np.ones((2, 32), f32), **options)
