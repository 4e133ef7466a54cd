"""Why a gang waits, and what could end the wait. It is data, and is put into words last."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple, Self

from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.events import EventType


class Reason(StrEnum):
    """The reason in a waiting pod's PodScheduled condition."""

    GROUP = "NoPodGroup"
    MEMBERS = "WaitingForMembers"
    UNSUPPORTED = "Unsupported"
    QUEUE = "QueueUnavailable"
    TIME_LIMIT = "TimeLimit"
    TURN = "WaitingForTurn"
    QUOTA = "OverQuota"
    BUDGET = "OverBudget"
    ADMISSION = "NotAdmitted"
    NODES = "Unschedulable"
    """The only one that autoscalers act on."""
    MAXIMUM = "ExceedsNodeGroups"
    PROVISIONING = "WaitingForProvisioning"
    VOLUMES = "WaitingForVolumes"
    DEVICES = "WaitingForDevices"
    EVICTIONS = "WaitingForEvictions"
    EXTENDER = "WaitingForExtender"
    PLUGIN = "WaitingForPlugin"
    ERROR = "SchedulerError"


class Verdict(NamedTuple):
    allowed: Mask
    cause: str
    """What is wrong with the other nodes. It completes "3 nodes: …"."""
    reason: Reason = Reason.NODES
    amounts: str = ""
    """Figures that follow the reason. They change often, so they are no part of its substance."""
    allowed_later: Mask | None = None
    """For forecasts, if more nodes are allowed once running work has ended."""


class Cause(ABC):
    """A finding that has amounts in it. One that has none is a plain string."""

    @property
    @abstractmethod
    def substance(self) -> object:
        """Names and numbers that stay the same while only the amounts change."""

    @abstractmethod
    def __str__(self) -> str: ...


@dataclass(frozen=True)
class Also(Cause):
    """A second obstacle."""

    cause: Cause | str

    @property
    def substance(self) -> object:
        return _substance(self.cause)

    def __str__(self) -> str:
        return f"Also, {self.cause}"


@dataclass(frozen=True, slots=True, eq=False)
class Diagnosis:
    reason: Reason
    cause: Cause | str
    hints: EventType = EventType.NONE
    """The events after which the gang is tried again."""
    notes: tuple[Cause | str, ...] = ()
    plugin: str = ""
    """The user's plugin that refused the gang, if one did."""
    unresolvable: bool = False
    """It would not start even if all other gangs ended."""
    retry_at: float = math.inf
    exceptions: Mapping[str, "Diagnosis"] = field(default_factory=dict)
    """By key, the pods that wait for something other than the nodes that the rest lack."""

    def __eq__(self, other: object) -> bool:
        """Whether they tell the user the same."""
        return isinstance(other, Diagnosis) and _told(self) == _told(other)

    @property
    def message(self) -> str:
        return ". ".join(map(str, (self.cause, *self.notes)))

    @property
    def substance(self) -> tuple[object, ...]:
        return _substance(self.cause), self.reason, self.unresolvable, *map(_substance, self.notes)

    @property
    def fingerprint(self) -> str:
        """Stored beside the message, so that another process can tell whether it finds the same."""
        cause, *rest = self.substance
        return ".".join(f"{zlib.crc32(ascii(part).encode()):08x}" for part in (cause, rest))

    def has_cause_of(self, fingerprint: str) -> bool:
        """Whatever the notes are."""
        return self.fingerprint.partition(".")[0] == fingerprint.partition(".")[0]

    def noting(self, note: Cause | str, reason: Reason | None = None) -> Self:
        return replace(self, notes=(*self.notes, note), reason=reason or self.reason)

    def retrying(self, *, on: EventType = EventType.NONE, at: float = math.inf) -> Self:
        """Besides the events and the time that it has already."""
        return replace(self, hints=self.hints | on, retry_at=min(self.retry_at, at))


_told = attrgetter("reason", "cause", "notes", "unresolvable", "exceptions")


def _substance(cause: Cause | str) -> object:
    return cause if isinstance(cause, str) else cause.substance
