"""The kernels of kernels/innocent.hip give the right results, and get no report."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hip
import simulator

ITEMS = np.arange(128)


def result_of(module, name, *arguments, items=128, dtype=np.int32):
    data = np.zeros(items, dtype)
    module.run(name, 1, items, data, *arguments)
    return data


def check_unused_loads(module, gpu):
    assert_array_equal(result_of(module, "guarded_load", 0), 0)
    assert_array_equal(result_of(module, "guarded_load", 1), 5)
    expected = np.where(ITEMS < 9, ITEMS + 3 * (ITEMS % 2) + 100 * (ITEMS > 4), -1)
    assert_array_equal(result_of(module, "selected_away", 9), expected)
    assert_array_equal(result_of(module, "unused_race"), 7 * (ITEMS == 0))
    assert_array_equal(result_of(module, "unwritten_half", dtype=np.uint16), 2 * ITEMS)
    if gpu.startswith("gfx9"):
        sums = result_of(module, "ragged_tile", items=64, dtype=np.float32)
        assert_array_equal(sums[:16], 4 * (ITEMS[:16] % 4))


def check_unusual_writes(module):
    out = np.zeros(128, np.int32)
    module.run("exchange", 1, 128, hip.allocate(512), out)
    assert_array_equal(out, 3)

    fine_grained = hip.create("hipExtMallocWithFlags", ctypes.c_size_t(512), 1)
    ctypes.memmove(fine_grained, ITEMS.astype(np.int32).tobytes(), 512)
    module.run("copy", 1, 128, fine_grained, out)
    assert_array_equal(out, ITEMS)


def check_all(code_object, gpu):
    module = hip.Module(code_object)
    check_unused_loads(module, gpu)
    check_unusual_writes(module)


def test_no_report(gpu):
    simulator.check_on(gpu, check_all, simulator.code_object("innocent.hip", gpu), gpu)


def test_no_report_in_unoptimised_code():
    code_object = simulator.code_object("innocent.hip", "gfx90a", "-O0")
    simulator.check_on("gfx90a", check_all, code_object, "gfx90a")


def run_long(code_object, name, rounds, expected):
    data = np.uint32([1, 0])
    hip.Module(code_object).run(name, 1, 1, data, int(rounds))
    assert data[1] == int(expected)


@pytest.mark.parametrize(
    ("name", "rounds", "expected"),
    [
        ("long_loop", 2_000_000, 2_000_000),
        ("long_rereading", 4_000_000, 4_000_000),
        ("long_after_polls", 8_000_000, 8_020_000),
    ],
)
def test_long_work_is_no_deadlock(name, rounds, expected):
    code_object = simulator.code_object("innocent.hip", "gfx942")
    command = simulator.python(run_long, code_object, name, rounds, expected)
    result = simulator.simulate("--patience", 0.1, "--", *command)
    assert (result.returncode, result.stderr) == (0, "")
