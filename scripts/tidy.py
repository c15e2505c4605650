"""Runs clang-tidy on a build's sources and on the device headers, in parallel.

A source is skipped if it has passed before with the same text, headers, flags and checks.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")
CONFIG = ROOT / ".clang-tidy"
KERNELS = ROOT / "kernels"

DEVICE_FLAGS = [
    *("-std=c++20", "-Wall", "-Wextra", "-Wshadow", f"-I{KERNELS}"),
    *("--offload-device-only", "-nogpuinc", "-nogpulib"),
]
NVRTC_FLAGS = ["-xcuda", "-Wno-unknown-cuda-version", f"-include{ROOT}/scripts/nvrtc_names.h"]
# For each target, its folders of kernels/ and its own flags.
DEVICES = {
    "sm_90a": (["common", "portable", "hopper"], NVRTC_FLAGS),
    "gfx942": (["common", "portable"], ["-xhip"]),
    "gfx1100": (["common", "portable"], ["-xhip"]),
}


@dataclass(frozen=True)
class Unit:
    """A source file, and the command that compiles it, less its input and output."""

    source: Path
    command: tuple[str, ...]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def host_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        is_ours = source.is_relative_to(ROOT) and not source.is_relative_to(build)
        if is_ours and "site-packages" not in source.parts:
            command = shlex.split(entry["command"])
            units.append(Unit(source, tuple(command[: command.index("-o")])))
    return units


def fingerprint(unit: Unit) -> str:
    """A hash of all that the unit's findings depend on."""
    digest = hashlib.sha256(repr(unit).encode())
    digest.update(output_of(CLANG_TIDY, "--version").encode())
    digest.update(CONFIG.read_bytes())
    rule = output_of(*unit.command, "-M", unit.source)
    for dependency in shlex.split(rule.replace("\\\n", " "))[1:]:
        digest.update(Path(dependency).read_bytes())
    return digest.hexdigest()


def run_tidy(source: Path, flags: Sequence[str]) -> bool:
    command = [CLANG_TIDY, "--quiet", f"--config-file={CONFIG}", str(source), "--", *flags]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def check_host(unit: Unit, scratch: Path) -> bool:
    stamp = scratch / fingerprint(unit)
    if stamp.exists():
        return True
    compiler, *flags = unit.command
    # Clang borrows omp.h from the build's compiler.
    flags += ["-idirafter", output_of(compiler, "-print-file-name=include").strip()]
    if not run_tidy(unit.source, flags):
        return False
    stamp.touch()
    return True


def check_device(target: str, scratch: Path) -> bool:
    """Checks the device headers that a GPU can use, through a file that includes them all."""
    folders, flags = DEVICES[target]
    headers = sorted(header for folder in folders for header in (KERNELS / folder).rglob("*.h"))
    source = scratch / f"{target}.cpp"
    source.write_text("".join(f'#include "{header}"\n' for header in headers))
    return run_tidy(source, [*DEVICE_FLAGS, f"--offload-arch={target}", *flags])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with a compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    arguments = parser.parse_args()

    def is_wanted(path: Path) -> bool:
        return any(path.is_relative_to(wanted.resolve()) for wanted in arguments.paths)

    build = arguments.build.resolve()
    scratch = build / "tidy"
    scratch.mkdir(exist_ok=True)
    units = [unit for unit in host_units(build) if is_wanted(unit.source)]
    checks = [partial(check_host, unit, scratch) for unit in units]
    if is_wanted(KERNELS):
        checks += [partial(check_device, target, scratch) for target in DEVICES]
    if not checks:
        parser.error("the build compiles none of these paths")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda check: check(), checks)).count(False)
    print(f"clang-tidy: {failures} of {len(checks)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
