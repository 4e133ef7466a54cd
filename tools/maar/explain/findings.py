"""How things stand for a waiting gang in the replay."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from maar.api.quantity import PODS, Amounts, add_to, format_amount, format_amounts
from maar.api.times import format_duration, format_time
from maar.explain.report import FilterStep, Holder, Narrowing, Place, Start
from maar.scheduler.actions.forecast import Forecaster
from maar.scheduler.autoscaling.maximum import excess_of
from maar.scheduler.cache.diagnosis import Diagnosis, Reason, Verdict
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Mask
from maar.scheduler.cache.pods import Pod
from maar.scheduler.placement import members
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Search
from maar.scheduler.placement.quota import headroom_of
from maar.scheduler.placement.shortfall import counted, verdicts
from maar.scheduler.plugins.podindex.conflicts import conflicts_of
from maar.scheduler.scheduler import Scheduler

_MOST_AHEAD = 3
_MOST_POD_SETS = 4
_FOR_ROOM = (Reason.NODES, Reason.QUOTA, Reason.ADMISSION, Reason.MAXIMUM)


class Findings:
    def __init__(
        self, scheduler: Scheduler, gang: Gang, diagnosis: Diagnosis, pod: Pod | None
    ) -> None:
        """`pod` is the one that was asked about. The reservations against it must be in force."""
        self.cache, self.framework = scheduler.cache, scheduler.framework
        self.gang, self.diagnosis = gang, diagnosis
        self.allocator = Allocator(self.cache, self.framework)
        self.placer = self.allocator.placer
        pod_sets = self.allocator.pod_sets(gang)
        self.need = gang.next_need
        if not gang.missing:
            pod_sets = [[pod]] if pod else [pod_set[:1] for pod_set in pod_sets[:1]]
        elif gang.has_members:
            self.need = self.allocator.need(gang, pod_sets)
            pod_sets = list(filter(None, members.choose_members(gang, pod_sets)))
        self.pod_sets = sorted(pod_sets, key=self._spare_room)[:_MOST_POD_SETS]
        """The pods that must be placed, those with the least room first."""
        self.limits = headroom_of(self.cache, self.framework, gang).exceeded_by(self.need)

    def place(self) -> Place | None:
        line = sorted(self.gang.queue.pending, key=lambda gang: gang.rank)
        if self.gang not in line:
            return None
        index = line.index(self.gang)
        ahead = tuple(map(name_of, line[: min(index, _MOST_AHEAD)]))
        return Place(self.gang.queue.name, index + 1, len(line), ahead)

    def narrowing(self) -> tuple[Narrowing, ...]:
        return tuple(map(self._narrowing, self.pod_sets))

    def holders(self) -> list[Holder]:
        """Those who hold the most first."""
        if self.diagnosis.reason not in _FOR_ROOM:
            return []
        nodes, short = self._contested()
        pods = [pod for node in self.cache.nodes.by_name.values() for pod in node.pods.values()]
        pods = [pod for pod in pods if pod.gang is not self.gang]
        capped = {limit.resource: limit.queue for limit in self.limits}
        taken: defaultdict[Gang | str, Amounts] = defaultdict(dict)
        shared: set[str] = set()
        for pod in pods:
            for name, amount in _held(pod, shared).items():
                on_nodes = name in short and pod.node and nodes[pod.node.index]
                if on_nodes or (pod.gang and capped.get(name) in pod.gang.queue.path):
                    add_to(taken[_owner(pod)], {name: amount})
        total = self.cache.nodes.total
        largest_first = sorted(
            taken, key=lambda who: -sum(n / max(total.get(k, 0), 1) for k, n in taken[who].items())
        )
        rivals = dict.fromkeys(map(_owner, conflicts_of(self.cache, self.gang.waiting.values())))
        reserved = [
            Holder(
                name_of(reservation.gang),
                f"{_amounts(reservation.quota)}, held",
                reservation.gang.queue.name,
            )
            for reservation in self.cache.reservations.in_force
        ]
        return [
            *reserved,
            *(self._holder(who, _amounts(taken[who])) for who in largest_first),
            *(
                self._holder(who, "a host port, or a place by anti-affinity")
                for who in rivals
                if who not in taken and who is not self.gang
            ),
        ]

    def start(self) -> Start:
        gang, diagnosis, now = self.gang, self.diagnosis, self.cache.now
        if lack := excess_of(self.cache, self.framework, gang, self.allocator.pod_sets(gang)).why:
            return Start(f"never, unless something changes: {lack}")
        if diagnosis.unresolvable:
            return Start("never, unless something changes: it would not start if all others ended")
        if diagnosis.reason is Reason.EVICTIONS:
            return Start("once the pods that were evicted for it have ended")
        if diagnosis.reason is Reason.TURN and (place := self.place()) and place.ahead:
            return Start(f"after the {counted(place.position - 1, 'gang')} ahead of it")
        if diagnosis.reason not in _FOR_ROOM or not gang.missing:
            return Start("unknown: only a minimum that waits for room has a forecast")
        own = self.cache.reservations.by_gang.get(gang)
        forecaster = Forecaster(self.cache, self.framework, self.allocator)
        reservation = own or forecaster.plan(gang, None)
        if reservation is None and self.cache.reservations.in_force:
            return Start("unknown: the gangs for which room is held go first")
        if reservation is None:
            return Start("unknown: it needs more than the ends of the running gangs would free")
        if reservation.needed_at == math.inf:
            running = [each for each in self.cache.running if each is not gang]
            if unknown := sum(not self._end(each) for each in running):
                return Start(
                    f"unknown: {unknown} of {counted(len(running), 'running gang')} gave no"
                    " runningEstimate, or overran it"
                )
            return Start("unknown: no running gang's end decides it")
        time = format_time(reservation.needed_at)
        when = f"{time} (in {format_duration(round(reservation.needed_at - now))})"
        if own:
            return Start(f"{when}, by the running gangs' estimates. Room is reserved for it", time)
        return Start(f"{when} at the earliest: it has no reservation, so others may go first", time)

    def lasting_verdicts(self, pod: Pod) -> list[Verdict]:
        """Those that depend on the node alone, and not on what runs there."""
        groups = self.framework.queue_groups
        own = groups.filter(pod) if groups else ()
        return [*self.placer.suitability(pod.shape).verdicts, *own]

    def _suitable(self, pod: Pod) -> Mask:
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

    def _contested(self) -> tuple[Mask, set[str]]:
        """The nodes that suit the gang, and the resources of which those have too little free."""
        nodes = self.cache.nodes
        if not self.pod_sets:
            return nodes.present, {name for name, n in self.need.items() if nodes.idle(name) < n}
        masks, short = [self._suitable(pod_set[0]) for pod_set in self.pod_sets], set()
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

    def _holder(self, who: Gang | str, reservations: str) -> Holder:
        if isinstance(who, str):
            return Holder(who, reservations)
        return Holder(name_of(who), reservations, who.queue.name, self._end(who))

    def _end(self, gang: Gang) -> str:
        end = gang.started_at + gang.spec.estimate_seconds
        return format_time(end) if self.cache.now < end < math.inf else ""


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


def _owner(pod: Pod) -> Gang | str:
    return pod.gang or f"other schedulers' pods in {pod.view.metadata.namespace}"


def _amounts(amounts: Amounts) -> str:
    names = sorted(amounts.keys() - {PODS}) or list(amounts)
    return ", ".join(f"{format_amount(name, amounts[name])} {name}" for name in names)


def _sum(amounts: Iterable[int]) -> float:
    return float(np.sum(np.asarray(amounts), dtype=np.float64))
