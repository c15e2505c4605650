"""Trains a Llama twice, with PyTorch and with Tilewright, and compares them.

On the CPU it fine-tunes SmolLM2-135M on Python's own documentation. On a GPU it trains the shape of
Llama-3.2-1B from random weights, on random tokens. Each contender has a process to itself, and
takes the same batches under bfloat16 autocast, with AdamW. It fails if the losses part.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import tilewright.torch

LLAMA_1B: dict[str, Any] = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}


def load(options: argparse.Namespace) -> tuple[Any, Tensor]:
    """The model, and its batches as [steps, sequences, tokens]."""
    torch.manual_seed(0)
    if options.model == "random":
        with torch.device(options.device):
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", **LLAMA_1B))
            ids = torch.randint(LLAMA_1B["vocab_size"], options.batch)
        return model, ids.expand(options.steps, -1, -1)  # there is nothing to learn but by heart
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    text = torch.tensor(tokenizer(" ".join(topics.values()), verbose=False).input_ids)
    sequences, tokens = options.batch
    starts = torch.randint(len(text) - tokens, (options.steps, sequences, 1))
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    return model.to(options.device), text[starts + torch.arange(tokens)].to(options.device)


def peak_bytes(device: str) -> int:
    """Of the GPU's tensors, or of the whole process."""
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def train(contender: str, options: argparse.Namespace) -> list[float]:
    """Prints the speed, and returns the losses."""
    model, batches = load(options)
    model.train()
    if contender == "tilewright":
        tilewright.torch.accelerate(model, fuse_loss=True)
        optimiser: torch.optim.AdamW = tilewright.torch.AdamW(model.parameters(), lr=1e-4)
    else:
        optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
        model = torch.compile(model) if contender == "compiled" else model

    losses, seconds = [], []
    for ids in batches:
        start = time.perf_counter()
        with torch.autocast(options.device, torch.bfloat16):
            loss = model(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)

    speed = batches[0].numel() / statistics.median(seconds)
    memory = peak_bytes(options.device) / 2**30
    line = f"{contender:12}{speed:9.0f} tokens/s{memory:7.1f} GiB at the peak  losses:"
    print(line, *(f"{loss:.3f}" for loss in losses), flush=True)
    return losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--model", help="a name, a folder, or 'random' for the 1B shape")
    parser.add_argument("--batch", type=int, nargs=2, metavar=("SEQUENCES", "TOKENS"))
    parser.add_argument("--steps", type=int, default=7)
    parser.add_argument("--compile", action="store_true", help="give PyTorch torch.compile")
    options = parser.parse_args()
    is_cpu = options.device == "cpu"
    options.model = options.model or ("HuggingFaceTB/SmolLM2-135M-Instruct" if is_cpu else "random")
    options.batch = options.batch or ([2, 256] if is_cpu else [4, 2048])

    losses = []
    for contender in ("tilewright", "compiled" if options.compile else "eager"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            losses.append(process.submit(train, contender, options).result())
    return 0 if all(abs(a - b) < 0.01 * b for a, b in zip(*losses, strict=True)) else 1


if __name__ == "__main__":
    sys.exit(main())
