"""Times matmul beside PyTorch's, and checks both against fp64."""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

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
    scales: str | None = None  # of FP8: "rows" and columns, or "blocks" of 128
    precision: Literal["tf32", "fast_fp8"] | None = None


class Problem(NamedTuple):
    a: Tensor
    b: Tensor
    scale_a: Tensor | None = None
    scale_b: Tensor | None = None


CPU_TYPES = ("float32", "bfloat16", "int8")
FP8 = "float8_e4m3fn"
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
        *(Row("float32", size, size, size) for size in (1024, 8192)),
        Row("float32", 8192, 8192, 8192, precision="tf32"),
        *(Row("float64", size, size, size) for size in (2048, 8192)),
        *(
            Row(FP8, m, n, k, scales=scales)
            for m, n, k in ((8192, 8192, 8192), (2048, 5120, 1536), (64, 4096, 7168))
            for scales in ("rows", "blocks")
        ),
        Row(FP8, 8192, 8192, 8192, scales="rows", precision="fast_fp8"),
    ],
}
# A timed run repeats a small problem up to about this many operations.
RUN_OPERATIONS = {"cpu": 2e9, "cuda": 5e11}
MAX_CALLS = 100
MAX_ERROR_RATIO = 1.5
F64_ERROR = 1e-14  # the reference itself errs by a few 1e-15


def random(rows: int, columns: int, dtype: str, device: str) -> Tensor:
    if dtype == "int8":
        return torch.randint(-128, 128, (rows, columns), dtype=torch.int8, device=device)
    if dtype == FP8:
        return (
            (100 * torch.randn(rows, columns, device=device))
            .clamp(-448, 448)
            .to(torch.float8_e4m3fn)
        )
    return torch.randn(rows, columns, dtype=getattr(torch, dtype), device=device)


def make_scales(row: Row, device: str) -> tuple[Tensor, ...]:
    """In the layouts that PyTorch takes."""

    def scales(rows: int, columns: int) -> Tensor:
        return (torch.rand(rows, columns, device=device) + 0.5) / 100

    if row.scales == "blocks":
        return scales(row.k // 128, row.m).T, scales(row.n // 128, row.k // 128).T
    return (scales(row.m, 1), scales(1, row.n)) if row.scales else ()


def make_problems(row: Row, device: str, layout: str) -> list[Problem]:
    """Enough copies of the operands that a cold row's have left the cache by their next turn."""
    a = random(row.m, row.k, row.dtype, device)
    b = random(row.n, row.k, row.dtype, device).T
    b = b.contiguous() if layout == "nn" and not row.scales else b
    tensors = (a, b, *make_scales(row, device))
    cache = next(each.cache_bytes for each in tw.devices() if each.id.startswith(device))
    count = math.ceil(3 * cache / (a.nbytes + b.nbytes)) if row.is_cold else 1
    return [Problem(*(tensor.clone() for tensor in tensors)) for _ in range(count)]


def values(operand: Tensor, scale: Tensor | None) -> Tensor:
    if scale is None:
        return operand.double()
    for axis in (0, 1):
        scale = scale.repeat_interleave(operand.shape[axis] // scale.shape[axis], axis)
    return operand.double() * scale


def relative_error(result: Tensor, problem: Problem) -> float:
    """On a sample of rows, the first and last among them. For f64 it is the distance to PyTorch."""
    rows = torch.linspace(0, len(result) - 1, 64, device=result.device).round().long()
    exact = values(problem.a, problem.scale_a)[rows] @ values(problem.b, problem.scale_b)
    return float((result[rows].double() - exact).norm() / exact.norm())


def ours(row: Row, problem: Problem, out: Tensor) -> None:
    a, b, scale_a, scale_b = problem
    if row.scales or row.precision:
        tw.matmul(
            a, b, out=out, kernel=row.kernel,
            scale_a=scale_a, scale_b=scale_b, precision=row.precision,
        )  # fmt: skip
    else:
        tw.matmul(a, b, out=out, kernel=row.kernel)


def theirs(row: Row, problem: Problem, out: Tensor) -> None:
    a, b, scale_a, scale_b = problem
    if scale_a is not None and scale_b is not None:
        fast = row.precision is not None
        torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=out.dtype, use_fast_accum=fast, out=out)
    else:
        (torch._int_mm if row.dtype == "int8" else torch.mm)(a, b, out=out)


def measure(row: Row, device: str, layout: str) -> bool:
    """Prints a row of the table; returns whether our result was right."""
    problems = make_problems(row, device, layout)
    operations = 2 * row.m * row.n * row.k
    calls = min(MAX_CALLS, RUN_OPERATIONS[device] / operations)
    passes = math.ceil(calls / len(problems))
    dtype = {"int8": torch.int32, FP8: torch.bfloat16}.get(row.dtype, problems[0].a.dtype)
    torch.backends.cuda.matmul.allow_tf32 = row.precision == "tf32"

    def run(multiply: Callable[[Row, Problem, Tensor], None], out: Tensor) -> None:
        for problem in problems * passes:
            multiply(row, problem, out)

    functions = (ours, theirs)
    outs = [torch.empty(row.m, row.n, dtype=dtype, device=device) for _ in functions]
    make_timer = graph_timer if device == "cuda" else host_timer
    timers = [make_timer(partial(run, *pair)) for pair in zip(functions, outs, strict=True)]
    for out in outs:
        out.zero_()  # what is checked is then what the timed runs wrote
    our_time, their_time = (seconds / passes / len(problems) for seconds in medians(timers))

    our_error, their_error = (relative_error(out, problems[-1]) for out in outs)
    is_right = our_error <= max(MAX_ERROR_RATIO * their_error, F64_ERROR)
    name = " ".join(filter(None, (row.dtype.replace(FP8, "fp8"), row.scales, row.precision)))
    print(
        f"{name:18}{f'{row.m}x{row.n}x{row.k}':17}{our_time * 1e6:10.1f}{their_time * 1e6:10.1f}"
        f"{operations / our_time / 1e12:9.3f}{their_time / our_time:9.2f}"
        f"{our_error:9.1e}{their_error:9.1e}"
        f"  {tw.last_kernel()}{'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=ROWS, default="cuda" if tw.devices()[1:] else "cpu")
    parser.add_argument(
        "--dtype", choices=[*CPU_TYPES, "float64", FP8], help="only the rows of this type"
    )
    parser.add_argument(
        "--layout", choices=["nt", "nn"], default="nt", help="nt: b is a linear layer's weight.T"
    )
    options = parser.parse_args()
    torch.manual_seed(0)
    print(
        f"{'type':18}{'M x N x K':17}{'ours us':>10}{'torch us':>10}{'TFLOP/s':>9}{'speed-up':>9}"
        f"{'error':>9}{'torch':>9}  kernel"
    )
    rows = [row for row in ROWS[options.device] if options.dtype in (None, row.dtype)]
    outcomes = [measure(row, options.device, options.layout) for row in rows]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
