"""Arrays of other libraries."""

import numpy as np
import pytest
import torch

import tilewright as tw
from oracle import whole_numbers


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class WithNamespace(Foreign):
    def __array_namespace__(self):
        return np


class BeforeVersionOne(Foreign):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Foreign, BeforeVersionOne])
@pytest.mark.parametrize("rows", [0, 5])
def test_any_dlpack_array(device, kind, rows):
    a, b = whole_numbers(rows, 6, device=device), whole_numbers(7, 7, device=device)[:, 1:].T
    assert torch.equal(torch.from_dlpack(tw.matmul(kind(a), kind(b))), a @ b)
    out = kind(values := torch.empty(rows, 7, device=device))
    assert tw.matmul(kind(a), kind(b), out=out) is out
    assert torch.equal(values, a @ b)


def test_the_result_is_from_the_arrays_namespace():
    a = whole_numbers(4, 4).numpy()
    result = tw.matmul(WithNamespace(a[::-1]), WithNamespace(a))
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, a[::-1] @ a)


def test_a_read_only_array_is_an_input_but_no_output():
    a, frozen = whole_numbers(4, 4).numpy(), whole_numbers(4, 4).numpy()
    frozen.flags.writeable = False
    np.testing.assert_array_equal(
        np.from_dlpack(tw.matmul(Foreign(a), Foreign(frozen))), a @ frozen
    )
    with pytest.raises(ValueError, match="out is read-only"):
        tw.matmul(Foreign(a), Foreign(a), out=Foreign(frozen))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax(device, dtype, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA support")
    values = whole_numbers(16, 16).numpy()
    a = jax.device_put(values, jax.devices(device)[0]).astype(dtype)
    result = tw.matmul(a + 1, a)
    assert isinstance(result, jax.Array)
    assert (result.dtype, result.devices()) == (a.dtype, a.devices())
    np.testing.assert_array_equal(np.asarray(result, np.float32), (values + 1) @ values)
    with pytest.raises(ValueError, match="read-only"):
        tw.matmul(a, a, out=a + 2)


def test_cupy_on_a_side_stream(cuda):
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
    values = whole_numbers(64, 64).numpy()
    source = cupy.asarray(values)
    a = cupy.zeros_like(source)
    tw.matmul(a, a)  # compiles, which would outlast the delay below
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(50_000_000)
        a[...] = source
        result = tw.matmul(a, a)
        stream.synchronize()
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_array_equal(result.get(), values @ values)
