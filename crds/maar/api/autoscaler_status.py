"""Reads Cluster Autoscaler's status ConfigMap: YAML, or the text that older releases write."""

import math
import re
from datetime import datetime
from typing import NamedTuple

import msgspec
import yaml

from maar.api.kinds import Object

LAST_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"

# It is written at each scan, and an autoscaler that has made none for 10 minutes is restarted.
_LIFE_SECONDS = 900
_GO_TIME = re.compile(r"(\S+ [\d:]+)(?:\.\d+)? ([-+]\d{4})")
_TEXT_HEADING = re.compile(r"^\s*(Cluster-autoscaler status at|Cluster-wide:|NodeGroups:)", re.M)
_TEXT_NAME = re.compile(r"^[ \t]*Name:[ \t]+(\S+)", re.M)
_TEXT_COUNT = re.compile(r"\b(registered|minSize|maxSize)=(\d{1,10})\b")


class AutoscaledGroup(NamedTuple):
    name: str
    """The cloud's name for it, such as an Auto Scaling group's or an instance group's URL."""
    nodes: int
    min_size: int
    max_size: int | None


class _Registered(msgspec.Struct):
    total: int = 0


class _NodeCounts(msgspec.Struct):
    registered: _Registered = msgspec.field(default_factory=_Registered)


class _Health(msgspec.Struct, rename="camel"):
    node_counts: _NodeCounts = msgspec.field(default_factory=_NodeCounts)
    min_size: int = 0
    max_size: int | None = None


class _Group(msgspec.Struct):
    name: str | int
    health: _Health = msgspec.field(default_factory=_Health)


class _Status(msgspec.Struct, rename="camel"):
    node_groups: list[_Group] | None = None


def read_status(config_map: Object) -> tuple[AutoscaledGroup, ...]:
    """An autoscaler that is starting lists no groups. Raises ValueError for anything else."""
    text = (config_map.get("data") or {}).get("status")
    if text is None:
        raise ValueError('it has no key "status"')
    return tuple(sorted(_from_text(text) if _TEXT_HEADING.search(text) else _from_yaml(text)))


def abandoned_at(config_map: Object) -> float:
    """When it counts as left behind by an autoscaler that is gone. Never, if it has no date."""
    written = config_map.get("metadata", {}).get("annotations", {}).get(LAST_UPDATED, "")
    moment = "".join(match.groups()) if (match := _GO_TIME.match(written)) else ""
    try:
        return datetime.strptime(moment, "%Y-%m-%d %H:%M:%S%z").timestamp() + _LIFE_SECONDS
    except ValueError:
        return math.inf


def _from_yaml(text: str) -> list[AutoscaledGroup]:
    try:
        status = msgspec.convert(yaml.load(text, yaml.CSafeLoader), _Status)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise ValueError(" ".join(str(error).split())[:200]) from error
    groups = {str(each.name): each.health for each in status.node_groups or ()}
    return [
        AutoscaledGroup(name, health.node_counts.registered.total, health.min_size, health.max_size)
        for name, health in groups.items()
    ]


def _from_text(text: str) -> list[AutoscaledGroup]:
    _, *parts = _TEXT_NAME.split(text)
    groups = []
    for name, section in dict(zip(parts[::2], parts[1::2], strict=True)).items():
        counts = {key: int(count) for key, count in _TEXT_COUNT.findall(section)}
        sizes = counts.get("minSize", 0), counts.get("maxSize")
        groups.append(AutoscaledGroup(name, counts.get("registered", 0), *sizes))
    return groups
