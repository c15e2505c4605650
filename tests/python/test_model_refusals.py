"""A file or a request that cannot be run gets an error that names the cause."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import command
import tilewright as tw
from small_models import f32_tensor, make_gguf, rewrite


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_gguf(tmp_path_factory.mktemp("small"))[1]


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("general.architecture", "mamba", 'architecture is "mamba"'),
        ("general.architecture", None, "has no general.architecture"),
        ("llama.expert_count", 8, "expert_count is 8"),
        ("llama.attention.sliding_window", 16, "sliding_window is 16"),
        ("llama.block_count", None, "has no llama.block_count"),
        ("llama.block_count", 2**24, "blk.2.attn_norm.weight is missing"),
        ("llama.block_count", 1, "no part of this architecture"),
        ("llama.context_length", 2**40, "context_length is 1099511627776"),
        ("llama.feed_forward_length", 32, r"ffn_gate.weight has the shape \[96, 64\]"),
        ("llama.attention.head_count", 0, "head_count is 0"),
        ("llama.attention.head_count", [4, 4], "expected an integer"),
        ("llama.attention.head_count_kv", 3, "4 heads over 3"),
        ("llama.attention.key_length", 512, "key_length is 512"),
        ("llama.attention.value_length", 8, "value_length is 8"),
        ("llama.attention.layer_norm_rms_epsilon", np.float32("nan"), "epsilon is nan"),
        ("llama.rope.dimension_count", 7, "RoPE turns 7"),
        ("llama.rope.freq_base", -1.0, "freq_base is -1"),
        ("llama.rope.scaling.type", "longrope", '"longrope"'),
        ("tokenizer.ggml.eos_token_id", 320, "eos_token_id is 320"),
        ("token_embd.weight", None, "token_embd.weight is missing"),
        ("rope_freqs.weight", f32_tensor(np.zeros(8)), "frequency 0 is inf"),
        ("blk.0.attn_q.bias", f32_tensor(np.ones(3)), "attn_q.bias has the shape"),
        ("blk.0.attn_q_norm.weight", f32_tensor(np.ones(16)), "no part of this architecture"),
    ],
)
def test_a_file(key, value, cause, path, tmp_path):
    part = "tensors" if key.endswith((".weight", ".bias")) else "metadata"
    with pytest.raises(ValueError, match=rf"bad\.gguf.*{cause}"):
        tw.Model(rewrite(path, tmp_path / "bad.gguf", **{part: {key: value}}))


def test_only_text_needs_the_tokenizer(path, tmp_path):
    odd = rewrite(path, tmp_path / "odd.gguf", {"tokenizer.ggml.pre": "novel"})
    model = tw.Model(odd)
    assert model.logits([1, 2]).shape == (2, 320)
    with pytest.raises(ValueError, match="novel"):
        model.generate("the cat")
    assert "novel" in command.run("run", odd, "-p", "the cat", status=1)


def test_run_fails_if_its_text_cannot_be_written(path):
    with Path("/dev/full").open("wb") as full:
        arguments = [command.COMMAND, "run", path, "-p", "the cat", "-n", "2", "--ignore-end"]
        done = subprocess.run(
            arguments, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 1
    assert "No space left" in done.stderr


def test_a_model_too_large_for_the_device(path, tmp_path, device):
    """Its tensors are a hole of terabytes in the file."""
    gguf = pytest.importorskip("gguf")
    file, width, inner = tw.read_gguf(path), 2**16, 2**21
    writer = gguf.GGUFWriter(tmp_path / "huge.gguf", "llama")
    sizes = {"block_count": 2, "context_length": 8, "embedding_length": width}
    sizes |= {"feed_forward_length": inner, "attention.head_count": 4096}
    for key, size in (sizes | {"attention.head_count_kv": 2}).items():
        writer.add_uint32(f"llama.{key}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    total = 0
    for name, tensor in file.tensors.items():
        shape = [{64: width, 96: inner}.get(size, size) for size in tensor.shape]
        writer.add_tensor_info(name, shape, np.dtype("f4"), 4 * math.prod(shape))
        total += 4 * math.prod(shape)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(writer.path, total + 2**20)
    with pytest.raises(MemoryError, match=rf"too large for {device}.*weights take 3136\.\d GiB"):
        tw.Model(writer.path, device)
    writer.path.unlink()


def test_the_context_defaults_to_what_fits(tmp_path, device):
    wide = {"num_attention_heads": 64, "num_key_value_heads": 64, "head_dim": 256}
    _, path = make_gguf(tmp_path, hidden_size=64, max_position_embeddings=2**24, **wide)
    model = tw.Model(path, device)
    memory = next(found.memory_bytes for found in tw.devices() if found.id.startswith(device))
    assert 0 < model.context * model.info.cache_bytes_per_token <= 0.75 * memory
    with pytest.raises(MemoryError, match=r"context of 16777216 tokens takes 409\d.\d GiB"):
        model.conversation(2**24)


@pytest.mark.parametrize(
    ("call", "kind", "cause"),
    [
        (lambda model: model.logits([]), ValueError, "no tokens"),
        (lambda model: model.logits([320]), ValueError, "token 320; expected 0 to 319"),
        (lambda model: model.logits([2**40]), ValueError, "token 1099511627776"),
        (lambda model: model.logits([1], last=2), ValueError, "last is 2"),
        (lambda model: model.logits([1.5]), TypeError, "float"),
        (lambda model: model.generate([-1]), ValueError, "token -1"),
        (lambda model: model.generate([1], -1), ValueError, "max_tokens is -1"),
        (lambda model: model.generate([1], temperature=-1), ValueError, "temperature is -1"),
        (lambda model: model.generate([1], top_p=2), ValueError, "top_p is 2"),
        (lambda model: model.generate([1], topk=2), TypeError, "topk"),
        (lambda model: model.generate([1], top_k=None), TypeError, "top_k is None"),
        (lambda model: model.generate([1], 2**70), ValueError, "max_tokens is 1180"),
        (lambda model: model.generate(b"the cat"), TypeError, "the prompt is bytes"),
        (lambda model: model.chat({"role": "user"}), TypeError, "expected a list of dicts"),
        (lambda model: model.conversation(-1), ValueError, "context is -1"),
    ],
)
def test_a_request(call, kind, cause, path):
    model = tw.Model(path)
    expected = model.logits([1, 2, 3])
    with pytest.raises(kind, match=cause):
        call(model)
    np.testing.assert_array_equal(model.logits(torch.tensor([1, 2, 3])), expected)


def test_a_missing_file_or_device(path, tmp_path):
    with pytest.raises(FileNotFoundError):
        tw.Model(tmp_path / "none.gguf")
    with pytest.raises(ValueError, match="tpu"):
        tw.Model(path, "tpu")
