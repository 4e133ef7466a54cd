"""Refuses an expression that could exhaust memory or time: cel-cpp has no cost limit.

The API server's estimate does not cover this. It prices `list + list` at 1, since Go joins
lists lazily, so a few bindings that each double a list pass it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from maar.scheduler.devices.cel.functions import FUNCTIONS
from maar.scheduler.devices.cel.regex import MAX_COMPUTED_SIZE, PATTERN_FUNCTIONS, compiled_size
from maar.scheduler.devices.cel.syntax import Expr, Kind

_MAX_SIZE = 1_000_000
_MAX_WORK = 20_000_000  # A unit is about 10 ns.
_MAX_ITERATIONS = 10_000  # The library stops here, counting all loops together.
_SMALL_RESULT = frozenset(
    """_==_ _!=_ _<_ _<=_ _>_ _>=_ _&&_ _||_ !_ @in @not_strictly_false size matches contains
    startsWith endsWith includes hasValue""".split()
)
_LOOKUPS = frozenset(["_[_]", "_[?_]", "_?._"])
_QUADRATIC = frozenset(["distinct", "intersects", "equivalent"])
_MULTIPLYING = frozenset(["replace", "join", "format"])


class _Size(NamedTuple):
    """Estimated: the items or characters of a value, and the size of the largest item."""

    items: int = 1
    each: int = 1

    @property
    def total(self) -> int:
        return self.items * self.each


def check_cost(expr: Expr) -> int:
    """Returns the estimated work of one evaluation."""
    estimate = _Estimate()
    estimate.size(expr, {}, 1)
    return estimate.work


class _Estimate:
    def __init__(self) -> None:
        self.work = 0

    def size(self, expr: Expr, scope: Mapping[str, _Size], repeats: int) -> _Size:
        if expr.kind is Kind.LOOP:
            size = self._loop(expr, scope, repeats)
        elif expr.kind is Kind.IDENT:
            size = scope.get(expr.name, _Size(4, 64))
        else:
            args = [self.size(arg, scope, repeats) for arg in expr.args]
            size = _result(expr, args)
            if expr.kind is Kind.CALL and expr.name not in _LOOKUPS:
                self.work += repeats * _call_work(expr, args, size)
        self.work += repeats * 10
        if size.total > _MAX_SIZE or self.work > _MAX_WORK:
            raise ValueError("the expression is too costly: use fewer loops or smaller values")
        return size

    def _loop(self, expr: Expr, scope: Mapping[str, _Size], repeats: int) -> _Size:
        source, initial, condition, step, result = expr.args
        over, start = self.size(source, scope, repeats), self.size(initial, scope, repeats)
        inner = {**scope, **dict.fromkeys(expr.loop_variables, _Size(over.each)), expr.name: start}
        turns = min(repeats * over.items, _MAX_ITERATIONS)
        self.size(condition, inner, turns)
        added = self.size(step, inner, turns)
        if over.items and initial.kind in (Kind.LIST, Kind.MAP):
            start = _Size(over.items, added.total)
        return self.size(result, {**scope, expr.name: start}, repeats)


def _call_work(expr: Expr, args: list[_Size], result: _Size) -> int:
    work = result.total + sum(arg.total for arg in args)
    if expr.name in _QUADRATIC or (expr.name == "contains" and len(args) == 3):  # sets.contains
        work += max((arg.total * arg.items for arg in args), default=0)
    if expr.name in FUNCTIONS:
        # Python converts the arguments, and a map that a loop builds grows with each turn.
        work += {"_==_": 300, "cel.@mapInsert": 20_000}.get(expr.name, 2000) + 10 * work
    if expr.name in PATTERN_FUNCTIONS and len(args) > 1:
        pattern = expr.args[1].string
        size = MAX_COMPUTED_SIZE if pattern is None else compiled_size(pattern)
        work += size * (30 + args[0].total // 8)
    return work


def _result(expr: Expr, args: list[_Size]) -> _Size:
    if expr.kind is Kind.CONSTANT:
        return _Size(max(len(v) if isinstance(v, bytes) else 1 for v in expr.scalars.values()) or 1)
    if expr.kind in (Kind.LIST, Kind.MAP, Kind.ENTRY):
        return _Size(len(args), max((arg.total for arg in args), default=1) or 1)
    if not args or (expr.kind is Kind.CALL and expr.name in _SMALL_RESULT):
        return _Size()
    if expr.kind is Kind.SELECT or expr.name in _LOOKUPS:
        return _Size(max(args[0].each, 64))
    if expr.name == "range":
        if (length := expr.args[-1].integer) is None:
            raise ValueError("lists.range is supported only with a literal length")
        return _Size(length)
    if expr.name in _MULTIPLYING:
        return _Size((args[0].total + 1) * (1 + sum(arg.total for arg in args[1:])))
    items = sum(arg.items for arg in args)
    # Quoting and escaping lengthen a text.
    return _Size(items * (2 if expr.name == "quote" else 1), max(arg.each for arg in args))
