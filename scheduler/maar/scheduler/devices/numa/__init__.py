"""Whole CPUs on nodes whose kubelet aligns them. A *cell* is a NUMA node."""

from maar.api import kinds
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.references import Watch

WATCHES = {kinds.NUMA_TOPOLOGY: Watch(EventType.NONE)}
"""The manager raises the events, once it knows what a change means."""
