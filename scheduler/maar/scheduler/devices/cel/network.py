"""Kubernetes' functions on URLs, IP addresses and CIDRs."""

import re
from ipaddress import (
    IPv4Address,
    IPv4Interface,
    IPv6Address,
    IPv6Interface,
    ip_address,
    ip_interface,
)
from urllib.parse import SplitResult, quote, urlsplit

from maar.scheduler.devices.cel.values import Tagged

URL, IP, CIDR = "@url", "@ip", "@cidr"
Address = IPv4Address | IPv6Address
Prefix = IPv4Interface | IPv6Interface


def url(text: str) -> Tagged:
    parts = urlsplit(text)
    has_bad_text = re.search(r"[\x00-\x1f\x7f]|^ ", text) or " " in parts.netloc
    has_bad_escape = re.search(r"%(?![0-9A-Fa-f]{2})", parts.path)
    has_bad_port = not re.fullmatch(r"[0-9]*", host_and_port(parts)[1])
    if has_bad_text or has_bad_escape or has_bad_port or not (parts.scheme or text[:1] == "/"):
        raise ValueError(f"{text[:64]!r} is not an absolute URL or path")
    return {URL: text}


def host(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def host_and_port(parts: SplitResult) -> tuple[str, str]:
    name, colon, port = host(parts).rpartition(":")
    if not colon or port.endswith("]"):
        name, port = host(parts), ""
    return name.strip("[]"), port


def escaped_path(parts: SplitResult) -> str:
    return quote(parts.path, safe="/%!$&'()*+,;=:@[]")


def address(text: str) -> Address:
    parsed = ip_address(text)
    if isinstance(parsed, IPv6Address) and (parsed.scope_id or parsed.ipv4_mapped):
        raise ValueError(f"{text[:64]!r} has a zone or is an IPv4-mapped address")
    return parsed


def prefix(text: str) -> Prefix:
    start, _, length = text.partition("/")
    if not re.fullmatch(r"0|[1-9][0-9]{0,2}", length):
        raise ValueError(f"{text[:64]!r} is not a CIDR: write it like 10.0.0.0/8")
    return ip_interface(f"{address(start)}/{length}")


def contains(outer: Prefix, inner: Prefix) -> bool:
    return inner.ip in outer.network and inner.network.prefixlen >= outer.network.prefixlen


def is_link_local_multicast(ip: Address) -> bool:
    if ip.version == 4:
        return ip.packed[:3] == bytes([224, 0, 0])
    return ip.is_multicast and ip.packed[1] & 0x0F == 2


def is_global_unicast(ip: Address) -> bool:
    is_special = ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
    return not is_special and ip.packed != b"\xff" * 4
