"""Prints docs/api.md: every public function, from the headers and the Python package.

PYTHONPATH=build/develop/python python scripts/api_reference.py > docs/api.md
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import tilewright
import tilewright.dist
import tilewright.torch

ROOT = Path(__file__).resolve().parent.parent

INTRODUCTION = """\
# API reference

Every public name. The headers, and Python's `help()`, give each one's shapes, types and rules.
`scripts/api_reference.py` writes this page.
"""


def first_sentence(text: str) -> str:
    paragraph = " ".join(text.split("\n\n")[0].split())
    return re.split(r"(?<=[a-z)\]]\.) (?=[A-Z])", paragraph)[0].replace("|", "\\|")


def c_rows() -> Iterator[str]:
    yield "## C\n\n| Header | About | Functions |\n|---|---|---|"
    for header in sorted((ROOT / "include/tilewright").glob("*.h")):
        text = header.read_text()
        about = first_sentence(text[2 : text.index("*/")].replace("\n *", " "))
        names = re.findall(r"^TW_API [^(;]*?(tw_\w+)\(", text, re.MULTILINE)
        link = f"[{header.name}](../include/tilewright/{header.name})"
        yield f"| {link} | {about} | {', '.join(f'`{name}`' for name in names)} |"


def python_rows(module: ModuleType) -> Iterator[str]:
    yield f"\n## `{module.__name__}`\n\n| Name | About |\n|---|---|"
    for name in sorted(module.__all__, key=str.lower):
        member = getattr(module, name)
        if module is not tilewright and member is getattr(tilewright, name, None):
            continue
        # nanobind puts a signature ahead of the text.
        text = re.sub(rf"\A{name}\(.*\n*", "", inspect.getdoc(member) or "")
        if inspect.isfunction(member):
            parameters = inspect.signature(member).parameters.values()
            required = [
                p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD
            ]
            name += f"({', '.join(required + ['...'] * (len(required) < len(parameters)))})"
        elif not inspect.isclass(member):
            name += "()"
        yield f"| `{name}` | {first_sentence(text)} |"


def page() -> str:
    modules = (tilewright, tilewright.torch, tilewright.dist)
    rows = [*c_rows(), *(row for module in modules for row in python_rows(module))]
    return "\n".join([INTRODUCTION, *rows, ""])


if __name__ == "__main__":
    print(page(), end="")
