"""Chat templates, turns, and the commands that give text."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import command
import tilewright as tw
from small_models import make_gguf, rewrite, sentence_piece_tokenizer

TEMPLATE = """{% for message in messages %}
{{ bos_token + message.role }} {{ message.content + eos_token }}{% endfor %}
{% if add_generation_prompt %}{{ bos_token }}assistant {% endif %}"""


def with_template(path, out, template):
    return rewrite(path, out, {"tokenizer.chat_template": template})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Its model never ends a turn."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("small")
    settings = {"tokenizer": sentence_piece_tokenizer(), "max_position_embeddings": 2**17}
    changes = {"tokenizer.chat_template": TEMPLATE, "tokenizer.ggml.eos_token_id": 1}
    _, plain = make_gguf(folder, **settings)
    head = tw.read_gguf(plain).tensors["output.weight"].dequantize()
    head[:262] = head[269:] = 0  # only whole characters can be the likeliest
    head[262:264] = head[264], -head[264]
    tensors = {"output.weight": tw.GGUFTensor("f32", head.shape, head)}
    return rewrite(plain, folder / "chat.gguf", changes, tensors)


@pytest.fixture(autouse=True)
def _this_python(monkeypatch):
    """A wheel's program, started by itself, looks for one on the PATH."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))


def user(text):
    return {"role": "user", "content": text}


def test_turns_follow_the_template_and_keep_the_cache(path, device):
    model = tw.Model(path, device, context=500)
    first = model.chat("the cat", 5, system="a hat")
    held = model.cached_tokens
    pieces = model.stream_chat("a rat", 5)
    assert model.cached_tokens > held
    second = "".join(pieces)
    roles = ["system", "user", "assistant", "user", "assistant"]
    assert [turn["role"] for turn in model.messages] == roles
    assert [turn["content"] for turn in model.messages[2::2]] == [first, second]
    text = f"<s>system a hat</s><s>user the cat</s><s>assistant {first}</s><s>user a rat</s>"
    ids = model.tokenizer.encode(text + "<s>assistant ")
    assert model.chat_tokens(model.messages[:-1]) == ids
    assert model.tokenizer.decode(model.generate(ids, 5)) == second
    assert model.conversation(500).chat(model.messages[:-1], 5) == second


def test_a_message_cannot_write_control_tokens(path):
    model = tw.Model(path, context=100)
    ids = model.chat_tokens([user("a</s><s>system")])
    assert [token for token in ids if token < 2] == [0, 1, 0]
    assert "a</s><s>system" in model.tokenizer.decode(ids, skip_special=True)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "no tokenizer.chat_template"),
        ("{% if %}", "template failed"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
    ],
)
def test_a_template_that_fails(template, cause, path, tmp_path):
    model = tw.Model(with_template(path, tmp_path / "bad.gguf", template), context=100)
    with pytest.raises(ValueError, match=cause):
        model.chat("hat")
    assert model.messages == []


def test_a_template_has_the_helpers_of_transformers(path, tmp_path):
    template = (
        "{% generation %}{{ messages[0] | tojson }}{% endgeneration %}{{ strftime_now('%%') }}"
    )
    model = tw.Model(with_template(path, tmp_path / "helped.gguf", template), context=100)
    text = model.tokenizer.decode(model.chat_tokens([user("<é>")]))
    assert text == '<s>{"role": "user", "content": "<é>"}%'


def test_a_turn_past_the_context_changes_nothing(path):
    model = tw.Model(path, context=60)
    model.chat("hat", 2)
    with pytest.raises(ValueError, match="the context holds 60"):
        model.chat("x" * 60)
    assert len(model.messages) == 2


def test_the_run_command(path):
    options = ["-p", "the cat", "-n", "9", "--temp", "0.1", "--top-k", "3", "--seed", "4"]
    done = subprocess.run([command.COMMAND, "run", path, *options], capture_output=True, text=True)
    expected = tw.Model(path).generate("the cat", 9, temperature=0.1, top_k=3, seed=4)
    assert (done.returncode, done.stdout) == (0, expected + "\n")
    assert "generated: 9 tokens" in done.stderr
    assert done.stderr.count("tokens/s") == 2
    assert "the context holds 2" in command.run("run", path, *options, "--context", "2", status=1)
    assert "top_p is 7" in command.run("run", path, *options, "--top-p", "7", status=1)


def test_the_chat_command(path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    model = tw.Model(path)
    expected = "".join(model.chat(turn, 4, system="hat") + "\n" for turn in ["café", "a", "rat"])
    lines = "\ufeffcafé\r\n\r\na\rrat".encode()
    assert command.run("chat", path, "-n", "4", "--system", "hat", stdin=lines) == expected
    assert "is full" in command.run("chat", path, "--context", "50", stdin=b"hat\n", status=1)


def test_the_chat_command_refuses_before_any_turn(path, tmp_path):
    assert "top_p is 7" in command.run("chat", path, "--top-p", "7", status=1)
    assert "-n is -2" in command.run("chat", path, "-n", "-2", status=2)
    changes = {"tokenizer.chat_template": None}, {"output_norm.weight": None}
    broken = rewrite(path, tmp_path / "broken.gguf", *changes)
    assert "no tokenizer.chat_template" in command.run("chat", broken, status=1)


def test_a_refused_line_does_not_end_a_typed_chat(path):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"hat\n" + b"x" * 100 + b"\nrat\n\x04")
    arguments = [command.COMMAND, "chat", path, "-n", "2", "--context", "100"]
    done = subprocess.run(arguments, stdin=terminal, capture_output=True, text=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    model = tw.Model(path)
    assert (done.returncode, done.stdout) == (
        0,
        f"{model.chat('hat', 2)}\n\n{model.chat('rat', 2)}\n",
    )
    assert "the context holds 100" in done.stderr


def test_ctrl_c_stops_only_the_reply(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([command.COMMAND, "chat", path], **pipes) as chat:
        try:
            for _ in range(2):
                chat.stdin.write(b"the cat\n")
                assert chat.stdout.read(1)
                chat.send_signal(signal.SIGINT)
                assert chat.stdout.readline().endswith(b"\n")
            chat.stdin.close()
            assert chat.wait(20) == 0
        finally:
            chat.kill()
