"""Runs the fuzzers, a core each. What they learn and what they find stays in BUILD/fuzz."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import PARSERS


def is_clean(build, name, seconds):
    folder = build / "fuzz" / name
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(PARSERS[name]()):
        (folder / f"corpus/seed-{index}").write_bytes(seed)
    # The sanitizers make a parser tens of times as slow, and hold on to what it frees.
    limits = [f"-max_total_time={seconds}", "-timeout=30", "-rss_limit_mb=1024"]
    command = [build / "tests/fuzz/tilewright_fuzz", f"--{name}", *limits]
    command += [f"-artifact_prefix={folder}/", folder / "corpus"]
    environment = {"ASAN_OPTIONS": "quarantine_size_mb=32"} | dict(os.environ)
    # libFuzzer can hang as it reports that memory has run out.
    command = ["timeout", "--signal=KILL", str(seconds + 60), *command]
    with (folder / "log").open("w") as log:
        status = subprocess.run(command, stderr=log, env=environment, check=False).returncode
    last_line = (folder / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {last_line if status == 0 else f'a finding; see {folder}/log'}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARSERS, default=list(PARSERS))
    parser.add_argument("--seconds", type=int, default=600)
    options = parser.parse_args()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(
            lambda name: is_clean(options.build, name, options.seconds), options.only
        )
        sys.exit(0 if all(list(results)) else 1)


if __name__ == "__main__":
    main()
