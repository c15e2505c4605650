"""Times one block of Wan on a GPU beside compiled PyTorch in bfloat16, and checks it."""

import argparse
import copy
import sys
from functools import partial
from typing import Any

import torch
from diffusers.models.transformers import transformer_wan as wan
from torch import profiler
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilewright.torch
import timing

# Heads of 128, and the feed-forward width.
MODELS = {"1.3B": (12, 8960), "5B": (24, 14336), "14B": (40, 13824)}
# Two FP8 products in a row are 5.4% from the exact ones, and so is the feed-forward layer.
EIGHT_BIT_ERROR = 0.07


def make_block(model: str, grid: list[int]) -> tuple[Any, tuple[Any, ...]]:
    heads, width = MODELS[model]
    size = 128 * heads
    torch.manual_seed(0)
    with torch.device("cuda"):
        block = wan.WanTransformerBlock(size, width, heads, cross_attn_norm=True)
        angles = wan.WanRotaryPosEmbed(128, (1, 1, 1), 1024)(torch.empty(1, 1, *grid))
        shapes = [(1, angles[0].shape[1], size), (1, 512, size), (1, 6, size)]
        inputs = [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes]
    return block.eval().bfloat16(), (*inputs, angles)


def with_cudnn(block: Any) -> Any:
    """PyTorch's fastest attention for this, whichever its default is."""
    compiled = torch.compile(block, dynamic=False)

    def call(*inputs: Any) -> Any:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return compiled(*inputs)

    return call


def print_kernels(work: timing.Work) -> None:
    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        work()
        torch.cuda.synchronize()
    for event in profile.events():
        if event.device_time > 0:
            print(f"{event.device_time:9.1f} us  {event.name[:80]}")


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="1.3B")
    parser.add_argument("--grid", type=int, nargs=3, default=[21, 30, 52], help="of the tokens")
    parser.add_argument("--kernels", action="store_true", help="list ours in 8 bits, with times")
    options = parser.parse_args()
    block, inputs = make_block(options.model, options.grid)
    exact = copy.deepcopy(block).float()(*(each.float() for each in inputs[:3]), inputs[3])
    contenders = {
        "PyTorch, compiled": with_cudnn(block),
        "PyTorch": block,
        "Tilewright": tilewright.torch.accelerate(copy.deepcopy(block)),
        "Tilewright, 8 bits": tilewright.torch.accelerate(
            copy.deepcopy(block), linear="fp8", attention="8bit"
        ),
    }
    works = [partial(each, *inputs) for each in contenders.values()]
    # Against what the block adds to its input, which would otherwise hide the error.
    errors = [float((work() - exact).norm() / (exact - inputs[0]).norm()) for work in works]
    times = timing.medians([timing.event_timer(work) for work in works])
    print(f"Wan {options.model}, {exact.shape[1]} tokens")
    print(f"{'':20}{'ms':>9}{'speed-up':>9}{'error':>9}")
    for name, seconds, error in zip(contenders, times, errors, strict=True):
        print(f"{name:20}{seconds * 1e3:9.2f}{times[0] / seconds:9.2f}{error:9.4f}")
    if options.kernels:
        print_kernels(works[-1])
    return 0 if errors[2] < 1.5 * errors[1] and errors[3] < EIGHT_BIT_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
