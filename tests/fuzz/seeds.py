"""Small valid files, from which each fuzzer starts."""

import json
import struct
import subprocess
import tempfile
from pathlib import Path

import gguf_bytes

ROOT = Path(__file__).parents[2]
NUMBERS = {bool: (7, "?"), int: (5, "i"), float: (6, "f")}


def typed(value):
    """A GGUF value's type and bytes."""
    if isinstance(value, str):
        return 8, gguf_bytes.text(value.encode())
    kind, code = NUMBERS[type(value)]
    return kind, struct.pack(f"<{code}", value)


def entry(key, value):
    if not isinstance(value, list):
        return gguf_bytes.entry(key.encode(), *typed(value))
    kinds, parts = zip(*map(typed, value), strict=True)
    return gguf_bytes.array(key.encode(), kinds[0], len(value)) + b"".join(parts)


def gguf_file(metadata, tensors=()):
    """Each tensor is a name, a shape and a type, and has 256 bytes of room."""
    entries = [entry(key, value) for key, value in metadata.items()]
    table = [
        gguf_bytes.tensor(name.encode(), shape, kind, 256 * index)
        for index, (name, shape, kind) in enumerate(tensors)
    ]
    return gguf_bytes.file(*table, entries=entries, data_bytes=256 * len(tensors))


def prefixed(prefix, keys):
    return {prefix + key: value for key, value in keys.items()}


def gguf():
    sizes = {"block_count": 1, "embedding_length": 8, "feed_forward_length": 8}
    sizes |= {"context_length": 64, "attention.head_count": 2, "attention.head_count_kv": 1}
    sizes |= {"attention.layer_norm_rms_epsilon": 1e-5, "rope.freq_base": 1e4}
    yarn = {"type": "yarn", "factor": 4.0, "original_context_length": 16, "yarn_beta_fast": 8.0}
    model = {"general.architecture": "llama"} | prefixed("llama.", sizes)
    yield gguf_file(model, [("a", (8, 2), 0), ("b", (32,), 2), ("c", (256,), 12)])
    yield gguf_file(model | prefixed("llama.rope.scaling.", yarn), [("a", (256,), 14)])
    ends = {"tokens": ["a", "<|eot_id|>"], "eos_token_id": 0}
    yield gguf_file({"split.no": 0, "split.count": 1} | prefixed("tokenizer.ggml.", ends))


def safetensors():
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
        "b": {"dtype": "BF16", "shape": [3], "data_offsets": [16, 22]},
    }
    encoded = json.dumps(header).encode()
    yield struct.pack("<Q", len(encoded)) + encoded + bytes(22)


def tokenizer():
    for model, space in ("llama", "▁"), ("gpt2", "Ġ"):
        names = ["<unk>", "<s>", "</s>", "<0x0A>", space, *"athec12", "at", "he", f"{space}a"]
        merges = ["a t", "h e", f"{space} a"]
        kinds = [2, 3, 4, 6] + [1] * (len(names) - 4)
        keys = {"model": model, "tokens": names, "token_type": kinds, "merges": merges}
        keys |= {"scores": [-1.0 * place for place in range(len(names))], "bos_token_id": 1}
        for pre in "gpt-2", "llama-bpe", "qwen2", "smollm", "tekken":
            metadata = prefixed("tokenizer.ggml.", keys | {"pre": pre, "add_eos_token": True})
            yield gguf_file(metadata) + b"\0a hat, the 1221 cats</s>"

        vocabulary = {name: place for place, name in enumerate(names)}
        splitter = "Metaspace" if model == "llama" else "ByteLevel"
        steps = [{"type": splitter, "add_prefix_space": False}]
        file = {
            "model": {"vocab": vocabulary, "merges": merges, "byte_fallback": model == "llama"},
            "added_tokens": [{"content": "<s>", "id": 1, "special": True}],
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "post_processor": {"type": "", "single": [{"SpecialToken": {"id": "<s>"}}, {}]},
        }
        roles = {"bos_token": "<s>", "unk_token": {"content": "<unk>"}, "add_eos_token": False}
        roles["chat_template"] = [{"name": "default", "template": "a"}]
        yield f"{json.dumps(file)}\0{json.dumps(roles)}".encode()


TENSILE = """\
GlobalParameters: {DataInitTypeAlpha: 1, DataInitTypeBeta: 2}
BenchmarkProblems:
- - &type {OperationType: GEMM, DataType: h, DestDataType: s, TransposeA: True, TransposeB: False,
     Batched: True, UseBias: 3, Activation: True, ActivationType: all, UseScaleAlphaVec: 1}
  - ForkParameters:
    - MatrixInstruction: [[16, 16, 16, 1, 1, 2, 2, 2, 2]]
    - DepthU: [32, 64]
    - Groups: [[{StreamK: 1, GlobalSplitU: 2}]]
    BenchmarkFinalParameters:
    - ProblemSizes: [Exact: [9, 8, 1, 4], Range: [[1, 2, 5], 0, [1], [8]], MinStride: [1, 1]]
    - BiasTypeArgs: [s]
    - ActivationArgs: [[Enum: relu]]
- - {<<: *type, GroupedGemm: True, Sparse: 1, Gradient: False, MXBlockA: 0}
  - ProblemSizes: [Exact: {sizes: [8, 8, 1, 8], stridesA: [1, 9, 0]}]
"""


def config():
    yield TENSILE.encode()
    yield (ROOT / "examples/tune.yaml").read_bytes()
    sizes = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 8, "vocab_size": 9}
    sizes |= {"intermediate_size": 8, "num_attention_heads": 2, "max_position_embeddings": 64}
    rope = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "beta_fast": 32}
    rope |= {"original_max_position_embeddings": 16, "rope_theta": 5e5}
    for kind in "llama3", "yarn", "linear":
        yield json.dumps(sizes | {"rope_scaling": rope | {"rope_type": kind}}).encode()


KEY = "m=48 n=96 k=64 batch=2 a=bf16:rows b=bf16:columns:unaligned out=f32:rows"


def log():
    for more in "bias=f32:row activation=gelu amax", "blocks_a=f32:0:5:zeros", "group_ends tf32":
        yield f"loss 2.5\ntilewright: matmul device=cpu {KEY} {more} -> any\n".encode()
    options = "-m 24 -n 8 -k 16 --transA T -r bf16_r --alpha -1.5 \\\n --bias_vector --scaleA 3"
    yield f"./hipblaslt-bench {options} --activation_type relu --batch_count 2 # a\n".encode()


def picks():
    kernel = "hopper tile_m=128 tile_n=256 warps_m=8"
    yield f"tilewright-picks 1\nH100\t{KEY}\t{kernel} edit=a.cubin\n".encode()
    records = [
        ["attempt", "H100", "p", kernel, "passed", "1e-5", ""],
        ["winner", "H100", "p", "o", "f", KEY, "8", "u", "2", kernel, "1", "a", "", "", "0"],
        ["hashes", "a", "1", "2", "3"],
    ]
    yield "\n".join(["tilewright-journal 1", *map("\t".join, records), ""]).encode()


def diloco():
    """The fuzzer adds the checksum."""
    for residual in 0, 3:
        header = struct.pack("<Ii3q2Q", 1, 0, 5, 50, 4, 6, residual)
        yield b"TWDILOCO" + header + b"w [3]\n" + bytes(4 * (9 + residual))


def code_object():
    kernels = ROOT / "tests/sim/kernels"
    options = "-std=c++20 -x hip --offload-arch=gfx942 --cuda-device-only --no-gpu-bundle-output"
    with tempfile.TemporaryDirectory() as folder:
        for source in "loop.hip", "innocent.hip":
            out = Path(folder, "seed.hsaco")
            rest = ["-nogpulib", "-nogpuinc", "-O2", f"-I{kernels}", kernels / source, "-o", out]
            subprocess.run(["clang-22", *options.split(), *rest], check=True)
            yield out.read_bytes()


PARSERS = {
    seeds.__name__: seeds
    for seeds in (gguf, safetensors, tokenizer, config, log, picks, diloco, code_object)
}
