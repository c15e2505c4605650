"""Generates text on the CPU in fp32, with stock PyTorch and under accelerate(), and compares."""

import argparse
import copy
import sys
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tilewright.torch import accelerate


def generate(model: Any, prompt: Any, count: int) -> tuple[list[int], float]:
    """The new tokens of greedy decoding, and tokens per second."""
    start = time.perf_counter()
    output = model.generate(**prompt, max_new_tokens=count, do_sample=False)
    tokens = output[0, prompt["input_ids"].shape[1] :].tolist()
    return tokens, len(tokens) / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a local folder"
    )
    parser.add_argument("--prompt", default="Explain why the sky is blue.")
    parser.add_argument("--tokens", type=int, default=48, help="the most to generate")
    options = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    text = options.prompt
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer(text, add_special_tokens=False, return_tensors="pt")

    stock = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    ours = accelerate(copy.deepcopy(stock))

    for model in (stock, ours):
        generate(model, prompt, 2)  # warms up
    expected, stock_speed = generate(stock, prompt, options.tokens)
    tokens, our_speed = generate(ours, prompt, options.tokens)

    print(tokenizer.decode(tokens, skip_special_tokens=True), end="\n\n")
    print(f"PyTorch    {stock_speed:6.1f} tokens/s")
    print(f"Tilewright {our_speed:6.1f} tokens/s ({our_speed / stock_speed:.2f}x)")
    if tokens != expected:
        print(f"MISMATCH: PyTorch wrote {tokenizer.decode(expected)!r}", file=sys.stderr)
        return 1
    print("The texts are the same.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
