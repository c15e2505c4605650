"""Compiles kernels, and runs programs under `tilewright sim` with conda-forge's HIP runtime."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("TILEWRIGHT_BUILD", HERE.parents[1] / "build/develop")).absolute()
ROCM = Path(os.environ.get("TILEWRIGHT_TEST_ROCM", HERE.parents[1] / "build/rocm")).absolute()
COMMAND = BUILD / "cli/tilewright"
GPUS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
KERNEL_BUG = 86
FOLDER = None  # for what the tests compile


def missing_tools():
    needs = {
        f"the command {COMMAND}": COMMAND.exists(),
        f"conda-forge's HIP runtime in {ROCM}": (ROCM / "lib/libamdhip64.so").exists(),
        "clang-22 and lld-22": shutil.which("clang-22") and shutil.which("ld.lld-22"),
        "Triton": importlib.util.find_spec("triton"),
    }
    return ", ".join(name for name, is_there in needs.items() if not is_there)


def environment():
    return os.environ | {
        "ROCM_PATH": str(ROCM),
        # That runtime needs a newer C++ library than the system's.
        "LD_PRELOAD": str(ROCM / "lib/libstdc++.so.6"),
        "PYTHONPATH": os.pathsep.join([str(HERE), sys.path[0]]),
        "OPENBLAS_NUM_THREADS": "1",
    }


def simulate(*arguments, seconds=300):
    """Runs `tilewright sim`. It passes on the signal that ends it at the time limit."""
    command = ["timeout", str(seconds), COMMAND, "sim", *map(str, arguments)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)


def choosing(gpu):
    """The options for a GPU. HIP 6.3 is older than gfx950, and must take it for a gfx942."""
    if gpu != "gfx950":
        return ["--gpu", gpu]
    (FOLDER / "gfx950.json").write_text('{"target": "gfx950", "known_as": "gfx942"}')
    return ["--config", FOLDER / "gfx950.json"]


def rocm_without_compiler(folder):
    """Makes the folder a ROCM_PATH that has all but hipRTC."""
    (folder / "lib").mkdir()
    for library in (ROCM / "lib").iterdir():
        if "hiprtc" not in library.name:
            (folder / "lib" / library.name).symlink_to(library)
    return folder


def python(function, *arguments):
    """The command that calls a test module's function with these strings."""
    call = f"import sys, {function.__module__} as tests; tests.{function.__name__}(*sys.argv[1:])"
    return [sys.executable, "-c", call, *map(str, arguments)]


def check_on(gpu, function, *arguments):
    """Calls the function in a simulated process, where it must pass with no report."""
    result = simulate(*choosing(gpu), "--check", "--", *python(function, *arguments))
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return result.stdout


def clang(*arguments):
    subprocess.run(["clang-22", "-std=c++20", *map(str, arguments)], check=True, timeout=300)


@functools.cache
def code_object(source, gpu, *flags):
    source = HERE / "kernels" / source
    output = FOLDER / f"{source.stem}-{gpu}{''.join(flags)}.hsaco"
    only_device = ["--cuda-device-only", "--no-gpu-bundle-output", "-nogpulib", "-nogpuinc"]
    target = ["-x", "hip", f"--offload-arch={gpu}", *only_device, f"-I{HERE / 'kernels'}"]
    clang(*target, "-O2", "-ffp-contract=off", *flags, source, "-o", output)
    return output


def cuda_wrappers():
    resources = subprocess.check_output(["clang-22", "-print-resource-dir"], text=True)
    return Path(resources.strip(), "include/cuda_wrappers")
