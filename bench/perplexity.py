"""A GGUF file's perplexity on a text, beside llama.cpp's if llama-cpp-python is installed.

    python bench/perplexity.py MODEL.gguf TEXT.txt

The text is cut into windows, and the second half of each is scored.
"""

import argparse
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tilewright as tw

Logits = Callable[[list[int]], NDArray[np.float32]]


def perplexity(logits_of: Logits, ids: list[int], window: int) -> float:
    losses = []
    for start in range(0, len(ids) - window + 1, window):
        tokens = ids[start : start + window]
        logits = logits_of(tokens)[window // 2 : -1].astype(np.float64)
        logits -= logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(len(logits)), tokens[window // 2 + 1 :]]
        losses.append(np.log(np.exp(logits).sum(axis=1)) - chosen)
    return float(np.exp(np.mean(losses)))


def llama_cpp_logits(path: Path, window: int) -> Logits:
    import llama_cpp

    model = llama_cpp.Llama(str(path), n_ctx=window, logits_all=True, verbose=False)

    def logits_of(tokens: list[int]) -> NDArray[np.float32]:
        model.reset()
        model.eval(tokens)
        return np.asarray(model.scores[: len(tokens)])

    return logits_of


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--window", type=int, default=512, help="in tokens")
    options = parser.parse_args()
    model = tw.Model(options.model, options.device, options.window)
    ids = model.tokenizer.encode(options.text.read_text("utf-8-sig"), parse_special=False)
    if len(ids) < options.window:
        parser.error(f"the text has {len(ids)} tokens; expected at least a window")
    ours = perplexity(model.logits, ids, options.window)
    print(f"ours: {ours:.4f} over {len(ids) // options.window} windows", flush=True)
    if find_spec("llama_cpp") is not None:
        peer = perplexity(llama_cpp_logits(options.model, options.window), ids, options.window)
        print(f"llama.cpp: {peer:.4f}; ours differs by {ours / peer - 1:+.2%}")


if __name__ == "__main__":
    main()
