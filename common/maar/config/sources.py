"""Where settings come from, and which source wins."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

from maar.api.extenders import without_keys
from maar.api.kinds import Object
from maar.api.log_settings import DEFAULT_VERBOSITY
from maar.api.policy import POLICY_KEYS, default_policy
from maar.api.schedulerconfig import (
    Component,
    LastGood,
    Overridden,
    Setting,
    Source,
)
from maar.api.times import format_time, parse_time
from maar.config.validation import spec_faults

_LOG_SETTINGS = ("verbosity", "logFormat")
_SCHEDULING_SETTINGS = ("kubeApiQps", "kubeApiBurst", *POLICY_KEYS, "preemption")


@dataclass(frozen=True, slots=True)
class Sources:
    """Each source is a spec without faults, in which None means not set."""

    socket: Object = field(default_factory=dict)
    resource: Object = field(default_factory=dict)
    generation: int = 0
    """The generation that `resource` had."""
    deleted: Object = field(default_factory=dict)
    """The scheduling settings of a deleted resource. Each lasts until it is set again."""
    file: Object | None = None
    flags: Object = field(default_factory=dict)

    def with_socket_level(self, level: int, *, until: float) -> Self:
        temporary = {"level": level, "until": format_time(until, micros=True)}
        return replace(self, socket={"temporaryVerbosity": temporary})

    def with_resource(self, body: Object) -> Self:
        spec = body.get("spec") or {}
        generation = body["metadata"]["generation"]
        return replace(self, resource=spec, generation=generation, deleted=self._kept_under(spec))

    def without_resource(self) -> Self:
        kept = {name: self.resource[name] for name in _SCHEDULING_SETTINGS if name in self.resource}
        return replace(self, resource={}, generation=0, deleted=self.deleted | kept)

    def with_file(self, spec: Object) -> Self:
        if spec == self.file:
            return self
        return replace(self, file=spec, deleted=self._kept_under(spec))

    def recalling(self, body: Object) -> Self:
        """Takes over what the leader last applied, unless the status is older than we are."""
        status = body.get("status", {})
        if "lastGood" not in status or status.get("observedGeneration", 0) < self.generation:
            return self
        good = LastGood.model_validate(status["lastGood"])
        # Another version of Maar may have written it.
        if spec_faults(good.spec) or spec_faults(good.deleted):
            return self
        # Status has no keyData, so our own copy of the same settings is the better one.
        spec = self.resource if without_keys(self.resource) == good.spec else good.spec
        deleted = self.deleted if without_keys(self.deleted) == good.deleted else good.deleted
        return replace(self, resource=spec, generation=good.generation, deleted=deleted)

    @property
    def last_good(self) -> LastGood:
        return LastGood(
            generation=self.generation, spec=self.resource, file=self.file, deleted=self.deleted
        )

    def effective(self, component: Component, *, now: float) -> dict[str, Setting]:
        names = _LOG_SETTINGS + (_SCHEDULING_SETTINGS if component == "scheduler" else ())
        return {name: _winner(*self._offers(name, component, now)) for name in names}

    def _offers(self, name: str, component: Component, now: float) -> Iterator[Setting]:
        by_precedence: dict[Source, Object] = {
            "socket": self.socket,
            "resource": self.resource,
            "deleted": self.deleted,
            "file": self.file or {},
            "flag": self.flags,
            "default": _defaults(),
        }
        for source, spec in by_precedence.items():
            if offer := _offer(source, spec, name, component, now):
                yield offer

    def _kept_under(self, spec: Object) -> Object:
        return {name: value for name, value in self.deleted.items() if spec.get(name) is None}


def _offer(
    source: Source, spec: Object, name: str, component: Component, now: float
) -> Setting | None:
    value = spec.get(name)
    if name == "verbosity":
        temporary = spec.get("temporaryVerbosity")
        if temporary and _holds(temporary, component, now):
            return Setting(value=temporary["level"], source=source, until=temporary["until"])
        if (own := (spec.get("componentVerbosity") or {}).get(component)) is not None:
            value = own
    return None if value is None else Setting(value=value, source=source)


def _holds(temporary: Object, component: Component, now: float) -> bool:
    components = temporary.get("components") or [component]
    return component in components and now < parse_time(temporary["until"])


def _winner(first: Setting, *others: Setting) -> Setting:
    losers = [
        Overridden(value=other.value, source=other.source)
        for other in others
        if other.source != "default" and other.value != first.value
    ]
    return first.model_copy(update={"overrides": losers or None})


@cache
def _defaults() -> Object:
    return {
        "verbosity": DEFAULT_VERBOSITY,
        "logFormat": "text",
        # Far more than an API server takes, so that only its own flow control slows a burst.
        "kubeApiQps": 10_000,
        "kubeApiBurst": 10_000,
        "preemption": False,
        **default_policy().model_dump(exclude_none=True),
    }
