"""The annotation that tells a tenant, who cannot read nodes, which domains a gang spans."""

from collections.abc import Iterable, Sequence
from typing import Self

import msgspec

_MOST_NAMES = 3
_LONGEST_NAME = 128


class Span(msgspec.Struct, frozen=True):
    """A gang's domains in one tier."""

    tier: str
    count: int
    names: tuple[str, ...] = ()
    """The first few, from the one with the most pods."""

    @classmethod
    def of(cls, tier: str, names: Sequence[str]) -> Self:
        first = tuple(each[:_LONGEST_NAME] for each in names[:_MOST_NAMES])
        return cls(tier[:_LONGEST_NAME], len(names), first)


def encode_spans(spans: Iterable[Span]) -> str:
    """The widest tier comes first."""
    return msgspec.json.encode(list(spans)).decode()


def decode_spans(text: str) -> tuple[Span, ...]:
    """Empty if the text cannot be read."""
    try:
        return msgspec.json.decode(text, type=tuple[Span, ...])
    except msgspec.DecodeError:
        return ()
