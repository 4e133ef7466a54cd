"""Room and quota that are kept for a gang that cannot start yet."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Self

from maar.api.quantity import Amounts, add_to, raise_to
from maar.scheduler.cache.counters import amounts_held
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, Node, Nodes, quota_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue


class Purpose(Enum):
    BLOCKED_GANG = "Blocked"
    """It collects room as running work ends, and lends it to work that ends in time."""
    CLAIM = "Claim"
    """A running gang's, for the pods that it has declared. Its queue keeps the quota."""
    EVICTION = "Eviction"
    MOVE = "Move"
    """A moved gang's assignments name its old pods, and are taken by their replacements."""
    NOMINATION = "Nomination"
    """By another scheduler."""
    REPLACEMENT = "Replacement"


@dataclass(slots=True, eq=False)
class Reservation:
    gang: Gang
    purpose: Purpose
    assignments: list[Assignment]
    """Empty while the pods do not exist."""
    quota: Amounts
    expires_at: float = math.inf
    needed_at: float = math.inf
    """When the gang is predicted to start."""
    shortage: float = math.inf
    """The least that was ever still missing, to tell whether it makes progress."""
    scope: Queue | None = None
    """The queue whose quota the gang waits for. Keeping others out would bring it no nearer."""
    awaited: list[Pod] = field(default_factory=list)
    """Of a move: the pods whose room its proof counted on."""

    @classmethod
    def covering(cls, gang: Gang, purpose: Purpose, room: list[Assignment], need: Amounts) -> Self:
        """Keeps this room, and its quota or `need`, whichever is more."""
        quota = quota_of(room)
        raise_to(quota, need)
        return cls(gang, purpose, room, quota)

    @property
    def by_node(self) -> dict[Node, Amounts]:
        wanted: dict[Node, Amounts] = {}
        for each in self.assignments:
            add_to(wanted.setdefault(each.node, {}), each.resources)
        return wanted

    @property
    def effect(self) -> object:
        """Equal for two that keep the same from other gangs."""
        room = Counter((each.node, *each.resources.items()) for each in self.assignments)
        devices = amounts_held(hold for each in self.assignments for hold in each.holds)
        return self.purpose, room, devices, self.quota, self.needed_at, self.scope


class Reservations:
    """Each binds only some gangs. A Statement says which are in force, in `nodes.reserved`."""

    def __init__(self, nodes: Nodes) -> None:
        self.by_gang: dict[Gang, Reservation] = {}
        self.in_force: list[Reservation] = []
        self._nodes = nodes

    def enforce(self, reservations: Iterable[Reservation]) -> None:
        old, self.in_force = self.in_force, list(reservations)
        if old != self.in_force:
            for some, others, sign in ((old, self.in_force, -1), (self.in_force, old, 1)):
                for reservation in set(some).difference(others):
                    self._nodes.reserve(reservation.assignments, sign)

    def replace(self, gang: Gang, new: Reservation | None) -> Reservation | None:
        """Returns the old one."""
        if old := self.by_gang.pop(gang, None):
            self.enforce(each for each in self.in_force if each is not old)
        if new:
            self.by_gang[gang] = new
        return old
