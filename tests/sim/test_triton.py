import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hip
import simulator


def softmax_of(x):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def run_all(kernels):
    def run(name, grid, *arguments):
        path, threads, shared = json.loads(kernels)[name]
        hip.Module(path).run(name, grid, threads, *arguments, *hip.NO_SCRATCH, shared=shared)

    def normal(*shape):
        return random.standard_normal(shape).astype(np.float16)

    random = np.random.default_rng(0)
    rounding = {"rtol": 2**-10, "atol": 1e-4}

    a, b, out = normal(80, 208), normal(208, 144), normal(80, 144)
    run("matmul", (2, 3), a, b, out, 80, 144, 208)
    assert_allclose(out, a.astype(float) @ b.astype(float), **rounding)

    x, out = normal(7, 784), normal(7, 784)
    run("softmax", 7, x, out, 784)
    assert_allclose(out, softmax_of(x.astype(float)), rtol=2**-10, atol=2**-24)

    q, k, v, out = (normal(192, 64) for _ in range(4))
    run("attention", 3, q, k, v, out)
    weights = softmax_of(np.where(np.tri(192), q.astype(float) @ k.T.astype(float) / 8, -np.inf))
    # The weights and the result are each rounded to f16.
    assert np.all(np.abs(out - weights @ v) <= 2**-10 * (weights @ np.abs(v)))


def test_matmul_softmax_and_attention(gpu, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(simulator.BUILD / "triton"))
    import triton_kernels

    kernels = {}
    for name, pointers, constants in [
        ("matmul", 3, {"TILE": 64, "DEPTH": 32}),
        ("softmax", 2, {"TILE": 1024}),
        ("attention", 4, {"TILE": 64, "DEPTH": 64}),
    ]:
        path = simulator.FOLDER / f"{name}-{gpu}.hsaco"
        sizes = triton_kernels.build(
            getattr(triton_kernels, name), gpu, path, ["fp16"] * pointers, **constants
        )
        kernels[name] = [str(path), *sizes]
    simulator.check_on(gpu, run_all, json.dumps(kernels))


@pytest.mark.parametrize("simd", ["avx2", "baseline"])
def test_on_lesser_hosts(simd, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_SIMD", simd)
    test_matmul_softmax_and_attention("gfx942", monkeypatch)
