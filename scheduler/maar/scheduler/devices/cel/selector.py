"""A DeviceClass's or a request's CEL selector."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from maar.scheduler.devices.cel.values import quantity, semver

_T = TypeVar("_T")

_MAX_MESSAGE = 160
_REWORDINGS = [
    (r"\b[A-Z_]{5,}: | \[[A-Z_]+\]$", ""),
    (r'^Key not found in map : "?(.*?)"?$', r"no such key: \1"),
    (r"^No matching overloads found ?:? ?", "unsupported function or argument types: "),
    (r"^<input>:(\S+): ", r"at \1: "),
    (r"^Unimplemented type: 17$", "an optional is used as a value: add .orValue(...)"),
]


class Attribute(NamedTuple):
    type: str
    """`int`, `bool`, `string` or `version`; with an `s`, the value is a tuple of them."""
    value: object
    """Hashable. A version is its text."""


class DeviceFacts(NamedTuple):
    driver: str
    attributes: Mapping[str, Attribute]
    """By `domain/name`."""
    capacity: Mapping[str, str]
    """By `domain/name`, as the quantity's text."""
    allows_multiple: bool


class SelectorError(Exception):
    """One short printable line, fit for a pod's condition."""


class Selector:
    reads: frozenset[str] | None
    """Names without their domain, or None if any may matter.

    Devices get the same answer if they agree in the attributes and capacities of these names,
    in `driver` and in `allows_multiple`.
    """

    def __init__(self, expression: str) -> None:
        """Never raises: an expression that does not compile raises from `matches`."""
        # Most clusters have no selector, and need not pay for the library's memory.
        from maar.scheduler.devices.cel.program import Program

        self._program: Program | None = None
        self._fault = ""
        try:
            self._program = Program(expression)
        except (ValueError, RuntimeError) as error:
            self._fault = _message(error)
        self.reads = self._program.reads if self._program else frozenset()
        self.work = self._program.work if self._program else 0
        """Of one evaluation, at most. A unit is about 10 ns."""

    def matches(self, device: DeviceFacts) -> bool:
        if self._program is None:
            raise SelectorError(self._fault)
        try:
            return self._program.evaluate(
                {
                    "driver": device.driver,
                    "allowMultipleAllocations": device.allows_multiple,
                    "attributes": self._by_domain(device.attributes, _attribute),
                    "capacity": self._by_domain(device.capacity, quantity),
                }
            )
        except (ValueError, RuntimeError) as error:
            raise SelectorError(_message(error)) from None

    def _by_domain(
        self, values: Mapping[str, _T], convert: Callable[[_T], object]
    ) -> dict[str, dict[str, object]]:
        reads = self.reads
        domains: dict[str, dict[str, object]] = {}
        for qualified, value in values.items():
            domain, _, name = qualified.partition("/")
            if reads is None or name in reads:
                domains.setdefault(domain, {})[name] = convert(value)
        return domains


def _attribute(attribute: Attribute) -> object:
    value: Any = attribute.value
    match attribute.type:
        case "int" | "bool" | "string":
            return value
        case "version":
            return semver(value)
        case "ints" | "bools" | "strings":
            return list(value)
        case "versions":
            return [semver(text) for text in value]
    raise ValueError(f"attributes of type {attribute.type!r} are not supported")


def _message(error: Exception) -> str:
    line = str(error).partition("\n")[0][: 4 * _MAX_MESSAGE]
    for pattern, replacement in _REWORDINGS:
        line = re.sub(pattern, replacement, line)
    line = "".join(char if char.isprintable() else "?" for char in line)
    return line if len(line) <= _MAX_MESSAGE else line[: _MAX_MESSAGE - 3] + "..."
