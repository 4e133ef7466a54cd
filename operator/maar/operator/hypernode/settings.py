"""Reads the discovery settings from Volcano's controller ConfigMap."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from pydantic import Field, ValidationError

from maar.api.field_errors import FieldError, field_errors_of, suggestion
from maar.api.model import Model
from maar.topology.labels import label_faults

KEY = "volcano-controller.conf"
LABEL_SOURCE = "label"

_OTHER_SOURCES = ("ufm", "roce")
_LONGEST_TYPE = 20


class _Source(Model):
    source: str
    enabled: bool = False
    config: dict[str, Any] | None = None


class _File(Model):
    network_topology_discovery: list[_Source] | None = None


class _Level(Model):
    node_label: str


class _LabelConfig(Model):
    network_topology_types: dict[str, list[_Level]] = Field(min_length=1)


@dataclass(frozen=True, slots=True)
class Discovery:
    types: Mapping[str, list[str]] = field(default_factory=dict)
    """Each network's labels, the widest first. With none, no HyperNode is made or deleted."""
    faults: list[FieldError] = field(default_factory=list)
    """With any, there are no types."""
    unsupported: list[str] = field(default_factory=list)
    """The other sources that are enabled."""


def read_discovery(text: str) -> Discovery:
    try:
        sources = _File.model_validate(yaml.safe_load(text) or {}).network_topology_discovery
    except ValidationError as error:
        return Discovery(faults=field_errors_of(error))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        return Discovery(faults=[FieldError("", f"it is not YAML: {' '.join(str(error).split())}")])
    types: dict[str, list[str]] = {}
    faults, unsupported = list[FieldError](), []
    for position, each in enumerate(sources or ()):
        path = f"networkTopologyDiscovery[{position}]"
        if not each.enabled:
            continue
        if each.source in _OTHER_SOURCES:
            unsupported.append(each.source)
        elif each.source != LABEL_SOURCE:
            faults.append(FieldError(f"{path}.source", suggestion(each.source, [LABEL_SOURCE])))
        else:
            try:
                given = _LabelConfig.model_validate(each.config or {}).network_topology_types
            except ValidationError as error:
                faults += field_errors_of(error, under=f"{path}.config")
                continue
            for name, levels in given.items():
                # The last entry stands for the node itself.
                types[name] = [level.node_label for level in levels[:-1]]
                here = f"{path}.config.networkTopologyTypes.{name}"
                faults += _type_faults(here, name, types[name])
    return Discovery({} if faults else types, faults, unsupported)


def _type_faults(path: str, name: str, labels: list[str]) -> Iterator[FieldError]:
    if len(name) > _LONGEST_TYPE:
        yield FieldError(path, f"use a name of at most {_LONGEST_TYPE} characters")
    if not labels:
        yield FieldError(path, "list the tiers' labels, and then kubernetes.io/hostname")
    yield from label_faults(path, labels)
