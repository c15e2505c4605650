"""Number formats against ml_dtypes. With K = 0, matmul only converts its bias."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw

HALF_TYPES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def convert(bits, source, target, device):
    """Reads the integers `bits` as `source`; returns them as `target`, widened again by PyTorch."""
    bias = torch.from_numpy(bits).view(getattr(torch, source)).to(device)
    a, b = torch.empty(1, 0, device=device), torch.empty(0, len(bits), device=device)
    return tw.matmul(a, b, bias, out_dtype=target)[0].cpu().float().numpy()


@pytest.mark.parametrize("name", HALF_TYPES)
def test_every_value_widens_exactly(device, name):
    bits = np.arange(2**16, dtype=np.uint16).view(np.int16)
    with np.errstate(invalid="ignore"):
        expected = bits.view(HALF_TYPES[name]).astype(np.float32)
    np.testing.assert_array_equal(convert(bits, name, "float32", device), expected)


@pytest.mark.parametrize("name", HALF_TYPES)
def test_every_rounding_boundary(device, name):
    # Either format's values and ties, subnormal ones too, have 12 low bits of zero in fp32.
    grid = np.arange(2**20, dtype=np.uint32) << 12
    bits = np.concatenate([grid - 1, grid, grid + 1]).view(np.int32)
    with np.errstate(over="ignore", invalid="ignore"):
        expected = bits.view(np.float32).astype(HALF_TYPES[name]).astype(np.float32)
    np.testing.assert_array_equal(convert(bits, "float32", name, device), expected)


SMALL_FLOATS = [
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]


def every_value(name):
    dtype = getattr(ml_dtypes, name)
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)


def convert_array(values, target):
    a, b = np.empty((1, 0), np.float32), np.empty((0, len(values)), np.float32)
    return tw.matmul(a, b, values, out_dtype=target)[0]


@pytest.mark.parametrize("name", [*SMALL_FLOATS, "float8_e8m0fnu"])
def test_every_small_float_widens_exactly(name):
    values = every_value(name)
    np.testing.assert_array_equal(convert_array(values, "float32"), values.astype(np.float32))


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_small_float_as_an_operand(device, name):
    values = every_value(name)
    a = torch.from_numpy(values.view(np.uint8)).to(device)[:, None]
    one = torch.from_numpy(np.ones((1, 1), values.dtype).view(np.uint8)).to(device)
    found = tw.matmul(a, one, a_dtype=name, b_dtype=name, out_dtype="float32")
    np.testing.assert_array_equal(found[:, 0].cpu().numpy(), values.astype(np.float32))


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_every_rounding_boundary_of_a_small_float(device, name):
    # Their values and ties have 19 low bits of zero in fp32. We saturate where ml_dtypes overflows.
    dtype = getattr(ml_dtypes, name)
    grid = np.arange(2**13, dtype=np.uint32) << 19
    values = np.concatenate([grid - 1, grid, grid + 1]).view(np.float32)
    values = values if name.startswith("float8") else values[~np.isnan(values)]
    largest = float(ml_dtypes.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        expected = values.clip(-largest, largest).astype(dtype).astype(np.float32)
    if name.startswith("float8"):
        found = convert(values.view(np.int32), "float32", name, device)
    else:
        found = convert_array(values, name).astype(np.float32)  # PyTorch has no such type
    np.testing.assert_array_equal(found, expected)
