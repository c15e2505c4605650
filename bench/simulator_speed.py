"""The simulator's speed on one core: Triton's fp16 GEMM, and a loop of vector ALU instructions.

Usage: PYTHONPATH=tests/sim python bench/simulator_speed.py [GPU]
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hip
import simulator

SIZE = 1024
TILE = 128
STEPS = 4000
GROUPS = 64
REPEATS = 5


def least_seconds(path: str, name: str, *arguments: object, shared: int = 0) -> float:
    """In processor time, which other programs on the machine disturb less than the clock's."""
    module = hip.Module(path)
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        module.run(name, *arguments, shared=shared)
        times.append(time.process_time() - start)
    return min(times)


def time_matmul(path: str, threads: str, shared: str) -> None:
    a, b, out = np.random.default_rng(0).standard_normal((3, SIZE, SIZE)).astype(np.float16)
    arguments = (a, b, out, SIZE, SIZE, SIZE, *hip.NO_SCRATCH)
    grid = (SIZE // TILE, SIZE // TILE)
    print(least_seconds(path, "matmul", grid, int(threads), *arguments, shared=int(shared)))
    np.testing.assert_allclose(out, a.astype(float) @ b.astype(float), rtol=2**-10, atol=1e-3)


def time_loop(path: str) -> None:
    print(least_seconds(path, "loop", GROUPS, 256, np.ones(GROUPS * 256, np.float32), STEPS))


def main() -> None:
    import simulator_speed as this  # under a name that the simulated process can import
    import triton_kernels

    gpu = sys.argv[1] if len(sys.argv) > 1 else "gfx942"
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    def run(command: list[str], *options: str) -> tuple[float, str]:
        result = simulator.simulate(*simulator.choosing(gpu), *options, "--", *command)
        if result.returncode != 0:
            sys.exit(result.stderr)
        return float(result.stdout), result.stderr

    with tempfile.TemporaryDirectory() as folder:
        simulator.FOLDER = Path(folder)
        path = Path(folder, "matmul.hsaco")
        sizes = triton_kernels.build(
            triton_kernels.matmul, gpu, path, ["fp16"] * 3, TILE=TILE, DEPTH=64
        )
        matmul = simulator.python(this.time_matmul, path, *sizes)
        loop = simulator.python(this.time_loop, simulator.code_object("loop.hip", gpu))
        statistics = run(loop, "--stats")[1].partition("statistics of loop")[2]
        instructions = int(re.findall(r"(\d+) vector", statistics)[0]) / REPEATS
        for name, command, work, unit in [
            (f"Triton fp16 GEMM {SIZE}^3", matmul, 2 * SIZE**3 / 1e9, "GFLOP/s"),
            ("vector ALU loop", loop, instructions / 1e6, "M wave instructions/s"),
        ]:
            plain, checked = run(command)[0], run(command, "--check")[0]
            print(f"{gpu} {name}: {work / plain:.1f} {unit}; --check takes {checked / plain:.2f} x")


if __name__ == "__main__":
    main()
