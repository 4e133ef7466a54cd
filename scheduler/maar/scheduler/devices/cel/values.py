"""Quantities and versions. The library has no opaque values, so each is `{tag: text}`.

The text is canonical, which makes CEL's own `==` and `in` compare them by value.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from maar.api.quantity import parse_quantity

Tagged: TypeAlias = dict[str, str]

QUANTITY = "@quantity"
VERSION = "@semver"
NANOS = 10**9
INT64 = range(-(2**63), 2**63)

_NUMBER = r"(0|[1-9][0-9]{0,19})"
_IDENTIFIERS = r"[0-9A-Za-z-]++(?:\.[0-9A-Za-z-]++)*+"
_VERSION = re.compile(
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_IDENTIFIERS}))?(?:\+{_IDENTIFIERS})?"
)


def tag_of(value: object) -> str | None:
    if isinstance(value, dict) and len(value) == 1:
        (key,) = value
        if isinstance(key, str) and key.startswith("@"):
            return key
    return None


def quantity(text: str) -> Tagged:
    return {QUANTITY: str(_nanos(text))}


@lru_cache(maxsize=1024)
def _nanos(text: str) -> int:
    """As Kubernetes parses: rounded away from zero, and a binary quantity capped."""
    if text != text.strip():
        raise ValueError(f"{text[:64]!r} is not a quantity: remove the spaces")
    value = parse_quantity(text)
    size = min(abs(value), Fraction(INT64[-1])) if text.endswith("i") else abs(value)
    return math.ceil(size * NANOS) * (-1 if value < 0 else 1)


def semver(text: str, normalize: bool = False) -> Tagged:
    if normalize:
        text = _normalized(text)
    precedence(text)
    return {VERSION: text.partition("+")[0]}


@lru_cache(maxsize=1024)
def precedence(text: str) -> tuple[int, int, int, bool, tuple[tuple[bool, int, str], ...]]:
    """A sort key: a release follows its pre-releases, in which numbers precede words."""
    if match := _VERSION.fullmatch(text):
        major, minor, patch, pre = match.groups("")
        words = pre.split(".") if pre else []
        numbers = [major, minor, patch, *filter(str.isdigit, words)]
        if all(re.fullmatch(_NUMBER, number) and int(number) < 2**64 for number in numbers):
            order = tuple((False, int(w), "") if w.isdigit() else (True, 0, w) for w in words)
            return int(major), int(minor), int(patch), not pre, order
    raise ValueError(f"{text[:64]!r} is not a semantic version: write it like 1.2.3")


def _normalized(text: str) -> str:
    """Without a `v` and leading zeros, and with a missing minor or patch as 0."""
    parts = text.removeprefix("v").split(".", 2)
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in parts]
    return ".".join(parts + ["0"] * (3 - len(parts)))
