"""Draws the README's table of speed-ups: python scripts/speed_plot.py > docs/speed.svg

Each figure is a dot, and a line joins those of one row.
"""

import math
import re
from html import escape
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"
TICKS = (0.7, 1, 1.5, 2, 3, 5)
LEFT, WIDTH, LINE = 520, 820, 24
FASTER, SLOWER = "#1a7f37", "#cf222e"


def read_rows() -> list[tuple[str, list[float]]]:
    section = README.read_text(encoding="utf-8").split("\n## Speed\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (.+) \| (.+) \| (\d.*) \|$", section, re.MULTILINE)
    return [
        (f"{work} / {peer}".replace("`", ""), [float(x) for x in re.findall(r"[\d.]+", figures)])
        for work, peer, figures in cells
    ]


def place(speed_up: float) -> int:
    return round(LEFT + 130 * math.log(speed_up / TICKS[0]))


def text(x: int, y: int, anchor: str, words: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(rows: list[tuple[str, list[float]]]) -> str:
    bottom = LINE * (len(rows) + 1)
    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    for tick in TICKS:
        colour = "black" if tick == 1 else "#ddd"
        shapes.append(f'<path d="M{place(tick)} 10V{bottom - 10}" stroke="{colour}"/>')
        shapes.append(text(place(tick), bottom + 6, "middle", f"{tick}x"))
    for number, (label, figures) in enumerate(rows, 1):
        y = LINE * number
        shapes.append(text(LEFT - 12, y + 4, "end", label))
        shapes.append(f'<path d="M{place(min(figures))} {y}H{place(max(figures))}" stroke="#888"/>')
        for figure in figures:
            colour = SLOWER if figure < 1 else FASTER
            shapes.append(f'<circle cx="{place(figure)}" cy="{y}" r="5" fill="{colour}"/>')
    size = f'width="{WIDTH}" height="{bottom + LINE}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw(read_rows()))
