"""The syntax tree, which the library exposes only as a serialized `cel.expr.ParsedExpr`.

Reading these few messages here spares a dependency on protobuf and on CEL's generated code.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from typing import NamedTuple

_TYPE_URL = b"type.googleapis.com/cel.expr.ParsedExpr"
_VARINT, _FIXED64, _BYTES = 0, 1, 2


class Kind(IntEnum):
    """The field of `Expr` that holds each. A map's entry is a message of its own."""

    ENTRY = 0
    CONSTANT = 3
    IDENT = 4
    SELECT = 5
    CALL = 6
    LIST = 7
    MAP = 8
    LOOP = 9


_CHILD_FIELDS = {
    Kind.ENTRY: (3, 4),
    Kind.SELECT: (1,),
    Kind.CALL: (1, 3),
    Kind.LIST: (1,),
    Kind.MAP: (2,),
    Kind.LOOP: (2, 4, 5, 6, 7),  # range, initial value, condition, step, result
}


class Expr(NamedTuple):
    kind: Kind
    scalars: dict[int, int | bytes]
    children: tuple[tuple[int, "Expr"], ...] = ()
    """Each with the number of its field."""

    def text(self, field: int) -> str:
        value = self.scalars.get(field)
        return value.decode() if isinstance(value, bytes) else ""

    @property
    def name(self) -> str:
        """Of a variable, a selected field, a function, or a loop's accumulator."""
        return self.text({Kind.IDENT: 1, Kind.LOOP: 3}.get(self.kind, 2))

    @property
    def args(self) -> list["Expr"]:
        """A method's receiver comes first."""
        return [child for _, child in self.children]

    @property
    def string(self) -> str | None:
        return self.text(6) if self.kind is Kind.CONSTANT and 6 in self.scalars else None

    @property
    def integer(self) -> int | None:
        value = self.scalars.get(3)
        return value if self.kind is Kind.CONSTANT and isinstance(value, int) else None

    @property
    def is_method(self) -> bool:
        return self.kind is Kind.CALL and bool(self.children) and self.children[0][0] == 1

    @property
    def is_has(self) -> bool:
        return self.kind is Kind.SELECT and bool(self.scalars.get(3))

    @property
    def loop_variables(self) -> list[str]:
        return [name for name in (self.text(1), self.text(8)) if name]

    def with_args(self, args: list["Expr"]) -> "Expr":
        fields = (field for field, _ in self.children)
        return self._replace(children=tuple(zip(fields, args, strict=True)))


EMPTY_MAP = Expr(Kind.MAP, {})
TRUE = Expr(Kind.CONSTANT, {2: 1})


def string(text: str) -> Expr:
    return Expr(Kind.CONSTANT, {6: text.encode()})


def list_of(items: list[Expr]) -> Expr:
    return Expr(Kind.LIST, {}, tuple((1, item) for item in items))


def call(function: str, *args: Expr, on: Expr | None = None) -> Expr:
    receiver = () if on is None else ((1, on),)
    return Expr(Kind.CALL, {2: function.encode()}, (*receiver, *((3, arg) for arg in args)))


def ident(name: str) -> Expr:
    return Expr(Kind.IDENT, {1: name.encode()})


def bind(name: str, value: Expr, result: Expr) -> Expr:
    """What `cel.bind` expands to."""
    parts = (list_of([]), value, Expr(Kind.CONSTANT, {2: 0}), ident(name), result)
    children = tuple(zip(_CHILD_FIELDS[Kind.LOOP], parts, strict=True))
    return Expr(Kind.LOOP, {1: b"#unused", 3: name.encode()}, children)


def decode(serialized: bytes) -> Expr:
    return _decode_expr(_message(_message(serialized, 2), 2))


def encode(expr: Expr) -> bytes:
    return _field(1, _TYPE_URL) + _field(2, _field(2, _encode(expr, count(1))))


def _decode_expr(data: bytes) -> Expr:
    kind, body = next((n, value) for n, value in _fields(data) if isinstance(value, bytes))
    return _decode(Kind(kind), body)


def _decode(kind: Kind, data: bytes) -> Expr:
    scalars, children = {}, []
    for number, value in _fields(data):
        if isinstance(value, bytes) and number in _CHILD_FIELDS.get(kind, ()):
            child = _decode(Kind.ENTRY, value) if kind is Kind.MAP else _decode_expr(value)
            children.append((number, child))
        else:
            scalars[number] = value
    return Expr(kind, scalars, tuple(children))


def _encode(expr: Expr, ids: Iterator[int]) -> bytes:
    if expr.kind is Kind.CONSTANT and isinstance(double := expr.scalars.get(5), bytes):
        body = _varint(5 << 3 | _FIXED64) + double
    else:
        body = b"".join(_field(number, value) for number, value in expr.scalars.items())
    body += b"".join(_field(number, _encode(child, ids)) for number, child in expr.children)
    if expr.kind is Kind.ENTRY:
        return body + _field(1, next(ids))
    return _field(2, next(ids)) + _field(expr.kind, body)


def _message(data: bytes, field: int) -> bytes:
    return next(value for n, value in _fields(data) if n == field and isinstance(value, bytes))


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, at = (8, at) if tag & 7 == _FIXED64 else _read_varint(data, at)
        if tag & 7 == _VARINT:
            yield tag >> 3, value
        else:
            yield tag >> 3, data[at : at + value]
            at += value


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return _varint(number << 3 | _BYTES) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])
