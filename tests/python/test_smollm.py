"""A real model, from Hugging Face through quantize to an answer."""

import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

import command
import tilewright as tw

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def folder():
    patterns = ["config.json", "tokenizer*.json", "model.safetensors"]
    try:
        return huggingface_hub.snapshot_download(
            "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns
        )
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


def converted(kind):
    @pytest.fixture(scope="module")
    def fixture(folder, tmp_path_factory):
        path = tmp_path_factory.mktemp("smollm") / f"{kind}.gguf"
        tw.quantize(folder, path, kind)
        yield path
        path.unlink()

    return fixture


exact = converted("f32")
quantised = converted("q4_0")


def test_f32_logits_match_transformers(folder, exact, device):
    model = tw.Model(exact, device, context=100)
    ids = model.chat_tokens(QUESTION)
    template = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template
    assert ids == template(QUESTION, add_generation_prompt=True, return_dict=False)
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        expected = peer(torch.tensor([ids])).logits[0]
    np.testing.assert_allclose(model.logits(ids), expected, atol=2e-3)


def test_it_answers_and_remembers(quantised, device):
    model = tw.Model(quantised, device)
    assert "Paris" in model.chat(QUESTION, 200)
    assert model.stop_reason == "end"
    assert "Rome" in model.chat("And of Italy?", 20)
    prompt = ["-p", "Monday, Tuesday, Wednesday,", "-n", "3", "--device", device]
    assert "Thursday" in command.run("run", quantised, *prompt)


def test_the_weights_are_in_memory_once(exact):
    script = f"""
import pathlib, tilewright as tw
model = tw.Model({str(exact)!r}, context=512)
model.generate("Hello", 2)
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(1024 * int(peak), model.info.weight_bytes + 512 * model.info.cache_bytes_per_token)
"""
    peak, needed = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert needed > 500e6  # so that a second copy would pass the limit
    assert peak < 1.1 * needed + 300e6
