"""Selectors that only compare attributes with strings, as one that picks a device by its UUID.

Such a selector cannot tell apart the strings that it does not name. So it is evaluated on a few
devices, where it would otherwise be on each.
"""

import re
from collections.abc import Sequence

import numpy as np

from maar.scheduler.cache.arrays import Ints
from maar.scheduler.devices.cel.selector import DeviceFacts

_STRING = r"""(?:"[^"'\\\n]*"|'[^"'\\\n]*')"""
_OPERAND = rf"device\.(?:driver|attributes\[{_STRING}\]\.\w+)"
_LIST = rf"\[\s*{_STRING}(?:\s*,\s*{_STRING})*\s*\]"
_COMPARISON = rf"{_OPERAND}(?:\s*[=!]=\s*{_STRING}|\s+in\s*{_LIST})"
_EQUALITIES = re.compile(rf"\s*{_COMPARISON}(?:\s*(?:&&|\|\|)\s*{_COMPARISON})*\s*")


def named_strings(expression: str) -> list[str] | None:
    """None if the selector does anything else."""
    if not _EQUALITIES.fullmatch(expression):
        return None
    return [each[1:-1] for each in re.findall(_STRING, expression)]


class Strings:
    """The string values of one attribute."""

    def __init__(self, codes: Ints, facts: Sequence[DeviceFacts]) -> None:
        """`codes` has each device's index into `facts`."""
        self._codes = codes
        self._holders: dict[object, list[int]] = {}
        known: dict[object, int] = {}
        blurred = []
        for code, (driver, attributes, _, _) in enumerate(facts):
            rest = [(name, each.type == "string" or each) for name, each in attributes.items()]
            blurred.append(known.setdefault((driver, *rest), len(facts) + len(known)))
            for each in attributes.values():
                self._holders.setdefault(each.value, []).append(code)
        self._blurred = np.array(blurred, np.int64)

    def codes(self, named: Sequence[str]) -> Ints:
        """Equal for devices that differ only in strings other than these."""
        codes = self._blurred.copy()
        kept = [code for each in named for code in self._holders.get(each, ())]
        codes[kept] = kept
        return codes[self._codes]
