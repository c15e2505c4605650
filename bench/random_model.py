"""GGUF files with the shape of a known model and random weights, made in seconds."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tilewright as tw


class Shape(NamedTuple):
    layers: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    vocabulary: int
    ties_embeddings: bool = False


SHAPES = {
    "llama-3-8b": Shape(32, 4096, 14336, 32, 8, 128256),
    "llama-3.2-1b": Shape(16, 2048, 8192, 32, 8, 128256, ties_embeddings=True),
    "1.1b": Shape(22, 2048, 5632, 32, 4, 32000),
    "110m": Shape(12, 768, 2048, 12, 12, 16000),
    "tiny": Shape(2, 256, 512, 4, 2, 1000),
}

# The types of most matrices and of the head, as llama.cpp's quantiser picks them.
TYPES = {
    "q4_0": ("q4_0", "q6_k"),
    "q4_k": ("q4_k", "q6_k"),
    "q4_k_m": ("q4_k", "q6_k"),
    "q8_0": ("q8_0", "q8_0"),
    "f16": ("f16", "f16"),
    "pure_q4_0": ("q4_0", "q4_0"),
    "pure_q4_k": ("q4_k", "q4_k"),
}

# A block's weights and bytes, and the places and values of the f16 scales that make its random
# codes weights of about 0.02, around 0.
_BLOCKS = {
    "f16": (1, 2, {}),
    "q4_0": (32, 18, {0: 4e-3}),
    "q8_0": (32, 34, {0: 3e-4}),
    "q4_k": (256, 144, {0: 8e-5, 2: 6e-4}),
    "q6_k": (256, 210, {208: 1.5e-5}),
}


@lru_cache(maxsize=16)
def _random_blocks(kind: str, weights: int) -> NDArray[Any]:
    """A few million random weights, repeated. Their count is prime, so rows still differ."""
    size, block_bytes, scales = _BLOCKS[kind]
    count = {1: 4000037, 32: 131071, 256: 16381}[size]
    random = np.random.default_rng(0)
    if kind == "f16":
        blocks = (0.02 * random.standard_normal((count, 1))).astype(np.float16).view(np.uint8)
    else:
        blocks = random.integers(256, size=(count, block_bytes), dtype=np.uint8)
    signs = random.choice([-1, 1], size=count)
    for place, scale in scales.items():
        blocks.view(np.float16)[:, place // 2] = signs * scale
    return np.resize(blocks, (weights // size, block_bytes))


def random_matrix(kind: str, *shape: int) -> tw.GGUFTensor:
    return tw.GGUFTensor(kind, shape, _random_blocks(kind, math.prod(shape)))


def _has_more_bits(layer: int, layers: int) -> bool:
    """Q4_K_M keeps V and the down matrix in q6_k in half of its layers."""
    return not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2


def _tensors(shape: Shape, kind: str) -> dict[str, tw.GGUFTensor]:
    usual, head = TYPES[kind]
    width, kv_width = shape.width, shape.width // shape.heads * shape.kv_heads
    norm = tw.GGUFTensor("f32", (width,), np.ones(width, np.float32))
    embedding = random_matrix(head if shape.ties_embeddings else usual, shape.vocabulary, width)
    tensors = {"token_embd": embedding, "output_norm": norm}
    if not shape.ties_embeddings:
        tensors["output"] = random_matrix(head, shape.vocabulary, width)
    for layer in range(shape.layers):
        finer = "q6_k" if kind == "q4_k_m" and _has_more_bits(layer, shape.layers) else usual
        tensors |= {
            f"blk.{layer}.attn_norm": norm,
            f"blk.{layer}.attn_q": random_matrix(usual, width, width),
            f"blk.{layer}.attn_k": random_matrix(usual, kv_width, width),
            f"blk.{layer}.attn_v": random_matrix(finer, kv_width, width),
            f"blk.{layer}.attn_output": random_matrix(usual, width, width),
            f"blk.{layer}.ffn_norm": norm,
            f"blk.{layer}.ffn_gate": random_matrix(usual, shape.inner, width),
            f"blk.{layer}.ffn_up": random_matrix(usual, shape.inner, width),
            f"blk.{layer}.ffn_down": random_matrix(finer, width, shape.inner),
        }
    return {f"{name}.weight": tensor for name, tensor in tensors.items()}


def _metadata(shape: Shape) -> dict[str, Any]:
    names = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = [f"▁w{token}" for token in range(len(names), shape.vocabulary)]
    return {
        "general.architecture": "llama",
        "llama.block_count": shape.layers,
        "llama.context_length": 8192,
        "llama.embedding_length": shape.width,
        "llama.feed_forward_length": shape.inner,
        "llama.attention.head_count": shape.heads,
        "llama.attention.head_count_kv": shape.kv_heads,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.freq_base": 500000.0,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": names + words,
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256 + [1] * len(words),
        "tokenizer.ggml.scores": np.zeros(shape.vocabulary, np.float32),
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
    }


def write_random_model(path: Path, shape: Shape, kind: str) -> None:
    if kind not in TYPES:
        raise ValueError(f"the type is {kind!r}; expected one of {', '.join(TYPES)}")
    tw.write_gguf(path, _metadata(shape), _tensors(shape, kind))
    _random_blocks.cache_clear()
