"""Times convolution beside PyTorch's, which is cuDNN's on a GPU and oneDNN's on the CPU.

Each result is checked against PyTorch's in float32.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
import timing

Function = Callable[..., Tensor]


@dataclass
class Layer:
    channels: int
    filters: int
    size: tuple[int, ...]
    taps: int = 3
    stride: int = 1
    groups: int = 1
    batch: int = 0  # 0: the device's usual


RESNET = {
    "stem": Layer(3, 64, (224, 224), taps=7, stride=2),
    "3x3-64": Layer(64, 64, (56, 56)),
    "3x3-128": Layer(128, 128, (28, 28)),
    "3x3-512": Layer(512, 512, (7, 7)),
    "stride-2": Layer(128, 256, (28, 28), stride=2),
    "1x1": Layer(256, 64, (56, 56), taps=1),
    "depthwise": Layer(144, 144, (56, 56), groups=144),
}
LAYERS = {
    "cpu": RESNET,
    "cuda": {
        "3x3-256": Layer(256, 256, (56, 56)),
        "video": Layer(192, 192, (8, 240, 416), batch=1),
        **RESNET,
    },
}
BATCH = {"cpu": 8, "cuda": 64}
COLD_BYTES = 150e6  # three times an H100's L2 cache


def make_inputs(layer: Layer, options: argparse.Namespace, is_last: bool) -> list[Tensor]:
    shapes = (
        (layer.batch or BATCH[options.device], layer.channels, *layer.size),
        (layer.filters, layer.channels // layer.groups, *[layer.taps] * len(layer.size)),
    )
    dtype = getattr(torch, options.dtype)
    tensors = [torch.randn(shape, device=options.device, dtype=dtype) for shape in shapes]
    if is_last:
        tensors = [each.movedim(1, -1).contiguous().movedim(-1, 1) for each in tensors]
    return [each.requires_grad_() for each in tensors]


class Contender:
    """One library's forward and backward passes, over several copies of the inputs."""

    def __init__(self, function: Function, layer: Layer, copies: Sequence[list[Tensor]]) -> None:
        self.copies = copies
        self.convolve: Function = lambda x, weight: function(
            x, weight, None, layer.stride, layer.taps // 2, 1, layer.groups
        )
        self.outs = [self.convolve(*inputs) for inputs in copies]
        torch.manual_seed(0)
        first = self.outs[0]
        self.d_out = torch.empty_like(first).copy_(torch.randn(first.shape, device=first.device))

    @torch.no_grad()
    def forward(self) -> None:
        for inputs in self.copies:
            self.convolve(*inputs)

    def backward(self) -> list[Tensor]:
        for out, inputs in zip(self.outs, self.copies, strict=True):
            gradients = torch.autograd.grad(out, inputs, self.d_out, retain_graph=True)
        return [self.outs[-1].detach(), *gradients]


def compare(name: str, layer: Layer, options: argparse.Namespace, is_last: bool) -> bool:
    """Prints one row, and returns whether our results are right."""
    copies = [make_inputs(layer, options, is_last)]
    while options.device == "cuda" and len(copies) < min(COLD_BYTES / copies[0][0].nbytes, 8):
        copies.append(make_inputs(layer, options, is_last))
    ours_function, stock_function = (
        getattr(m, f"conv{len(layer.size)}d") for m in (tw, functional)
    )
    contenders = [Contender(each, layer, copies) for each in (ours_function, stock_function)]
    exact = Contender(stock_function, layer, [[each.float() for each in copies[-1]]]).backward()
    found = contenders[0].backward()
    error = max(float((a - b).norm() / b.norm()) for a, b in zip(found, exact, strict=True))
    is_right = error < max(torch.finfo(found[0].dtype).eps, 1e-5)

    on_gpu = options.device == "cuda"
    forward_timer = timing.graph_timer if on_gpu else timing.host_timer
    backward_timer = (
        partial(timing.event_timer, head_start=20_000_000) if on_gpu else timing.host_timer
    )
    operations = 2 * found[0].numel() * copies[0][1][0].numel()
    line = f"{name:10}{'last' if is_last else 'first':6}"
    for passes, timers in (
        (1, [forward_timer(each.forward) for each in contenders]),
        (2, [backward_timer(each.backward) for each in contenders]),
    ):
        ours, stock = (seconds / len(copies) for seconds in timing.medians(timers))
        line += f"{ours * 1e6:10.0f}{passes * operations / ours / 1e9:9.0f}{stock / ours:7.2f}"
    print(line, f"{error:8.1e}", "" if is_right else "WRONG", flush=True)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", help=f"some of: {' '.join(LAYERS['cuda'])}")
    parser.add_argument(
        "--device", choices=LAYERS, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"])
    options = parser.parse_args()
    options.dtype = options.dtype or ("bfloat16" if options.device == "cuda" else "float32")
    if unknown := set(options.layers) - set(LAYERS["cuda"]):
        parser.error(f"there is no layer called {unknown.pop()!r}")
    torch.backends.cudnn.allow_tf32 = False
    columns = f"{'us':>10}{'GFLOP/s':>9}{'gain':>7}"
    print(f"{'':16}{'forward':>26}{'backward':>26}\n{'layer':7} channels{columns * 2}    error")
    rows = itertools.product(options.layers or LAYERS[options.device], (False, True))
    verdicts = [compare(name, LAYERS["cuda"][name], options, is_last) for name, is_last in rows]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
