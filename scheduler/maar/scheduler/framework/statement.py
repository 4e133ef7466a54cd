"""Changes to the cache that are undone unless they are committed."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple, Self

from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.queues import Usage
from maar.scheduler.cache.reservations import Reservation


class _Move(NamedTuple):
    """Where a pod was before."""

    pod: Pod
    state: PodState
    assignment: Assignment | None


class Statement:
    """A transaction: leaving the `with` block, also by an exception, undoes what is not committed.

    `reservations` are in force while it is open; without them, those of the statement around it
    stay so. What it commits can still be undone by its `parent`.
    """

    def __init__(
        self,
        cache: Cache,
        reservations: Iterable[Reservation] | None = None,
        *,
        parent: "Statement | None" = None,
    ) -> None:
        self._cache = cache
        self._parent = parent
        self._log: list[_Move | Callable[[], object]] = []
        self._outer_reservations: list[Reservation] | None = None
        if reservations is not None:
            # Without a parent they are left in place, since the next cycle mostly has the same.
            self._outer_reservations = cache.reservations.in_force if parent else None
            cache.reservations.enforce(reservations)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()
        if self._outer_reservations is not None:
            self._cache.reservations.enforce(self._outer_reservations)

    @property
    def savepoint(self) -> int:
        """For `since`. Placing a pod that waits adds one to it."""
        return len(self._log)

    def nested(self, reservations: Iterable[Reservation] | None = None) -> "Statement":
        return Statement(self._cache, reservations, parent=self)

    def on_discard(self, undo: Callable[[], object]) -> None:
        self._log.append(undo)

    def save(self, gang: Gang) -> None:
        """Covers whatever then happens to the gang's state, reservation and usage."""
        reservations, queue = self._cache.reservations, gang.queue
        self.on_discard(partial(queue.set_usage, gang, queue.usages[gang]))
        self.on_discard(partial(reservations.replace, gang, reservations.by_gang.get(gang)))
        self.on_discard(lifecycle.saved(gang))

    def set_usage(self, gang: Gang, usage: Usage) -> None:
        queue = gang.queue
        self.on_discard(partial(queue.set_usage, gang, queue.usages[gang]))
        queue.set_usage(gang, usage)

    def move(self, pod: Pod, state: PodState, assignment: Assignment | None) -> None:
        gang, comes_or_goes = pod.gang, PodState.GONE in (pod.state, state)
        self._log.append(_Move(pod, pod.state, pod.assignment))
        self._cache.move(pod, state, assignment)
        if comes_or_goes and gang and gang.group and gang.spec.resources:
            # A driver claims again what its executors gave up, and nothing once it has left.
            inqueue = gang.claimed if gang.working else {}
            self.set_usage(gang, gang.queue.usages[gang]._replace(inqueue=inqueue))

    def place(self, assignment: Assignment) -> None:
        self.move(assignment.pod, PodState.PLACED, assignment)

    def evict(self, pod: Pod) -> None:
        """It keeps its room until it has ended."""
        self.move(pod, PodState.LEAVING, pod.assignment)

    def remove(self, pod: Pod) -> None:
        self.move(pod, PodState.GONE, None)

    def deallocate(self, allocation: Allocation) -> None:
        """For one of `Cache.deallocating`."""
        self._cache.nodes.hold(allocation, -1)
        self.on_discard(partial(self._cache.nodes.hold, allocation, 1))

    def placements(self, *, since: int = 0) -> list[Assignment]:
        moves = (each for each in self._log[since:] if isinstance(each, _Move))
        return [p.assignment for p, was, _ in moves if was is PodState.WAITING and p.assignment]

    def discard(self, *, since: int = 0) -> None:
        while len(self._log) > since:
            if isinstance(last := self._log.pop(), _Move):
                self._cache.move(*last)
            else:
                last()

    def commit(self) -> None:
        if self._parent:
            self._parent._log += self._log
        self._log = []
