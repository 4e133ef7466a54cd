"""The NodeReservations: which nodes are kept free when, and whom that keeps off them.

Unlike a gang's `Reservation`, one is an administrator's word, and yields to nobody.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from maar.api.kinds import Object
from maar.api.node_reservation import NodeReservation, Phase
from maar.api.selectors import Selector, selector_of
from maar.api.time_limits import has_maximum
from maar.api.times import format_time, parse_duration, parse_time
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.cluster_state import ClusterState
from maar.scheduler.cache.durations import believed_seconds
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.feature import Feature
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.time_limits import LONGEST_GRACE_SECONDS


@dataclass(frozen=True, slots=True)
class Window:
    """A NodeReservation's spec."""

    name: str
    selector: Selector
    start: float
    end: float
    lead_seconds: float
    queues: frozenset[str]
    evicts: bool

    @classmethod
    def of(cls, name: str, body: Object) -> Self:
        spec = NodeReservation.model_validate({"spec": body["spec"]}).spec
        return cls(
            name,
            selector_of({"matchLabels": spec.node_selector}),
            parse_time(spec.start),
            parse_time(spec.end),
            parse_duration(spec.lead_time),
            frozenset(spec.queues),
            spec.evict,
        )

    def admits(self, queue: Queue) -> bool:
        return any(each.name in self.queues for each in queue.path)

    def closes_at(self, seconds: float) -> float:
        """From when work that takes so long may not start."""
        if seconds == math.inf:
            return self.start - self.lead_seconds
        return math.nextafter(self.start - seconds, math.inf)

    def phase(self, now: float) -> Phase:
        if now < self.start:
            return "Pending" if now < self.closes_at(math.inf) else "Draining"
        return "Active" if now < self.end else "Ended"

    def __str__(self) -> str:
        """Tenants read it, so it names no queue."""
        purpose = "booked for other queues" if self.queues else "reserved for maintenance"
        times = f"from {format_time(self.start)} until {format_time(self.end)}"
        return f'{purpose} {times} (NodeReservation "{self.name}")'


class NodeReservations(Feature):
    def __init__(self, cache: ClusterState) -> None:
        self.by_name: dict[str, Window] = {}
        self.current: list[Window] = []
        """Those that have not ended, by their start."""
        self._next_change = math.inf
        """When one of them enters its next phase."""
        self.revision = 0
        """Rises with each change of a spec or a phase."""
        self._cache = cache
        self._phases: dict[Window, Phase] = {}
        self._valid_from = math.inf
        self._masks: dict[Window, Mask] = {}
        self._labels = -1
        self._forecast: float | None = None
        self._holds_room = False
        self._delay_seconds = 0.0

    @property
    def next_timer(self) -> float:
        return self._next_change

    def put(self, name: str, body: Object | None) -> None:
        new = Window.of(name, body) if body else None
        if new != self.by_name.get(name):
            self.by_name.pop(name, None)
            self.by_name.update({name: new} if new else {})
            self._valid_from = math.inf

    def advance(self) -> None:
        """Follows the specs and the clock, which may also go back."""
        cache, now = self._cache, self._cache.now
        if self._valid_from <= now < self._next_change:
            return
        windows = sorted(self.by_name.values(), key=lambda each: (each.start, each.name))
        self.current = [each for each in windows if now < each.end]
        moments = (at for w in self.current for at in (w.closes_at(math.inf), w.start, w.end))
        self._next_change = min((at for at in moments if at > now), default=math.inf)
        self._valid_from, phases = now, {each: each.phase(now) for each in self.current}
        if phases != self._phases:
            self._phases, self._masks = phases, {}
            self.revision += 1
            cache.usage_generation += 1
            cache.notify(EventType.NODES)
            self.reconsider()

    def reconsider(self) -> None:
        """The phases, the tree of queues or the trust in some estimates have changed."""
        for gang in self._cache.gangs.values():
            if gang.waiting and (self.current or gang.kept_off):
                self._cache.mark_dirty(gang)

    def closed_to(self, gang: Gang, grace: float) -> list[tuple[float, Window]]:
        """Those that do not admit it, each with the time from which a new attempt may not start."""
        seconds = _longest_run(gang, grace, self._cache.now, anew=True)
        return [(w.closes_at(seconds), w) for w in self.current if not w.admits(gang.queue)]

    def follow_gang(self, gang: Gang) -> None:
        closings = self._closings(gang)
        gang.kept_off = frozenset(what for at, what in closings if at <= self._cache.now)

    def next_closing(self, gang: Gang) -> float:
        """When time alone keeps the gang off more nodes."""
        return min((at for at, _ in self._closings(gang) if at > self._cache.now), default=math.inf)

    def nodes_of(self, window: Window) -> Mask:
        nodes = self._cache.nodes
        if self._labels != nodes.generations.labels:
            self._labels, self._masks = nodes.generations.labels, {}
        if window not in self._masks:
            self._masks[window] = nodes.matching(window.selector)
        return self._masks[window]

    def pods_on(self, window: Window) -> Iterator[Pod]:
        for index in self.nodes_of(window).nonzero()[0].tolist():
            yield from self._cache.nodes.by_index[index].pods.values()

    def active(self) -> list[Window]:
        return [each for each in self.current if self._phases[each] == "Active"]

    def against(self, pod: Pod) -> tuple[Window, ...]:
        """Those off whose nodes the pod must stay."""
        if not (self.current and (gang := pod.gang)):
            return ()
        now, grace = self._cache.now, grace_seconds(pod)
        at = now if self._forecast in (None, math.inf) else self._forecast or now
        # A pod that has a node is being moved: it ends, and may then begin a new attempt.
        seconds = _longest_run(gang, grace, at, anew=pod.is_bound) + grace * pod.is_bound
        seconds += self._delay_seconds

        def closes_at(window: Window) -> float:
            moment = window.closes_at(seconds)
            return min(moment, window.closes_at(math.inf)) if self._forecast == math.inf else moment

        return tuple(
            each
            for each in self.current
            if closes_at(each) <= at
            and (at < each.end or (self._holds_room and each.queues))
            and not each.admits(gang.queue)
        )

    def open_nodes(self, windows: Iterable[Window]) -> Mask:
        allowed = self._cache.nodes.present.copy()
        for each in windows:
            allowed &= ~self.nodes_of(each)
        return allowed

    @contextmanager
    def starting_at(self, moment: float, *, holds_room: bool = True) -> Iterator[None]:
        """For a forecast. A gang whose start is unknown, at infinity, has no known end either.

        Room that is held for after a booking would be lost to the queues that booked it.
        """
        before = self._forecast, self._holds_room
        self._forecast, self._holds_room = moment, holds_room
        try:
            yield
        finally:
            self._forecast, self._holds_room = before

    @contextmanager
    def delayed_by(self, victims: Iterable[Gang]) -> Iterator[None]:
        """For an eviction: the gang must still end in time once its victims have gone."""
        pods = (pod for gang in victims for pod in gang.placed.values()) if self.current else ()
        longest = max((pod.view.spec.termination_grace_period_seconds for pod in pods), default=0)
        before, self._delay_seconds = self._delay_seconds, min(longest, LONGEST_GRACE_SECONDS)
        try:
            yield
        finally:
            self._delay_seconds = before

    def _closings(self, gang: Gang) -> Iterator[tuple[float, tuple[str, float]]]:
        windows = [each for each in self.current if not each.admits(gang.queue)]
        for grace in set(map(grace_seconds, gang.waiting.values())) if windows else ():
            # What is left of a running attempt ends at a fixed time, whenever a pod joins it.
            ends_at = gang.time_limit.deadline + grace if gang.time_limit else math.inf
            seconds = _longest_run(gang, grace, self._cache.now, anew=False)
            for each in windows:
                if ends_at <= each.start:
                    yield each.start, (each.name, grace)
                else:
                    yield each.closes_at(seconds), (each.name, grace)


def grace_seconds(pod: Pod) -> float:
    """How long it may take to end after its deadline."""
    grace = pod.view.spec.termination_grace_period_seconds
    is_capped = grace > LONGEST_GRACE_SECONDS and pod.gang and has_maximum(pod.gang.queue.resources)
    return LONGEST_GRACE_SECONDS if is_capped else grace


def known_end(pod: Pod, now: float) -> float:
    """Of a pod on a node: by its limit, or by an estimate that it has not outlived."""
    gang, leaves = pod.gang, pod.view.metadata.deletion_timestamp
    ends = [parse_time(leaves)] if leaves else []
    if gang and (limit := pod.time_limit or gang.time_limit):
        ends.append(limit.deadline + grace_seconds(pod))
    if gang and gang.started_at + gang.spec.estimate_seconds > now:
        ends.append(gang.started_at + gang.spec.estimate_seconds)
    return min(ends, default=math.inf)


def _longest_run(gang: Gang, grace: float, at: float, *, anew: bool) -> float:
    """Only a limit or a declared estimate makes an end known."""
    limit = gang.granted_seconds
    if gang.time_limit and not anew:
        limit = max(gang.time_limit.deadline - at, 0)
    return min(limit + grace, believed_seconds(gang))
