"""Many calls, and many callers at once."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewright as tw


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def refused(x):
    try:
        tw.matmul(x, x)
    except ValueError:
        return
    raise AssertionError("the shapes do not fit")


CALLS = {
    "matmul": lambda x: tw.matmul(x, x.T, activation="gelu"),
    "pack": lambda x: tw.pack(x),
    "attention": lambda x: tw.attention(*3 * [x[None, None]], causal=True, return_lse=True),
    "rms_norm": lambda x: tw.rms_norm(x, residual=x),
    "refusal": refused,
}


# The smallest block that malloc gives is 32 bytes, so a leak at each call would be 3 MB.
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("name", CALLS)
def test_100000_calls_leak_nothing(name, library):
    x = np.ones((4, 8), np.float32) if library == "numpy" else torch.ones(4, 8)
    call, references = CALLS[name], sys.getrefcount(x)
    for _ in range(1000):
        call(x)
    before = resident_bytes()
    for _ in range(100_000):
        call(x)
    assert resident_bytes() - before < 1e6
    assert sys.getrefcount(x) == references


def test_100000_calls_leak_no_gpu_memory(cuda):
    a = torch.ones(17, 33, device=cuda, dtype=torch.bfloat16)  # unaligned, so it needs scratch
    tw.matmul(a, a.T)
    before = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    for _ in range(100_000):
        tw.matmul(a, a.T)
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == before


SIXTEEN_THREADS = """
import torch, tilewright.torch as tw
from concurrent.futures import ThreadPoolExecutor

def is_right(index):
    dtype = [torch.float16, torch.bfloat16][index % 2]
    a = torch.full((64, 64), index, dtype=dtype, device="cuda")
    return bool((tw.matmul(a, torch.ones_like(a)) == 64 * index).all())

with ThreadPoolExecutor(16) as pool:
    assert all(pool.map(is_right, range(16)))
"""


def test_8_processes_of_16_threads_share_a_cold_kernel_cache(cuda, tmp_path):
    environment = os.environ | {"TILEWRIGHT_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", SIXTEEN_THREADS]
    processes = [subprocess.Popen(command, env=environment) for _ in range(8)]
    assert [process.wait(timeout=300) for process in processes] == [0] * 8
    assert [entry.suffix for entry in tmp_path.iterdir()] == [".kernel"] * 2
