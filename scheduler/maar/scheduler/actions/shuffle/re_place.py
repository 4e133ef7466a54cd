"""Finds new nodes for pods that a statement has taken off theirs."""

from dataclasses import dataclass

from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment, Node
from maar.scheduler.cache.reservations import Reservation
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import HookError
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import avoidance, members, topology
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.placer import Search
from maar.scheduler.placement.quota import Headroom


@dataclass(frozen=True, slots=True)
class MovePlan:
    destinations: list[Assignment]
    """In an order in which they can be placed."""
    purpose: str
    """Completes "Moved from a to b"."""
    relieved: Node | None = None
    room: Reservation | None = None
    """What is to be reserved for the waiting gang, when the move is for one."""


class RePlaceError(Exception):
    """A plugin failed on the gang that was to be moved."""

    def __init__(self, gang: Gang, error: HookError) -> None:
        super().__init__(str(error))
        self.gang = gang


class RePlacer:
    def __init__(self, framework: Framework, allocator: Allocator) -> None:
        self._framework = framework
        self._allocator = allocator

    def place(self, gang: Gang, statement: Statement, search: Search) -> bool:
        """Places all of the gang's waiting pods, or leaves some. They keep the quota they had."""
        try:
            return self._place(gang, statement, search)
        except HookError as error:
            raise RePlaceError(gang, error) from error

    def _place(self, gang: Gang, statement: Statement, search: Search) -> bool:
        placer = self._allocator.placer
        if self._framework.pre_filter(gang):
            return False
        search = avoidance.strictest(placer.cache, gang, search)
        if gang.missing and self._allocator.start(
            gang, statement, headroom=Headroom([]), search=search
        ):
            return False
        for pod_set in placer.pod_sets(gang.waiting.values()):
            for narrowed in topology.searches(placer, gang, [pod_set], search):
                rest = members.waiting(pod_set)
                if placer.place(rest, statement, narrowed) == len(rest):
                    break
        return not gang.waiting
