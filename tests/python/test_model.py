"""Small random models give transformers' logits, and generate what those logits say."""

import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import tilewright as tw
from small_models import f32_tensor, make_gguf, rewrite

IDS = np.random.default_rng(0).integers(320, size=2200).tolist()
SCALED = {"rope_theta": 500.0, "factor": 4.0}
SHORT = {"original_max_position_embeddings": 64}
ROPES = {
    "plain": {"rope_type": "default", "rope_theta": 500.0},
    "linear": SCALED | {"rope_type": "linear"},
    "yarn": SCALED | SHORT | {"rope_type": "yarn"},
    "llama3": SCALED | SHORT | {"rope_type": "llama3", "low_freq_factor": 1.0},
}
ROPES["odd yarn"] = ROPES["yarn"] | {"attention_factor": 1.5, "truncate": False, "beta_fast": 4.0}
ROPES["llama3"]["high_freq_factor"] = 4.0


def error(found, expected):
    """The worst row's, relative to its size."""
    return np.max(np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1))


def logits_of(peer, ids):
    with torch.no_grad():
        return peer(torch.tensor([ids])).logits[0].numpy()


def assert_greedy(logits, tokens, slack=1e-4):
    """Row i of the logits gave token i. Rounding may decide a near tie."""
    chosen = logits[np.arange(len(tokens)), tokens]
    assert np.all(chosen >= logits.max(axis=1) - slack * np.abs(logits).max())


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    torch.manual_seed(0)
    return make_gguf(tmp_path_factory.mktemp("small"), max_position_embeddings=4096)


@pytest.mark.parametrize(
    ("architecture", "rope", "settings"),
    [
        *((name, rope, {}) for name in ["llama", "qwen2", "qwen3"] for rope in list(ROPES)[:3]),
        ("qwen2", "odd yarn", {}),
        ("llama", "llama3", {"tie_word_embeddings": True}),
        ("llama", "plain", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
        ("qwen2", "plain", {"num_key_value_heads": 1, "head_dim": 10, "intermediate_size": 111}),
        ("qwen3", "plain", {"attention_bias": True, "head_dim": 128, "num_hidden_layers": 1}),
    ],
)
def test_logits_and_tokens_match_transformers(architecture, rope, settings, device, tmp_path):
    settings = settings | {"rope_parameters": dict(ROPES[rope]), "max_position_embeddings": 256}
    peer, path = make_gguf(tmp_path, architecture, **settings)
    model = tw.Model(path, device)
    assert (model.info.architecture, model.context) == (architecture, 256)
    tokens = model.generate(IDS[:90], 10, ignore_end=True)
    ids = IDS[:90] + tokens
    expected = logits_of(peer, ids)
    assert error(model.logits(ids, last=1), expected[-1:]) < 1e-4  # from the steps' cache
    assert error(model.logits(ids), expected) < 1e-4
    assert_greedy(expected[89:-1], tokens)


# As in Q4_K_M, the matrices of one call need not share a type.
@pytest.mark.parametrize(
    ("architecture", "kind", "finer"),
    [
        ("llama", "f16", []),
        ("llama", "q4_0", []),
        ("llama", "q4_k", ["attn_v", "ffn_down"]),
        ("qwen2", "q8_0", ["attn_k", "ffn_up"]),
        ("qwen3", "q4_k", ["attn_q", "ffn_gate"]),
    ],
)
def test_quantised_weights_give_the_logits_of_their_values(
    architecture, kind, finer, device, tmp_path
):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 64, "deviation": 0.1}
    _, path = make_gguf(tmp_path, architecture, kind, **sizes)
    tw.quantize(tmp_path, tmp_path / "finer.gguf", "q6_k")
    others = tw.read_gguf(tmp_path / "finer.gguf").tensors
    mixed = {name: others[name] for name in others if name.split(".")[-2] in finer}
    path = rewrite(path, tmp_path / "mixed.gguf", tensors=mixed)
    tw.quantize(path, tmp_path / "values.gguf", "f32")

    model = tw.Model(path, device, context=100)
    tokens = model.generate(IDS[:70], 10, ignore_end=True)
    ids = IDS[:70] + tokens
    expected = tw.Model(tmp_path / "values.gguf", context=100).logits(ids)
    # Rounding a row to 8-bit blocks errs by 0.5%, and a token meets nine such roundings.
    tolerance = 3e-3 if kind == "f16" else 3e-2
    assert error(model.logits(ids, last=1), expected[-1:]) < tolerance
    assert error(model.logits(ids), expected) < tolerance
    assert_greedy(expected[69:-1], tokens, tolerance)


def test_a_prompt_of_several_chunks(small, device):
    peer, path = small
    expected = logits_of(peer, IDS)
    model = tw.Model(path, device)
    assert error(model.logits(IDS, last=200), expected[-200:]) < 1e-3
    assert_greedy(expected[-1:], model.generate(IDS, 1, ignore_end=True))


def test_generation_goes_on_until_the_context_is_full(small, device):
    peer, path = small
    model = tw.Model(path, device, context=270)
    tokens = model.generate(IDS[:250], None, ignore_end=True)
    assert (len(tokens), model.stop_reason) == (20, "context")
    assert_greedy(logits_of(peer, IDS[:250] + tokens)[249:-1], tokens)
    assert model.generate(IDS[:270]) == []
    assert (model.generate(IDS[:5], 0), model.stop_reason) == ([], "max_tokens")
    for call in (model.generate, model.logits):
        with pytest.raises(ValueError, match="prompt has 271 tokens; the context holds 270"):
            call(IDS[:271])


@pytest.mark.parametrize("role", ["eos", "eot", "name"])
def test_any_end_token_stops_it_and_leaves_the_cache_right(role, small, device, tmp_path):
    peer, path = small
    free = tw.Model(path, device).generate(IDS[:9], 12, temperature=3, seed=1, ignore_end=True)
    names = tw.read_gguf(path).metadata["tokenizer.ggml.tokens"]
    names[free[6]] = "<|im_end|>"
    change = {"tokens": names} if role == "name" else {f"{role}_token_id": free[6]}
    change = {f"tokenizer.ggml.{key}": value for key, value in change.items()}
    model = tw.Model(rewrite(path, tmp_path / "ends.gguf", change), device)
    assert model.generate(IDS[:9], 12, temperature=3, seed=1) == free[:6]
    assert (model.stop_reason, model.cached_tokens) == ("end", 15)
    ids = IDS[:9] + free[:6] + IDS[:3]
    assert error(model.logits(ids, last=1), logits_of(peer, ids)[-1:]) < 1e-4


def test_a_seed_gives_the_same_tokens_on_every_device(small, device):
    model = tw.Model(small[1], device)
    sampling = {"temperature": 2.0, "top_k": 20, "top_p": 0.9, "ignore_end": True}
    tokens = model.generate(IDS[:4], 12, seed=5, **sampling)
    assert tokens != model.generate(IDS[:4], 12, seed=6, **sampling)
    assert model.generate(IDS[:4], 12, **sampling) != model.generate(IDS[:4], 12, **sampling)
    assert tokens == model.generate(IDS[:4], 12, seed=5, **sampling)
    assert tokens == tw.Model(small[1]).generate(IDS[:4], 12, seed=5, **sampling)
    likeliest = np.argsort(model.logits(IDS[:4] + tokens)[3:-1])[:, -20:]
    assert all(token in row for token, row in zip(tokens, likeliest, strict=True))


def test_conversations_share_the_weights_and_nothing_else(small, device):
    model = tw.Model(small[1], device, context=64)
    prompts = [IDS[:5], IDS[7:20]]
    expected = [model.generate(prompt, 8, ignore_end=True) for prompt in prompts]
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(model.generate, ids, 8, ignore_end=True) for ids in prompts * 2]
    assert [job.result() for job in jobs] == expected * 2

    streams = [model.conversation(32).stream(ids, 8, ignore_end=True) for ids in prompts]
    del model
    gc.collect()
    assert list(zip(*streams, strict=True)) == list(zip(*expected, strict=True))


def test_a_stream_can_be_left(small, device):
    model = tw.Model(small[1], device)
    stream = model.stream(IDS[:5], ignore_end=True)
    first = list(itertools.islice(stream, 3))
    assert model.generate(IDS[:5], 3, ignore_end=True) == first
    with pytest.raises(RuntimeError, match="a later call"):
        next(stream)


def test_weights_that_give_no_logits_are_reported(small, device, tmp_path):
    broken = {"output_norm.weight": f32_tensor(np.full(64, np.nan))}
    model = tw.Model(rewrite(small[1], tmp_path / "nan.gguf", tensors=broken), device)
    with pytest.raises(ValueError, match="all NaN"):
        model.generate(IDS[:3], 5)
    assert np.isnan(model.logits(IDS[:3])).all()
    assert tw.Model(small[1], device).generate(IDS[:3], 1, ignore_end=True)
