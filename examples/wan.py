"""Runs one step of diffusers' Wan video model on random weights, with PyTorch and with Tilewright.

All are in bfloat16, and each error is against PyTorch in float32. It fails if ours is too large.
"""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from diffusers import WanTransformer3DModel
from torch import Tensor, profiler

import tilewright.torch

# Heads of 128, the feed-forward width and layers: a small model, and Wan 2.1 1.3B.
SIZES = {"cpu": (2, 1024, 2), "cuda": (12, 8960, 30)}
# Frames, height and width of the latent video. The second stands for 81 frames of 480 x 832.
VIDEOS = {"cpu": (4, 32, 32), "cuda": (21, 60, 104)}
# These take next to no time, and in FP8 they would make much of the error.
SENSITIVE = ["condition_embedder", "proj_out"]
EIGHT_BIT_ERROR = 0.1


def peak_bytes(step: Callable[[], object], device: str) -> int:
    """The most memory that a step takes from PyTorch's allocator, beside the weights."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        step()
        return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    with profiler.profile(profile_memory=True, acc_events=True) as profile:
        step()
    held = peak = 0
    events = profile.profiler.kineto_results.events()
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def report(name: str, model: Any, inputs: tuple[Tensor, ...], exact: Tensor) -> float:
    """Prints the time, error and memory, and returns the error."""

    def step() -> float:
        return float((model(*inputs).sample - exact).norm() / exact.norm())

    error, seconds = step(), []
    for _ in range(3):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    peak = peak_bytes(step, exact.device.type) / 2**20
    print(f"{name:20}{statistics.median(seconds) * 1e3:9.1f}{error:9.4f}{peak:12.1f}", flush=True)
    return error


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=SIZES, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--layers", type=int, help="by default 30, or 2 on the CPU")
    options = parser.parse_args()
    heads, width, layers = SIZES[options.device]
    torch.manual_seed(0)
    with torch.device(options.device):
        model: Any = WanTransformer3DModel(  # type: ignore[no-untyped-call]
            num_attention_heads=heads, ffn_dim=width, num_layers=options.layers or layers
        )
        video, text = torch.randn(1, 16, *VIDEOS[options.device]), torch.randn(1, 512, 4096)
        inputs = (video.bfloat16(), torch.tensor([500.0]), text.bfloat16())
    model.eval().bfloat16()
    exact = copy.deepcopy(model).float()(*(each.float() for each in inputs)).sample

    print(f"{'':20}{'ms':>9}{'error':>9}{'peak MiB':>12}")
    stock = report("PyTorch", model, inputs, exact)
    full = report("Tilewright", tilewright.torch.accelerate(model), inputs, exact)
    tilewright.torch.accelerate(model, linear="fp8", attention="8bit", skip=SENSITIVE)
    eight_bit = report("Tilewright, 8 bits", model, inputs, exact)
    return 0 if full < 1.5 * stock and eight_bit < EIGHT_BIT_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
