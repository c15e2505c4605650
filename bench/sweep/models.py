"""Times tokenizing, quantising, loading and starting up, at a usual size and at ten times that.

    make sweep-models SWEEP_ARGS="tokenize load"

The peers are Hugging Face's tokenizers, and llama.cpp if llama-cpp-python is installed. Prints a
report with the worst jobs first, and exits with 1 if a result is wrong.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers
from huggingface_hub import snapshot_download

import tilewright as tw
from random_model import SHAPES, write_random_model

ROOT = Path(__file__).parents[2]
MODELS = ("110m", "1.1b")
TEXT_BYTES = (200_000, 2_000_000)
QUANTIZED = {"q4_0": "Q4_0", "q4_k": "Q4_K_S", "q8_0": "Q8_0"}  # with the nearest of llama.cpp's
CONTEXT = 2048
PROMPT = [1, 300, 301, 302]
MOST_RUNS = 5
ENOUGH_SECONDS = 3  # after which a job is not run again

Work = Callable[[], Any]


class Job(NamedTuple):
    label: str
    ours: Work
    peers: dict[str, Work]
    agree: Callable[[Any, Any], bool]  # whether our result is as good as a peer's


def equal(ours: Any, theirs: Any) -> bool:
    return bool(ours == theirs)


def llama_cpp_peer(work: Work) -> dict[str, Work]:
    return {"llama.cpp": work} if find_spec("llama_cpp") else {}


def open_llama_cpp(path: Path, **options: Any) -> Any:
    import llama_cpp

    options |= dict.fromkeys(["n_threads", "n_threads_batch"], tw.thread_count())
    return llama_cpp.Llama(str(path), n_ctx=CONTEXT, verbose=False, **options)


def output_of(*command: object, stdin: str = "") -> str:
    words = list(map(str, command))
    return subprocess.run(words, input=stdin, check=True, capture_output=True, text=True).stdout


def random_models(folder: Path, kind: str) -> Iterator[tuple[str, Path]]:
    for name in MODELS:
        write_random_model(path := folder / "random.gguf", SHAPES[name], kind)
        yield name, path


def tokenize(folder: Path, source: Path) -> Iterator[Job]:
    """The text is this project's docs and code."""
    tw.quantize(source, path := folder / "tokenizer.gguf", "bf16")
    files = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("[kst]*/**/*.[ch]*")])
    whole = "".join(file.read_text() for file in files if file.suffix in (".md", ".h", ".cpp"))
    read_theirs = partial(tokenizers.Tokenizer.from_file, str(source / "tokenizer.json"))
    ours, theirs = tw.Tokenizer(path), read_theirs()
    other = open_llama_cpp(path, vocab_only=True) if find_spec("llama_cpp") else None

    def jobs(text: str) -> Iterator[Job]:
        size = f"{len(text) / 1e6:.1f} MB"
        peers = {"tokenizers": lambda: theirs.encode_batch_fast([text], False, False)[0].ids}
        if other is not None:
            peers["llama.cpp"] = lambda: other.tokenize(text.encode(), False, True)
        yield Job(f"tokenize {size}", lambda: ours.encode(text), peers, equal)
        yield Job(
            f"tokenize {size}, by the command",
            lambda: json.loads(output_of("tilewright", "tokenize", path, stdin=text)),
            {"tokenizers": lambda: read_theirs().encode_batch_fast([text], False, False)[0].ids},
            equal,
        )

    for size in TEXT_BYTES:
        yield from jobs(whole[:size])
    yield Job(
        "open a tokenizer",
        lambda: len(tw.Tokenizer(path)),
        {"tokenizers": lambda: read_theirs().get_vocab_size()}
        | llama_cpp_peer(lambda: open_llama_cpp(path, vocab_only=True).n_vocab()),
        equal,
    )


def quantize(folder: Path, _: Path) -> Iterator[Job]:
    def ours(source: Path, kind: str) -> Path:
        tw.quantize(source, out := folder / "ours.gguf", kind)
        return out

    def theirs(source: Path, kind: str) -> Path:
        import llama_cpp

        settings = llama_cpp.llama_model_quantize_default_params()
        settings.nthread = tw.thread_count()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{QUANTIZED[kind]}")
        out = folder / "theirs.gguf"
        if llama_cpp.llama_model_quantize(bytes(source), bytes(out), settings) != 0:
            raise RuntimeError("llama.cpp could not quantise the model")
        with out.open("rb+") as file:
            os.fsync(file.fileno())  # ours is on the disk when the call returns
        return out

    def is_as_close(source: Path, *results: Path) -> bool:
        files = [tw.read_gguf(path).tensors for path in (source, *results)]
        for name in ("blk.0.attn_q.weight", "blk.11.ffn_down.weight"):
            exact, *rounded = (tensors[name].dequantize() for tensors in files)
            our_error, their_error = (np.linalg.norm(each - exact) for each in rounded)
            if not our_error <= their_error:
                return False
        return True

    for name, path in random_models(folder, "f16"):
        for kind in QUANTIZED:
            peers = llama_cpp_peer(partial(theirs, path, kind))
            agree = partial(is_as_close, path)
            yield Job(f"quantize {name} to {kind}", partial(ours, path, kind), peers, agree)


def load(folder: Path, _: Path) -> Iterator[Job]:
    """Up to the first logits, since a model that is only mapped has not been read yet."""

    def ours(path: Path) -> Any:
        return tw.Model(path, context=CONTEXT).logits(PROMPT, last=1)[0]

    def theirs(path: Path) -> Any:
        import llama_cpp

        model = open_llama_cpp(path)
        model.eval(PROMPT)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return np.ctypeslib.as_array(logits, (model.n_vocab(),)).copy()

    def is_near(found: Any, expected: Any) -> bool:
        """Each of the two rounds every layer's input to 8 bits."""
        return bool(np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected))

    for kind in ("q4_0", "q4_k_m", "q8_0"):
        for name, path in random_models(folder, kind):
            peers = llama_cpp_peer(partial(theirs, path))
            yield Job(f"load {name} in {kind}", partial(ours, path), peers, is_near)


def start(folder: Path, _: Path) -> Iterator[Job]:
    """A new process, from its start to its end, that continues a text by one token."""
    ours = (
        "import sys, tilewright\n"
        f"print(tilewright.Model(sys.argv[1], context={CONTEXT}).generate('Hi', 1))"
    )
    theirs = (
        "import sys, llama_cpp\n"
        f"threads = dict.fromkeys(['n_threads', 'n_threads_batch'], {tw.thread_count()})\n"
        f"model = llama_cpp.Llama(sys.argv[1], n_ctx={CONTEXT}, verbose=False, **threads)\n"
        "print(model('Hi', max_tokens=1, temperature=0)['choices'][0]['text'])"
    )

    def word_from(*command: object) -> str:
        return output_of(*command).split()[-1]

    for name, path in random_models(folder, "q4_0"):
        peers = llama_cpp_peer(partial(word_from, sys.executable, "-c", theirs, path))
        commands = {
            "Python": (sys.executable, "-c", ours, path),
            "the command": ("tilewright", "run", path, "-p", "Hi", "-n", 1, "--context", CONTEXT),
        }
        for interface, command in commands.items():
            yield Job(f"start {name}, by {interface}", partial(word_from, *command), peers, equal)


JOBS = {jobs.__name__: jobs for jobs in (tokenize, quantize, load, start)}


def measure(job: Job) -> tuple[float, bool, str]:
    """The speed-up, whether the result is right, and a row of the report."""
    works = {"ours": job.ours, **job.peers}
    least, results = dict.fromkeys(works, math.inf), {}
    deadline = time.perf_counter() + ENOUGH_SECONDS
    for _ in range(MOST_RUNS):
        for name, work in works.items():
            begin = time.perf_counter()
            results[name] = work()
            least[name] = min(least[name], time.perf_counter() - begin)
        if time.perf_counter() > deadline:
            break
    row = f"| {job.label} | {1e3 * least['ours']:.1f} |"
    if not job.peers:
        return math.inf, True, f"{row} | none | not checked |"
    peer = min(job.peers, key=least.__getitem__)
    speed_up = least[peer] / least["ours"]
    is_right = all(job.agree(results["ours"], results[name]) for name in job.peers)
    return speed_up, is_right, f"{row} {speed_up:.2f} | {peer} | {'' if is_right else 'WRONG'} |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(JOBS)}; by default, all")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="the name or folder of the model whose tokenizer is timed",
    )
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"the jobs are {', '.join(JOBS)}, not {', '.join(unknown)}")
    names, source = options.jobs or list(JOBS), Path(options.model)
    if "tokenize" in names and not source.is_dir():
        source = Path(snapshot_download(options.model, allow_patterns=["*.json", "*.safetensors"]))

    outcomes = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            for job in JOBS[name](Path(folder), source):
                print(job.label, file=sys.stderr)
                outcomes.append(measure(job))
    print("| Job | ms | Speed-up | Peer | |\n" + 5 * "|---" + "|")
    print(*(row for *_, row in sorted(outcomes)), sep="\n")
    return int(not all(is_right for _, is_right, _ in outcomes))


if __name__ == "__main__":
    sys.exit(main())
