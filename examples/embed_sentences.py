"""Embeds sentences in bf16, with stock PyTorch and under accelerate(), and compares."""

import argparse
import copy
import itertools
import statistics
import sys
import time
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from tilewright.torch import accelerate

SENTENCES = [
    "A kernel multiplies two matrices, one tile at a time.",
    "The ferry left the harbour before dawn, and by noon the coast was out of sight.",
    "Knead the dough, then let it rise for an hour.",
    "Memory is slow, so good programs use each number many times before they fetch the next.",
    "She tuned the violin.",
]


@torch.inference_mode()
def embed(model: Any, batch: Any) -> torch.Tensor:
    """The mean of each text's token vectors, scaled to length 1."""
    vectors = model(**batch).last_hidden_state.float()
    total = (vectors * batch["attention_mask"].unsqueeze(-1)).sum(1)
    return torch.nn.functional.normalize(total).cpu()


def seconds_to_embed(model: Any, batch: Any) -> float:
    start = time.perf_counter()
    embed(model, batch)  # the copy to the CPU waits for the GPU
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a local folder"
    )
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--texts", type=int, help="in the batch: 32 on the CPU, 512 on a GPU")
    options = parser.parse_args()
    count = options.texts or (32 if options.device == "cpu" else 512)

    triples = itertools.cycle(itertools.permutations(SENTENCES, 3))
    texts = [" ".join(triple) for triple in itertools.islice(triples, count)]
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    batch = tokenizer(texts, padding=True, return_tensors="pt").to(options.device)

    stock = AutoModel.from_pretrained(options.model, dtype=torch.bfloat16).to(options.device)
    ours = accelerate(copy.deepcopy(stock))

    # What rounding may cost is what it costs PyTorch, against the same weights in fp32.
    exact = embed(copy.deepcopy(stock).float(), batch)
    stock_error, our_error = (
        float((embed(model, batch) - exact).norm(dim=1).max()) for model in (stock, ours)
    )
    rounds = [[seconds_to_embed(model, batch) for model in (stock, ours)] for _ in range(9)]
    stock_speed, our_speed = (count / statistics.median(each) for each in zip(*rounds, strict=True))

    print(f"{count} texts of up to {batch['input_ids'].shape[1]} tokens on {options.device}")
    print(f"PyTorch    {stock_speed:9.1f} texts/s, {stock_error:.1e} from fp32")
    print(
        f"Tilewright {our_speed:9.1f} texts/s, {our_error:.1e} from fp32"
        f" ({our_speed / stock_speed:.2f}x)"
    )
    if not our_error <= 1.5 * stock_error:
        print("MISMATCH: the embeddings differ by more than rounding", file=sys.stderr)
        return 1
    print("The embeddings are the same within rounding.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
