"""Times the row ops beside PyTorch's, eager and compiled, and checks them against float32."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config as compiler_config
from torch.nn import functional

import tilewright.torch as tw
import timing

Function = Callable[..., Tensor]


@dataclass
class Op:
    ours: Function
    stock: Function
    inputs: str  # "x" for each input of [rows, columns], and "w" for each of [columns]


def turn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.unflatten(1, (-1, 2, 64)).unbind(2)
    return torch.stack([a * cos - b * sin, b * cos + a * sin], 2).view(x.shape).to(x.dtype)


def make_ops(rows: int, columns: int, device: str) -> dict[str, Op]:
    targets = torch.randint(columns, (rows,), device=device)
    cos, sin = torch.randn(2, rows, 1, 64, device=device)
    return {
        "rms_norm": Op(tw.rms_norm, lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6), "xw"),
        "layer_norm": Op(
            tw.layer_norm, lambda x, w, b: functional.layer_norm(x, w.shape, w, b), "xww"
        ),
        "softmax": Op(tw.softmax, lambda x: x.softmax(-1), "x"),
        "swiglu": Op(tw.swiglu, lambda gate, up: functional.silu(gate) * up, "xx"),
        "geglu": Op(
            lambda gate, up: tw.glu(gate, up, "gelu"),
            lambda gate, up: functional.gelu(gate) * up,
            "xx",
        ),
        "rope": Op(
            lambda x: tw.rope(x.view(rows, -1, 128), cos=cos, sin=sin).view(x.shape),
            lambda x: turn(x, cos, sin),
            "x",
        ),
        "cross_entropy": Op(
            lambda x: tw.cross_entropy(x, targets, reduction="none"),
            lambda x: functional.cross_entropy(x, targets, reduction="none"),
            "x",
        ),
    }


def timer(work: timing.Work, device: str) -> timing.Timer:
    if device == "cpu":
        return timing.host_timer(work)
    several = timing.event_timer(lambda: [work() is None for _ in range(4)], 16_000_000)
    return lambda: several() / 4


def report(name: str, works: Sequence[timing.Work], size: int, error: float, device: str) -> None:
    ours, *peers = timing.medians([timer(work, device) for work in works])
    rates = "".join(f"{size / seconds / 1e9:10.1f}" for seconds in (ours, *peers))
    print(f"{name:24}{ours * 1e6:9.1f}{min(peers) / ours:9.2f}{error:9.1e}{rates}", flush=True)


def largest_error(found: Sequence[Tensor], exact: Sequence[Tensor]) -> float:
    pairs = zip(found, exact, strict=True)
    return max(float((a.detach() - b.detach()).norm() / b.detach().norm()) for a, b in pairs)


def passes(function: Function, inputs: list[Tensor], d_out: Tensor) -> list[Callable[[], Any]]:
    """The forward pass and the backward one, each returning a tuple."""
    constants = [each.detach() for each in inputs]
    out = function(*inputs)
    d_out = (d_out if out.dim() == 2 else d_out[:, 0]).to(out.dtype).contiguous()
    return [
        lambda: (function(*constants),),
        lambda: torch.autograd.grad(out, inputs, d_out, retain_graph=True),
    ]


def measure(name: str, op: Op, x: Tensor, compiles: bool) -> Iterator[float]:
    inputs = [
        torch.randn_like(x if kind == "x" else x[0], requires_grad=True) for kind in op.inputs
    ]
    functions = [op.ours, op.stock, *([torch.compile(op.stock, dynamic=False)] if compiles else [])]
    exact = passes(op.stock, [each.detach().float().requires_grad_() for each in inputs], x)
    # Each tensor of [rows, columns] that must be read or written counts once.
    count = op.inputs.count("x")
    moved = {"cross_entropy": (1, 2), "rope": (2, 2)}.get(name, (count + 1, 2 * count + 1))
    contenders = [passes(function, inputs, x) for function in functions]
    for index, suffix in enumerate(("", " backward")):
        works = [each[index] for each in contenders]
        error = largest_error(works[0](), exact[index]())
        report(name + suffix, works, moved[index] * x.nbytes, error, x.device.type)
        yield error


def measure_adamw(x: Tensor, clips: bool) -> float:
    """On 128 tensors in float32. PyTorch's fused optimiser is its fastest."""

    def parameters() -> list[Tensor]:
        tensors = [each.float().clone().requires_grad_() for each in x.flatten().chunk(128)]
        for each in tensors:
            each.grad = each.detach().sin()
        return tensors

    mine, theirs = parameters(), parameters()
    ours = tw.AdamW(mine, 0.5, max_grad_norm=1 if clips else None)
    stock = torch.optim.AdamW(theirs, 0.5, fused=True)

    def stock_step() -> None:
        if clips:
            torch.nn.utils.clip_grad_norm_(theirs, 1)
        stock.step()

    ours.step()
    stock_step()
    # The first step hardly depends on the gradients' scale, so only the moments show the clipping.
    error = largest_error(
        [*mine, *(ours.state[each]["exp_avg"] for each in mine)],
        [*theirs, *(stock.state[each]["exp_avg"] for each in theirs)],
    )
    name, size = ("adamw, clipped", 32) if clips else ("adamw", 28)
    report(name, [ours.step, stock_step], size * x.numel(), error, x.device.type)
    return error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", help="by default, all")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", default="bfloat16", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--rows", type=int, help="by default 16384, or 4096 on the CPU")
    parser.add_argument("--columns", type=int, default=4096, help="for rope, a multiple of 128")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    options = parser.parse_args()
    rows = options.rows or (4096 if options.device == "cpu" else 16384)
    x = torch.randn(rows, options.columns, device=options.device).to(getattr(torch, options.dtype))
    ops = make_ops(rows, options.columns, options.device)
    if unknown := set(options.ops) - {*ops, "adamw"}:
        parser.error(f"the ops are {', '.join(ops)} and adamw, not {', '.join(unknown)}")

    # A compiled backward pass may then run more than once.
    compiler_config.donated_buffer = False
    print(f"{options.dtype} {rows}x{options.columns} on {options.device}; the last three are GB/s")
    print(f"{'':24}{'us':>9}{'speed-up':>9}{'error':>9}{'ours':>10}{'eager':>10}{'compiled':>10}")
    errors: list[float] = []
    for name in options.ops or [*ops, "adamw"]:
        if name == "adamw":
            errors += [measure_adamw(x, clips) for clips in (False, True)]
        else:
            errors += measure(name, ops[name], x, not options.no_compile)
    return 0 if all(error < max(torch.finfo(x.dtype).eps, 1e-5) for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
