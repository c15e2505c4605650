"""Tokenizers, against expected tokens and against Hugging Face's library."""

import json
import os
import random
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import pre_tokenizers as pre

import tilewright as tw
from command import run

# Each pre-tokenizer, as its models' tokenizer.json has it.
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED = rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama-bpe": CONTRACTION + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES,
    "qwen2": CONTRACTION + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES,
    "tekken": CASED + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES,
}
PARTS = [
    *"aAbBsS'  \n\r\t0123/.é中🦙\0\x85\xa0\u180e\u0301\u01c5\u0663\u017f",
    "'ll",
    "<|end|>",
    "<b>",
]


def random_texts(count):
    generator = random.Random(0)
    return ["".join(generator.choices(PARTS, k=generator.randrange(40))) for _ in range(count)]


def splitter(name):
    if name in PATTERNS:
        split = pre.Split(tokenizers.Regex(PATTERNS[name]), "isolated")
        return pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    words = pre.ByteLevel(add_prefix_space=False)
    return pre.Sequence([pre.Digits(individual_digits=True), words]) if name == "smollm" else words


def write_vocabulary(path, **keys):
    tw.write_gguf(path, {f"tokenizer.ggml.{key}": value for key, value in keys.items()}, {})
    return path


def vocabulary(name):
    path = Path(os.environ.get("TILEWRIGHT_TEST_DATA", ""), f"tokenizers/ggml-vocab-{name}.gguf")
    if not path.exists():
        pytest.skip(f"TILEWRIGHT_TEST_DATA has no tokenizers/{path.name}")
    return path


@pytest.fixture(scope="module", params=["gpt-2", "llama-spm"])
def path(request):
    return vocabulary(request.param)


@pytest.fixture(scope="module")
def tokenizer(path):
    return tw.Tokenizer(path)


def test_real_vocabularies_give_their_expected_tokens(path, tokenizer):
    texts = Path(f"{path}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        assert tokenizer.encode(text) == list(map(int, line.split())), text


@pytest.mark.parametrize("name", ["gpt-2", "smollm", *PATTERNS])
def test_pre_tokenizers_agree_with_hugging_face(name, tmp_path):
    # Trained on unsplit text, the merges cross every boundary that a wrong pattern would miss.
    peer = tokenizers.Tokenizer(tokenizers.models.BPE())
    peer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=2000, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    texts = random_texts(1000)
    peer.train_from_iterator([text.replace("<", "") for text in texts], trainer)
    peer.pre_tokenizer = splitter(name)
    peer.model.ignore_merges = name in ("llama-bpe", "tekken")
    peer.add_special_tokens(["<|end|>"])
    peer.add_tokens(["<b>"])
    keys = {
        "tokens": [peer.id_to_token(index) for index in range(2002)],
        "token_type": [1] * 2000 + [3, 4],
        "merges": list(map(" ".join, json.loads(peer.to_str())["model"]["merges"])),
    }
    ours = tw.Tokenizer(write_vocabulary(tmp_path / "a.gguf", model="gpt2", pre=name, **keys))
    for parse_special in (True, False):
        peer.encode_special_tokens = not parse_special
        for text in texts:
            assert ours.encode(text, parse_special=parse_special) == peer.encode(text).ids, text


@given(text=st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\u2581")))
def test_text_comes_back_whole_or_streamed(tokenizer, text):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == "".join(tokenizer.stream(ids)) == text


@pytest.mark.parametrize("unit", ["a", " ", "7", "中"])
def test_one_huge_word(tokenizer, unit):
    text = unit * 200_000 + "x"
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_special_tokens_and_streams():
    llama = tw.Tokenizer(vocabulary("llama-spm"))
    assert len(llama) == 32000
    assert llama.encode("Hello</s>Hello", add_special=True) == [1, 15043, 2, 15043]
    assert 2 not in llama.encode("Hello</s>", parse_special=False)
    assert llama.decode([1, 15043, 2, 15043]) == "<s>Hello</s>Hello"
    assert llama.decode([1, 15043, 2, 15043], skip_special=True) == "Hello Hello"
    assert list(llama.stream([15043], continuation=True)) == [" Hello"]
    assert list(llama.stream(llama.encode("🦙!"))) == ["🦙", "!"]
    with pytest.raises(ValueError, match="a token is 32000"):
        llama.decode([32000])
    generator = random.Random(0)
    for _ in range(500):
        data = bytes(generator.choices(b"a\x80\x90\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4\xf5", k=6))
        assert "".join(llama.stream(3 + byte for byte in data)) == data.decode(errors="replace")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": "bert"}, 'tokenizer "bert" is unknown'),
        ({"pre": "falcon"}, 'pre-tokenizer "falcon" is unknown'),
        ({"token_type": [1]}, "1 values for 2 tokens"),
        ({"merges": ["ab"]}, "not two tokens"),
        ({"add_bos_token": True, "bos_token_id": 2}, "bos_token_id is 2"),
        ({"model": "llama"}, "no tokenizer.ggml.scores"),
        ({"tokens": ["a", "\udc80"], "token_type": [1, 3]}, "not UTF-8"),
    ],
)
def test_a_bad_vocabulary_is_refused(change, cause, tmp_path):
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b"], "token_type": [1, 1]}
    with pytest.raises(ValueError, match=cause):
        tw.Tokenizer(write_vocabulary(tmp_path / "a.gguf", **keys | {"merges": []} | change))


def test_the_command():
    path = vocabulary("llama-spm")
    assert run("tokenize", path, "Hello</s>", "--add-special") == "[1, 15043, 2]\n"
    assert run("tokenize", path, "-p", "", stdin=b"unread") == "[]\n"
    assert 2 not in json.loads(run("tokenize", path, "</s>", "--no-parse-special"))
    pieces = run("tokenize", path, "--pieces", stdin=b"Hello\x1b")
    assert pieces == '  15043 " Hello"\n     30 "\\x1b"\n'
    assert "not UTF-8 at byte 1" in run("tokenize", path, stdin=b"a\xff", status=1)


@pytest.mark.parametrize("model", ["llama", "gpt2"])
def test_a_file_with_changed_bytes_works_or_is_refused(model, tmp_path):
    keys = {"tokens": ["a", "b", "ab", "<s>", "<0x20>"], "token_type": [1, 1, 1, 2, 6]}
    keys |= {"scores": [0.0] * 5, "merges": ["a b"], "bos_token_id": 3}
    path = write_vocabulary(tmp_path / "a.gguf", model=model, pre="qwen2", **keys)
    whole = path.read_bytes()
    generator = random.Random(0)
    refused = 0
    for _ in range(500):
        data = bytearray(whole)
        data[generator.randrange(len(data))] = generator.choice([0, 1, 3, 9, 0x80, 0xC4, 0xFF])
        with path.open("r+b") as file:
            file.write(data)
        try:
            assert set(tw.Tokenizer(path).encode("ab <s>é", add_special=True)) <= set(range(5))
        except ValueError:
            refused += 1
    assert 0 < refused < 500
