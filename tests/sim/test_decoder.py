import os
import re
import subprocess
from pathlib import Path

import pytest

import simulator

PROGRAMS = simulator.BUILD / "tests/sim"


def test_random_words_and_damaged_files_do_no_harm():
    command = [PROGRAMS / "sim_scramble", simulator.code_object("waves.hip", "gfx942")]
    counts = subprocess.check_output(command, text=True, timeout=120).split()
    assert len(counts) == 4
    assert min(map(int, counts)) > 100


def coverage():
    """{GPU: (simulated, total, the other mnemonics)}"""
    text = subprocess.check_output([PROGRAMS / "sim_coverage", "all"], text=True, timeout=120)
    rows = re.findall(r"(gfx\w+): (\d+) of (\d+)\n((?:  \w+\n)*)", text)
    return {gpu: (int(done), int(total), set(rest.split())) for gpu, done, total, rest in rows}


def test_the_manual_gives_the_coverage():
    manual = (simulator.HERE.parents[1] / "docs/simulator.md").read_text()
    rows = [
        f"| {gpu} | {done:,} of {total:,} | {done / total:.0%} |"
        for gpu, (done, total, _) in coverage().items()
    ]
    assert len(rows) == len(simulator.GPUS)
    assert "\n".join(rows) in manual


def test_all_that_rocblas_and_rocrand_use_is_simulated():
    if "TILEWRIGHT_TEST_DATA" not in os.environ:
        pytest.skip("needs TILEWRIGHT_TEST_DATA, with amd/opcodes_*.txt")
    lists = list(Path(os.environ["TILEWRIGHT_TEST_DATA"], "amd").glob("opcodes_*.txt"))
    assert lists
    for path in lists:
        missing = coverage()[re.search(r"gfx\d+", path.name)[0]][2]
        padding = {"s_code_end", "v_illegal"}
        assert missing & set(path.read_text().split()) <= padding
