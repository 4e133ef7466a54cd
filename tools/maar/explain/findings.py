"""How things stand for a waiting gang in the replay."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to, format_amount, format_amounts
from maar.api.queue_access import closed_to_namespace
from maar.api.times import format_time
from maar.explain.report import FilterStep, Holder, Narrowing, Place
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.diagnosis import Diagnosis, Reason, Verdict
from maar.scheduler.cache.durations import expected_end
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import quota_of
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.reservations import Reservation
from maar.scheduler.placement import members, units
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Search
from maar.scheduler.placement.quota import headroom_of
from maar.scheduler.placement.shortfall import verdicts
from maar.scheduler.plugins.podindex.conflicts import conflicts_of
from maar.scheduler.scheduler import Scheduler

_MOST_AHEAD = 3
_MOST_POD_SETS = 4
OTHER_TENANTS = "other tenants"
FOR_ROOM = (Reason.NODES, Reason.QUOTA, Reason.ADMISSION, Reason.MAXIMUM)


class Findings:
    def __init__(
        self, scheduler: Scheduler, gang: Gang, diagnosis: Diagnosis, pod: Pod | None, tenant: str
    ) -> None:
        """`pod` is the one that was asked about. The reservations against it must be in force."""
        self.cache, self.framework = scheduler.cache, scheduler.framework
        self.gang, self.diagnosis = gang, diagnosis
        self.tenant = tenant
        """The namespace of the reader, if no other may be named."""
        self.allocator = Allocator(self.cache, self.framework)
        self.placer = self.allocator.placer
        pod_sets = self.allocator.pod_sets(gang)
        self.need = gang.next_need
        is_whole = gang.has_members or not gang.missing
        self.units = self._next_units(pod) if gang.subjobs and is_whole else []
        """For a gang with subgroups, those and the other pods that must be placed next."""
        if self.units:
            need = members.total_of(unit.pods for unit in self.units)
            self.need = self.allocator.need(gang, pod_sets) if gang.missing else need
            pod_sets = self.placer.pod_sets([each for unit in self.units for each in unit.pods])
        elif not gang.missing:
            pod_sets = [[pod]] if pod else [pod_set[:1] for pod_set in pod_sets[:1]]
        elif gang.has_members:
            self.need = self.allocator.need(gang, pod_sets)
            pod_sets = list(filter(None, members.choose_members(gang, pod_sets)))
        self.pod_sets = sorted(pod_sets, key=self._spare_room)[:_MOST_POD_SETS]
        """The pods that must be placed, those with the least room first."""
        against = (self.cache.node_reservations.against(each[0]) for each in self.pod_sets)
        self.windows = list(dict.fromkeys(window for each in against for window in each))
        """The NodeReservations that keep them off some nodes."""
        self.limits = headroom_of(self.cache, self.framework, gang).exceeded_by(self.need)

    def place(self) -> Place | None:
        queue, turn = self.gang.queue, self.framework.turn
        line = sorted(queue.pending, key=lambda gang: turn(queue, gang.namespace, gang.rank))
        if self.gang not in line:
            return None
        index = line.index(self.gang)
        ahead = tuple(map(name_of, filter(self._may_name, line[:index])))[:_MOST_AHEAD]
        return Place(self.gang.queue.name, index + 1, len(line), ahead)

    def narrowing(self) -> tuple[Narrowing, ...]:
        return tuple(map(self._narrowing, self.pod_sets))

    def holders(self) -> list[Holder]:
        """Those who hold the most first."""
        if self.diagnosis.reason not in FOR_ROOM:
            return []
        capped = {limit.resource: limit.queue for limit in self.limits}
        taken = self._taken(self.cache.nodes.present, capped)
        conflicting = dict.fromkeys(
            map(self._owner, conflicts_of(self.cache, self.gang.waiting.values()))
        )
        return [
            *self._reservers((each, each.quota) for each in self.cache.reservations.in_force),
            *(self._holder(who, _amounts(amounts)) for who, amounts in taken.items()),
            *(
                self._holder(who, "a host port, or a place by anti-affinity")
                for who in conflicting
                if who not in taken and who is not self.gang
            ),
        ]

    def holders_in(self, domain: Mask) -> list[Holder]:
        holders = self._reservers(
            (each, quota_of(inside))
            for each in self.cache.reservations.in_force
            if (inside := [place for place in each.assignments if domain[place.node.index]])
        )
        taken = self._taken(domain, {})
        return holders + [self._holder(who, _amounts(amounts)) for who, amounts in taken.items()]

    def promised(self, queue: Queue, resource: str) -> int:
        """What gangs in and below the queue were admitted for or have reserved, and do not use."""
        reservations = self.cache.reservations.by_gang.values()
        own = (each for each in reservations if queue in each.gang.charged.path)
        return queue.inqueue.get(resource, 0) + sum(each.quota.get(resource, 0) for each in own)

    def may_name_queue(self, queue: Queue) -> bool:
        """A tenant knows those that its namespace may use."""
        return not (self.tenant and closed_to_namespace(queue.resources, self.tenant))

    def end_of(self, gang: Gang) -> str:
        end = expected_end(gang)
        return format_time(end) if self.cache.now < end < math.inf else ""

    def lasting_verdicts(self, pod: Pod) -> list[Verdict]:
        """Those that depend on the node alone, and not on what runs there."""
        groups = self.framework.queue_groups
        own = groups.filter(pod) if groups else ()
        reserved = self.framework.reserved_nodes.filter(pod)
        return [*self.placer.suitability(pod.shape).verdicts, *own, *reserved]

    def _next_units(self, pod: Pod | None) -> list[units.Unit]:
        gang = self.gang
        waiting = sorted(gang.waiting.values(), key=self.framework.pod_rank)
        candidates = list(units.candidates(gang, waiting))
        if gang.missing:
            return units.minimum_of(gang, candidates)
        return [unit for unit in candidates if pod is None or pod in unit.pods][:1]

    def suitable(self, pod: Pod) -> Mask:
        """The nodes that could take the pod if they were empty."""
        allocatable = self.cache.nodes.allocatable
        large = (allocatable[name] >= amount for name, amount in pod.shape.requests.items())
        allowed = (verdict.allowed for verdict in self.lasting_verdicts(pod))
        mask: Mask = np.logical_and.reduce([*allowed, *large])
        return mask

    def _spare_room(self, pod_set: PodSet) -> float:
        return self.placer.places(pod_set, Search()) / len(pod_set)

    def _narrowing(self, pod_set: PodSet) -> Narrowing:
        pod, left, steps = pod_set[0], self.cache.nodes.present.copy(), []
        for verdict, _ in verdicts(self.cache, self.placer, self.gang, pod, None):
            if refused := int(np.count_nonzero(left & ~verdict.allowed)):
                left &= verdict.allowed
                steps.append(FilterStep(verdict.cause, refused, int(np.count_nonzero(left))))
        requests = format_amounts({k: n for k, n in pod.shape.requests.items() if k != PODS})
        nodes = int(np.count_nonzero(self.cache.nodes.present))
        room = self.placer.places(pod_set, Search(within=left))
        return Narrowing(pod.task, requests, len(pod_set), nodes, tuple(steps), room)

    def _taken(self, within: Mask, capped: Mapping[str, Queue]) -> dict[Gang | str, Amounts]:
        """What the gang lacks on these nodes or under these caps, by holder, the largest first."""
        nodes, short = self._contested(within)
        pods = [pod for node in self.cache.nodes.by_name.values() for pod in node.pods.values()]
        taken: defaultdict[Gang | str, Amounts] = defaultdict(dict)
        shared: set[str] = set()
        for pod in pods:
            is_there = pod.node and nodes[pod.node.index]
            if pod.gang is self.gang or not (is_there or capped):
                continue
            for name, amount in _held(pod, shared).items():
                is_capped = pod.gang and capped.get(name) in pod.gang.charged.path
                if is_capped or (is_there and name in short):
                    add_to(taken[self._owner(pod)], {name: amount})
        total = self.cache.nodes.total

        def share(who: Gang | str) -> float:
            return sum(n / max(total.get(name, 0), 1) for name, n in taken[who].items())

        return {who: taken[who] for who in sorted(taken, key=share, reverse=True)}

    def _contested(self, within: Mask) -> tuple[Mask, set[str]]:
        """The nodes that suit the gang, and the resources of which those have too little free."""
        nodes = self.cache.nodes
        if not self.pod_sets:
            return nodes.present, {name for name, n in self.need.items() if nodes.idle(name) < n}
        masks, short = [self.suitable(pod_set[0]) & within for pod_set in self.pod_sets], set()
        for pod_set, mask in zip(self.pod_sets, masks, strict=True):
            for name, amount in pod_set[0].shape.requests.items():
                if _sum(np.maximum(nodes.free(name), 0)[mask] // amount) < len(pod_set):
                    short.add(name)
            # Free devices may be of the wrong sort, or in pieces.
            for request in pod_set[0].shape.devices:
                if _sum(request.slots(nodes.inventory, mask.nonzero()[0])) < len(pod_set):
                    short.update(request.charge, *request.shared.values())
        anywhere: Mask = np.logical_or.reduce(masks)
        short |= {name for name, n in self.need.items() if _sum(nodes.free(name)[anywhere]) < n}
        if not short and self.diagnosis.reason is Reason.NODES:
            # Each is enough by itself, but not on the same nodes or within one domain.
            requests = (
                each for pod_set in self.pod_sets for each in pod_set[0].shape.requests.items()
            )
            short = {name for name, n in requests if (nodes.free(name)[anywhere] < n).any()}
        return anywhere, short

    def _may_name(self, gang: Gang) -> bool:
        return self.tenant in ("", gang.namespace)

    def _owner(self, pod: Pod) -> Gang | str:
        namespace = pod.view.metadata.namespace
        if self.tenant not in ("", namespace):
            return OTHER_TENANTS
        return pod.gang or f"other schedulers' pods in {namespace}"

    def _reservers(self, held: Iterable[tuple[Reservation, Amounts]]) -> list[Holder]:
        holders = []
        others: Amounts = {}
        for reservation, amounts in held:
            if self._may_name(gang := reservation.gang):
                holders.append(Holder(name_of(gang), f"{_amounts(amounts)}, held", gang.queue.name))
            else:
                add_to(others, amounts)
        return holders + ([Holder(OTHER_TENANTS, f"{_amounts(others)}, held")] if others else [])

    def _holder(self, who: Gang | str, reservations: str) -> Holder:
        if isinstance(who, str):
            return Holder(who, reservations)
        return Holder(name_of(who), reservations, who.queue.name, self.end_of(who))


def name_of(gang: Gang) -> str:
    return gang.job or gang.key


def _held(pod: Pod, shared: set[str]) -> Amounts:
    """A shared claim counts for the first pod that has it. `shared` lists those so far."""
    held = dict(pod.assignment.resources) if pod.assignment else {}
    for each in pod.assignment.devices if pod.assignment else ():
        if each.is_shared and each.holder not in shared:
            shared.add(each.holder)
            add_to(held, each.charge)
    return held


def _amounts(amounts: Amounts) -> str:
    names = sorted(amounts.keys() - {PODS}) or list(amounts)
    return ", ".join(f"{format_amount(name, amounts[name])} {name}" for name in names)


def _sum(amounts: Iterable[int]) -> float:
    return float(np.sum(np.asarray(amounts), dtype=np.float64))
