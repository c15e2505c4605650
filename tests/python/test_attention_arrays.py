"""Attention on NumPy's arrays, and on those of any DLPack library."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tilewright as tw
from attention_oracle import operands


class Foreign:
    """An array of a library that we know nothing of."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


def tokens_first(tensor):
    return tensor.transpose(1, 2).contiguous().transpose(1, 2)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ml_dtypes.bfloat16])
def test_numpy_gives_the_bits_that_pytorch_does(dtype):
    tensors = [tokens_first(x) for x in operands("cpu", getattr(torch, dtype.__name__))]
    mask = torch.rand(37, 53) < 0.5
    options = {"dropout_p": 0.2, "seed": 2**64 - 1, "return_lse": True}
    expected = tw.attention(*tensors, mask=mask, **options)
    arrays = [x.float().numpy().astype(dtype) for x in tensors]
    out, lse = tw.attention(*arrays, mask=mask.numpy(), **options)
    assert out.dtype == dtype
    assert out.swapaxes(1, 2).flags.c_contiguous
    np.testing.assert_array_equal(out.astype(np.float32), expected[0].float())
    np.testing.assert_array_equal(lse, expected[1])
    np.testing.assert_allclose(tw.merge_attention(out, lse, out, lse)[1], lse + np.log(2), 1e-6)


def test_numpy_draws_a_new_seed_for_each_call():
    arrays = [x.numpy() for x in operands("cpu")]
    assert not np.array_equal(*(tw.attention(*arrays, dropout_p=0.5) for _ in range(2)))


def test_a_read_only_cache_is_refused():
    q, k, v = (x.numpy() for x in operands("cpu", queries=1))
    new = {"new_k": k[:, :, :1].copy(), "new_v": v[:, :, :1].copy()}
    v.flags.writeable = False
    with pytest.raises(ValueError, match="v is read-only"):
        tw.attention(q, k, v, key_lengths=np.int32([1, 1]), **new)


def test_dlpack(device):
    tensors = [tokens_first(x) for x in operands(device)]
    mask = torch.rand(37, 53, device=device) < 0.5
    results = tw.attention(*map(Foreign, tensors), mask=Foreign(mask), return_lse=True)
    expected = tw.attention(*tensors, mask=mask, return_lse=True)
    actual = tuple(map(torch.from_dlpack, results))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=True)
