"""gfx950's scaled conversions and matrix instructions, against ml_dtypes and NumPy."""

import itertools
import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.testing import assert_array_equal

import hip
import simulator

TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
SMALL = list(TYPES)[3:]
KERNEL = """#include "prelude.hip"
KERNEL one_of(Vector<u32, 32>* io, int which) {{
  asm("{code}" : "+{{v[64:95]}}"(io[128 + THREAD])
      : "s"(which), "{{v[0:31]}}"(io[THREAD]), "{{v[32:63]}}"(io[64 + THREAD]),
        "{{v96}}"(io[192 + THREAD].x), "{{v97}}"(io[192 + THREAD].y) : "scc");
}}
"""


def bits_of(kind):
    return ml_dtypes.finfo(TYPES[kind]).bits


def registers(first, bits):
    return f"v[{first}:{first + (bits - 1) // 32}]"


def pack(values, kind, first_bit=0):
    """Each lane's values in its 32 registers."""
    codes = values.astype(TYPES[kind], order="C").view(np.uint8).reshape(*values.shape, -1)
    bits = np.unpackbits(codes, axis=2, count=bits_of(kind), bitorder="little").reshape(64, -1)
    bits = np.pad(bits, [(0, 0), (first_bit, 1024 - first_bit - bits.shape[1])])
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint32)


def finite_values(kind):
    with np.errstate(invalid="ignore"):
        values = np.arange(2 ** bits_of(kind), dtype=np.uint8).view(TYPES[kind]).astype(float)
    return np.unique(values[np.isfinite(values)])


def build(name, instructions):
    """One kernel that runs the chosen instruction compiles much faster than a kernel for each."""
    code = "".join(
        rf"s_cmp_eq_u32 %1, {which}\n s_cbranch_scc0 1f\n {instruction}\n 1:\n"
        for which, instruction in enumerate(instructions)
    )
    source = simulator.FOLDER / f"{name}.hip"
    source.write_text(KERNEL.format(code=code))
    return simulator.code_object(source, "gfx950")


class Conversion:
    """Where an operand is less than a register, it takes the last byte or half."""

    def __init__(self, name):
        *words, self.to, self.source = name.split("_")
        self.name, self.is_stochastic = name, "sr" in words
        self.count = 2 if "pk" in words else 32 if "pk" in name else 1
        self.parts = 2 if self.source == "f32" and not self.is_stochastic else 1
        self.source_bits = self.count * bits_of(self.source) // self.parts
        self.result_bits = self.count * bits_of(self.to)

    def code(self):
        operands = [registers(first, self.source_bits) for first in (0, 32)[: self.parts]]
        operands += ["v97"] * self.is_stochastic + ["v96"]
        select = [self.source_bits < 32, self.source_bits == 8, self.result_bits == 8]
        select = [*select[: 3 if self.result_bits == 8 else len(operands)], self.result_bits < 32]
        modifier = f" op_sel:{[int(bit) for bit in select]}" if any(select) else ""
        return f"{self.name} {registers(64, self.result_bits)}, {', '.join(operands)}{modifier}"

    def case(self, random, scales, seeds):
        """The values that go in, and those that must come out."""
        if self.source in SMALL:
            values = random.choice(finite_values(self.source), (64, self.count))
            return values, values * scales
        steps = finite_values(self.to)
        steps = steps[steps > 0]
        index = random.integers(steps.size - 1, size=(64, self.count))
        low, high = steps[index], steps[index + 1]
        quarters = random.integers(4, size=index.shape)
        signs = random.choice([-1, 1], index.shape)
        values = low + (high - low) * quarters / 4
        if not self.is_stochastic:
            # With no infinity and no NaN, a format saturates.
            values[:2] *= 1 if bits_of(self.to) == 8 else 64
            return signs * values * scales, signs * values
        for element in range(self.count):
            goes_up = quarters[:, element] + (seeds >> 30) >= 4
            low[goes_up, element] = high[goes_up, element]
            seeds = seeds << 1 ^ (seeds >> 31) * 197
        return signs * values * scales, signs * low

    def check(self, module, which, random):
        io = random.integers(2**32, size=(4, 64, 32), dtype=np.uint32)
        is_widest = "bf8" in self.name and "_f16" in self.name
        scales = 2.0 ** random.integers(*(-2, 1) if is_widest else (-3, 4), size=(64, 1))
        io[3, :, :1] = np.float32(-1.5 * scales).view(np.uint32)  # only the exponent counts
        values, converted = self.case(random, scales, io[3, :, 1])
        for part in range(self.parts):
            io[part] = pack(values[:, part :: self.parts], self.source, -self.source_bits % 32)
        expected = pack(converted, self.to, -self.result_bits % 32)
        expected[:, 0] |= io[2, :, 0] & (2 ** (-self.result_bits % 32) - 1)
        module.run("one_of", 1, 64, io, which)
        words = (self.result_bits + 31) // 32
        assert_array_equal(io[2, :, :words], expected[:, :words], self.name)


def conversions():
    table = (simulator.HERE.parents[1] / "sim/isa/opcodes.inc").read_text()
    return [Conversion(name) for name in re.findall(r"v_cvt_scalef32_\w+", table)]


def convert_all(code_object):
    module, random = hip.Module(code_object), np.random.default_rng(0)
    for which, conversion in enumerate(conversions()):
        conversion.check(module, which, random)


def test_scaled_conversions():
    codes = [conversion.code() for conversion in conversions()]
    assert len(codes) == 49
    simulator.check_on("gfx950", convert_all, build("conversions", codes))


PRODUCTS = list(itertools.product([16, 32], SMALL, SMALL))


def product_code(size, a, b):
    sums = registers(64, size * size // 2)
    return (
        f"v_mfma_scale_f32_{size}x{size}x{2048 // size}_f8f6f4 {sums}, "
        f"{registers(0, 32 * bits_of(a))}, {registers(32, 32 * bits_of(b))}, {sums}, v96, v97 "
        f"op_sel:[1,0,0] op_sel_hi:[0,1,0] cbsz:{SMALL.index(a)} blgp:{SMALL.index(b)}"
    )


def by_lane(matrix, run):
    """Lanes take a row each, and groups of lanes take runs of K in turn."""
    size = len(matrix)
    return matrix.reshape(size, -1, 64 // size, run).transpose(2, 0, 1, 3).reshape(64, -1)


def multiply_all(code_object):
    module, random = hip.Module(code_object), np.random.default_rng(0)
    for which, (size, *kinds) in enumerate(PRODUCTS):
        io, scaled = np.zeros((4, 64, 32), np.uint32), []
        for side, kind in enumerate(kinds):
            matrix = random.choice([-6, -1.5, 0, 0.5, 1, 3], (size, 2048 // size))
            # Either side alone would overflow or vanish in f32.
            exponents = random.integers(3, size=(size, 64 // size)) + (125, -127)[side]
            io[side] = pack(by_lane(matrix, 16 if bits_of(kind) == 8 else 32), kind)
            io[3, :, side] = by_lane(exponents + 127, 1)[:, 0] << 8 * (side + 1)
            scaled.append(matrix * 2.0 ** exponents.repeat(32, axis=1))
        io[2] = np.float32(1).view(np.uint32)
        module.run("one_of", 1, 64, io, which)
        expected = by_lane((scaled[0] @ scaled[1].T + 1).T, 4)
        assert_array_equal(
            io[2, :, : size * size // 64].view(np.float32), expected, f"{size} {kinds}"
        )


def test_scaled_products():
    codes = itertools.starmap(product_code, PRODUCTS)
    simulator.check_on("gfx950", multiply_all, build("products", codes))


# Triton knows the layouts from the hardware, so it checks our reading of AMD's manual.
TRITON_FORMATS = {"fp8": "e4m3", "fp4": "e2m1"}


def run_triton(listing):
    random = np.random.default_rng(0)
    for path, threads, shared, kinds, is_packed_by_k in json.loads(Path(listing).read_text()):
        operands, scaled = [], []
        for kind in kinds:
            matrix = random.choice([-6, -1.5, 0, 0.5, 1, 3], (64, 128))
            exponents = random.integers(125, 129, size=(64, 4), dtype=np.uint8)
            codes = matrix.astype(TYPES[kind]).view(np.uint8)
            if kind == "fp4" and is_packed_by_k:
                codes = codes[:, ::2] | codes[:, 1::2] << 4
            elif kind == "fp4":
                codes = (codes[::2] | codes[1::2] << 4).T.copy()
            operands += [codes, exponents]
            scaled.append(matrix * 2.0 ** (exponents.repeat(32, axis=1) - 127.0))
        out = np.zeros((64, 64), np.float32)
        hip.Module(path).run(
            "scaled_matmul", 1, threads, *operands, out, *hip.NO_SCRATCH, shared=shared
        )
        assert_array_equal(out, scaled[0] @ scaled[1].T, path)


def test_tritons_scaled_matmul(monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(simulator.BUILD / "triton"))
    import triton_kernels

    kernels = []
    for size, kinds, is_packed_by_k in [(16, ["fp8", "fp4"], True), (32, ["fp4", "fp8"], False)]:
        path = simulator.FOLDER / f"scaled_matmul_{size}.hsaco"
        sizes = triton_kernels.build(
            triton_kernels.scaled_matmul,
            "gfx950",
            path,
            ["u8"] * 4 + ["fp32"],
            {"matrix_instr_nonkdim": size},
            A=TRITON_FORMATS[kinds[0]],
            B=TRITON_FORMATS[kinds[1]],
            BY_K=is_packed_by_k,
        )
        kernels.append([str(path), *sizes, kinds, is_packed_by_k])
    listing = simulator.FOLDER / "scaled_matmuls.json"
    listing.write_text(json.dumps(kernels))
    simulator.check_on("gfx950", run_triton, listing)
