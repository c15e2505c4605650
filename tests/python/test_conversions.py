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
