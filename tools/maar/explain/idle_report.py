"""What `maar explain` finds when it is given no argument."""

from enum import StrEnum

from msgspec import to_builtins

from maar.api.kinds import Object
from maar.explain.report import Part
from maar.snapshot.omissions import Omission, heading


class Cause(StrEnum):
    """Of the idle units of a resource. Each has exactly one."""

    DOWN = "down"
    CORDONED = "cordoned"
    STARTING = "starting"
    RESERVED = "reserved"
    QUOTA = "quota"
    GUARANTEED = "guaranteed"
    BUDGET = "budget"
    TURN = "turn"
    GANG = "gang"
    BLOCKED = "blocked"
    BOOKED = "booked"
    MAINTENANCE = "maintenance"
    STRANDED = "stranded"
    FRAGMENTED = "fragmented"
    UNSUITABLE = "unsuitable"
    SUSPECT = "suspect"
    IDLE = "idle"


SUMMARIES = {
    Cause.DOWN: "on nodes that are not ready",
    Cause.CORDONED: "on cordoned nodes",
    Cause.STARTING: "about to be taken by gangs that can start now",
    Cause.RESERVED: "held for a gang until the rest of its room is free",
    Cause.QUOTA: "wanted by gangs that are over a cap, a share or a ResourceQuota",
    Cause.GUARANTEED: "wanted, but guaranteed to queues that do not use them",
    Cause.BUDGET: "wanted by gangs whose queue has spent its budget",
    Cause.TURN: "wanted by gangs that wait for their turn or for admission",
    Cause.GANG: "too few for a gang that starts only whole, or not within one domain",
    Cause.BLOCKED: "wanted by gangs that wait for something else, such as a closed queue",
    Cause.BOOKED: "on nodes that are booked for certain queues",
    Cause.MAINTENANCE: "on nodes that are kept free for maintenance",
    Cause.STRANDED: "on nodes with too little CPU, memory or else left for any waiting pod",
    Cause.FRAGMENTED: "in pieces that are smaller than any waiting pod",
    Cause.UNSUITABLE: "on nodes that the waiting pods may not use, or that are too small",
    Cause.SUSPECT: "on suspect nodes, which gangs use last",
    Cause.IDLE: "not asked for by any waiting gang",
}


class IdlePart(Part):
    cause: Cause
    amount: int
    summary: str
    gangs: tuple[str, ...] = ()
    """The first few that are held for, or that wait for this cause."""
    more_gangs: int = 0


class IdleNode(Part):
    name: str
    total: int
    idle: int
    causes: dict[Cause, int]
    """They add up to `idle`."""


class IdleResource(Part):
    """Amounts are counts, but for millicores of CPU and bytes of memory."""

    resource: str
    total: int
    idle: int
    waiting_gangs: int
    wanted: int
    """By those gangs."""
    causes: tuple[IdlePart, ...]
    """The largest first. They add up to `idle`."""
    nodes: tuple[IdleNode, ...] = ()
    """All that have the resource. A tenant gets none."""


class IdleReport(Part):
    resources: tuple[IdleResource, ...]
    notes: tuple[str, ...] = ()
    left_out: tuple[Omission, ...] = ()

    def document(self) -> Object:
        """What `-o json` prints, with any warning first."""
        return heading(self.left_out) | dict(to_builtins(self))
