"""NumPy's arrays, in all the forms that they take."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilewright as tw


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
@given(rows=st.slices(9), inner=st.slices(9), columns=st.slices(9))
def test_read_only_views_with_any_steps(dtype, rows, inner, columns):
    a = whole_numbers(9, 9, dtype=dtype)[rows, inner]
    b = whole_numbers(10, 9, dtype=dtype)[1:].T[inner, columns]
    a.flags.writeable = b.flags.writeable = False
    result = tw.matmul(a, b)
    assert type(result) is np.ndarray
    assert result.dtype == (np.int32 if dtype is np.int8 else dtype)
    np.testing.assert_array_equal(result.astype(float), a.astype(float) @ b.astype(float))


def test_out_may_run_backwards():
    a, b, out = whole_numbers(3, 4), whole_numbers(4, 5), np.zeros((3, 10), np.float32)
    tw.matmul(a, b, out=out[::-1, ::-2])
    np.testing.assert_array_equal(out[::-1, ::-2], a @ b)
    assert not out[:, ::2].any()


@pytest.mark.parametrize("dtype", ["bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16)])
def test_out_dtype_takes_a_type_or_its_name(dtype):
    a = whole_numbers(3, 3)
    assert tw.matmul(a, a, out_dtype=dtype).dtype == ml_dtypes.bfloat16


def test_memory_mapped_weights(tmp_path):
    a, b = whole_numbers(3, 4), whole_numbers(4, 5)
    np.save(tmp_path / "b.npy", b)
    mapped = np.load(tmp_path / "b.npy", mmap_mode="r")
    np.testing.assert_array_equal(tw.matmul(a, mapped), a @ b)
    np.testing.assert_array_equal(tw.matmul(a, tw.pack(mapped)), a @ b)
    with pytest.raises(ValueError, match="out is read-only"):
        tw.matmul(whole_numbers(4, 4), b, out=mapped)


@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        (np.ones(4, np.int16), TypeError, "a has type int16"),
        (np.ones(4, ">f4"), TypeError, "a has type >f4"),
        (np.ones(4, np.uint8), TypeError, "a has type u8"),
        (np.zeros(4, "V2"), TypeError, "a has type .V2"),
        (np.ma.ones(4, np.float32), TypeError, "MaskedArray"),
        (np.zeros(4, "f4,i1")["f0"], ValueError, "a has a stride of 5 bytes"),
        (np.zeros(17, np.int8)[1:].view(np.float32), ValueError, "aligned"),
        ([1.0] * 4, TypeError, "a is a list"),
    ],
)
def test_what_cannot_be_viewed_is_refused(a, error, message):
    with pytest.raises(error, match=message):
        tw.matmul(a, np.ones(4, np.float32))


def test_a_result_too_large_for_memory():
    column = np.broadcast_to(np.float32(1), (10**9, 1))
    with pytest.raises(MemoryError):
        tw.matmul(column, column.T)
