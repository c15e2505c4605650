"""Hugging Face folders as the source of a GGUF file."""

import json

import numpy as np
import pytest
import tokenizers
import torch
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

import tilewright as tw
from small_models import SIZES, TEXTS, byte_level_tokenizer, save, sentence_piece_tokenizer


def convert(folder):
    tw.quantize(folder, folder / "out.gguf", "f32")
    return tw.read_gguf(folder / "out.gguf")


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
def test_transformers_reads_the_same_weights_back(architecture, tmp_path):
    from transformers.modeling_gguf_pytorch_utils import load_gguf_checkpoint

    model = save(tmp_path, architecture, shard="100KB", rms_norm_eps=0.25)
    convert(tmp_path)
    loaded = load_gguf_checkpoint(str(tmp_path / "out.gguf"), True, model_to_load=model)
    torch.testing.assert_close(loaded["tensors"], dict(model.state_dict()), rtol=0, atol=0)
    for key in SIZES.keys() - {"head_dim"} | {"rms_norm_eps", "max_position_embeddings"}:
        assert loaded["config"][key] == getattr(model.config, key)


@pytest.mark.parametrize("make", [byte_level_tokenizer, sentence_piece_tokenizer])
def test_the_tokenizer_comes_along(make, tmp_path):
    peer = make()
    save(tmp_path, tokenizer=peer, tie_word_embeddings=True)
    model = convert(tmp_path)
    assert "output.weight" not in model.tensors
    assert model.metadata["tokenizer.ggml.eos_token_id"] == 1
    assert model.metadata["tokenizer.chat_template"] == "{{ a }}\n"
    ours = tw.Tokenizer(tmp_path / "out.gguf")
    assert len(ours) == SIZES["vocab_size"]
    for text in [*TEXTS, "that</s>hat"]:
        assert ours.encode(text, add_special=True) == peer.encode(text).ids


def test_an_unknown_step_of_a_tokenizer_is_refused(tmp_path):
    peer = sentence_piece_tokenizer()
    peer.normalizer = tokenizers.normalizers.Lowercase()
    save(tmp_path, tokenizer=peer)
    with pytest.raises(ValueError, match="Lowercase"):
        convert(tmp_path)


def test_rope_scaling(tmp_path):
    rope = {"rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 256}
    save(tmp_path, rope_parameters=rope | {"rope_type": "yarn"})
    keys = ["freq_base", "scaling.type", "scaling.factor", "scaling.original_context_length"]
    assert [convert(tmp_path).metadata[f"llama.rope.{key}"] for key in keys] == [
        500,
        "yarn",
        8,
        256,
    ]

    rope |= {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    config = save(tmp_path, rope_parameters=rope).config
    factors = convert(tmp_path).tensors["rope_freqs.weight"].dequantize()
    expected, _ = ROPE_INIT_FUNCTIONS["llama3"](config, "cpu")
    np.testing.assert_allclose(500 ** -(np.arange(8) / 8) / factors, expected, rtol=1e-6)


def test_files_saved_on_windows_give_the_same_result(tmp_path):
    save(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("a\nb")
    clean = convert(tmp_path).metadata
    for path in [*tmp_path.glob("*.json"), tmp_path / "chat_template.jinja"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_equal(convert(tmp_path).metadata, clean)


def setting(**changes):
    return lambda data: json.dumps(json.loads(data) | changes).encode()


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("config.json", setting(model_type="mamba"), 'architecture is "mamba"'),
        ("config.json", setting(hidden_act="gelu"), 'hidden_act is "gelu"'),
        ("config.json", setting(num_attention_heads=0), "num_attention_heads is 0"),
        ("config.json", setting(num_hidden_layers=3), "layers.2.input_layernorm.weight is missing"),
        ("config.json", setting(num_hidden_layers=1), "no part of this architecture"),
        ("config.json", setting(hidden_size=32), "config.json gives"),
        ("config.json", setting(rope_scaling={"rope_type": "longrope"}), '"longrope"'),
        ("config.json", lambda _: b"[" * 100_000 + b"]" * 100_000, "nesting"),
        ("tokenizer.json", setting(pre_tokenizer={"type": "Whitespace"}), "Whitespace"),
        ("tokenizer.json", lambda data: data[:-9], "tokenizer.json.*unexpected JSON"),
        ("model.safetensors", lambda data: data[:-1], "cut short"),
        ("model.safetensors", lambda _: b"version https://git-lfs.github.com/", "Git LFS"),
    ],
)
def test_a_folder_that_cannot_be_converted_is_refused(name, damage, cause, tmp_path):
    save(tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match=cause):
        convert(tmp_path)
    assert not list(tmp_path.glob("out*"))
