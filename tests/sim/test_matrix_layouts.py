"""Every matrix instruction, against the layouts from AMD's matrix instruction calculator."""

import os
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hip
import simulator

TABLES = [
    ("gfx90a", "cdna2", 64),
    ("gfx942", "cdna3", 64),
    ("gfx1100", "rdna3_w32", 32),
    ("gfx1100", "rdna3_w64", 64),
    ("gfx1201", "rdna4_w32", 32),
    ("gfx1201", "rdna4_w64", 64),
]
KERNEL = """KERNEL {name}_kernel(Vector<u32, 32>* io) {{
  asm("{name} {d}, {a}, {b}, {c}" : "+{{v[64:95]}}"(io[128 + THREAD])
      : "{{v[0:31]}}"(io[THREAD]), "{{v[32:63]}}"(io[64 + THREAD]), "{{v96}}"(io[192 + THREAD].x));
}}
"""


def read_layouts(path):
    """{instruction: {matrix: [(lane, register, first bit, block, row, column), ...]}}"""
    layouts = {}
    for name, matrix, table in re.findall(
        r"# (\w+) matrix ([ABDK])\n([^#]*)", Path(path).read_text()
    ):
        header, *lines = (line.split(",") for line in table.strip().split("\n"))
        places = layouts.setdefault(name, {}).setdefault(matrix, [])
        for lane, *cells in lines:
            for column, cell in zip(header[1:], cells, strict=False):
                register = int(re.match(r"v(?:\[\d+:)?(\d+)", column)[1])
                bit = int(found[1]) if (found := re.search(r"\.\[\d+:(\d+)", column)) else 0
                for i, j, block in re.findall(r"\[(\d+)\]\[(\d+)\](?:\.B(\d+))?", cell):
                    places.append((int(lane), register, bit, int(block or 0), int(i), int(j)))
    return layouts


def element_types(name, gpu):
    fnuz = "fnuz" if gpu == "gfx942" else ""
    types = {
        "f64": np.float64,
        "f32": np.float32,
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "fp8": getattr(ml_dtypes, f"float8_e4m3{fnuz or 'fn'}"),
        "bf8": getattr(ml_dtypes, f"float8_e5m2{fnuz}"),
        "i32": np.int32,
    }
    sums, *inputs = re.findall(r"f64|f32|b?f16|fp8|bf8|i32|iu?[48]", name)
    return [np.dtype(types.get(kind, np.uint8)) for kind in (inputs[0], inputs[-1], sums)]


def into_registers(matrix, places, dtype):
    registers = np.zeros((64, 33), np.uint32)
    bits = matrix.astype(dtype).view(f"u{dtype.itemsize}")
    for lane, register, first, *index in places:
        value = int(bits[tuple(index)]) << first
        registers[lane, register : register + 2] |= np.uint32([value & 0xFFFFFFFF, value >> 32])
    return registers[:, :32]


def make_sparse(random, a, name, layout, dtype):
    """Zeroes two of every four along K, and gives the registers of A and of its index."""
    kept = np.sort(random.random((*a.shape[:2], a.shape[2] // 4, 4)).argsort()[..., :2])
    fours = a.reshape(*kept.shape[:3], 4)
    pairs = np.take_along_axis(fours, kept, axis=3)
    fours[:] = 0
    np.put_along_axis(fours, kept, pairs, axis=3)

    def places(matrix, bits):
        return [
            (lane, register, first + k % 4 * bits, block, row, k // 4, k % 4)
            for lane, register, first, block, row, k in layout[matrix]
            if k % 4 < 2
        ]

    bits = min(8 * dtype.itemsize, 4 if "iu4" in name else 64)
    index = into_registers(kept, places("K", 2), np.dtype(np.uint8))
    return into_registers(pairs, places("A", bits), dtype), index


def multiply_all(code_object, table, gpu, lanes):
    module = hip.Module(code_object)
    random = np.random.default_rng(0)
    wrong = []
    for name, layout in read_layouts(table).items():
        places = [layout[matrix] for matrix in "ABD"]
        a, b, c = (random.integers(4, size=np.max(p, axis=0)[3:] + 1) for p in places)
        types = element_types(name, gpu)
        io = np.stack([*map(into_registers, (a, b, c), places, types), np.zeros((64, 32), "u4")])
        if "K" in layout:
            io[0], io[3] = make_sparse(random, a, name, layout, types[0])
        module.run(f"{name}_kernel", 1, int(lanes), io)
        if not np.array_equal(io[2], into_registers(a @ b + c, places[2], types[2])):
            wrong.append(name)
    assert not wrong, wrong


@pytest.mark.parametrize(("gpu", "table", "lanes"), TABLES)
def test_matrix_instructions(gpu, table, lanes):
    if "TILEWRIGHT_TEST_DATA" not in os.environ:
        pytest.skip("needs TILEWRIGHT_TEST_DATA, with amd/matrix_layouts")
    path = Path(os.environ["TILEWRIGHT_TEST_DATA"], f"amd/matrix_layouts/{table}.txt").absolute()
    kernels = ['#include "prelude.hip"\n']
    for name, layout in read_layouts(path).items():
        operands = {}
        for first, matrix in (0, "A"), (32, "B"), (64, "D"):
            last = first + max(place[1] for place in layout[matrix]) + ("f64" in name)
            operands[matrix.lower()] = f"v[{first}:{last}]"
        kernels.append(
            KERNEL.format(name=name, c="v96" if "K" in layout else operands["d"], **operands)
        )
    assert len(kernels) > 6
    source = simulator.FOLDER / f"{table}.hip"
    source.write_text("".join(kernels))
    code_object = simulator.code_object(source, gpu, *["-mwavefrontsize64"] * (lanes == 64))
    simulator.check_on(gpu, multiply_all, code_object, path, gpu, lanes)
