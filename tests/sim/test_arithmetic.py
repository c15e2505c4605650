"""Each expression of kernels/arithmetic.hip gives the host's bits on every GPU."""

import ctypes
import re
import subprocess

import numpy as np
import pytest

import hip
import simulator

COUNT = 1000  # not whole waves


@pytest.fixture(scope="module")
def host_library():
    path = simulator.FOLDER / "arithmetic.so"
    source = simulator.HERE / "kernels/arithmetic.hip"
    exact = ["-fwrapv", "-ffp-contract=off", "-Xclang", "-ffloat16-excess-precision=none"]
    simulator.clang("-x", "c++", "-O1", "-shared", "-fPIC", *exact, source, "-o", path, "-lm")
    return path


def operand(random, dtype, count):
    """Random bits, numbers of a moderate size, and edge cases, a third of each."""
    bits = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        edges = [0, 0.5, 1, 2.5, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
        edges = np.array(edges + [-edge for edge in edges], dtype)
        bits = np.where(np.isnan(bits), dtype.type(np.nan), bits)  # no signalling NaN
    else:
        limits = np.iinfo(dtype)
        edges = np.array([0, 1, 2, limits.min, limits.max, limits.max // 2 + 1], dtype)
    moderate = (8 * random.standard_normal(count)).astype(dtype if dtype.kind == "f" else int)
    choices = [bits, moderate.astype(dtype), random.choice(edges, count)]
    return np.choose(random.integers(3, size=count), choices)


def compare_with_host(code_object, host_library):
    module = hip.Module(code_object)
    host = ctypes.CDLL(host_library)
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", host_library], text=True)
    functions = re.findall(r" T (([uif])(\d+)(?:x(\d))?_\w+)", symbols)
    assert len(functions) > 100
    random = np.random.default_rng(0)
    wrong = []
    for name, kind, bits, width in functions:
        dtype, width = np.dtype(f"{kind}{int(bits) // 8}"), int(width or 1)
        inputs = [operand(random, dtype, COUNT * width) for _ in range(3)]
        expected = np.zeros_like(inputs[0])
        getattr(host, name)(*(ctypes.c_void_p(x.ctypes.data) for x in [*inputs, expected]), COUNT)
        for kernel, grid, block in (name, COUNT // 64 + 1, 64), (f"uniform_{name}", COUNT, 1):
            out = np.zeros_like(expected)
            module.run(kernel, grid, block, *inputs, out, COUNT)
            differ = out.view(f"u{dtype.itemsize}") != expected.view(f"u{dtype.itemsize}")
            for i in np.flatnonzero(differ & ((out == out) | (expected == expected)))[:1]:
                wrong.append(f"{kernel}{[x[i] for x in inputs]} is {out[i]!r}, not {expected[i]!r}")
    assert not wrong, "\n".join(wrong)


def test_same_bits_as_the_host(gpu, host_library):
    code_object = simulator.code_object("arithmetic.hip", gpu, "-fwrapv")
    simulator.check_on(gpu, compare_with_host, code_object, host_library)


@pytest.mark.parametrize("simd", ["avx2", "baseline"])
def test_on_lesser_hosts(simd, host_library, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_SIMD", simd)
    test_same_bits_as_the_host("gfx942", host_library)
