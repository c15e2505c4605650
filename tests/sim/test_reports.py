"""Planted bugs are found, and --stats and --trace say what a kernel did."""

import re
import struct

import numpy as np
import pytest

import hip
import simulator
from simulator import KERNEL_BUG, python, simulate


def planted_bugs():
    """(kind, kernel, line) for each comment in kernels/bugs.hip."""
    bugs = set()
    for number, line in enumerate((simulator.HERE / "kernels/bugs.hip").read_text().split("\n"), 1):
        if found := re.match(r"KERNEL (\w+)", line):
            kernel = found[1]
        if found := re.search(r";  // (.*)", line):
            bugs.add((found[1], kernel, str(number)))
    return bugs


def launch(code_object, *kernels):
    module = hip.Module(code_object)
    for kernel in kernels:
        is_fresh = kernel.startswith(("freed", "unwritten"))
        data = hip.allocate(512) if is_fresh else np.ones(128, np.int32)
        if kernel == "freed":
            hip.call("hipFree", data)
        module.run(kernel, 1, 128, data)


def launching(*kernels, gpu="gfx942"):
    code_object = simulator.code_object("bugs.hip", gpu, "-gline-tables-only")
    return [*simulator.choosing(gpu), "--", *python(launch, code_object, *kernels)]


def test_each_planted_bug_is_found_where_it_is(gpu):
    bugs = planted_bugs()
    result = simulate("--check", *launching(*sorted(bug[1] for bug in bugs), "strided", gpu=gpu))
    report = (
        r"sim: ([^:\n]*): .*\n  kernel +(\w+)\n  work-item +\(\d+, 0, 0\) .*\n"
        r"  instruction +0x\w+: \w+.*\n  source .*bugs.hip:(\d+)"
    )
    assert set(re.findall(report, result.stderr)) == bugs, result.stderr
    assert f"{len(bugs)} reports" in result.stderr
    assert "write of 4 bytes at offset 512 of an allocation of 512 bytes" in result.stderr
    assert "(127, 0, 0) of work-group (0, 0, 0)" in result.stderr
    for use in "is stored", "decides a branch", "decides an address":
        assert re.search(rf"the value {use}\n(.*\n){{4}}  used by +0x", result.stderr)
    assert result.returncode == KERNEL_BUG


def test_hardware_hides_those_bugs():
    result = simulate(*launching(*(bug[1] for bug in planted_bugs() if bug[1] != "freed")))
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("wild_pointer", "write of 4 bytes at 0x40, which is in no allocation"),
        ("unknown_instruction", "unknown instruction ffffffff"),
        ("unsimulated_instruction", "v_cubeid_f32 is not simulated"),
        ("output_multiplier", "an output multiplier is not simulated in IEEE mode"),
        ("deadlock", "deadlock: for 0.5 s"),
        ("counting_deadlock", "deadlock: for 0.5 s"),
        ("backing_off_deadlock", "deadlock: for 0.5 s"),
        ("deep_recursion", "stack overflow: write of 4 bytes"),
    ],
)
def test_stops_name_the_kernel_and_the_address(kernel, message):
    result = simulate("--patience", 0.5, *launching(kernel))
    assert re.search(rf"{message}.*\n  kernel +{kernel}\n.*\n  instruction +0x", result.stderr)
    assert result.returncode == KERNEL_BUG


def test_a_hip_too_old_for_the_gpu_is_named():
    result = simulate("--gpu", "gfx950", *launching("strided")[2:])
    assert "HIP 6.3 is older than gfx950" in result.stderr
    assert result.returncode == 1


def test_a_constant_that_chips_read_differently_stops():
    result = simulate(*launching("bf16_constant", gpu="gfx1100"))
    assert "v_dot2_f32_bf16 with an inline floating-point constant is not" in result.stderr
    assert result.returncode == KERNEL_BUG


def test_a_damaged_code_object_stops(tmp_path):
    image = bytearray(
        simulator.code_object("bugs.hip", "gfx942", "-gline-tables-only").read_bytes()
    )
    second_segments_file_size = 64 + 56 + 32
    struct.pack_into("<Q", image, second_segments_file_size, 1 << 30)
    (tmp_path / "damaged").write_bytes(image)
    result = simulate("--", *python(launch, tmp_path / "damaged", "strided"))
    assert "a code object cannot be loaded: its segment for address 0x0" in result.stderr
    assert result.returncode == KERNEL_BUG


def test_a_report_in_a_child_reaches_the_exit_code():
    *options, _, program, flag, code, path, kernel = launching("overrun")
    hiding = ["sh", "-c", '"$@" 2>/dev/null; exit 0', "sh", program, flag, code, path, kernel]
    result = simulate("--check", *options, "--", *hiding)
    assert "1 report; the first: out of bounds" in result.stderr
    assert result.returncode == KERNEL_BUG


def test_statistics_and_trace():
    result = simulate(
        "--stats", "--trace", "strid", "--trace-wave", 1, *launching(*["strided"] * 2)
    )
    assert result.returncode == 0
    trace = re.findall(r"^0x\w+: (\w+)", result.stderr, re.MULTILINE)
    assert trace.count("s_endpgm") == 1
    assert " ".join(f"{2 * lane % 128:08x}" for lane in range(64, 128)) in result.stderr
    statistics = result.stderr.partition("statistics of strided\n")[2].split("\n")[:5]
    assert sum(map(int, re.findall(r"\d+", statistics.pop(1)))) == 4 * len(trace)
    assert [" ".join(line.split()) for line in statistics] == [
        "launches 2, with 4 waves in all",
        "memory bytes 32 read, 1024 written",
        "LDS bytes 1024 read, 2048 written",
        "bank conflicts 8",
    ]
