"""Tells in microseconds that a gang's scheduling cycle, which takes milliseconds, would be in vain.

It uses the allocator's own bounds, so what it rules out the allocator would refuse. A `Lack` is
what stopped the gang in its last cycle. A holder is a blocked gang that has a reservation.
"""

import functools
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np

from maar.scheduler.actions.enqueue import shortage_of, vote_on
from maar.scheduler.actions.preemption.prospects import (
    borrowers,
    levels_below,
    most_to_reclaim,
    shares_against,
)
from maar.scheduler.actions.reserve import Reserver
from maar.scheduler.actions.shares import is_within_share
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import ClusterEvent
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.events import CAPACITY_EVENTS, EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Columns
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import Shares
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.bounds import Demand, could_hold
from maar.scheduler.placement.quota import OverQuota, headroom_of
from maar.scheduler.placement.rest import NoRoomToFinish

_PLAIN_HINTS = CAPACITY_EVENTS | EventType.VICTIMS | EventType.SHARES


@dataclass(frozen=True, slots=True)
class NodesLacking:
    """Equal for gangs that ask the same of the nodes, whatever their queues."""

    key: Hashable
    demand: Demand = field(compare=False)

    @classmethod
    def of(cls, gang: Gang) -> Self:
        # It stands for other gangs after this one has started, and a resize changes a pod's shape.
        pod_sets = [
            [Pod(pod.key, pod.view, pod.shape, None, pod.task)] * (len(others) + 1)
            for pod, *others in members.by_shape_and_task(gang.waiting.values())
        ]
        sizes = frozenset((each[0].shape, each[0].task, len(each)) for each in pod_sets)
        return cls((sizes, gang.missing, *gang.missing_by_task.items()), Demand.of(gang, pod_sets))


@dataclass(frozen=True, slots=True)
class QuotaLacking:
    queue: Queue
    """The one whose limit is reached, which may be above the gang's own."""


@dataclass(frozen=True, slots=True)
class AdmissionLacking:
    """Of a gang without pods that does not fit, and that a plugin has voted against."""

    hints: EventType


@dataclass(slots=True, eq=False)
class NodesAwaited:
    """Of a holder, which plans again when any node is nearer to having room for its pods."""

    nodes: NodesLacking
    loads: Floats
    """As they were when its plan was last found good."""
    tick: int
    """`Nodes.tick` at that time."""
    generation: int
    """`Generations.predicates` in its last cycle."""


@dataclass(frozen=True, slots=True, eq=False)
class VictimsAwaited:
    """Of a nominated gang, whose victims have yet to end."""

    nodes: NodesLacking
    generation: int
    """`Generations.predicates` in its last cycle."""


SharedLack: TypeAlias = NodesLacking | QuotaLacking | AdmissionLacking
Lack: TypeAlias = SharedLack | NodesAwaited | VictimsAwaited


class PreCheck:
    """It remembers its answers, so make a new one after any change to the cache."""

    def __init__(
        self, cache: Cache, framework: Framework, allocator: Allocator, reserver: Reserver
    ) -> None:
        self._cache = cache
        self._framework = framework
        self._allocator = allocator
        self._reserver = reserver
        self.evicts = bool(framework.evicting)
        self._making_room: set[Queue] | None = None
        self._borrowing: dict[Shares, bool] = {}
        self._unused: dict[str, Ints] = {}
        self._roomy: dict[Shape, Ints] = {}
        self._full: dict[NodesLacking, bool] = {}
        self._fitting: dict[tuple[NodesLacking, tuple[Reservation, ...]], bool] = {}

    def lack_of(self, gang: Gang, diagnosis: Diagnosis, *, is_individual: bool) -> Lack | None:
        """Just after its cycle. None if it takes a cycle to tell whether it is still stopped."""
        # Freed room is no hint for an unresolvable gang, so a cycle must find out that it has hope.
        if diagnosis.unresolvable or gang.admitted != bool(gang.waiting):
            return None
        if diagnosis.reason is Reason.EVICTIONS and gang.nominated and not gang.placed:
            if any(each.devices for each in gang.shapes):
                return None
            return VictimsAwaited(NodesLacking.of(gang), self._cache.nodes.generations.predicates)
        cause = diagnosis.cause
        if isinstance(cause, OverQuota) and not (is_individual or cause.behind_unschedulable):
            return QuotaLacking(cause.limit.queue)
        if diagnosis.reason is Reason.ADMISSION and not (is_individual or gang.admitted):
            # A user's plugin may fail, which only a cycle can take.
            return None if self._framework.hosted else AdmissionLacking(diagnosis.hints)
        if diagnosis.reason is not Reason.NODES or isinstance(cause, NoRoomToFinish):
            return None
        if gang.queue.group_caps:
            return None  # A pod that leaves a node which does not suit it may free a cap.
        if not is_individual:
            return NodesLacking.of(gang)
        own = self._cache.reservations.by_gang.get(gang)
        if own and own.purpose is Purpose.BLOCKED_GANG and not (gang.placed or own.scope):
            lack, has_rest = NodesLacking.of(gang), len(own.assignments) > gang.missing
            if len(lack.demand.pod_sets) == 1 and not (has_rest or diagnosis.hints & ~_PLAIN_HINTS):
                with Statement(self._cache, self.against(gang)):
                    nodes, loads = self._cache.nodes, self._loads(lack.demand, slice(None))
                    return NodesAwaited(lack, loads, nodes.tick, nodes.generations.predicates)
        return None

    def against(self, gang: Gang) -> list[Reservation]:
        return self._reserver.against(gang, is_entitled=self._is_entitled)

    def may_relieve(self, lack: SharedLack, events: Collection[ClusterEvent]) -> bool:
        """Whether any of the events happened where it could matter."""
        if isinstance(lack, AdmissionLacking):
            return bool(events)
        if isinstance(lack, QuotaLacking):
            queue = lack.queue.anchor or lack.queue
            return any(each.queue is None or queue in each.queue.path for each in events)
        if len(lack.demand.pod_sets) > 1:
            return True  # Freed quota may allow it other members.
        allowed = self._allocator.placer.suitability(lack.demand.pod_sets[0][0].shape).allowed
        return any(each.node is None or allowed[each.node.index] for each in events)

    def rules_out(self, gang: Gang, lack: Lack | None) -> bool:
        """Whether the gang's cycle would surely change nothing."""
        if isinstance(lack, NodesAwaited):
            return not self.may_have_victims(gang) and self._is_no_nearer(gang, lack)
        if isinstance(lack, VictimsAwaited):
            return self._awaits_victims(gang, lack)
        if lack is None or self._may_reserve(gang) or self.may_have_victims(gang):
            return False
        if isinstance(lack, AdmissionLacking):
            return self._is_refused(gang, lack)
        if isinstance(lack, NodesLacking) and self.is_full_for(lack):
            return True
        reservations = tuple(self.against(gang))
        if isinstance(lack, NodesLacking):
            return not self._fits(lack, reservations)
        with Statement(self._cache, reservations):
            headroom = headroom_of(self._cache, self._framework, gang)
        return any(each.queue is lack.queue for each in headroom.exceeded_by(_need(gang)))

    def may_take_room(self, gang: Gang) -> bool:
        """If not, its cycle ends the same wherever and whenever blocked gangs plan to start."""
        if not gang.has_members:
            need = {} if gang.admitted else gang.to_come
            return bool(need) and not shortage_of(self._cache, need, (), self._idle)
        if not gang.waiting:
            return False
        if len(gang.shapes) > 1 or (self.evicts and (gang.placed or self.may_have_victims(gang))):
            return True
        return not self.is_full_for(NodesLacking.of(gang))

    def holders_in_the_way(self, gang: Gang) -> set[Gang]:
        """Also those that would lend it room: if they planned again, they might need it sooner."""
        reservations = self._cache.reservations.by_gang.values()
        lending = (each for each in reservations if self._reserver.may_backfill(gang, each))
        return {each.gang for each in (*self.against(gang), *lending)} - {gang}

    def would_only_move(self, holder: Gang, lack: NodesAwaited) -> bool:
        """Whether its cycle could do no more than move its reservation."""
        if self._framework.rescheduling:
            return False  # Running pods are moved by where and when holders plan to start.
        if self._cache.nodes.generations.predicates != lack.generation:
            return False  # It may never fit now, and must then let another gang reserve.
        own = self._cache.reservations.by_gang.get(holder)
        return (
            own is not None
            and self.is_full_for(lack.nodes)
            and not (self.may_have_victims(holder) or self._reserver.could_earn_place(own))
        )

    def may_make_room(self, seniors: Callable[[], Iterable[Gang]]) -> set[Queue]:
        """The queues whose gangs may reserve or evict, going by the most senior of each."""
        if self._making_room is None:
            self._making_room = {
                g.queue for g in seniors() if self._may_reserve(g) or self.any_may_evict(g)
            }
        return self._making_room

    def any_may_evict(self, senior: Gang) -> bool:
        """If not, no gang of its queue with at most its priority has victims."""
        cache, framework = self._cache, self._framework
        if not self.evicts or cache.queues.namespaced:
            return self.evicts
        if framework.preempting and levels_below(cache, framework, senior):
            return True
        shares = framework.reclaim_shares if framework.reclaiming else None
        return bool(shares and (framework.pools.are_several or self._anyone_borrows(shares)))

    def may_have_victims(self, gang: Gang) -> bool:
        """For a gang with no pod placed, or with all of its minimum."""
        framework = self._framework
        preempts = framework.preempting and (gang.missing or framework.preempts_for_surplus)
        if preempts and levels_below(self._cache, framework, gang):
            return True
        shares = shares_against(framework, gang) if framework.reclaiming else None
        if not (shares and self._anyone_borrows(shares)):
            return False
        if not gang.missing:
            return most_to_reclaim(framework, gang) > 0
        has_choice = len(gang.waiting) > gang.missing
        return has_choice or is_within_share(shares, gang.queue, need := _need(gang), need)

    def _is_refused(self, gang: Gang, lack: AdmissionLacking) -> bool:
        """Whether it would be refused admission again, with no new queueing hints."""
        cache, need = self._cache, gang.to_come
        refusal = vote_on(cache, self._framework, gang, need)
        if refusal is None or refusal.hints not in lack.hints:
            return False
        return bool(
            shortage_of(cache, need, (), self._idle)
            or shortage_of(cache, need, self.against(gang), self._idle)
        )

    def _awaits_victims(self, gang: Gang, lack: VictimsAwaited) -> bool:
        """It does not fit yet, and will on its own nodes once the pods that are leaving have."""
        nodes, own = self._cache.nodes, self._cache.reservations.by_gang.get(gang)
        if not (own and gang.nominated and nodes.generations.predicates == lack.generation):
            return False
        releasing = Columns(nodes.size)
        for pod in self._cache.leaving.values():
            if pod.assignment:
                releasing.count(pod.assignment)
        with Statement(self._cache, self.against(gang)):
            later = nodes.inventory.after(releasing)
            return not self._allocator.could_fit(lack.nodes.demand) and not any(
                later.shortage(node, amounts) for node, amounts in own.by_node.items()
            )

    def _is_no_nearer(self, gang: Gang, lack: NodesAwaited) -> bool:
        """Whether the holder could neither start nor find a better plan."""
        own, demand = self._cache.reservations.by_gang.get(gang), lack.nodes.demand
        with Statement(self._cache, reservations := tuple(self.against(gang))):
            nodes = self._cache.nodes
            if nodes.generations.predicates != lack.generation:
                return False
            changed = (nodes.changed_at > lack.tick).nonzero()[0]
            loads = self._loads(demand, changed)
            if (loads >= lack.loads[changed]).all():
                return self.is_full_for(lack.nodes) or not self._fits(lack.nodes, reservations)
            # Work that ends when it was expected to is in its plan already.
            if not (own and self._reserver.plan_stands(own)):
                return False
            lack.loads[changed], lack.tick = loads, nodes.tick
            return True

    def _loads(self, demand: Demand, at: Ints | slice) -> Floats:
        """With one more pod, how full each node's fullest resource is. A forecast goes by that."""
        nodes, shape = self._cache.nodes, demand.pod_sets[0][0].shape
        loads = [
            (n - nodes.free(r, at)) / np.maximum(nodes.allocatable[r][at], 1)
            for r, n in shape.requests.items()
        ]
        allowed = self._allocator.placer.suitability(shape).allowed
        return np.where(allowed[at], np.maximum.reduce(loads), np.inf)

    def is_full_for(self, lack: NodesLacking) -> bool:
        """Whether such a gang would not fit, even if it could take every holder's room."""
        if (is_full := self._full.get(lack)) is None:
            yielding = Purpose.BLOCKED_GANG, Purpose.CLAIM
            reservations = self._cache.reservations.by_gang.values()
            firm = tuple(each for each in reservations if each.purpose not in yielding)
            is_full = self._full[lack] = not self._fits(lack, firm)
        return is_full

    def _fits(self, lack: NodesLacking, reservations: tuple[Reservation, ...]) -> bool:
        if (fits := self._fitting.get((lack, reservations))) is None:
            fits = self._fitting[lack, reservations] = self._could_hold(lack.demand, reservations)
        return fits

    def _could_hold(self, demand: Demand, reservations: tuple[Reservation, ...]) -> bool:
        """In a full cluster few nodes have room for anything, and only those are counted."""
        roomy = [self._roomy_for(each[0].shape) for each in demand.pod_sets]
        if not any(map(len, roomy)):
            return False
        placer, inventory = self._allocator.placer, self._cache.nodes.inventory
        at = roomy[0] if len(roomy) == 1 else None
        if not reservations:
            return could_hold(placer, demand, inventory.unreserved(), at=at)
        with Statement(self._cache, reservations):
            return could_hold(placer, demand, inventory, at=at)

    def _roomy_for(self, shape: Shape) -> Ints:
        """The nodes that have room for one such pod, reserved or not."""
        if (roomy := self._roomy.get(shape)) is None:
            nodes = self._cache.nodes
            for name in shape.requests.keys() - self._unused.keys():
                self._unused[name] = nodes.allocatable[name] - nodes.used[name]
            masks = (self._unused[name] >= amount for name, amount in shape.requests.items())
            roomy = self._roomy[shape] = functools.reduce(np.logical_and, masks).nonzero()[0]
        return roomy

    @functools.cached_property
    def _is_entitled(self) -> Callable[[Gang], bool]:
        return functools.cache(self._reserver.is_entitled)

    @functools.cached_property
    def _idle(self) -> Callable[[str], int]:
        return functools.cache(self._cache.nodes.idle)

    @functools.cached_property
    def _may_reserve(self) -> Callable[[Gang], bool]:
        return self._reserver.eligibility()

    def _anyone_borrows(self, shares: Shares) -> bool:
        if shares not in self._borrowing:
            self._borrowing[shares] = any(borrowers(self._cache, shares))
        return self._borrowing[shares]


def _need(gang: Gang) -> dict[str, int]:
    pod_sets = members.by_shape_and_task(gang.waiting.values())
    return Allocator.need(gang, pod_sets) if pod_sets else gang.to_come
