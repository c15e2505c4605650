import json
import re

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


def run_matmul(path, threads, shared):
    a, b, out = np.ones((3, 512, 512), np.float16)
    arguments = (a, b, out, 512, 512, 256, *hip.NO_SCRATCH)
    hip.Module(path).run("matmul", (4, 4), int(threads), *arguments, shared=int(shared))


def cost_of_a_launch(kernel, *command):
    """Its bytes of memory and its bank conflicts, on a GPU that this small product fills."""
    config = simulator.FOLDER / "small.json"
    config.write_text('{"target": "gfx942", "compute_units": 4}')
    result = simulator.simulate("--config", config, "--stats", "--", *command)
    assert result.returncode == 0, result.stderr
    launches, read, written, conflicts = re.search(
        rf"of {kernel}.*?launches +(\d+).*?bytes +(\d+) read, (\d+).*?conflicts +(\d+)",
        result.stderr,
        re.S,
    ).groups()
    return (int(read) + int(written)) / int(launches), int(conflicts) / int(launches)


def test_our_matmul_moves_no_more_and_has_no_more_conflicts(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(simulator.BUILD / "triton"))
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(simulator.FOLDER / "cache"))
    import triton_kernels

    path = simulator.FOLDER / "large-matmul.hsaco"
    sizes = triton_kernels.build(
        triton_kernels.matmul, "gfx942", path, ["fp16"] * 3, TILE=128, DEPTH=64
    )
    theirs = cost_of_a_launch("matmul", *simulator.python(run_matmul, path, *sizes))
    log = simulator.FOLDER / "matmul.log"
    call = "m=512 n=512 k=256 batch=1 a=f16:rows b=f16:rows out=f16:rows"
    log.write_text(f"tilewright: matmul device=hip:0 {call} -> any\n")
    check = ["tune", "--from-log", log, "--check-only", "--device=hip"]
    ours = cost_of_a_launch("tw_gemm", simulator.COMMAND, *check)
    assert ours[0] <= theirs[0]
    assert ours[1] <= theirs[1]


@pytest.mark.parametrize("simd", ["avx2", "baseline"])
def test_on_lesser_hosts(simd, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SIM_SIMD", simd)
    test_matmul_softmax_and_attention("gfx942", monkeypatch)
