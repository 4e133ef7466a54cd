"""What the controller knows of one Job that the caches do not show. A restart may lose it all."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from maar.api.job import Job
from maar.api.model import Resource
from maar.api.podgroup import PodGroup
from maar.operator.job.planning.phases import LIVE, Cause, Obstacle
from maar.operator.job.planning.plan import Prerequisites
from maar.operator.job.planning.pods import EXPECTED_SECONDS, KnownPods, Member
from maar.operator.job.planning.spec import CheckedSpec
from maar.operator.job.prerequisites import Provider

R = TypeVar("R", bound=Resource)

_RETRY_SECONDS = (0.25, 0.5, 1, 2, 4, 8)
_SLEW_SECONDS = 1


class AssumeCache(Generic[R]):
    """An object as the controller last wrote or read it, until the cache has caught up."""

    def __init__(self) -> None:
        self._own: R | None = None
        self._assumed_at = -math.inf
        self._deleted_uid = ""

    @property
    def is_ahead(self) -> bool:
        return self._own is not None

    @property
    def age_seconds(self) -> float:
        """Since the API server last confirmed it, by a write or a live read."""
        return time.monotonic() - self._assumed_at

    def newest(self, cached: R | None) -> R | None:
        caught_up = cached and self._own and _version(cached) >= _version(self._own)
        if caught_up or self.age_seconds >= EXPECTED_SECONDS:
            self._own = None
        newest = self._own or cached
        return None if newest and newest.metadata.uid == self._deleted_uid else newest

    def is_news(self, cached: R) -> bool:
        """Whether it is more than the echo of the controller's own write."""
        is_news = self._own is None or _version(cached) > _version(self._own)
        self.newest(cached)
        return is_news

    def assume(self, fresh: R) -> None:
        self._own, self._assumed_at = fresh, time.monotonic()

    def assume_deleted(self, uid: str) -> None:
        self._deleted_uid = uid


class Timeouts:
    """Times the policies' timeouts by the monotonic clock too, so that no jump cuts one short."""

    def __init__(self) -> None:
        self._monotonic: dict[int, float] = {}

    def postponed(self, now: float, monotonic: float) -> dict[int, float]:
        moments = {due: now + at - monotonic for due, at in self._monotonic.items()}
        return {due: at for due, at in moments.items() if at > due + _SLEW_SECONDS}

    def follow(self, timeouts: Mapping[int, float], now: float, monotonic: float) -> None:
        known = self._monotonic
        self._monotonic = {d: known.get(d, monotonic + at - now) for d, at in timeouts.items()}


@dataclass(slots=True)
class Expectations:
    pods: KnownPods = field(default_factory=KnownPods)
    job: AssumeCache[Job] = field(default_factory=AssumeCache)
    group: AssumeCache[PodGroup] = field(default_factory=AssumeCache)
    prerequisites: Prerequisites = Prerequisites.UNKNOWN
    provider: Provider = field(default_factory=Provider)
    timeouts: Timeouts = field(default_factory=Timeouts)
    obstacle: Obstacle | None = None
    status_due: float | None = None
    """When a status that could wait must be written."""
    rest_seconds: float = 0
    """The pause between two plans."""
    _checked: tuple[int, CheckedSpec] | None = None

    def checked_spec(self, job: Job) -> CheckedSpec:
        """A new generation may need other prerequisites, and may get past the obstacle."""
        if self._checked is None or self._checked[0] != job.metadata.generation:
            self._checked = job.metadata.generation, CheckedSpec.of(job)
            self.prerequisites, self.obstacle = Prerequisites.UNKNOWN, None
        return self._checked[1]

    def next_check(self, job: Job, members: Iterable[Member]) -> float | None:
        """When to see whether a pod waits for an object that has been deleted."""
        is_live = job.status.state.phase in LIVE and not job.metadata.deletion_timestamp
        if not is_live or self.prerequisites is not Prerequisites.READY:
            return None
        # A container that restarts needs its ConfigMap again, in a pod that stays Running.
        waits = any(not (each.ready or each.finished or each.departing) for each in members)
        return self.provider.next_check if waits else None

    def back_off(self, cause: Cause, now: float) -> None:
        attempts = self.obstacle.attempts + 1 if self.obstacle else 1
        seconds = _RETRY_SECONDS[min(attempts, len(_RETRY_SECONDS)) - 1]
        self.obstacle = Obstacle(cause, attempts, now + seconds)


def _version(resource: Resource) -> int:
    """Resource versions of one kind can be compared as numbers."""
    return int(resource.metadata.resource_version)
