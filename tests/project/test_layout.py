"""A folder includes only from those above it in the architecture page's table."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
INCLUDE_ROOTS = ["include", "kernels", "src"]


def folders():
    """Each folder's row in the table."""
    page = (ROOT / "docs/architecture.md").read_text()
    cells = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall("`(.*?)/`", cell)}


def includes(folder):
    """Pairs of a source and a folder under INCLUDE_ROOTS that it includes from."""
    for source in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cpp")]:
        for name in re.findall(r'^#include [<"](\w+)/', source.read_text(), re.MULTILINE):
            for root in INCLUDE_ROOTS:
                if (ROOT / root / name).is_dir():
                    yield str(source.relative_to(ROOT)), f"{root}/{name}"


def test_the_table_lists_every_folder_of_the_library():
    present = {f"{root}/{p.name}" for root in INCLUDE_ROOTS for p in (ROOT / root).glob("*/")}
    assert {name for name in present if (ROOT / name).is_dir()} <= set(folders())


def test_a_folder_uses_only_those_above_it():
    rows = folders()
    pairs = [(pair, rows[folder]) for folder in rows for pair in includes(folder)]
    assert len(pairs) > 500
    assert [pair for pair, row in pairs if rows[pair[1]] > row] == []


def test_the_simulator_stands_apart():
    assert {used for _, used in includes("sim")} <= {"kernels/common"}


def test_adapters_and_the_python_module_use_only_the_c_api():
    assert {used for name in ("python", "compat") for _, used in includes(name)} == {
        "include/tilewright"
    }
