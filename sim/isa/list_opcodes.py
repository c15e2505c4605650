"""Writes opcodes.inc: the number of every instruction on each target, as LLVM 22 decodes it.

Usage: python sim/isa/list_opcodes.py > sim/isa/opcodes.inc
"""

import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator

TARGETS = {"gfx90a": 9, "gfx942": 9, "gfx950": 9, "gfx1100": 11, "gfx1201": 12}

# An encoding's fixed bits, the position of its opcode, and the number of opcodes.
Encodings = dict[str, tuple[int, int, int]]
COMMON: Encodings = {
    "sop2": (0x80000000, 23, 96),
    "sopk": (0xB0000000, 23, 29),
    "sop1": (0xBE800000, 8, 256),
    "sopc": (0xBF000000, 16, 128),
    "sopp": (0xBF800000, 16, 128),
    "vop2": (0x00000000, 25, 62),
    "vop1": (0x7E000000, 9, 256),
    "vopc": (0x7C000000, 17, 256),
}
RDNA: Encodings = {
    "vop3": (0xD4000000, 16, 1024),
    "vop3p": (0xCC000000, 16, 128),
    "vopd": (0xCA000000, 17, 32),
    "ds": (0xD8000000, 18, 256),
}
BY_GENERATION: dict[int, Encodings] = {
    9: {
        "smem": (0xC0000000, 18, 256),
        "vop3": (0xD0000000, 16, 896),
        "vop3p": (0xD3800000, 16, 128),
        "ds": (0xD8000000, 17, 256),
        "flat": (0xDC000000, 18, 128),
        "scratch": (0xDC004000, 18, 128),
        "global": (0xDC008000, 18, 128),
        "buffer": (0xE0000000, 18, 128),
    },
    11: RDNA
    | {
        "smem": (0xF4000000, 18, 256),
        "flat": (0xDC000000, 18, 128),
        "scratch": (0xDC010000, 18, 128),
        "global": (0xDC020000, 18, 128),
        "buffer": (0xE0000000, 18, 256),
    },
    12: RDNA
    | {
        "smem": (0xF4000000, 13, 64),
        "flat": (0xEC000000, 14, 256),
        "scratch": (0xED000000, 14, 256),
        "global": (0xEE000000, 14, 256),
        "buffer": (0xC4000000, 14, 128),
    },
}


def operand_patterns(encoding: str) -> list[int]:
    """Operand bits to try: an instruction decodes only with operands that suit it."""
    if encoding in ("vop3", "vop3p"):
        sources = [0, 0x100, 0x20100, 0x4020100, 0x4020000, 0x20000]
        if encoding == "vop3":
            return [source << 32 for source in sources]
        return [s << 32 | high for s in sources for high in (0, 0x18000000_00004000)]
    if encoding in ("flat", "scratch", "global"):
        return [0, 0x7C, 0x7C << 48, 0x7C << 48 | 1 << 14, 0x7C | 1 << 52, 0x7F << 48]
    return {
        "vop1": [0, 0x100],
        "vopd": [1 << 56],
        "sop1": [0, 0x80],
        "ds": [0, 1 << 16],
        "smem": [0, 1 << 17],
        "buffer": [0, 1 << 14, 1 << 52],
    }.get(encoding, [0])


def mnemonics(target: str) -> Iterator[tuple[str, int, str]]:
    lines = []
    for encoding, (fixed, position, count) in (COMMON | BY_GENERATION[TARGETS[target]]).items():
        # One generation's operand bit may be part of another's opcode.
        opcode_bits = (1 << (count - 1).bit_length()) - 1 << position
        patterns = [bits for bits in operand_patterns(encoding) if not bits & opcode_bits]
        for opcode in range(count):
            for index, operands in enumerate(patterns):
                lines.append(f"{encoding}_{opcode}_{index}:")
                lines.append(f".quad {fixed | opcode << position | operands}, 0")
    with tempfile.NamedTemporaryFile() as file:
        assemble = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={target}", "-filetype=obj"]
        subprocess.run([*assemble, "-o", file.name], input="\n".join(lines).encode(), check=True)
        halves = ["--mattr=+real-true16"] if TARGETS[target] > 9 else []
        listing = subprocess.check_output(["llvm-objdump-22", "-dz", *halves, file.name], text=True)
    seen = set()
    for encoding, number, text in re.findall(r"<(\w+?)_(\d+)_\d+>:\n\t([a-z].*)", listing):
        if (encoding, number) not in seen:
            seen.add((encoding, number))
            name = text.split("::")[-1].split()[0]
            yield encoding, int(number), re.sub(r"_(e32|e64)$", "", name)


def main() -> None:
    table: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for target in TARGETS:
        for encoding, opcode, name in mnemonics(target):
            table[encoding, name][target] = opcode
    print(
        "// Written by list_opcodes.py from LLVM's disassembler (Apache-2.0 WITH LLVM-exception)."
    )
    print(f"// Encoding, mnemonic, and opcode on {', '.join(TARGETS)}; -1 for none.")
    for (encoding, name), opcodes in sorted(table.items()):
        numbers = ", ".join(str(opcodes.get(target, -1)) for target in TARGETS)
        print(f'{{Encoding::{encoding}, "{name}", {{{numbers}}}}},')


if __name__ == "__main__":
    main()
