"""The messages of kube-scheduler's extender protocol, v1."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from maar.api.views import Meta
from maar.kube.allowlist import ExternalCallError, Reply
from maar.scheduler.framework.interfaces import one_line

T = TypeVar("T")

_NULL = Raw(b"null")


class Filtered(NamedTuple):
    passed: set[str]
    reasons: dict[str, str]


class _Name(msgspec.Struct):
    name: str = ""


class _Node(msgspec.Struct):
    metadata: _Name


class _NodeList(msgspec.Struct):
    items: list[_Node] | None = None


def as_sent(body: bytes) -> Raw:
    """An object as kube-scheduler's caches have it, which is without its kind."""
    fields = msgspec.json.decode(body, type=dict[str, Raw])
    kept = {key: value for key, value in fields.items() if key not in ("kind", "apiVersion")}
    return Raw(msgspec.json.encode(kept))


def pod_request(pod: Raw, names: Sequence[str], whole: Mapping[str, Raw] | None) -> bytes:
    """For filter and prioritize. Without `whole`, the nodes go by name."""
    if whole is None:
        return msgspec.json.encode({"Pod": pod, "Nodes": None, "NodeNames": names})
    nodes = {"metadata": {}, "items": [whole[name] for name in names if name in whole]}
    return msgspec.json.encode({"Pod": pod, "Nodes": nodes, "NodeNames": None})


def bind_request(pod: Meta, node: str) -> bytes:
    body = {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node}
    return msgspec.json.encode(body)


def body_of(reply: Reply) -> bytes:
    if reply.status != 200:
        raise ExternalCallError(f"HTTP {reply.status}")
    return reply.body


def read_filtered(reply: bytes, asked: Sequence[str], *, by_name: bool) -> Filtered:
    """A node passes only if it is listed. Names count only from an extender that got names."""
    with reading():
        fields = _checked_fields(reply)
        names = decode(fields.get("nodenames"), list[str]) if by_name else None
        if names is None:
            nodes = decode(fields.get("nodes"), _NodeList) or _NodeList()
            names = [node.metadata.name for node in nodes.items or ()]
        elif strangers := set(names).difference(asked):
            raise ExternalCallError(
                f'it passed "{one_line(min(strangers))}", which was not offered'
            )
        reasons = decode(fields.get("failednodes"), dict[str, str]) or {}
        reasons |= decode(fields.get("failedandunresolvablenodes"), dict[str, str]) or {}
        return Filtered(set(names), reasons)


def read_scores(reply: bytes) -> list[tuple[str, int]]:
    with reading():
        entries = [folded(each) for each in decode(reply, list[dict[str, object]]) or ()]
        pairs = [(each.get("host") or "", each.get("score") or 0) for each in entries]
        return msgspec.convert(pairs, list[tuple[str, int]])


def read_bound(reply: bytes) -> None:
    with reading():
        _checked_fields(reply)


def _checked_fields(reply: bytes) -> dict[str, Raw]:
    fields = folded(decode(reply, dict[str, Raw]) or {})
    if error := decode(fields.get("error"), str):
        raise ExternalCallError(one_line(error))
    return fields


def folded(fields: dict[str, T]) -> dict[str, T]:
    """Go matches keys in any case, and extenders that write `nodenames` rely on it."""
    return {key.lower(): value for key, value in fields.items()}


def decode(value: Raw | bytes | None, type: type[T]) -> T | None:
    decoded: T | None = msgspec.json.decode(_NULL if value is None else value, type=type | None)
    return decoded


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ExternalCallError(
            f"its reply is not the expected JSON: {one_line(str(error))}"
        ) from None
