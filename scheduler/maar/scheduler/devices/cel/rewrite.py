"""Turns Kubernetes' dialect into what cel-cpp runs, and notes which names it reads."""

from collections.abc import Mapping
from enum import Enum, auto

from maar.scheduler.devices.cel.functions import FUNCTIONS
from maar.scheduler.devices.cel.regex import PATTERN_FUNCTIONS
from maar.scheduler.devices.cel.syntax import (
    EMPTY_MAP,
    TRUE,
    Expr,
    Kind,
    bind,
    call,
    ident,
    list_of,
    string,
)

DISPATCH = "maar_call"
"""`DISPATCH(name, [arguments])` runs one of `FUNCTIONS`."""

_NAMESPACES = frozenset(["format", "ip", "lists", "optional", "sets", "strings"])
_OPTIONAL_RESULT = frozenset(["format.named", "validate"])
_ADDRESSES = frozenset(["ip", "cidr", "masked"])


class _Part(Enum):
    """The parts of a device that hold many names."""

    DEVICE = auto()
    DOMAINS = auto()  # device.attributes
    NAMES = auto()  # device.attributes[domain]


_Scope = Mapping[str, _Part | None]
_Visited = tuple[Expr, _Part | None]


def rewrite(expr: Expr) -> tuple[Expr, frozenset[str] | None]:
    """The names are None unless every use of a device's maps is a look-up of a literal name."""
    rewriter = _Rewriter()
    result = rewriter.value(expr, {"device": _Part.DEVICE})
    return result, None if rewriter.reads_all else frozenset(rewriter.reads)


class _Rewriter:
    def __init__(self) -> None:
        self.reads: set[str] = set()
        self.reads_all = False

    def value(self, expr: Expr, scope: _Scope) -> Expr:
        """For an expression whose whole value is used."""
        result, part = self._visit(expr, scope)
        self.reads_all |= part is not None
        return result

    def _visit(self, expr: Expr, scope: _Scope) -> _Visited:
        match expr.kind:
            case Kind.IDENT if expr.name == ".device":
                return expr, _Part.DEVICE
            case Kind.IDENT:
                return expr, scope.get(expr.name)
            case Kind.SELECT:
                return self._lookup(expr, string(expr.name), scope)
            case Kind.CALL if expr.name in ("_[_]", "_[?_]", "_?._"):
                return self._lookup(expr, self.value(expr.args[1], scope), scope)
            case Kind.CALL:
                return self._call(expr, scope)
            case Kind.LOOP:
                return self._loop(expr, scope)
        return expr.with_args([self.value(arg, scope) for arg in expr.args]), None

    def _lookup(self, expr: Expr, key: Expr, scope: _Scope) -> _Visited:
        operand, part = self._visit(expr.args[0], scope)
        result = expr.with_args([operand] if expr.kind is Kind.SELECT else [operand, key])
        is_optional = expr.name in ("_[?_]", "_?._")
        if part is _Part.DOMAINS:
            # Every domain is found, and an unknown one is empty. Only `in` and loops miss it.
            if expr.is_has:
                return TRUE, None
            names = call("orValue", EMPTY_MAP, on=call("_[?_]", operand, key))
            return call("optional.of", names) if is_optional else names, _Part.NAMES
        if part is _Part.NAMES:
            self._read(key)
        elif part is _Part.DEVICE and key.string not in ("driver", "allowMultipleAllocations"):
            if key.string in ("attributes", "capacity") and not (is_optional or expr.is_has):
                return result, _Part.DOMAINS
            self.reads_all = True
        return result, None

    def _read(self, key: Expr) -> None:
        if key.string is None:
            self.reads_all = True
        else:
            self.reads.add(key.string)

    def _call(self, expr: Expr, scope: _Scope) -> _Visited:
        if expr.is_method:
            receiver, *rest = expr.args
            if receiver.kind is Kind.IDENT and receiver.name in _NAMESPACES - scope.keys():
                expr = call(f"{receiver.name}.{expr.name}", *rest)
        visited = [self._visit(arg, scope) for arg in expr.args]
        args, parts = [arg for arg, _ in visited], [part for _, part in visited]
        if expr.name == "@in" and parts == [None, _Part.NAMES]:
            self._read(args[0])
        elif expr.name in ("orValue", "value", "dyn") and parts[:1] == [_Part.NAMES]:
            self.reads_all |= any(parts[1:])
            return expr.with_args(args), _Part.NAMES
        else:
            self.reads_all |= any(parts)
        if expr.name in PATTERN_FUNCTIONS and len(args) > 1 and args[1].string is None:
            args[1] = _dispatch("@pattern", [args[1]])
        if not _needs_python(expr):
            return expr.with_args(args), None
        result = _dispatch(expr.name, args)
        if expr.name in _OPTIONAL_RESULT:
            result = call("optional.ofNonZeroValue", result)
        return result, None

    def _loop(self, expr: Expr, scope: _Scope) -> _Visited:
        source, initial, condition, step, result = expr.args
        start, part = self._visit(initial, scope)
        # `cel.bind` is a loop over nothing, whose accumulator is the variable.
        is_binding = source.kind is Kind.LIST and not source.args
        self.reads_all |= part is not None and not is_binding
        inner = {**scope, **dict.fromkeys([*expr.loop_variables, expr.name])}
        end, result_part = self._visit(result, {**scope, expr.name: part})
        body = [self.value(condition, inner), self.value(step, inner)]
        return expr.with_args([self.value(source, scope), start, *body, end]), result_part


def _dispatch(name: str, args: list[Expr]) -> Expr:
    """The library crashes on handing Python an optional or malformed UTF-8, at any depth.

    Formatting the arguments as text first turns both into an ordinary error.
    """
    values = ident("@arguments")
    text = call("string", call("bytes", call("format", list_of([values]), on=string("%s"))))
    is_safe = call("_!=_", text, string(""))
    guarded = call("_?_:_", is_safe, call(DISPATCH, string(name), values), TRUE)
    return bind(values.name, list_of(args), guarded)


def _needs_python(expr: Expr) -> bool:
    first = expr.args[0] if expr.args else TRUE
    if expr.name == "_==_":
        # Only an attribute can be a version where the API server's type check cannot see it.
        is_attribute = first.kind is Kind.SELECT or first.name in ("_[_]", "orValue")
        return is_attribute and not any(map(_may_be_optional, expr.args))
    if expr.name == "string":
        return first.kind is Kind.CALL and first.name in _ADDRESSES
    return expr.name in FUNCTIONS


def _may_be_optional(expr: Expr) -> bool:
    """The library cannot pass an optional to Python."""
    if expr.kind is Kind.CALL and expr.name in ("orValue", "value"):
        return False
    if expr.kind is Kind.CALL and expr.name in ("_[?_]", "_?._"):
        return True
    is_namespace = expr.kind is Kind.IDENT and expr.name == "optional"
    return is_namespace or any(map(_may_be_optional, expr.args[:1]))
