"""The changes to the cluster that can help an unschedulable gang."""

from enum import Flag, auto


class EventType(Flag):
    """A gang's queueing hints are a set of these. A change to the gang itself needs no hint."""

    # Enum's own is in Python, and each change to the cache is hashed.
    __hash__ = object.__hash__

    NONE = 0
    FREED = auto()
    """A pod left its node or will leave at another time, or a reservation ended or moved."""
    QUOTA = auto()
    """A queue keeps less for admitted gangs or has fewer pending, or a ResourceQuota changed."""
    NODES = auto()
    """A node came, went or changed, or another scheduler's pod left it."""
    QUEUES = auto()
    PODS = auto()
    """A pod was placed or relabelled, or a namespace was."""
    STORAGE = auto()
    VICTIMS = auto()
    """Shares or protections changed, so that other pods may be evicted."""
    SHARES = auto()
    """A queue wants less than it did, so the others may deserve more."""
    LOAD = auto()
    """There are new readings of the nodes' load, or some went stale."""
    EXTENDERS = auto()
    """The extenders answered about a gang."""
    RESERVED = auto()
    """More room or quota is kept for some gang. That helps no other, but may be why it waits."""


POD_ADDED = EventType.PODS | EventType.VICTIMS

CAPACITY_EVENTS = EventType.FREED | EventType.QUOTA | EventType.NODES | EventType.QUEUES
"""Those after which more may fit, on the nodes or in a quota."""
