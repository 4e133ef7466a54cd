"""Where and when a blocked gang could start, as running work ends."""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Container
from itertools import chain
from operator import itemgetter

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import MAX_SCORE, Load, Score
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.bounds import Demand, could_hold
from maar.scheduler.placement.members import by_shape_and_task
from maar.scheduler.placement.placer import Search
from maar.scheduler.placement.quota import Headroom, headroom_of
from maar.scheduler.plugins.podindex.conflicts import conflicts_of

_STRIDE = 8


class NearestToFree:
    """Room that is free already comes first, then the nodes where the least must still end."""

    def score_load(self, shape: Shape, load: Load) -> Score:
        fullest = np.maximum.reduce([load.of(name) for name in shape.requests])
        score: Score = MAX_SCORE * np.where(fullest > 1, -fullest, fullest)
        return score


class Forecaster:
    def __init__(self, cache: Cache, framework: Framework, allocator: Allocator) -> None:
        self._cache = cache
        self._framework = framework
        self._allocator = allocator

    def plan(
        self, gang: Gang, old: Reservation | None, *, lends: bool = True
    ) -> Reservation | None:
        """The earliest placement that the estimates promise, or else one for when work ends."""
        if lends and (earliest := self._earliest(gang, old)):
            return earliest
        with Statement(self._cache) as statement:
            self._free_all_quota(gang, statement)
            headroom = headroom_of(self._cache, self._framework, gang)
        releasing = self._releasing_of_all(gang)
        with self._cache.node_reservations.starting_at(math.inf):
            return self._plan_after(gang, self._cache.running, releasing, headroom)

    def is_earliest(self, old: Reservation) -> bool:
        """Whether `plan` would return the same. It places nothing, so it may say no in error."""
        gang = old.gang
        if old.needed_at == math.inf or not old.assignments or self._is_limited(gang):
            return False
        ends = _Ends(self._cache, gang)
        count = ends.count_before(old.needed_at) + 1
        if not 0 < count <= ends.total or ends.moment(count) != old.needed_at:
            return False
        demand = Demand.of(gang, by_shape_and_task(gang.waiting.values()))
        releasing = ends.releasing(count - 1)
        if could_hold(self._allocator.placer, demand, self._cache.nodes.inventory.after(releasing)):
            return False
        for pod in ends.gang(count).placed.values():
            if pod.assignment:
                releasing.add(pod.assignment.node.index, pod.resources)
        headroom = headroom_of(self._cache, self._framework, gang)
        with self._cache.node_reservations.starting_at(old.needed_at):
            return self._stands(old, releasing, headroom)

    def _earliest(self, gang: Gang, old: Reservation | None) -> Reservation | None:
        """Its cost follows the number of gangs that must end first, not the number that run."""
        ends, nodes = _Ends(self._cache, gang), self._cache.nodes
        if not ends.total:
            return None
        demand = (
            Demand.of(gang, by_shape_and_task(gang.waiting.values())) if gang.has_members else None
        )
        releasing = functools.cache(ends.releasing)

        @functools.cache
        def headroom(count: int) -> Headroom:
            with Statement(self._cache) as statement:
                for each in ends.first(count) if self._is_limited(gang) else ():
                    _free_quota(each.charged, dict(each.finite), [each], statement)
                return headroom_of(self._cache, self._framework, gang)

        @functools.cache
        def adds_up(count: int) -> bool:
            if demand is None:
                return self._adds_up(gang.to_come, releasing(count))
            free = nodes.inventory.after(releasing(count))
            roomy = could_hold(self._allocator.placer, demand, free)
            return roomy and not headroom(count).exceeded_by(demand.need)

        @functools.cache
        def plan(count: int) -> Reservation | None:
            with self._cache.node_reservations.starting_at(ends.moment(count)):
                if old and self._stands(old, releasing(count), headroom(count)):
                    return Reservation(gang, Purpose.BLOCKED_GANG, old.assignments, old.quota)
                ended = set(ends.first(count))
                return self._plan_after(gang, ended, releasing(count), headroom(count))

        # The last prediction usually stands, which takes two tries to confirm.
        guess = ends.count_before(old.needed_at) + 1 if old and old.needed_at < math.inf else 1
        # Adding up is much quicker than placing, and nearly always right.
        count = _least(adds_up, low=1, guess=min(max(guess, 1), ends.total), most=ends.total)
        count = count and _least(plan, low=count, guess=count, most=ends.total)
        reservation: Reservation | None = plan(count) if count else None
        if reservation:
            reservation.needed_at = ends.moment(count)
        return reservation

    def _stands(self, old: Reservation, releasing: Columns, headroom: Headroom) -> bool:
        """Whether its places are still good. Only a new search tells that of the harder gangs."""
        gang, placer = old.gang, self._allocator.placer
        if (
            len(old.assignments) != gang.missing
            or any(gang.spec.root.topology)
            or gang.subjobs
            or headroom.exceeded_by(old.quota)
        ):
            return False
        for pod, node, amounts, _ in old.assignments:
            is_same = gang.waiting.get(pod.key) is pod and amounts is pod.shape.requests
            if not (is_same and node.view and placer.suitability(pod.shape).allowed[node.index]):
                return False
        inventory = self._cache.nodes.inventory.after(releasing)
        pod_sets = placer.pod_sets(each.pod for each in old.assignments)
        return not any(placer.constraints(each[0]) for each in pod_sets) and not any(
            inventory.shortage(node, amounts) for node, amounts in old.by_node.items()
        )

    def _plan_after(
        self, gang: Gang, ended: Container[Gang], releasing: Columns, headroom: Headroom
    ) -> Reservation | None:
        need = {} if gang.placed else gang.to_come
        placements: list[Assignment] = []
        if gang.has_members:
            search = Search(scorer=NearestToFree(), releasing=releasing)
            placements = self._place(gang, ended, headroom, search, [])
            if not placements and (conflicts := self._ending_conflicts(gang, ended)):
                placements = self._place(gang, ended, headroom, search, conflicts)
            if not placements:
                return None
        elif headroom.exceeded_by(need) or not self._adds_up(need, releasing):
            return None
        return Reservation.covering(gang, Purpose.BLOCKED_GANG, placements, need)

    def _ending_conflicts(self, gang: Gang, ended: Container[Gang]) -> list[Pod]:
        conflicts = conflicts_of(self._cache, gang.waiting.values())
        return [
            p for p in conflicts if not p.is_long_running and p.gang is not gang and p.gang in ended
        ]

    def _place(
        self,
        gang: Gang,
        ended: Container[Gang],
        headroom: Headroom,
        search: Search,
        conflicts: list[Pod],
    ) -> list[Assignment]:
        """The conflicting pods are gone, but not their room: the search counts it as releasing."""
        room = [pod.assignment for pod in conflicts if pod.assignment]
        with Statement(self._cache) as statement:
            self._cache.nodes.reserve(room, 1)
            statement.on_discard(functools.partial(self._cache.nodes.reserve, room, -1))
            for pod in conflicts:
                statement.remove(pod)
            if gang.queue.group_caps:
                self._free_group_caps(gang, ended, statement)
            if self._allocator.start(gang, statement, headroom=headroom, search=search):
                return []
            return self._allocator.room_taken(gang, statement, search=search)

    def _free_group_caps(self, gang: Gang, ended: Container[Gang], statement: Statement) -> None:
        account = self._framework.group_caps.account(gang.queue)
        for pod, assignment in list(account.pods.items()):
            will_end = pod.gang is not gang and pod.gang in ended and not pod.is_long_running
            if will_end or pod.key in self._cache.leaving:
                account.discard(pod)
                statement.on_discard(functools.partial(account.add, assignment))

    def _adds_up(self, need: Amounts, releasing: Columns) -> bool:
        nodes = self._cache.nodes
        return all(
            name == PODS or nodes.idle(name) + releasing[name].sum(dtype=np.float64) >= amount
            for name, amount in need.items()
        )

    def _releasing_of_all(self, gang: Gang) -> Columns:
        nodes = self._cache.nodes
        releasing = Columns(nodes.size)
        releasing.update(
            {name: used - nodes.long_running[name] for name, used in nodes.used.items()}
        )
        # A claim's pods come and end, or it is given up.
        for each in self._cache.reservations.in_force:
            for room in each.assignments if each.purpose is Purpose.CLAIM else ():
                releasing.add(room.node.index, room.resources)
        staying = nodes.long_running.devices.copy()
        for pod in gang.placed.values():
            if pod.assignment and not pod.is_long_running:
                releasing.add(pod.assignment.node.index, pod.resources, -1)
                staying.add(pod.assignment.devices)
        releasing.devices = nodes.used.devices.less(staying)
        return releasing

    def _is_limited(self, gang: Gang) -> bool:
        guaranteed = self._cache.queues.guaranteed
        return (
            bool(guaranteed)
            or gang.charged is not gang.queue
            or any(queue.capability for queue in gang.queue.path)
        )

    def _free_all_quota(self, gang: Gang, statement: Statement) -> None:
        queues = chain(self._cache.running.by_queue, self._cache.queues.namespaced.values())
        for queue in queues if self._is_limited(gang) else ():
            finite = dict(queue.finite)
            if queue is gang.charged:
                add_to(finite, gang.finite, -1)
            others = [each for each in queue.inqueue_gangs if each.placed and each is not gang]
            _free_quota(queue, finite, others, statement)


def _least(suffices: Callable[[int], object], *, low: int, guess: int, most: int) -> int:
    """The least count from `low` to `most` that suffices, or 0."""
    high = guess
    if high > low and suffices(high) and not suffices(high - 1):
        return high
    while not suffices(high):
        if high == most:
            return 0
        low, high = high + 1, min(high * _STRIDE, most)
    return bisect_left(range(high), True, lo=low, key=lambda each: bool(suffices(each)))


def _free_quota(queue: Queue, amounts: Amounts, gangs: list[Gang], statement: Statement) -> None:
    """Takes the amounts off the queue's usage, and what it keeps for those gangs that can end."""
    queue.charge(amounts, -1)
    statement.on_discard(functools.partial(queue.charge, amounts, 1))
    for gang in gangs:
        usage = gang.queue.usages[gang]
        if usage.inqueue and gang.finite.get(PODS) == gang.allocated[PODS]:
            statement.set_usage(gang, usage._replace(inqueue={}))


class _Ends:
    """The other gangs that have an end to come, in its order, and the room that they give back."""

    def __init__(self, cache: Cache, gang: Gang) -> None:
        self._size = cache.nodes.size
        self._ends = cache.running.by_end
        self._start = bisect_right(self._ends, cache.now, key=itemgetter(0))
        self._gang = gang
        self.total = len(self._ends) - self._start
        self._counts: list[int] = []
        """Of pods, after no gang, one gang, and so on as far as anybody has asked."""
        self._indexes: list[int] = []
        self._resources: list[Amounts] = []
        self._names = list(cache.nodes.used)
        self._in_use = cache.nodes.used.devices
        self._deallocating = [allocation for allocation, _ in cache.deallocating.values()]
        self._devices: list[tuple[Allocation, ...]] = []
        self._add(cache.leaving.values())

    def count_before(self, moment: float) -> int:
        return bisect_left(self._ends, moment, key=itemgetter(0)) - self._start

    def moment(self, count: int) -> float:
        return self._ends[self._start + count - 1][0]

    def gang(self, count: int) -> Gang:
        return self._ends[self._start + count - 1][2]

    def first(self, count: int) -> list[Gang]:
        ends = self._ends[self._start : self._start + count]
        return [gang for _, _, gang in ends if gang is not self._gang]

    def releasing(self, count: int) -> Columns:
        while (known := len(self._counts) - 1) < count:
            gang = self.gang(known + 1)
            self._add(() if gang is self._gang else gang.placed.values())
        releasing, pods = Columns(self._size), self._counts[count]
        indexes = np.array(self._indexes[:pods], np.int64)
        for name in self._names:
            column = releasing[name] = np.zeros(self._size, np.int64)
            if pods:
                amounts = [each.get(name, 0) for each in self._resources[:pods]]
                np.add.at(column, indexes, np.array(amounts, np.int64))
        if self._in_use.holds:
            ending = chain(self._deallocating, *self._devices[:pods])
            releasing.devices.add(ending, of=self._in_use)
        return releasing

    def _add(self, pods: Collection[Pod]) -> None:
        for pod in pods:
            if each := pod.assignment:
                self._indexes.append(each.node.index)
                self._resources.append(each.resources)
                self._devices.append(each.devices)
        self._counts.append(len(self._indexes))
