"""Times the quantisers beside torch.compile, and an FP8 layer beside bfloat16, and checks them."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
import timing

FP8 = torch.float8_e4m3fn
Case = tuple[Callable[..., Any], Callable[..., Any], int]  # ours, PyTorch's, and reads of x's size


def by_groups(y: Tensor, group: int, dtype: torch.dtype = FP8, is_mx: bool = False) -> Any:
    groups = y.float().view(len(y), -1, group)
    scales = groups.abs().amax(-1, keepdim=True) / (448 if dtype == FP8 else 127)
    scales = scales.log2().ceil().exp2() if is_mx else scales
    scaled = groups * scales.reciprocal()
    elements = (scaled if dtype == FP8 else scaled.round()).to(dtype)
    return elements.view(y.shape), scales.squeeze(-1)


def as_a_whole(x: Tensor) -> Any:
    scale = x.float().abs().amax() / 448
    return (x.float() * scale.reciprocal()).to(FP8), scale


def make_cases(up: Tensor) -> dict[str, Case]:
    columns, weight, bias = up.shape[1], up[0].clone(), up[-1].clone()
    ours = tw.quantize_rows

    def gated(x: Tensor, group: int) -> Any:
        return by_groups(functional.silu(x.float()) * up, group)

    def rms_normed(x: Tensor) -> Any:
        return by_groups(functional.rms_norm(x.float(), [columns], weight.float(), 1e-6), columns)

    def modulated(x: Tensor) -> Any:
        normal = functional.layer_norm(x.float(), [columns], eps=1e-6)
        return by_groups(normal * (1 + weight.float()) + bias, columns)

    modulation = tw.FusedNorm("layer", scale=weight, shift=bias)
    return {
        "rows": (ours, lambda x: by_groups(x, columns), 1),
        "int8": (partial(ours, dtype="int8"), lambda x: by_groups(x, columns, torch.int8), 1),
        "groups": (partial(ours, group=128), lambda x: by_groups(x, 128), 1),
        "mxfp8": (partial(ours, dtype="mxfp8"), lambda x: by_groups(x, 32, is_mx=True), 1),
        "tensor": (partial(ours, group="tensor"), as_a_whole, 2),
        "swiglu": (partial(ours, activation="silu", up=up), lambda x: gated(x, columns), 2),
        "rms_norm": (partial(ours, norm=tw.FusedNorm("rms", weight)), rms_normed, 1),
        "layer_norm": (partial(ours, norm=modulation), modulated, 1),
    }


def distance(found: Tensor, expected: Tensor) -> float:
    return float((found.float() - expected.float()).norm() / expected.float().norm())


def times_of(works: list[timing.Work], x: Tensor) -> list[float]:
    if x.is_cpu:
        return timing.medians([timing.host_timer(work) for work in works])
    several = [partial(lambda work: [work() is None for _ in range(8)], work) for work in works]
    return [seconds / 8 for seconds in timing.medians([*map(timing.event_timer, several)])]


def measure(name: str, case: Case, x: Tensor, compiles: bool) -> bool:
    ours, stock, reads = case
    stock = torch.compile(stock, dynamic=False) if compiles else stock
    # Only elements that lie next to a tie may differ.
    error = max(map(distance, ours(x), stock(x)))
    seconds, peer = times_of([partial(ours, x), partial(stock, x)], x)
    moved = reads * x.nbytes + sum(each.nbytes for each in ours(x))
    rate = moved / seconds / 1e9
    print(f"{name:16}{seconds * 1e6:9.1f}{peer / seconds:9.2f}{error:9.1e}{rate:9.1f}")
    return error < 0.01


def measure_layer(x: Tensor) -> bool:
    """A square layer, against PyTorch's in bfloat16."""
    inputs = [x.clone().requires_grad_(), x.new_empty(x.shape[1], x.shape[1]).normal_()]
    inputs[1].requires_grad_()

    def forward(layer: Any) -> Any:
        return [layer(*(each.detach() for each in inputs))]

    def both(layer: Any) -> Any:
        return torch.autograd.grad(layer(*inputs), inputs, d_out)

    d_out, errors = torch.randn_like(x), []
    for name, step in (("layer", forward), ("with backward", both)):
        works: list[Any] = [
            partial(step, each) for each in (tw.torch.fp8_linear, functional.linear)
        ]
        errors.append(max(map(distance, works[0](), works[1]())))
        seconds, peer = times_of(works, x)
        print(f"{name:16}{seconds * 1e6:9.1f}{peer / seconds:9.2f}{errors[-1]:9.1e}")
    return max(errors) < 0.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="by default, all")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--rows", type=int, help="by default 16384, or 4096 on the CPU")
    parser.add_argument("--columns", type=int, default=4096, help="a multiple of 128")
    parser.add_argument("--no-compile", action="store_true", help="compare with eager PyTorch")
    options = parser.parse_args()
    rows = options.rows or (4096 if options.device == "cpu" else 16384)
    x, up = torch.randn(2, rows, options.columns, device=options.device).bfloat16()
    cases = make_cases(up)
    if unknown := set(options.cases) - {*cases, "layer"}:
        parser.error(f"the cases are {', '.join(cases)} and layer, not {', '.join(unknown)}")
    print(f"bfloat16 {rows}x{options.columns} on {options.device}")
    print(f"{'':16}{'us':>9}{'speed-up':>9}{'error':>9}{'GB/s':>9}")
    verdicts = [
        measure_layer(x)
        if name == "layer"
        else measure(name, cases[name], x, not options.no_compile)
        for name in options.cases or [*cases, "layer"]
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
