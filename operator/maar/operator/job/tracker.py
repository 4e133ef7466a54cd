"""What the controller remembers about one Job. All of it can be lost without harm."""

import time
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from maar.api.job import Job
from maar.api.model import Resource
from maar.api.podgroup import PodGroup
from maar.operator.job.blueprint import Blueprint
from maar.operator.job.draft import Cause
from maar.operator.job.plan import Obstacle, Supplies
from maar.operator.job.roster import EXPECTED_SECONDS, Roster

R = TypeVar("R", bound=Resource)

_RETRY_SECONDS = (0.25, 0.5, 1, 2, 4, 8)
_SUPPLIES_TRUSTED_SECONDS = 30.0


class Freshest(Generic[R]):
    """An object as the controller last wrote or read it, until the cache has caught up."""

    def __init__(self) -> None:
        self._own: R | None = None
        self._expires = 0.0
        self._deleted_uid = ""

    @property
    def ahead(self) -> bool:
        return self._own is not None

    def over(self, cached: R | None) -> R | None:
        caught_up = cached and self._own and _version(cached) >= _version(self._own)
        if caught_up or time.monotonic() >= self._expires:
            self._own = None
        newest = self._own or cached
        return None if newest and newest.metadata.uid == self._deleted_uid else newest

    def is_news(self, cached: R) -> bool:
        """Whether it is more than the echo of the controller's own write."""
        is_news = self._own is None or _version(cached) > _version(self._own)
        self.over(cached)
        return is_news

    def saw(self, fresh: R) -> None:
        self._own, self._expires = fresh, time.monotonic() + EXPECTED_SECONDS

    def deleted(self, uid: str) -> None:
        self._deleted_uid = uid


@dataclass(slots=True)
class Tracker:
    roster: Roster
    job: Freshest[Job] = field(default_factory=Freshest)
    group: Freshest[PodGroup] = field(default_factory=Freshest)
    supplies: Supplies = Supplies.UNKNOWN
    supplied_at: float = 0
    obstacle: Obstacle | None = None
    status_due: float | None = None
    """When a status that could wait must be written."""
    rest_seconds: float = 0
    """The pause between two plans."""
    _blueprint: tuple[int, Blueprint] | None = None

    def blueprint(self, job: Job) -> Blueprint:
        if self._blueprint is None or self._blueprint[0] != job.metadata.generation:
            self._blueprint = job.metadata.generation, Blueprint.of(job)
            self.supplies, self.obstacle = Supplies.UNKNOWN, None
        return self._blueprint[1]

    def doubts_supplies(self, now: float) -> bool:
        """Nothing watches them, so they are checked again before a later pod needs them."""
        return now - self.supplied_at > _SUPPLIES_TRUSTED_SECONDS

    def blocked(self, cause: Cause, now: float) -> None:
        attempts = self.obstacle.attempts + 1 if self.obstacle else 1
        seconds = _RETRY_SECONDS[min(attempts, len(_RETRY_SECONDS)) - 1]
        self.obstacle = Obstacle(cause, attempts, now + seconds)


def _version(resource: Resource) -> int:
    """Resource versions of one kind can be compared as numbers."""
    return int(resource.metadata.resource_version)
