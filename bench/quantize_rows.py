"""Times the quantisers beside torch.compile, and an FP8 layer beside bfloat16, and checks them."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
import timing

FP8 = torch.float8_e4m3fn


class Case(NamedTuple):
    options: dict[str, Any]  # of quantize_rows
    quantize: Callable[[Tensor], Any]  # the same in PyTorch, after this:
    source: Callable[[Tensor], Tensor] = lambda x: x
    reads: int = 1  # of x's size


def by_groups(y: Tensor, group: int = 0, dtype: torch.dtype = FP8, is_mx: bool = False) -> Any:
    groups = y.view(len(y), -1, group or y.shape[1])
    scales = groups.abs().amax(-1, keepdim=True) / (448 if dtype == FP8 else 127)
    scales = scales.log2().ceil().exp2() if is_mx else scales
    scaled = groups * scales.reciprocal()
    elements = (scaled if dtype == FP8 else scaled.round()).to(dtype)
    return elements.view(y.shape), scales.squeeze(-1)


def as_a_whole(y: Tensor) -> Any:
    scale = y.abs().amax() / 448
    return (y * scale.reciprocal()).to(FP8), scale


def make_cases(up: Tensor) -> dict[str, Case]:
    weight, bias = up[0].clone(), up[-1].clone()

    def rms_normed(x: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight.float(), 1e-6)

    def modulated(x: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, eps=1e-6) * (1 + weight.float()) + bias

    gate = {"activation": "silu", "up": up}
    modulation = tw.FusedNorm("layer", scale=weight, shift=bias)
    return {
        "rows": Case({}, by_groups),
        "int8": Case({"dtype": "int8"}, partial(by_groups, dtype=torch.int8)),
        "groups": Case({"group": 128}, partial(by_groups, group=128)),
        "mxfp8": Case({"dtype": "mxfp8"}, partial(by_groups, group=32, is_mx=True)),
        "tensor": Case({"group": "tensor"}, as_a_whole, reads=2),
        "swiglu": Case(gate, by_groups, lambda x: functional.silu(x) * up, reads=2),
        "rms_norm": Case({"norm": tw.FusedNorm("rms", weight)}, by_groups, rms_normed),
        "layer_norm": Case({"norm": modulation}, by_groups, modulated),
    }


def values_of(elements: Tensor, scales: Tensor) -> Tensor:
    groups = elements.float().view(scales.numel(), -1)
    return (groups * scales.float().view(-1, 1)).view(elements.shape)


def distance(found: Tensor, expected: Tensor) -> float:
    return float((found.float() - expected.float()).norm() / expected.float().norm())


def times_of(works: list[timing.Work], x: Tensor) -> list[float]:
    if x.is_cpu:
        return timing.medians([timing.host_timer(work) for work in works])
    several = [partial(lambda work: [work() is None for _ in range(8)], work) for work in works]
    return [seconds / 8 for seconds in timing.medians([*map(timing.event_timer, several)])]


def measure(name: str, case: Case, x: Tensor, compiles: bool) -> bool:
    def eager(x: Tensor) -> Any:
        return case.quantize(case.source(x.float()))

    torch.compiler.reset()
    ours = partial(tw.quantize_rows, x, **case.options)
    stock = partial(torch.compile(eager, dynamic=False) if compiles else eager, x)
    error, peer_error = (
        distance(values_of(*each()), case.source(x.float())) for each in (ours, stock)
    )
    seconds, peer = times_of([ours, stock], x)
    moved = case.reads * x.nbytes + sum(each.nbytes for each in ours())
    rate = moved / seconds / 1e9
    print(f"{name:16}{seconds * 1e6:9.1f}{peer / seconds:9.2f}{error:9.1e}{rate:9.1f}")
    return error < 1.01 * peer_error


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
