"""Checks 8-bit attention's accuracy on Q, K and V that a real model made."""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

import tilewright as tw

TEXT = Path(__file__).parent.parent / "LICENSE"
LAYERS = 5  # spread evenly, the first and last among them
MAX_ERROR = 3.9e-2  # SageAttention2's on normal inputs

Capture = dict[int, list[Tensor]]  # by layer: q, k and v


class Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls: list[list[Tensor]] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.scaled_dot_product_attention:
            self.calls.append([operand.bfloat16() for operand in args[:3]])
        return function(*args, **(kwargs or {}))


@torch.no_grad()
def capture(name: str, tokens: int) -> Capture:
    from transformers import AutoModel, AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(name)
    ids = tokenizer(TEXT.read_text(), return_tensors="pt")["input_ids"][:, :tokens]
    model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="sdpa")
    with Recorder() as recorder:
        model(ids, use_cache=False)
    layers = torch.linspace(0, len(recorder.calls) - 1, LAYERS).round().int().tolist()
    return {layer: recorder.calls[layer] for layer in layers}


def measure(layer: int, operands: list[Tensor], causal: bool) -> bool:
    """Prints a row of the table; returns whether the error is within the limit."""
    q, k, v = operands
    exact = functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), is_causal=causal, enable_gqa=True
    )
    full = tw.attention(q, k, v, causal) - exact
    reduced = tw.attention(q, k, v, causal, precision="8bit") - exact
    error = float(reduced.norm() / exact.norm())
    worst_head = (reduced.square().sum((0, 2, 3)) / exact.square().sum((0, 2, 3))).sqrt().max()
    is_right = error <= MAX_ERROR
    print(
        f"{layer:5}  {'causal' if causal else 'full':8}{full.norm() / exact.norm():9.1e}"
        f"{error:9.1e}{worst_head:12.1e}  {tw.last_kernel()}{'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a local folder"
    )
    parser.add_argument("--tokens", type=int, default=2048, help="of the repository's LICENSE")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--full", action="store_true", help="also check with no causal mask")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--save", type=Path, help="only capture, into this file")
    files.add_argument("--load", type=Path, help="check a saved capture, which needs no model")
    options = parser.parse_args()

    if options.load:
        layers: Capture = torch.load(options.load, weights_only=True)
    else:
        layers = capture(options.model, options.tokens)
    if options.save:
        torch.save(layers, options.save)
        return 0
    print(f"{'layer':7}{'mask':8}{'bf16':>9}{'8-bit':>9}{'worst head':>12}  kernel")
    outcomes = [
        measure(layer, [operand.to(options.device) for operand in operands], causal)
        for layer, operands in layers.items()
        for causal in ((True, False) if options.full else (True,))
    ]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
