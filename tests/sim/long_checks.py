"""Checks that take too long for `make test`. `make test-sim` runs them."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import pytest

import simulator
import test_conformance

# `portable` is the default family by another name, and AttentionPairs has only that one.
TESTS = "*/hip0:*hip0_default*:AttentionPairs.*hip0*:Gpu/Every*Candidate.*"
TOO_LARGE = [
    "*Huge*",  # many GiB
    "*GrowsWithTheSequenceAndNotItsSquare*",  # a billion scores for each head
]


def suites():
    """The names of the tests in each suite."""
    chosen = f"--gtest_filter={TESTS}-{':'.join(TOO_LARGE)}"
    program = simulator.BUILD / "tests/tilewright_tests"
    listing = simulator.simulate("--", program, chosen, "--gtest_list_tests")
    assert listing.returncode == 0, listing.stderr
    found = {}
    for line in listing.stdout.splitlines():
        if not line.startswith(" "):
            suite = line.split()[0]
        else:
            found.setdefault(suite.removesuffix("."), []).append(suite + line.split()[0])
    return found


SUITES = {} if simulator.missing_tools() else suites()


@pytest.mark.parametrize("suite", SUITES)
def test_conformance_suite(gpu, suite, monkeypatch, tmp_path):
    # The cache is kept for the next run.
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(simulator.BUILD / "simulated-kernels"))
    options = simulator.choosing(gpu)
    program = test_conformance.suite_for(gpu, tmp_path)

    def run(tests):
        command = [*program, f"--gtest_filter={':'.join(tests)}"]
        return test_conformance.count_passes(options, command, seconds=3600)

    # A process compiles on one core, so the tests are dealt out to several.
    tests = SUITES[suite]
    count = min(len(tests), len(os.sched_getaffinity(0)))
    with ThreadPoolExecutor(count) as pool:
        assert sum(pool.map(run, (tests[first::count] for first in range(count)))) > 0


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
    # The CPU rounds activations to 8 bits, which can turn a near tie. In f32, each of these tokens
    # leads the next best by 0.5 or more.
    prompt = "The capital of France is Paris. The capital of Italy is"
    run = ["run", model, "-p", prompt, "-n", "8"]
    no_compiler = ["env", f"ROCM_PATH={simulator.rocm_without_compiler(tmp_path)}"]
    result = simulator.simulate(
        "--", *no_compiler, simulator.COMMAND, *run, "--device=hip", seconds=3600
    )
    assert result.returncode == 0, result.stderr
    assert "Rome" in result.stdout
    assert result.stdout == command(*run)
