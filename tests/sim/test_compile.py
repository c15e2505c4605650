"""What `tilewright compile` writes serves a GPU that has no compiler."""

import subprocess

import simulator


def test_its_folder_is_a_kernel_cache(tmp_path, monkeypatch):
    out = tmp_path / "out"
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(out))
    rocm = simulator.rocm_without_compiler(tmp_path)

    def softmax():
        bench = [simulator.COMMAND, "bench", "softmax", 1, 4096, "--dtype=f16", "--device=hip"]
        return simulator.simulate("--", "env", f"ROCM_PATH={rocm}", *bench)

    refused = softmax()
    assert refused.returncode == 1
    assert "install hip-runtime-amd" in refused.stderr

    options = ["--target=gfx942:xnack-", "--op=softmax", "--dtype=f16"]
    report = subprocess.check_output([simulator.COMMAND, "compile", *options, out], text=True)
    _, *kernels, total = report.splitlines()
    assert total == f"{len(kernels)} kernels, of which 0 spill"
    stem = out / kernels[0].split()[-1]
    assert "TW_KERNEL(tw_softmax" in stem.with_suffix(".hip").read_text()
    assert "gfx942:xnack-" in stem.with_suffix(".s").read_text()
    assert stem.with_suffix(".hsaco").read_bytes().startswith(b"\x7fELF")

    served = softmax()
    assert served.returncode == 0, served.stderr
    assert " ok " in served.stdout


def test_a_missing_compiler_names_its_package(tmp_path):
    command = [simulator.COMMAND, "compile", "--target=gfx942", "--op=sample", tmp_path]
    nowhere = {"PATH": str(tmp_path), "ROCM_PATH": str(tmp_path)}
    result = subprocess.run(command, env=nowhere, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "clang-22 and lld-22" in result.stderr
