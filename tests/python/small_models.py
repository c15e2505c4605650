"""Small Hugging Face models with random weights, saved as folders."""

import json

import tokenizers
import torch
import transformers

import tilewright as tw

TEXTS = ["the cat sat on the mat", "a rat ate 12 hats, then 🦙"]
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 320}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}


def byte_level_tokenizer():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(TEXTS, min_frequency=1, special_tokens=["<s>", "</s>"])
    return tokenizer


def sentence_piece_tokenizer():
    pairs = [("a", "t"), ("h", "e"), ("▁", "t"), ("▁t", "he"), ("▁", "a"), ("h", "at")]
    names = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁athe"]
    ids = {name: index for index, name in enumerate([*names, *map("".join, pairs)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, pairs, byte_fallback=True))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 0)]
    )
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def save(folder, architecture="llama", tokenizer=None, shard="1GB", deviation=0.3, **settings):
    config = transformers.AutoConfig.for_model(architecture, **SIZES | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=deviation)
    model.save_pretrained(folder, max_shard_size=shard)
    (tokenizer or byte_level_tokenizer()).save(str(folder / "tokenizer.json"))
    roles = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": "{{ a }}\n"}
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))
    return model


def make_gguf(folder, architecture="llama", kind="f32", **settings):
    """The transformers model, and the path of its GGUF file."""
    model = save(folder, architecture, **settings).eval()
    tw.quantize(folder, folder / f"{kind}.gguf", kind)
    return model, folder / f"{kind}.gguf"


def rewrite(path, out, metadata=None, tensors=None):
    """A copy with some keys and tensors changed. None removes one."""
    file = tw.read_gguf(path)

    def changed(old, new):
        return {key: value for key, value in (old | (new or {})).items() if value is not None}

    tw.write_gguf(out, changed(file.metadata, metadata), changed(file.tensors, tensors))
    return out


def f32_tensor(values):
    return tw.GGUFTensor("f32", values.shape, values.astype("f4"))
