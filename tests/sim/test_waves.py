"""The kernels of kernels/waves.hip, against NumPy."""

import ctypes

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hip
import simulator


def check_shuffles(module, gpu, lanes):
    out = np.zeros((13, 64), np.int32)
    module.run("shuffles", 1, lanes, out)
    lane = np.arange(lanes)
    column, row = lane % 16, lane // 16
    expected = [
        lane ^ 3,
        np.where(column < 13, lane + 3, -1),
        np.where((column >= 2) & (column < 12) & (row != 1), lane - 2, -1),
        16 * row + (column - 5) % 16,
        lane ^ 15,
        lane ^ 7,
        lane ^ 4,
        lane ^ 21,
        lane // 8 * 8 + (lane - 1) % 8,
        np.full(lanes, 19),
        np.full(lanes, (lanes + 2) // 3),
    ]
    if gpu.startswith("gfx9"):
        expected += [np.where(row % 2, 16 * row - 1, -1), lane - 1]
    else:
        expected += [lane ^ 31, lane ^ 7]
    assert_array_equal(out[:, :lanes], expected)


def check_memory(module):
    out = np.zeros(24 * 105, np.uint32)
    module.run("coordinates", (2, 3, 4), (5, 3, 7), out)
    assert_array_equal(out, np.arange(out.size))

    values, out = np.arange(96 * 16, dtype=np.int32) ** 2, np.zeros(96, np.int32)
    module.run("spaces", 1, 96, values, out)
    assert_array_equal(out, values[: 96 * 4].reshape(96, 4) @ [2, 2, 2, 1])
    module.run("indexed_registers", 1, 96, values, out, 5)
    assert_array_equal(out, values[6::16] + 21)

    small, halves = np.arange(-32, 32, dtype=np.int8), np.arange(128, dtype=np.uint16)
    pairs, out = np.arange(256, dtype=np.uint16).reshape(128, 2), np.zeros(64, np.uint8)
    module.run("small_elements", 1, 64, small, halves, pairs, out)
    assert_array_equal(pairs[:64].view(np.int16).T, [small[::-1], halves[::2]])
    assert_array_equal(out, pairs[64:, 1])

    values, out = np.arange(1, 65, dtype=np.int32), np.ones(128, np.int32)
    module.run("buffer", 1, 32, values, out)
    assert_array_equal(out, [*range(1, 51)] + [0] * 78)
    assert_array_equal(values, [-1] * 32 + [*range(33, 65)])


def check_cooperation(module):
    results = [np.zeros(3, np.int32), *(np.zeros(1, t) for t in (np.uint64, np.float32, float))]
    module.run("atomics", 20, 100, *results)
    expected = [[1000 * 4950, 1000 * 200, -99], [19 << 32 | 99], [1000], [500]]
    assert [result.tolist() for result in results] == expected

    seen = np.zeros(12, np.int32)
    module.run("grid_barrier", 12, 128, np.zeros(1, np.int32), seen, 12)
    assert_array_equal(seen, 12)


def check_functions(module):
    x = np.float32([0, 1, -200, 200, np.inf, -np.inf, np.nan, *np.linspace(-125.3, 127.9, 249)])
    out = np.zeros((8, 256), np.float32)
    module.run("functions", 1, 256, x, out)
    x = x.astype(float)
    with np.errstate(all="ignore"):
        angles = 2 * np.pi * (x % 1)
        exact = [2**x, np.log2(x), 1 / x, 1 / np.sqrt(x), np.sin(angles), np.cos(angles)]
        assert_allclose(out, np.float32([*exact, *np.frexp(x)]), rtol=2**-23, atol=1e-15)
        assert_allclose(out[0], np.float32(exact[0]), rtol=2**-23)


def check_modes(module):
    a = np.array([1 + 2**-23, -1 - 2**-23, 2**-140, 2**-100], np.float32)
    b = np.array([1.25, 1.25, 2**40, 2**-40], np.float32)
    low, high = 1.25 + 2**-23, 1.25 + 2**-22
    for mode, expected in {
        0xF0: [low, -low, 2**-100, 2**-140],
        0xF1: [high, -low, 2**-100, 2**-140],
        0xF2: [low, -high, 2**-100, 2**-140],
        0xD3: [low, -low, 2**-100, 0],
        0xE0: [low, -low, 0, 2**-140],
    }.items():
        out = np.zeros(4, np.float32)
        module.run("modes", 1, 4, a, b, out, mode)
        assert out.tolist() == expected, hex(mode)


def check_modes_of_sums(module, gpu):
    """They always round to nearest. LDS and matrices flush by mode, gfx90a's memory always."""
    terms = np.float32([1, 0, 2**-30, 2**-140])
    for mode, subnormal in (0xF1, 2**-140), (0xC1, 0):
        out = np.zeros((3, 64), np.float32)
        module.run("modes_of_sums", 1, 64, terms, out, mode)
        assert out[0, :2].tolist() == [1, 0 if gpu == "gfx90a" else 2**-140]
        assert out[1, :2].tolist() == [1, subnormal]
        assert out[2, :2].tolist() == ([1, subnormal] if gpu.startswith("gfx9") else [0, 0])


def check_compute_units(module):
    units, processor_count = ctypes.c_int(), 63
    hip.call("hipDeviceGetAttribute", ctypes.byref(units), processor_count, 0)
    out = np.zeros(400, np.int32)
    module.run("compute_unit", out.size, 1, out)
    assert_array_equal(out, np.arange(out.size) % units.value)


def check_eight_bit_floats(module, gpu):
    names = ["e4m3fnuz", "e5m2fnuz"] if gpu == "gfx942" else ["e4m3fn", "e5m2"]
    types = [getattr(ml_dtypes, f"float8_{name}") for name in names]
    values = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    packed, back = np.zeros((values.size, 4), np.uint8), np.zeros((values.size, 2), np.float32)
    module.run("eight_bit_floats", values.size // 64, 64, values, packed, back)
    expected = [(sign * values).astype(dtype) for dtype in types for sign in (1, -1)]
    assert_array_equal(packed.T, [column.view(np.uint8) for column in expected])
    assert_array_equal(back.T, [expected[1].astype(np.float32), expected[2].astype(np.float32)])


def check_all(code_object, gpu, lanes):
    # The host's own rounding, as the queue is made, must not reach the kernels.
    to_nearest, upward = 0, 0x800
    ctypes.CDLL("libm.so.6").fesetround(upward)
    module = hip.Module(code_object)
    check_shuffles(module, gpu, int(lanes))
    ctypes.CDLL("libm.so.6").fesetround(to_nearest)
    check_memory(module)
    check_cooperation(module)
    check_functions(module)
    check_modes(module)
    check_modes_of_sums(module, gpu)
    check_compute_units(module)
    if gpu.startswith("gfx9"):
        data = np.arange(64, dtype=np.int32)
        module.run("straight_to_shared", 1, 64, data)
        assert_array_equal(data, np.arange(64)[::-1])
    if gpu not in ("gfx90a", "gfx1100"):
        check_eight_bit_floats(module, gpu)


def test_waves(gpu):
    lanes = 64 if gpu.startswith("gfx9") else 32
    simulator.check_on(gpu, check_all, simulator.code_object("waves.hip", gpu), gpu, lanes)


@pytest.mark.parametrize("gpu", ["gfx1100", "gfx1201"])
def test_waves_of_64_on_rdna(gpu):
    code_object = simulator.code_object("waves.hip", gpu, "-mwavefrontsize64")
    simulator.check_on(gpu, check_all, code_object, gpu, 64)


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx1201"])
def test_unoptimised_code(gpu):
    lanes = 64 if gpu.startswith("gfx9") else 32
    simulator.check_on(gpu, check_all, simulator.code_object("waves.hip", gpu, "-O0"), gpu, lanes)
