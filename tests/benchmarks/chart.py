# ruff: noqa: RUF001
"""Draws docs/speed.svg from the first table in docs/performance.md."""

import math
import re

from tests.support.paths import ROOT

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/speed.svg"
_ROW = re.compile(r"^\| `(\w+)` \|.*\| ([\d.]+)× \|[^|]*\|$", re.MULTILINE)
_WIDTH, _EVEN, _DOUBLING, _LINE, _TOP = 640, 330, 90, 26, 44


def draw(page):
    rows = [(name, float(speed)) for name, speed in _ROW.findall(page)]
    bottom = _TOP + _LINE * len(rows)
    parts = [_text(12, 24, "Maar's speed, as a multiple of Kubernetes' own", 'font-weight="bold"')]
    for speed in (0.25, 0.5, 1, 2, 4, 8):
        x, colour = _x(speed), "#444" if speed == 1 else "#ddd"
        parts.append(f'<path d="M{x} {_TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x, bottom + 18, f"{speed:g}×", 'text-anchor="middle"'))
    for place, (name, speed) in enumerate(rows):
        y, x = _TOP + _LINE * place, _x(speed)
        colour = "#2b7bba" if speed >= 1 else "#d9822b"
        parts.append(f'<path d="M{_EVEN} {y}H{x}v18H{_EVEN}z" fill="{colour}"/>')
        parts.append(_text(12, y + 14, name))
        parts.append(_text(max(x, _EVEN) + 6, y + 14, f"{speed:.2f}×"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 30}"'
            ' font-family="sans-serif" font-size="13">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _x(speed):
    return round(_EVEN + _DOUBLING * math.log2(speed))


def _text(x, y, words, more=""):
    return f'<text x="{x}" y="{y}" {more}>{words}</text>'


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text("utf-8")), "utf-8")
