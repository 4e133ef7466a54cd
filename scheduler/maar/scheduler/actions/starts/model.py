"""A rough copy of the cluster to play forward: amounts on nodes, queues' caps, and run times."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to
from maar.api.views import Meta, PodView
from maar.scheduler.actions.starts.spending import Spending
from maar.scheduler.cache.arrays import Floats, Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.durations import expected_end, expected_seconds, past_runs_of
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.framework import Framework
from maar.scheduler.placement import members
from maar.scheduler.placement.placer import Placer

_FOR_ROOM = (Reason.NODES, Reason.QUOTA, Reason.ADMISSION, Reason.TURN, Reason.EVICTIONS)
_GUESS_SECONDS = 3600


class Room(NamedTuple):
    """A row of amounts for each of these nodes."""

    nodes: Ints
    amounts: Floats

    def add_to(self, free: Floats, sign: int) -> None:
        np.add.at(free, self.nodes, sign * self.amounts)


class End(NamedTuple):
    at: float
    room: Room
    queue: Queue
    is_guess: bool


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """One object stands for all gangs of a queue that ask the same."""

    queue: Queue
    pods: list[tuple[Floats, int, Mask]]
    """What each kind asks for, how many there are, and the nodes that they may use."""
    total: Floats
    closed: list[tuple[float, float, Mask]]
    """From when until when a NodeReservation keeps it off which nodes."""

    def place(self, free: Floats, at: float) -> Room | None:
        """On the fullest nodes."""
        for since, until, reserved in self.closed:
            if since <= at < until:
                free = free * ~reserved[:, None]
        rooms: list[Room] = []
        for requests, count, allowed in self.pods:
            if rooms:
                free = free.copy()
                rooms[-1].add_to(free, -1)
            asked = requests.nonzero()[0]
            # In a full cluster few nodes have room for even one pod, so only those are divided.
            fits = [free[:, column] >= requests[column] for column in asked]
            nodes = np.logical_and.reduce([allowed, *fits]).nonzero()[0]
            spare = free[nodes][:, asked]
            slots = (spare // requests[asked]).min(axis=1).clip(0, count)
            if slots.sum() < count:
                return None
            order = np.argsort((spare / requests[asked]).min(axis=1))
            nodes, slots = nodes[order], slots[order]
            counts = np.diff(np.minimum(slots.cumsum(), count), prepend=0)
            rooms.append(Room(nodes[counts > 0], np.outer(counts[counts > 0], requests)))
        nodes, amounts = zip(*rooms, strict=True)
        return Room(np.concatenate(nodes), np.concatenate(amounts))


class Waiter(NamedTuple):
    rank: tuple[Any, ...]
    gang: Gang
    demand: Demand
    typical_seconds: float
    expected_seconds: float


def waits_for_room(gang: Gang) -> bool:
    """Whether the ends of other gangs, or of a budget's period, are all that its minimum awaits."""
    diagnosis = gang.diagnosis
    is_resolvable = diagnosis and (
        diagnosis.reason is Reason.BUDGET
        or (diagnosis.reason in _FOR_ROOM and not diagnosis.unresolvable)
    )
    return bool(is_resolvable and gang.group and gang.missing)


class Model:
    """The cache may change while this is being filled, which only makes it rougher."""

    def __init__(self, cache: Cache, framework: Framework) -> None:
        nodes = cache.nodes
        self._cache = cache
        self._framework = framework
        self._placer = Placer(cache, framework)
        self._names = sorted({*nodes.allocatable, PODS} - nodes.unlimited)
        self._demands: dict[Hashable, Demand] = {}
        self.capacity = np.stack([nodes.allocatable[n] for n in self._names], axis=1).astype(float)
        self.free = self.capacity - np.stack([nodes.used[n] for n in self._names], axis=1)
        self.used = {each: self._row(each.allocated) for each in cache.queues.by_name.values()}
        self.caps = {
            queue: np.array([queue.capability.get(name, math.inf) for name in self._names])
            for queue in self.used
            if queue.capability
        }

    def spending(self, now: float) -> Spending:
        return Spending(self.used, self._names, now)

    def ends_of(self, gang: Gang, now: float) -> Iterable[End]:
        if gang.queue not in self.used:
            return
        pods = [pod for pod in gang.placed.values() if not pod.is_long_running]
        if pods:
            at, is_guess = self._end_of(gang, now)
            yield End(at, self._room(pods), gang.queue, is_guess)

    def leaving(self, now: float) -> Iterable[End]:
        for pod in self._cache.leaving.values():
            if pod.gang and pod.gang.queue in self.used:
                at = now + pod.view.spec.termination_grace_period_seconds
                yield End(at, self._room([pod]), pod.gang.queue, is_guess=False)

    def openings(self) -> Iterable[End]:
        """The end of a NodeReservation frees no room, and opens some."""
        for window in self._cache.node_reservations.current:
            yield self.opening(window.end)

    def opening(self, at: float) -> End:
        return End(at, self._room([]), self._cache.queues.root, is_guess=False)

    def waiter(self, gang: Gang) -> Waiter | None:
        if not (waits_for_room(gang) and gang.queue in self.used):
            return None
        shapes = self._shapes(gang)
        rest = {} if shapes else gang.to_come or {PODS: gang.missing}
        reservations = self._cache.node_reservations
        grace = max((each.spec.termination_grace_period_seconds for each in shapes), default=0)
        closings = reservations.closed_to(gang, grace)
        key = gang.queue, frozenset(shapes.items()), gang.missing, *rest.items(), *closings
        if key not in self._demands:
            # Of pods that nothing describes, only the sum is known.
            equal = {name: amount // gang.missing for name, amount in rest.items()} | {PODS: 1}
            pods = [(self._row(s.requests), n, self._allowed(gang, s)) for s, n in shapes.items()]
            pods = pods or [(self._row(equal), gang.missing, self._allowed(gang, None))]
            total = np.sum([requests * count for requests, count, _ in pods], axis=0)
            size = len(self.free)
            closed = [(at, w.end, np.resize(reservations.nodes_of(w), size)) for at, w in closings]
            self._demands[key] = Demand(gang.queue, pods, total, closed)
        turn = self._framework.turn(gang.queue, gang.namespace, gang.rank)
        rank = not gang.nominated, not gang.is_broken, *turn
        return Waiter(rank, gang, self._demands[key], self._typical(gang), expected_seconds(gang))

    def _shapes(self, gang: Gang) -> Counter[Shape]:
        shapes = Counter[Shape]()
        if gang.has_members:
            pod_sets = members.by_shape_and_task(gang.waiting.values())
            for pods in filter(None, members.choose_members(gang, pod_sets)):
                shapes[pods[0].shape] += len(pods)
        else:
            for each in gang.spec.pod_sets:
                view = PodView(Meta(namespace=gang.namespace), each.spec)
                shapes[self._cache.shapes.of(view)] += each.count
        return shapes

    def _allowed(self, gang: Gang, shape: Shape | None) -> Mask:
        allowed = self._placer.suitability(shape).allowed if shape else ~self._cache.nodes.cordoned
        if groups := self._framework.queue_groups:
            allowed = allowed & groups.nodes_of(gang.queue)
        return np.resize(allowed, len(self.free))

    def _typical(self, gang: Gang) -> float:
        seconds = declared = gang.spec.estimate_seconds
        if past := past_runs_of(gang):
            seconds = past.typical(gang.program, declared)
        seconds = min(seconds, expected_seconds(gang))
        return seconds if seconds < math.inf else _GUESS_SECONDS

    def _end_of(self, gang: Gang, now: float) -> tuple[float, bool]:
        seconds, is_known = self._typical(gang), now < expected_end(gang) < math.inf
        if gang.started_at + seconds > now:
            return gang.started_at + seconds, not is_known
        if is_known:
            return (now + expected_end(gang)) / 2, False
        # In steps, so that the prediction does not creep with the clock.
        doublings = math.floor(math.log2(max((now - gang.started_at) / seconds, 1))) + 1
        return gang.started_at + seconds * 2**doublings, True

    def _room(self, pods: list[Pod]) -> Room:
        by_node: dict[int, Amounts] = {}
        for pod in pods:
            if pod.node and pod.node.index < len(self.free):
                add_to(by_node.setdefault(pod.node.index, {}), pod.resources)
        amounts = np.array([self._row(each) for each in by_node.values()])
        return Room(np.array(list(by_node), np.int64), amounts.reshape(-1, len(self._names)))

    def _row(self, amounts: Amounts) -> Floats:
        return np.array([amounts.get(name, 0) for name in self._names], float)
