"""`tilewright sim` with whole programs."""

import codecs
import importlib.util
import json
import signal
import subprocess
from pathlib import Path

import pytest

import simulator
from simulator import KERNEL_BUG, ROCM, simulate


@pytest.fixture(scope="module")
def program():
    headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/amd/include"
    path = simulator.FOLDER / "program"
    simulator.clang(
        *["-x", "hip", "-O1", "--offload-arch=gfx90a", "--offload-arch=gfx1201", "-no-hip-rt"],
        *["--hip-version=7.1.0", "-isystem", headers, "-nogpuinc"],
        *["-include", "__clang_hip_runtime_wrapper.h", "-isystem", simulator.cuda_wrappers()],
        f"--rocm-device-lib-path={ROCM}/lib/amdgcn/bitcode",
        *[simulator.HERE / "kernels/program.hip", "-o", path],
        *[f"-L{ROCM}/lib", f"-Wl,-rpath,{ROCM}/lib", "-lamdhip64", "-lstdc++"],
    )
    return path


def test_a_whole_program_on_two_gpus(program, tmp_path):
    config = {"target": "GFX90A", "Count": 2, "compute_units": 8, "memory_mib": 1024}
    text = json.dumps(config, indent=2).replace("\n", "\r\n")
    (tmp_path / "gpus.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    result = simulate("--config", tmp_path / "gpus.json", "--check", "--", program)
    assert result.stdout.splitlines() == [
        "gfx90a:sramecc+:xnack- with 8 units, 2 GiB do not fit: 0",
        "gfx90a:sramecc+:xnack- with 8 units, 2 GiB do not fit: 1023",
        "flag 2",
        "rotated 3 2",
        "mapped 1",
        "thread 70 says hello -0.852",
    ]
    assert (result.returncode, result.stderr) == (7, "")


def test_a_failed_assert(program):
    result = simulate("--gpu", "gfx1201", "--", program, "fail")
    assert "rotated 3 2" in result.stdout
    assert "Device-side assertion `threadIdx.x < limit' failed" in result.stderr
    assert "speak(int)" in result.stderr.partition("the kernel trapped")[2]
    assert result.returncode == KERNEL_BUG


def test_output_and_exit_code_pass_through():
    result = simulate("--", "sh", "-c", 'echo "$1"; echo err >&2; exit 3', "sh", "--check [a, b]")
    assert (result.stdout, result.stderr, result.returncode) == ("--check [a, b]\n", "err\n", 3)


def test_signals_pass_both_ways():
    command = [simulator.COMMAND, "sim", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM


def test_the_program_is_killed_with_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for the folder that it cannot remove
    command = [simulator.COMMAND, "sim", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        process.communicate(timeout=30)  # the pipe stays open while the program lives


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"target": "gfx803"}', '"target" is "gfx803"; expected one of gfx90a'),
        ('{"target": 942}', '"target" is 942; expected one of gfx90a'),
        ('{"target": "gfx90a", "known_as": "gfx942"}', "gfx90a cannot be known as gfx942"),
        ('{"target": "gfx942", "count": 0}', '"count" is 0; expected a whole number from 1'),
        ('{"target": "gfx942", "units": 4}', '"units" is unknown'),
        ("[]", "it holds a JSON array; expected an object"),
        pytest.param("[" * 5000, "expected 4096 bytes at most", id="long"),
        ('{"target": ', "parse error at line 1"),
    ],
)
def test_a_bad_config_is_refused(text, message, tmp_path):
    (tmp_path / "gpus.json").write_text(text)
    result = simulate("--config", tmp_path / "gpus.json", "--", "echo", "ran")
    assert message in result.stderr
    assert (result.returncode, result.stdout) == (1, "")


def test_a_missing_program_is_named():
    result = simulate("--", "no-such-program")
    assert "cannot run no-such-program: No such file" in result.stderr
    assert result.returncode == 1
