"""Text that is safe for a terminal, in columns. It imports nothing slow."""

import re
import time
from collections.abc import Iterable, Sequence

from maar.api.kinds import Object
from maar.api.times import parse_time

NONE = "<none>"
_AGE_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60))
# Colours, cursor moves and titles. Any other escape loses its control character, and so its effect.
_ESCAPES = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b]{0,512}(?:\x07|\x1b\\))"


def printable(text: object) -> str:
    """One line with no terminal escapes, since tenants write names and messages."""
    line = str(text)
    return line if line.isprintable() else "".join(c if c.isprintable() else " " for c in line)


def log_lines(text: str) -> list[str]:
    """Keeps tabs. A carriage return starts a new line, so that it hides nothing."""
    lines = re.sub(_ESCAPES, "", text).replace("\r\n", "\n").strip("\r").replace("\r", "\n")
    return ["\t".join(map(printable, line.split("\t"))) for line in lines.split("\n")]


def aligned(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def table(rows: Sequence[Object], *, headers: bool = True) -> list[str]:
    """Each row maps the same headings to its cells."""
    lines = aligned([list(rows[0]), *(list(row.values()) for row in rows)])
    return lines if headers else lines[1:]


def section(title: str, rows: Sequence[Object]) -> list[str]:
    if not rows:
        return ["", f"{title}: {NONE}"]
    return ["", f"{title}:", *(f"  {line}" for line in table(rows))]


def age(timestamp: str | None) -> str:
    """In the largest unit of which two have passed: `90s`, `5m`, `47h`."""
    if not timestamp:
        return NONE
    whole = max(int(time.time() - parse_time(timestamp)), 0)
    for unit, size in _AGE_UNITS:
        if whole >= 2 * size:
            return f"{whole // size}{unit}"
    return f"{whole}s"


def span(seconds: float) -> str:
    """In two units, for a time that somebody plans by: `45s`, `2h59m`, `3d4h`."""
    minutes, rest = divmod(max(int(seconds), 0), 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "m"), (rest, "s")]
    first = next((index for index, (count, _) in enumerate(parts) if count), len(parts))
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count) or "0s"


def pairs(values: Object | None) -> str:
    return ",".join(f"{name}={value}" for name, value in sorted((values or {}).items())) or NONE
