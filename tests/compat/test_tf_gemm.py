"""tf_kernel's quantisers and scaled products."""

import pytest
import torch
from torch.nn import functional

import formulas
import tf_kernel
from formulas import assert_is_fp4_of, assert_near, exact, unswizzled

FP8 = torch.float8_e4m3fn
BF16 = torch.bfloat16


def coded(device, dtype, *shape):
    return (torch.randn(shape, device=device) * 20).to(dtype)


@pytest.mark.parametrize(
    ("multiply", "dtype"), [(tf_kernel.fp8_scaled_mm, FP8), (tf_kernel.int8_scaled_mm, torch.int8)]
)
@pytest.mark.parametrize("m", [1, 40])
def test_scales_of_rows_and_columns(device, multiply, dtype, m):
    a, b, bias = (
        coded(device, dtype, m, 64),
        coded(device, dtype, 40, 64).T,
        coded(device, BF16, 40),
    )
    rows, columns = torch.rand(m, 1, device=device), torch.rand(40, 1, device=device)
    expected = exact(a) @ exact(b) * exact(rows) * exact(columns).T
    assert_near(multiply(a, b, rows, columns, BF16, bias), expected + exact(bias))
    assert_near(multiply(a, b, rows[:, 0], columns[:, 0], BF16), expected)


def test_scales_of_blocks(device):
    a, b = coded(device, FP8, 9, 384), coded(device, FP8, 200, 384).T
    scales_a, scales_b = torch.rand(3, 9, device=device).T, torch.rand(2, 3, device=device).T
    left = exact(a) * exact(scales_a).repeat_interleave(128, 1)
    right = exact(b) * exact(scales_b).repeat_interleave(128, 0).repeat_interleave(128, 1)[:, :200]
    assert_near(tf_kernel.fp8_blockwise_scaled_mm(a, b, scales_a, scales_b, BF16), left @ right)
    with pytest.raises(ValueError, match=r"expected \[9, 3\] and \[3, 2\]"):
        tf_kernel.fp8_blockwise_scaled_mm(a, b, scales_a, scales_b[:2], BF16)


def test_bmm_fp8(device):
    a, b = coded(device, FP8, 3, 9, 64), coded(device, torch.float8_e5m2, 3, 16, 64).mT
    scales = torch.tensor(0.5, device=device), torch.tensor([0.125], device=device)
    out = tf_kernel.bmm_fp8(a, b, *scales, BF16)
    assert_near(out, exact(a) @ exact(b) / 16)
    given = torch.empty_like(out)
    assert tf_kernel.bmm_fp8(a, b, *scales, BF16, given) is given
    assert torch.equal(given, out)


def assert_codes(found, x, scales):
    """Each element is within half a step of x / scale."""
    ratio = exact(x) / exact(scales)
    if found.dtype == torch.int8:
        torch.testing.assert_close(exact(found), ratio, rtol=0, atol=0.5001)
    else:
        torch.testing.assert_close(exact(found), ratio.clamp(-448, 448), rtol=0.0626, atol=2**-10)


@pytest.mark.parametrize("is_static", [False, True])
def test_one_scale_for_the_tensor(device, is_static):
    x, out = coded(device, BF16, 7, 48), coded(device, FP8, 7, 48)
    scale = torch.full((1,), 0.0625, device=device)
    tf_kernel.tf_per_tensor_quant_fp8(x, out, scale, is_static)
    assert scale.item() == pytest.approx(0.0625 if is_static else exact(x).abs().max() / 448)
    assert_codes(out, x, scale)


@pytest.mark.parametrize("shape", [(7, 1), (7,)])
def test_a_scale_for_each_token(device, shape):
    x, out, scales = (
        coded(device, BF16, 7, 52),
        coded(device, FP8, 7, 52),
        torch.ones(shape, device=device),
    )
    tf_kernel.tf_per_token_quant_fp8(x, out, scales)
    assert_near(scales.flatten(), exact(x).abs().amax(1) / 448)
    assert_codes(out, x, scales.view(7, 1))


def peaks_of(x, eps):
    return exact(x).unflatten(-1, (-1, 64)).abs().amax(-1).clamp(min=eps)


@pytest.mark.parametrize(
    ("quantize", "dtype", "limit"),
    [
        (tf_kernel.tf_per_token_group_quant_fp8, FP8, 448.0),
        (tf_kernel.tf_per_token_group_quant_int8, torch.int8, 127.0),
    ],
)
def test_groups_with_column_major_scales(device, quantize, dtype, limit):
    x, out = coded(device, BF16, 7, 192), coded(device, dtype, 7, 192)
    x[0] = 0
    scales = torch.ones(3, 8, device=device).T[:7]
    quantize(x, out, scales, 64, 0.5, -limit, limit)
    assert_near(scales, peaks_of(x, 0.5) / limit)
    assert_codes(out, x, scales.repeat_interleave(64, 1))


def test_a_group_may_be_a_whole_row_of_any_width(device):
    x, out = coded(device, BF16, 3, 1536), coded(device, FP8, 3, 1536)
    scales = torch.ones(3, 1, device=device)
    tf_kernel.tf_per_token_group_quant_fp8(x, out, scales, 1536, 1e-10, -448, 448)
    assert_near(scales, exact(x).abs().amax(1, keepdim=True) / 448)
    assert_codes(out, x, scales)


def test_groups_gated_and_masked_with_packed_exponents(device):
    x, out = coded(device, BF16, 2, 8, 640), torch.ones(2, 8, 320, device=device).to(FP8)
    words = torch.full((2, 2, 8), 0x55, dtype=torch.int32, device=device).mT
    counts = torch.tensor([8, 3], dtype=torch.int32, device=device)
    tf_kernel.tf_per_token_group_quant_8bit(
        x, out, words, 64, 1e-10, -448, 448, True, True, counts, True
    )
    y = functional.silu(exact(x)[..., :320]) * exact(x)[..., 320:]
    exponents = words.contiguous().view(torch.uint8)[..., :5]
    scales = (peaks_of(y, 1e-10) / 448).log2().ceil().exp2()
    for matrix, rows in enumerate([8, 3]):
        assert torch.equal((exact(exponents[matrix, :rows]) - 127).exp2(), scales[matrix, :rows])
        assert_codes(
            out[matrix, :rows], y[matrix, :rows], scales[matrix, :rows].repeat_interleave(64, 1)
        )
    assert (words[1, 3:] == 0x55).all()
    assert (exact(out[1, 3:]) == 1).all()


def test_fp4_product(device):
    assert tf_kernel.FP4_AVAILABLE
    multiplier = torch.tensor(8.0, device=device)
    pairs, values = [], []
    for rows in (150, 24):
        x = coded(device, BF16, rows, 96)
        elements, tiles = tf_kernel.scaled_fp4_quant(x, multiplier)
        assert (tiles.shape, tiles.dtype) == ((-(-rows // 128) * 128, 8), FP8)
        scales = unswizzled(tiles, rows, 6, 32)
        assert_is_fp4_of(elements, scales, 8 * exact(x))
        pairs.append((elements, tiles))
        values.append(formulas.fp4_values(elements, scales) / 8)
    (a, scales_a), (b, scales_b) = pairs
    out = tf_kernel.cutlass_scaled_fp4_mm(a, b, scales_a, scales_b, multiplier**-2, BF16)
    assert_near(out, values[0] @ values[1].T)


@pytest.mark.parametrize("is_gated", [False, True])
def test_fp4_in_groups(device, is_gated):
    x = coded(device, BF16, 2, 130, 192 if is_gated else 96) / 8
    y = functional.silu(exact(x)[..., :96]) * exact(x)[..., 96:] if is_gated else exact(x)
    multipliers, counts = (
        torch.tensor([2.0, 8], device=device),
        torch.tensor([130, 5], device=device),
    )
    quantize = (
        tf_kernel.silu_and_mul_scaled_fp4_grouped_quant
        if is_gated
        else tf_kernel.scaled_fp4_grouped_quant
    )
    elements, tiles = quantize(x, multipliers, counts.int())
    assert (elements.shape, tiles.shape) == ((130, 48, 2), (32, 4, 2, 4, 2, 2))
    stored = tiles.permute(5, 2, 4, 0, 1, 3)
    assert stored.is_contiguous()
    for matrix, rows in enumerate([130, 5]):
        scales = unswizzled(stored[matrix], 130, 6, 32)[:rows]
        assert_is_fp4_of(
            elements[:rows, :, matrix], scales, y[matrix, :rows] * multipliers[matrix].item()
        )


def test_fp4_by_expert(device, monkeypatch):
    monkeypatch.setenv("MODELOPT_MAX_TOKENS_PER_EXPERT", "256")
    x, multipliers = coded(device, BF16, 140, 96), torch.tensor([2.0, 4, 8], device=device)
    starts, scale_starts = torch.tensor(
        [[0, 135, 135, 140], [0, 256, 256, 384]], device=device
    ).int()
    elements, tiles = tf_kernel.scaled_fp4_experts_quant(x, multipliers, starts, scale_starts, 2)
    assert tiles.shape == (512, 8)
    assert_is_fp4_of(elements[:135], unswizzled(tiles, 135, 6, 32), 2 * exact(x[:135]))
    assert_is_fp4_of(elements[135:], unswizzled(tiles[256:], 5, 6, 32), 8 * exact(x[135:]))
    with pytest.raises(NotImplementedError, match="expert_map"):
        tf_kernel.scaled_fp4_experts_quant(x, multipliers, starts, scale_starts, 2, starts)
