"""Trains a Llama with random weights twice, with PyTorch and with Tilewright, and compares them.

Both take the same batches under bfloat16 autocast, with AdamW. It fails if the losses part.
"""

import argparse
import statistics
import sys
import time
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import tilewright.torch

# The shape of SmolLM2-135M with fewer layers, and that of Llama-3.2-1B.
FIELDS = (
    *("vocab_size", "hidden_size", "intermediate_size"),
    *("num_hidden_layers", "num_attention_heads", "num_key_value_heads"),
)
SHAPES = {"cpu": (49152, 576, 1536, 4, 9, 3), "cuda": (128256, 2048, 8192, 16, 32, 8)}
BATCHES = {"cpu": (2, 256), "cuda": (4, 2048)}


def train(contender: str, device: str, steps: int) -> list[float]:
    """Prints the speed, and returns the losses."""
    torch.manual_seed(0)
    sizes: dict[str, Any] = dict(zip(FIELDS, SHAPES[device], strict=True))
    config = AutoConfig.for_model("llama", **sizes, tie_word_embeddings=True)
    with torch.device(device):
        model: Any = AutoModelForCausalLM.from_config(config).train()
        ids = torch.randint(config.vocab_size, BATCHES[device])
    if contender == "tilewright":
        tilewright.torch.accelerate(model, fuse_loss=True)
        optimiser: torch.optim.AdamW = tilewright.torch.AdamW(model.parameters(), lr=1e-4)
    else:
        optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        model = torch.compile(model) if contender == "compiled" else model

    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        with torch.autocast(device, torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)

    line = f"{contender:12}{ids.numel() / statistics.median(seconds):9.0f} tokens/s"
    if device == "cuda":
        line += f"{torch.cuda.max_memory_allocated() / 2**30:7.1f} GiB at the peak"
        torch.cuda.reset_peak_memory_stats()
    print(line, " losses:", *(f"{loss:.3f}" for loss in losses), flush=True)
    return losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=SHAPES, default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--compile", action="store_true", help="give PyTorch torch.compile")
    options = parser.parse_args()
    contenders = ("tilewright", "compiled" if options.compile else "eager")
    ours, stock = (train(each, options.device, options.steps) for each in contenders)
    return 0 if all(abs(a - b) < 0.01 * b for a, b in zip(ours, stock, strict=True)) else 1


if __name__ == "__main__":
    sys.exit(main())
