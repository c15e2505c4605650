"""Times a process's first GPU matmul: compiling its kernel, and loading it from the disk cache."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import torch

import tilewright as tw


def first_call(size: int) -> bool:
    """Times one call, once PyTorch has made the CUDA context; returns whether it was right."""
    start = time.perf_counter()
    tw.matmul(
        torch.ones(1, 1), torch.ones(1, 1)
    )  # the first call on tensors imports tilewright.torch
    importing = (time.perf_counter() - start) * 1e3
    a = torch.randint(-2, 3, (size, size), device="cuda").bfloat16()
    out = torch.empty_like(a)
    b = a.T
    torch.cuda.synchronize()
    start = time.perf_counter()
    tw.matmul(a, b, out=out)
    torch.cuda.synchronize()
    milliseconds = (time.perf_counter() - start) * 1e3
    is_right = torch.equal(out, (a.float() @ b.float()).bfloat16())
    verdict = tw.last_kernel() if is_right else "WRONG"
    print(f"{milliseconds:9.1f} ms, after {importing:.1f} ms of imports  {verdict}")
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4096, help="M, N and K, in bf16")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return 0 if first_call(options.size) else 1
    if not torch.cuda.is_available():
        print("first call: not timed, since PyTorch finds no CUDA device", file=sys.stderr)
        return 0

    with tempfile.TemporaryDirectory() as cache:
        # NVRTC has a disk cache of its own, which would make a cold call look fast.
        environment = os.environ | {"TILEWRIGHT_CACHE": cache, "CUDA_CACHE_DISABLE": "1"}
        for label in ("cold", "from the disk cache"):
            print(f"{label:20}", end="", flush=True)
            command = [sys.executable, __file__, "--child", f"--size={options.size}"]
            if subprocess.run(command, env=environment).returncode != 0:
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
