"""The functions that Kubernetes adds to CEL. They raise ValueError for a CEL error."""

import re
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address, ip_interface
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qs, urlsplit

from maar.scheduler.devices.cel import network
from maar.scheduler.devices.cel.network import CIDR, IP, URL
from maar.scheduler.devices.cel.regex import checked, find_all
from maar.scheduler.devices.cel.values import (
    INT64,
    NANOS,
    QUANTITY,
    VERSION,
    precedence,
    quantity,
    semver,
    tag_of,
)

_FORMAT = "@format"
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_HEX = "[0-9a-fA-F]"
_FORMATS = {
    "dns1123Label": (_LABEL, 63),
    "dns1123Subdomain": (_SUBDOMAIN, 253),
    "dns1035Label": (rf"(?=[a-z]){_LABEL}", 63),
    "dns1123LabelPrefix": (rf"{_LABEL}-*", 63),
    "dns1123SubdomainPrefix": (rf"{_SUBDOMAIN}-*", 253),
    "dns1035LabelPrefix": (rf"(?=[a-z]){_LABEL}-*", 63),
    "qualifiedName": (rf"(?:(?=.{{1,253}}/){_SUBDOMAIN}/)?{_NAME}", 317),
    "labelValue": (rf"(?:{_NAME})?", 63),
    "uuid": (rf"{_HEX}{{8}}(?:-?{_HEX}{{4}}){{3}}-?{_HEX}{{12}}", 36),
}
_PARSERS: dict[str, Callable[[str], Any]] = {
    QUANTITY: int,
    VERSION: precedence,
    URL: urlsplit,
    IP: ip_address,
    CIDR: ip_interface,
    _FORMAT: str,
}


def dispatch(name: str, args: list[Any]) -> Any:
    """Runs the overload for the arguments' types, with tagged values parsed."""
    overloads = FUNCTIONS[name]
    if "*" in overloads:
        return overloads["*"](*args)
    tags = [tag_of(arg) for arg in args]
    types = [tag[1:] if tag else type(arg).__name__ for tag, arg in zip(tags, args, strict=True)]
    if "list *" in overloads and len(args) == 2 and types[0] == "list":
        return overloads["list *"](*args)
    if (overload := overloads.get(" ".join(types))) is None:
        raise ValueError(f"no such overload: {name}({', '.join(types)})")
    result = overload(*(_PARSERS[t](a[t]) if t else a for t, a in zip(tags, args, strict=True)))
    if isinstance(result, int) and not INT64[0] <= result <= INT64[-1]:
        raise ValueError(f"{name}: integer overflow")
    return result


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_same, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_same(left[key], right[key]) for key in left)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _equal(left: Any, right: Any) -> bool:
    if (tag := tag_of(left)) and right is not None and tag_of(right) != tag:
        raise ValueError(f"no such overload: a {tag[1:]} compares only with {tag[1:]}('...')")
    return _same(left, right)


def _includes(values: Any, wanted: Any) -> bool:
    return any(_same(value, wanted) for value in (values if isinstance(values, list) else [values]))


def _map_insert(target: dict[Any, Any], *entry: Any) -> dict[Any, Any]:
    """The step of `transformMap` and `transformMapEntry`, which the library only parses."""
    added = {entry[0]: entry[1]} if len(entry) == 2 else entry[0]
    for key in added:
        if key in target:
            raise ValueError(f"insert failed: key {key} already exists")
    return {**target, **added}


def _positions(values: list[Any], wanted: Any) -> list[int]:
    return [index for index, value in enumerate(values) if _same(value, wanted)] or [-1]


def _offset(text: str, offset: int) -> int:
    if not 0 <= offset <= len(text):
        raise ValueError(f"index out of range: {offset}")
    return offset


def _substring(text: str, start: int, end: int | None = None) -> str:
    """The library's own refuses a range that reaches the end of a text that is not ASCII."""
    head = text if end is None else text[: _offset(text, end)]
    return head[_offset(head, start) :]


def _succeeds(parse: Callable[..., object], *args: object) -> bool:
    try:
        parse(*args)
    except ValueError:
        return False
    return True


def _as_integer(nanos: int) -> int:
    if nanos % NANOS or nanos // NANOS not in INT64:
        raise ValueError("asInteger: the quantity is not a 64-bit integer")
    return nanos // NANOS


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    return find_all(text, pattern)[: None if limit < 0 else limit]


def _format(name: str) -> dict[str, str]:
    if name in ("uri", "byte", "date", "datetime"):
        raise ValueError(f"the function format.{name} is not supported")
    return {_FORMAT: name} if name in _FORMATS else {}


def _validate(name: str, text: str) -> list[str]:
    pattern, longest = _FORMATS[name]
    is_valid = len(text) <= longest and re.fullmatch(pattern, text, re.ASCII)
    return [] if is_valid else [f"must be a valid {name}"]


def _ordered(compare: Callable[[Any, Any], object]) -> dict[str, Callable[..., Any]]:
    return {"quantity quantity": compare, "semver semver": compare}


def _arithmetic(sign: int) -> dict[str, Callable[..., Any]]:
    return {
        "quantity quantity": lambda a, b: {QUANTITY: str(a + sign * b)},
        "quantity int": lambda a, b: {QUANTITY: str(a + sign * b * NANOS)},
    }


FUNCTIONS: dict[str, dict[str, Callable[..., Any]]] = {
    "_==_": {"*": _equal},
    "includes": {"*": _includes},
    "cel.@mapInsert": {"*": _map_insert},
    # Quantities and versions
    "quantity": {"str": quantity},
    "isQuantity": {"str": partial(_succeeds, quantity)},
    "sign": {"quantity": lambda q: (q > 0) - (q < 0)},
    "add": _arithmetic(1),
    "sub": _arithmetic(-1),
    "isInteger": {"quantity": partial(_succeeds, _as_integer)},
    "asInteger": {"quantity": _as_integer},
    "asApproximateFloat": {"quantity": lambda q: q / NANOS},
    "semver": {"str": semver, "str bool": semver},
    "isSemver": dict.fromkeys(["str", "str bool"], partial(_succeeds, semver)),
    "major": {"semver": lambda v: v[0]},
    "minor": {"semver": lambda v: v[1]},
    "patch": {"semver": lambda v: v[2]},
    "compareTo": _ordered(lambda a, b: (a > b) - (a < b)),
    "isGreaterThan": _ordered(lambda a, b: a > b),
    "isLessThan": _ordered(lambda a, b: a < b),
    # Lists and strings
    "isSorted": {"list": lambda values: all(a <= b for a, b in pairwise(values))},
    "sum": {"list": lambda values: sum(values[1:], values[0]) if values else 0},
    "min": {"list": min},
    "max": {"list": max},
    "indexOf": {
        "list *": lambda values, wanted: _positions(values, wanted)[0],
        "str str": str.find,
        "str str int": lambda text, part, start: text.find(part, _offset(text, start)),
    },
    "lastIndexOf": {
        "list *": lambda values, wanted: _positions(values, wanted)[-1],
        "str str": str.rfind,
        "str str int": lambda text, part, end: text.rfind(part, 0, _offset(text, end) + len(part)),
    },
    "@pattern": {"str": checked},
    "substring": {"str int": _substring, "str int int": _substring},
    "find": {"str str": lambda text, pattern: "".join(_find_all(text, pattern, 1))},
    "findAll": {"str str": _find_all, "str str int": _find_all},
    # URLs
    "url": {"str": network.url},
    "isURL": {"str": partial(_succeeds, network.url)},
    "getScheme": {"url": lambda url: url.scheme},
    "getHost": {"url": network.host},
    "getHostname": {"url": lambda url: network.host_and_port(url)[0]},
    "getPort": {"url": lambda url: network.host_and_port(url)[1]},
    "getEscapedPath": {"url": network.escaped_path},
    "getQuery": {"url": lambda url: parse_qs(url.query, keep_blank_values=True)},
    # Addresses
    "ip": {"str": lambda s: {IP: str(network.address(s))}, "cidr": lambda c: {IP: str(c.ip)}},
    "isIP": {"str": partial(_succeeds, network.address)},
    "ip.isCanonical": {"str": lambda text: str(network.address(text)) == text},
    "family": {"ip": lambda ip: ip.version},
    "isUnspecified": {"ip": lambda ip: ip.is_unspecified},
    "isLoopback": {"ip": lambda ip: ip.is_loopback},
    "isLinkLocalUnicast": {"ip": lambda ip: ip.is_link_local},
    "isLinkLocalMulticast": {"ip": network.is_link_local_multicast},
    "isGlobalUnicast": {"ip": network.is_global_unicast},
    "cidr": {"str": lambda text: {CIDR: str(network.prefix(text))}},
    "isCIDR": {"str": partial(_succeeds, network.prefix)},
    "containsIP": {
        "cidr ip": lambda cidr, ip: ip in cidr.network,
        "cidr str": lambda cidr, text: network.address(text) in cidr.network,
    },
    "containsCIDR": {
        "cidr cidr": network.contains,
        "cidr str": lambda cidr, text: network.contains(cidr, network.prefix(text)),
    },
    "masked": {"cidr": lambda cidr: {CIDR: str(cidr.network)}},
    "prefixLength": {"cidr": lambda cidr: cidr.network.prefixlen},
    "string": {"ip": str, "cidr": str},
    # Formats
    "format.named": {"str": _format},
    **{f"format.{name}": {"": partial(_format, name)} for name in _FORMATS},
    "validate": {"format str": _validate},
}
"""By name, then by the arguments' types. `*` stands for any, and alone for all of them."""
