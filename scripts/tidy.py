"""Runs clang-tidy on a build's sources, in parallel, but for those unchanged since they passed."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CLANG_TIDY = os.environ.get("CLANG_TIDY", "clang-tidy-22")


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
    digest.update(output_of(CLANG_TIDY, "--dump-config", unit.source, "--").encode())
    rule = output_of(*unit.command, "-M", unit.source)
    for dependency in shlex.split(rule.replace("\\\n", " "))[1:]:
        digest.update(Path(dependency).read_bytes())
    return digest.hexdigest()


def check(unit: Unit, passed: Path) -> bool:
    stamp = passed / fingerprint(unit)
    if stamp.exists():
        return True
    compiler, *flags = unit.command
    # Clang borrows omp.h from the build's compiler.
    flags += ["-idirafter", output_of(compiler, "-print-file-name=include").strip()]
    command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *flags]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with a compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    arguments = parser.parse_args()

    build = arguments.build.resolve()
    units = [
        unit
        for unit in host_units(build)
        if any(unit.source.is_relative_to(path.resolve()) for path in arguments.paths)
    ]
    if not units:
        parser.error("the build compiles none of these paths")
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(lambda unit: check(unit, passed), units)).count(False)
    print(f"clang-tidy: {failures} of {len(units)} files have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
