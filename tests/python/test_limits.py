"""A file past a stated limit is refused, by a process that may have only 1 GB."""

import json
import resource
import struct
import subprocess
from pathlib import Path

import pytest

from command import COMMAND
from gguf_bytes import array, header, text

MIB = 2**20
CONFIG = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 8, "vocab_size": 9}
CONFIG |= {"intermediate_size": 8, "num_attention_heads": 2, "max_position_embeddings": 64}
CALL = "tilewright: matmul device=cpu m={} n=8 k=8 batch={} a=f32:rows b=f32:rows out=f32:rows"
TENSILE = """\
BenchmarkProblems:
- - {{OperationType: GEMM, DataType: h, TransposeA: False, TransposeB: False, {type}}}
  - ForkParameters: [{forks}]
    ProblemSizes: [{sizes}]
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Each thread's stack would count.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def refusal(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))

    done = subprocess.run(
        [COMMAND, *arguments], preexec_fn=cap, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1, done.stderr
    return done.stderr


def saved(name, start, size=None):
    """Zeros, which take no room on the disk, follow up to the size."""
    with Path(name).open("wb") as file:
        file.write(start.encode() if isinstance(start, str) else start)
        file.truncate(size)
    return name


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (header(2**20 + 1, 0), "number of tensors"),
        (header(0, 2**16 + 1), "number of metadata keys"),
        (header(0, 1) + array(b"k", 0, 2**31), "header's size"),
        (header(0, 1) + array(b"k", 8, 2**25 - 8), "number of strings"),
        (header(0, 1) + struct.pack("<Q", 2**27), "length of a name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_gguf(start, cause):
    assert cause in refusal("inspect", saved("model.gguf", start, 4096 * MIB))


@pytest.mark.parametrize(
    ("count", "length", "cause"),
    [(2**22 + 1, 0, "number of tokens"), (1, 1025, "a token"), (10_000, 1000, "all special")],
)
def test_vocabulary(count, length, cause):
    names = array(b"tokenizer.ggml.tokens", 8, count) + text(b"a" * length) * count
    kinds = array(b"tokenizer.ggml.token_type", 5, count) + struct.pack("<i", 3) * count
    assert cause in refusal("tokenize", saved("model.gguf", header(0, 2) + names + kinds), "a")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize(
    ("piece", "size", "cause"),
    [(b"[", 60, "nesting"), (b"{},", 60, "keys, values and brackets"), (b" ", 65, "size")],
)
def test_json(name, piece, size, cause):
    saved("config.json", json.dumps(CONFIG))
    contents = b"[" + piece * (size * MIB // len(piece))
    saved(name, contents if name.endswith("json") else text(contents))
    assert cause in refusal("quantize", ".", "out.gguf", "--type=f16")


@pytest.mark.parametrize(
    ("shape", "offsets", "cause"),
    [([2], [4, 12], "overlaps"), ([2.5], [8, 16], "is 2.5"), ([2], [-8, 0], "is -8")],
)
def test_safetensors(shape, offsets, cause):
    saved("config.json", json.dumps(CONFIG))
    first = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    tensors = {"a": first, "b": first | {"shape": shape, "data_offsets": offsets}}
    saved("model.safetensors", text(json.dumps(tensors).encode()) + bytes(16))
    assert cause in refusal("quantize", ".", "out.gguf", "--type=f16")


def tensile(sizes, forks=(), type=""):
    return TENSILE.format(type=type, sizes=", ".join(sizes), forks=", ".join(forks))


def doubling_aliases():
    lines = (f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]" for level in range(30))
    return "\n".join(["a0: &a0 1", *lines])


DEPTHS = f"DepthU: {list(range(1, 301))}"
CONFIGS = {
    "limit of 1 MiB": lambda: "[" + "1," * MIB,
    "not YAML": lambda: "[" * MIB,
    "a stray comma": lambda: "[1]\n,",
    "a million values": doubling_aliases,
    "limit of 100,000 sizes": lambda: tensile(["Range: [[1, 300], [1, 300], [8]]"] * 1000),
    "100,000 sizes": lambda: tensile(["Range: [[1, 99], [1, 99], [7]]"] * 1000, type="Sparse: 1"),
    "two million forks": lambda: tensile(["Range: [[1, 300], [1, 300], [8]]"], [DEPTHS]),
    "million forks": lambda: tensile(["Exact: [8, 8, 8]"], [DEPTHS] * 500),
}


@pytest.mark.parametrize("cause", CONFIGS)
def test_config(cause):
    config = saved("config.yaml", CONFIGS[cause]())
    assert cause in refusal("tune", config, "--check-only", "--device=cpu")


@pytest.mark.parametrize(
    ("count", "batch", "more", "cause"),
    [(100_001, 1, "", "100,000 sizes"), (1000, 2**20, "group_ends", "forks and groups")],
)
def test_log(count, batch, more, cause):
    lines = (f"{CALL.format(m + 1, batch)} {more} -> any\n" for m in range(count))
    log = saved("log", "".join(lines))
    assert cause in refusal("tune", "--from-log", log, "--check-only", "--device=cpu")


def test_a_log_with_no_line_ends():
    log = saved("log", "", 4096 * MIB)
    assert "16 MiB" in refusal("tune", "--from-log", log, "--check-only", "--device=cpu")


def test_picks(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_TUNED", saved("picks.txt", "tilewright-picks 1\n", 4096 * MIB))
    assert "limit of 1024 MiB" in refusal("bench", "matmul", "--device=cpu")
