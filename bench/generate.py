"""Times a prompt and generation through tw.Model, on a file or on random weights of a known shape.

    python bench/generate.py llama-3.2-1b:q4_0 llama-3-8b:q4_k_m --device cuda --prompt 2048
    python bench/generate.py MODEL.gguf

On the CPU, llama.cpp (if llama-cpp-python is installed) and a plain read of memory take turns
with us. Random files stay in --folder for the next run, where llama-bench can time them too.

A run first checks the prompt's logits, a GPU's against our CPU's and those against llama.cpp's. It
then checks each greedy token against the CPU's logits for the whole text.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tilewright as tw
from random_model import SHAPES, TYPES, write_random_model

Timers = dict[str, Callable[[], float]]  # each runs its work once, and returns tokens a second

MOST_ERROR = 0.15  # of the logits: a CPU rounds activations to 8 bits in every layer


def find_file(name: str, folder: Path) -> Path:
    shape, _, kind = name.partition(":")
    if shape not in SHAPES:
        return Path(name)
    path = folder / f"{shape}-{kind}.gguf"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_random_model(path, SHAPES[shape], kind)
    return path


def bytes_per_token(path: Path) -> int:
    """A token reads all the weights, but only one row of an embedding that is not also the head."""
    tensors = tw.read_gguf(path).tensors
    unread = tensors["token_embd.weight"].data.nbytes if "output.weight" in tensors else 0
    return sum(tensor.data.nbytes for tensor in tensors.values()) - unread


def time_prompt(model: tw.Model, prompt: list[int]) -> float:
    """Tokens a second, up to and with the first new one."""
    start = time.perf_counter()
    model.generate(prompt, 1)
    return len(prompt) / (time.perf_counter() - start)


def time_generation(model: tw.Model, prompt: list[int], options: argparse.Namespace) -> float:
    """Tokens a second, after the one that comes of the prompt."""
    sampling = {key: getattr(options, key) for key in ("temperature", "top_k", "top_p")}
    tokens = model.stream(prompt, options.tokens + 1, ignore_end=True, seed=0, **sampling)
    next(tokens)
    start = time.perf_counter()
    count = sum(1 for _ in tokens)
    return count / (time.perf_counter() - start)


def check_logits(ours: NDArray[np.float32], theirs: NDArray[np.float32], name: str) -> None:
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"  the prompt's logits are within {error:.3f} of {name}'s")
    if not error < MOST_ERROR:
        sys.exit("the logits are wrong")


def check_tokens(model: tw.Model, witness: tw.Model, prompt: list[int], count: int) -> None:
    """Near ties may fall either way. A wrong token would be about 4 deviations below the best."""
    tokens = model.generate(prompt, count, ignore_end=True)
    logits = witness.logits(prompt + tokens[:-1], last=count)
    gap = np.max((logits.max(1) - logits[range(count), tokens]) / logits.std(1))
    print(f"  each token's logit is within {gap:.3f} deviations of the best")
    if not gap < 5 * MOST_ERROR:
        sys.exit("the tokens are wrong")


def compare(title: str, timers: Timers, repeats: int) -> float:
    """Prints each timer's median and returns the first's. They take turns, so that
    a drifting bandwidth hits all alike. A first round compiles kernels and touches memory."""
    rounds = [[timer() for timer in timers.values()] for _ in range(repeats + 1)][1:]
    ours, *others = zip(*rounds, strict=True)
    print(f"  {title}: {statistics.median(ours):.1f} tokens/s")
    for name, speeds in zip(list(timers)[1:], others, strict=True):
        ratio = statistics.median(a / b for a, b in zip(ours, speeds, strict=True))
        print(f"    {name}: {statistics.median(speeds):.1f} tokens/s; we do {ratio:.2f} times that")
    return float(statistics.median(ours))


def measure(name: str, options: argparse.Namespace) -> None:
    path = find_file(name, options.folder)
    longest = max(options.prompt + 1, options.depth + options.tokens + 1)
    start = time.perf_counter()
    model = tw.Model(path, options.device, longest)
    seconds = time.perf_counter() - start
    print(f"{name}: loaded {model.info.weight_bytes / 1e9:.2f} GB in {seconds:.2f} s", flush=True)
    ids = np.random.default_rng(0).integers(model.info.vocabulary_size, size=longest).tolist()

    token_bytes = bytes_per_token(path)
    prompt, start_ids = ids[: options.prompt], ids[: options.depth]
    prompt_timers: Timers = {"ours": partial(time_prompt, model, prompt)}
    token_timers: Timers = {"ours": partial(time_generation, model, start_ids, options)}
    witness = model if options.device == "cpu" else tw.Model(path, "cpu", longest)
    if prompt and witness is not model:
        check_logits(model.logits(prompt, last=1), witness.logits(prompt, last=1), "the CPU")
    if options.tokens > 0:
        check_tokens(model, witness, start_ids, options.tokens)
    if options.device == "cpu" and not options.alone:
        from generate_peers import MemoryRead, load_peers

        read = MemoryRead()
        token_timers["memory's limit"] = lambda: read.bytes_per_second() / token_bytes
        for peer in load_peers(path, longest):
            if prompt:
                check_logits(model.logits(prompt, last=1), peer.last_logits(prompt), peer.name)
            prompt_timers[peer.name] = partial(peer.time_prompt, prompt)
            token_timers[peer.name] = partial(
                peer.time_generation, start_ids, ids[-options.tokens :]
            )

    if options.prompt > 0:
        compare(f"prompt of {options.prompt}", prompt_timers, options.repeats)
    if options.tokens > 0:
        speed = compare(
            f"{options.tokens} tokens after {options.depth}", token_timers, options.repeats
        )
        print(f"    {1e6 / speed:.1f} us each, {speed * token_bytes / 1e9:.1f} GB/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "models", nargs="+", help=f"a file, or {{{','.join(SHAPES)}}}:{{{','.join(TYPES)}}}"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--prompt", type=int, default=512, help="its tokens; 0 skips it")
    parser.add_argument("--tokens", type=int, default=128, help="to generate; 0 skips that")
    parser.add_argument("--depth", type=int, default=1, help="the tokens before those")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--top-k", type=int, default=0)
    parser.add_argument("--top-p", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3, help="of which the median is shown")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "tw-models")
    parser.add_argument("--alone", action="store_true", help="time nothing else on the CPU")
    options = parser.parse_args()
    for name in options.models:
        measure(name, options)


if __name__ == "__main__":
    main()
