"""Reads settings from a volcano-scheduler.conf, a KubeSchedulerConfiguration, a ConfigMap that
holds either, or a SchedulerConfig."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec
import yaml
from pydantic import ValidationError

from maar.api import kinds
from maar.api.faults import Fault, faults_of, suggestion
from maar.api.kinds import Object
from maar.api.settings_faults import config_faults, spec_faults

LARGEST_FILE_BYTES = 1024 * 1024
_MOST_VALUES = 100_000
_CONF_KEY = "volcano-scheduler.conf"
_KUBE_KIND = "KubeSchedulerConfiguration"
_MOST_FAULTS = 20
_RESOURCE_KEYS = ("apiVersion", "kind", "metadata", "spec", "status")
_LOOKALIKES = {
    "\N{NO-BREAK SPACE}": "a no-break space; type a plain space",
    "\N{LEFT DOUBLE QUOTATION MARK}": 'a curly quote; type a plain "',
    "\N{EN DASH}": "a long dash; type a plain -",
}


class SettingsError(Exception):
    def __init__(self, *faults: Fault) -> None:
        super().__init__("; ".join(map(str, faults)))
        self.faults = faults


@dataclass(frozen=True, slots=True)
class Imported:
    spec: Object
    losses: list[Fault] = field(default_factory=list)
    """What a KubeSchedulerConfiguration has no counterpart for."""
    flags: dict[str, object] = field(default_factory=dict)
    notes: list[Fault] = field(default_factory=list)
    """What is left to do for whoever applies the spec as a resource."""


def read_settings(content: bytes) -> Object:
    """A SchedulerConfig's spec, checked. Raises SettingsError."""
    return import_settings(content).spec


def import_settings(content: bytes) -> Imported:
    if len(content) > LARGEST_FILE_BYTES:
        raise SettingsError(Fault("", f"the file exceeds {LARGEST_FILE_BYTES >> 20} MiB"))
    try:
        return _settings_in(_documents(content, under=""))
    except SettingsError as error:
        raise SettingsError(*error.faults, *_lookalikes(content)) from None


def _lookalikes(content: bytes) -> Iterator[Fault]:
    """Text copied from a web page fails for a cause that cannot be seen."""
    for character, advice in _LOOKALIKES.items():
        before, found, _ = content.partition(character.encode())
        if found:
            line = before.count(b"\n") + 1
            yield Fault("", f"line {line} has {advice}")


def _settings_in(documents: list[Any]) -> Imported:
    if not any(_kind(document) for document in documents):
        return _conf_settings(documents, under="")
    holder = _the_holder(documents)
    if _kind(holder) == _KUBE_KIND:
        return _kube_settings(holder)
    if _kind(holder) == "ConfigMap":
        return _config_map_settings(holder)
    return Imported(_resource_spec(holder))


def _kind(document: object) -> object:
    return document.get("kind") if isinstance(document, dict) else None


def _the_holder(documents: list[Any]) -> Object:
    """Manifests and `kubectl get -o yaml` lists hold other objects too."""
    objects = []
    for document in documents:
        items = document.get("items") if _kind(document) else None
        objects += items if isinstance(items, list) else [document]
    known = (kinds.SCHEDULER_CONFIG.name, _KUBE_KIND)
    holders: list[Object] = [each for each in objects if _kind(each) in known or _conf_keys(each)]
    if not holders:
        found = ", ".join(sorted({repr(_kind(each))[:100] for each in objects})[:10]) or "none"
        wanted = (
            f"a SchedulerConfig, a {_KUBE_KIND}, or a ConfigMap with a {_CONF_KEY} key under data"
        )
        raise SettingsError(Fault("kind", f"expected {wanted}; found {found}"))
    if len(holders) > 1:
        raise SettingsError(Fault("", f"{len(holders)} objects hold settings; keep one"))
    return holders[0]


def _conf_keys(body: Any) -> list[str]:
    data = body.get("data") if _kind(body) == "ConfigMap" else None
    if not isinstance(data, dict):
        return []
    if _CONF_KEY in data:
        return [_CONF_KEY]
    texts = {key: str(text) for key, text in data.items()}
    volcanos = [key for key, text in texts.items() if "actions:" in text and "tiers:" in text]
    return volcanos or [key for key, text in texts.items() if _KUBE_KIND in text]


def _config_map_settings(body: Object) -> Imported:
    key, *others = _conf_keys(body)
    if others:
        problem = f"{key} and {others[0]} both hold settings; name one of them {_CONF_KEY}"
        raise SettingsError(Fault("data", problem))
    under = f"data[{key}]"
    if not isinstance(text := body["data"][key], str):
        raise SettingsError(Fault(under, f"should be text; begin it with `{key}: |`"))
    return _conf_settings(_documents(text, under=under), under=under)


def _resource_spec(body: Object) -> Object:
    faults = [
        Fault(key, f"unknown key; settings go under spec, or {suggestion(key, _RESOURCE_KEYS)}")
        for key in body
        if key not in _RESOURCE_KEYS
    ]
    if body.get("apiVersion") != kinds.SCHEDULER_CONFIG.api_version:
        faults.append(Fault("apiVersion", f"should be {kinds.SCHEDULER_CONFIG.api_version}"))
    if faults := faults + config_faults(body):
        raise SettingsError(*faults)
    return body.get("spec") or {}


def _conf_settings(documents: list[Any], *, under: str) -> Imported:
    if not documents:
        raise SettingsError(Fault(under, "holds no settings"))
    if len(documents) > 1:
        raise SettingsError(Fault(under, "holds several YAML documents; remove the `---` between"))
    if _kind(documents[0]) == _KUBE_KIND:
        return _kube_settings(documents[0])
    if faults := spec_faults(documents[0], under=under):
        raise SettingsError(*faults)
    return Imported(documents[0])


def _kube_settings(body: Object) -> Imported:
    from maar.api.kube_config import KubeConfiguration

    try:
        given = KubeConfiguration.of(body)
    except ValidationError as error:
        raise SettingsError(*faults_of(error)[:_MOST_FAULTS]) from None
    if faults := list(islice(given.faults(), _MOST_FAULTS)) or spec_faults(given.spec):
        raise SettingsError(*faults)
    return Imported(given.spec, list(given.losses()), given.flags, list(given.notes()))


def _documents(content: bytes | str, *, under: str) -> list[Any]:
    """The documents that are not empty, as the JSON that kubectl would send."""
    try:
        loaded = [each for each in yaml.load_all(content, _Loader) if each is not None]
        return msgspec.json.decode(msgspec.json.encode(loaded), type=list[Any])
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        problem = place + ", ".join(filter(None, (error.context, error.problem)))
    except yaml.reader.ReaderError as error:
        problem = f"is not UTF-8 text (at offset {error.position}); save it as UTF-8"
    except RecursionError:
        problem = "is nested too deeply"
    except (TypeError, ValueError) as error:
        problem = f"holds a value that JSON cannot express: {error}"
    raise SettingsError(Fault(under, problem))


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML keeps the last, and aliases that expand without end."""

    _values = 0

    def construct_document(self, node: yaml.Node) -> Any:
        for each in _expanded(node):
            self._values += 1
            if self._values > _MOST_VALUES:
                raise _refusal(f"expands to more than {_MOST_VALUES} values", node)
            if isinstance(each, yaml.MappingNode):
                _refuse_repeats(each)
        return super().construct_document(node)


# Kubernetes keeps an unquoted time as it was written.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _expanded(node: yaml.Node) -> Iterator[yaml.Node]:
    yield node
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _expanded(item)
    elif isinstance(node, yaml.MappingNode):
        for _, value in node.value:
            yield from _expanded(value)


def _refuse_repeats(mapping: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _refusal("a key must be plain text; is this an unrendered template?", key)
        if key.value in lines:
            raise _refusal(f'"{key.value}" is already set on line {lines[key.value]}', key)
        lines[key.value] = key.start_mark.line + 1


def _refusal(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
