"""What the scheduler decides. `effects.py` says what makes each true."""

from dataclasses import dataclass, field
from typing import TypeAlias

from maar.api.kinds import Kind
from maar.api.model import Resource
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.node_reservations import Window
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.plugins.extenders import Candidates


@dataclass(frozen=True, slots=True)
class Admitted:
    gang: Gang


@dataclass(frozen=True, slots=True)
class Placed:
    gang: Gang
    placements: list[Assignment]


@dataclass(frozen=True, slots=True)
class Waiting:
    """The gang waits for a new reason."""

    gang: Gang
    diagnosis: Diagnosis


@dataclass(frozen=True, slots=True)
class ExtenderRequest:
    """The gang waits until `Scheduler.answered` has the extenders' word on each of these pods."""

    gang: Gang
    parts: list[tuple[list[Pod], Candidates]]


@dataclass(frozen=True, slots=True)
class VoteRequest:
    """The gang is not admitted until `Scheduler.voted` has the extender's word on it."""

    gang: Gang
    token: object


@dataclass(frozen=True, slots=True)
class Evicted:
    """The victims leave, so that `gang` can take these placements."""

    gang: Gang
    placements: list[Assignment]
    victims: dict[Pod, str]
    """Each with what it is told."""
    forced: frozenset[Pod] = field(default=frozenset(), kw_only=True)
    """The victims that no disruption budget or long grace period may keep."""


@dataclass(frozen=True, slots=True)
class Moved(Evicted):
    """The victims' replacements have places. Without placements, no gang waits for their room."""

    destinations: list[Assignment]


@dataclass(frozen=True, slots=True)
class Revoked(Evicted):
    """The victims are `gang`'s own, and leave a revocable zone that has closed."""


@dataclass(frozen=True, slots=True)
class WouldMove:
    """A dry run's finding. The core has changed nothing."""

    move: Moved


@dataclass(frozen=True, slots=True)
class Released:
    """These members of a gang that cannot be completed give their nodes back."""

    gang: Gang
    pods: list[Pod]
    why: str


@dataclass(frozen=True, slots=True)
class Stopped(Released):
    """Their time is up. Unlike with other decisions, the cache has not changed yet."""

    grace_seconds: dict[Pod, float]
    """A pod that is leaving already is here only to shorten its grace period."""


@dataclass(frozen=True, slots=True)
class Expired(Stopped):
    """The gang has reached its time limit."""


@dataclass(frozen=True, slots=True)
class Displaced(Stopped):
    """A NodeReservation has started, and asks for evictions."""

    window: Window


@dataclass(frozen=True, slots=True)
class StuckChanged:
    """Other pods of the gang are stuck than before, or none, or for another cause."""

    gang: Gang


@dataclass(frozen=True, slots=True)
class Warned:
    kind: Kind
    resource: Resource
    message: str


@dataclass(frozen=True, slots=True)
class Faulted:
    """Something raised during the gang's cycle. Nothing that the cycle did was kept."""

    gang: Gang
    error: Exception


Notice: TypeAlias = Waiting | WouldMove | StuckChanged | Warned | Faulted
Decision: TypeAlias = (
    Admitted | Placed | Evicted | Released | ExtenderRequest | VoteRequest | Notice
)
