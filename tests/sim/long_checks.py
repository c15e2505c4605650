"""Checks that take too long for `make test`. `make test-sim` runs them."""

import subprocess

import huggingface_hub

import simulator
import test_conformance

HOURS = 12


def test_whole_conformance_suite(gpu, monkeypatch, tmp_path):
    # The huge cases need many GiB, and `portable` is the default family by another name.
    tests = "*hip0_default*:Gpu/Every*Candidate.*-*Huge*"
    test_conformance.passes(gpu, tests, monkeypatch, tmp_path, seconds=3600 * HOURS)


def test_a_model_generates_the_cpus_text_with_no_compiler(tmp_path, monkeypatch):
    def command(*arguments):
        return subprocess.check_output([simulator.COMMAND, *arguments], text=True)

    folder = huggingface_hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"],
    )
    model = tmp_path / "q8_0.gguf"
    command("quantize", folder, model, "--type=q8_0")
    command("compile", "--target=gfx942", "--model", model, tmp_path / "out")

    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "out"))
    run = ["run", model, "-p", "The capital of France is", "-n", "8"]
    no_compiler = ["env", f"ROCM_PATH={simulator.rocm_without_compiler(tmp_path)}"]
    result = simulator.simulate(
        "--", *no_compiler, simulator.COMMAND, *run, "--device=hip", seconds=3600
    )
    assert result.returncode == 0, result.stderr
    assert "Paris" in result.stdout
    assert result.stdout == command(*run)
