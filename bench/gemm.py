"""Times matmul beside PyTorch's, and checks both against fp64."""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import tilewright as tw
from timing import graph_timer, host_timer, medians


class Row(NamedTuple):
    dtype: str
    m: int
    n: int
    k: int
    kernel: str | None = None
    is_cold: bool = True  # operands come from memory, not from the cache


CPU_TYPES = ("float32", "bfloat16", "int8")
ROWS = {
    "cpu": [
        *(Row(t, s, s, s, is_cold=False) for t in CPU_TYPES for s in (64, 256, 512, 1024, 2048)),
        *(Row(t, m, 4096, 4096) for t in CPU_TYPES for m in (8, 32)),
    ],
    "cuda": [
        *(Row("bfloat16", size, size, size) for size in (1024, 2048, 4096, 8192)),
        Row("bfloat16", 32760, 5120, 5120),
        Row("bfloat16", 4097, 4095, 4099),
        Row("bfloat16", 4096, 50257, 768),
        *(Row("bfloat16", m, 4096, 4096) for m in (1, 16, 128)),
        Row("bfloat16", 4096, 4096, 4096, kernel="portable"),
        Row("int8", 8192, 8192, 8192),
    ],
}
# A timed run repeats a small problem up to about this many operations.
RUN_OPERATIONS = {"cpu": 2e9, "cuda": 5e11}
MAX_CALLS = 100
MAX_ERROR_RATIO = 1.5


def random(rows: int, columns: int, dtype: str, device: str) -> Tensor:
    if dtype == "int8":
        return torch.randint(-128, 128, (rows, columns), dtype=torch.int8, device=device)
    return torch.randn(rows, columns, dtype=getattr(torch, dtype), device=device)


def make_problems(row: Row, device: str, layout: str) -> list[tuple[Tensor, Tensor]]:
    """Enough copies of the operands that a cold row's have left the cache by their next turn."""
    a = random(row.m, row.k, row.dtype, device)
    b = random(row.n, row.k, row.dtype, device).T
    b = b.contiguous() if layout == "nn" else b
    cache = next(each.cache_bytes for each in tw.devices() if each.id.startswith(device))
    count = math.ceil(3 * cache / (a.nbytes + b.nbytes)) if row.is_cold else 1
    return [(a.clone(), b.clone()) for _ in range(count)]


def relative_error(result: Tensor, a: Tensor, b: Tensor) -> float:
    """On a sample of rows, the first and last among them."""
    rows = torch.linspace(0, len(a) - 1, 64, device=a.device).round().long()
    exact = a[rows].double() @ b.double()
    return float((result[rows].double() - exact).norm() / exact.norm())


def measure(row: Row, device: str, layout: str) -> bool:
    """Prints a row of the table; returns whether our result was right."""
    problems = make_problems(row, device, layout)
    operations = 2 * row.m * row.n * row.k
    calls = min(MAX_CALLS, RUN_OPERATIONS[device] / operations)
    passes = math.ceil(calls / len(problems))
    dtype = torch.int32 if row.dtype == "int8" else problems[0][0].dtype

    def run(multiply: Callable[..., Tensor], out: Tensor) -> None:
        for a, b in problems * passes:
            multiply(a, b, out=out)

    functions: list[Callable[..., Tensor]] = [
        partial(tw.matmul, kernel=row.kernel),
        torch._int_mm if row.dtype == "int8" else torch.mm,
    ]
    outs = [torch.empty(row.m, row.n, dtype=dtype, device=device) for _ in functions]
    make_timer = graph_timer if device == "cuda" else host_timer
    timers = [make_timer(partial(run, *pair)) for pair in zip(functions, outs, strict=True)]
    for out in outs:
        out.zero_()  # what is checked is then what the timed runs wrote
    ours, theirs = (seconds / passes / len(problems) for seconds in medians(timers))

    our_error, their_error = (relative_error(out, *problems[-1]) for out in outs)
    is_right = our_error <= MAX_ERROR_RATIO * their_error
    print(
        f"{row.dtype:9}{f'{row.m}x{row.n}x{row.k}':17}{ours * 1e6:10.1f}{theirs * 1e6:10.1f}"
        f"{operations / ours / 1e12:9.3f}{theirs / ours:9.2f}{our_error:9.1e}{their_error:9.1e}"
        f"  {tw.last_kernel()}{'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=ROWS, default="cuda" if tw.devices()[1:] else "cpu")
    parser.add_argument("--dtype", choices=CPU_TYPES, help="only the rows of this type")
    parser.add_argument(
        "--layout", choices=["nt", "nn"], default="nt", help="nt: b is a linear layer's weight.T"
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    print(
        f"{'type':9}{'M x N x K':17}{'ours us':>10}{'torch us':>10}{'TFLOP/s':>9}{'speed-up':>9}"
        f"{'error':>9}{'torch':>9}  kernel"
    )
    rows = [row for row in ROWS[options.device] if options.dtype in (None, row.dtype)]
    outcomes = [measure(row, options.device, options.layout) for row in rows]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
