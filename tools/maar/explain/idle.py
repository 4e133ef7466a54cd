"""Why GPUs are idle while gangs wait: it gives each idle one a cause.

The steps of `_Division.run` take their part in turn, each from what the earlier ones left.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from maar.api import cards
from maar.explain.findings import name_of
from maar.explain.idle_report import (
    SUMMARIES,
    Cause,
    IdleNode,
    IdlePart,
    IdleReport,
    IdleResource,
)
from maar.explain.snapshot_run import SnapshotRun
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.node_reservations import Window
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.suspicion import EVERYBODY
from maar.scheduler.devices.claims.charges import CLASS_KEY
from maar.scheduler.placement.allocator import Allocator
from maar.scheduler.placement.quota import OverQuota
from maar.scheduler.plugins.gpupack.supply import is_device
from maar.snapshot.omissions import of_cluster, of_settings
from maar.snapshot.snapshot import Snapshot

_MOST_GANGS = 3
_MOST_PODS_MADE = 20_000
_PARTS_OF_CARDS = (
    cards.VGPU_MEMORY, cards.VGPU_MEMORY_PERCENTAGE, cards.VGPU_CORES, cards.GPU_MEMORY,
)  # fmt: skip
_NEAREST_FIRST = (
    Cause.BOOKED, Cause.MAINTENANCE, Cause.STRANDED, Cause.FRAGMENTED, Cause.UNSUITABLE,
)  # fmt: skip
_BY_REASON = {
    Reason.QUOTA: Cause.QUOTA,
    Reason.BUDGET: Cause.BUDGET,
    Reason.TURN: Cause.TURN,
    Reason.ADMISSION: Cause.TURN,
    Reason.NODES: Cause.GANG,
    Reason.MAXIMUM: Cause.GANG,
    Reason.PROVISIONING: Cause.GANG,
    Reason.EVICTIONS: Cause.GANG,
}


def idle_gpus(
    snapshot: Snapshot, now: float, *, resource: str = "", tenant: str = ""
) -> IdleReport:
    """For each kind of GPU, or for `resource`. A `tenant` gets no nodes, and only its own gangs."""
    run = SnapshotRun(snapshot, now)
    nodes = run.cache.nodes
    run.cache.settle_devices()
    names = [
        each for each in ([resource] if resource else gpu_resources(nodes)) if _has(nodes, each)
    ]
    if not names:
        return IdleReport((), (f"No node has any {resource or 'GPUs'}.",))
    idle = {name: _idle(nodes, name) for name in names}
    run.settle()
    # A Job has no pods before its admission, and only they tell which nodes it could use.
    for gang in _waiting(run):
        if len(run.cache.pods) < _MOST_PODS_MADE and not gang.admitted:
            run.make_pods(gang)
    run.cache.settle_devices()
    found = (_Division(run, name, idle[name]).run().report(tenant) for name in names)
    left_out = (*of_cluster(snapshot), *of_settings(snapshot, {}, unloaded={}))
    return IdleReport(tuple(found), left_out=left_out)


def gpu_resources(nodes: Nodes) -> Iterator[str]:
    """Whole devices. A claimed one counts under its class, and not again under another name."""
    for name in sorted(nodes.total):
        is_part = name in _PARTS_OF_CARDS or f".{CLASS_KEY}" in name
        is_native = (nodes.allocatable[name] > nodes.from_devices[name]).any()
        if is_device(name) and not is_part and (is_native or name.startswith(CLASS_KEY)):
            yield name


def _has(nodes: Nodes, name: str) -> bool:
    return nodes.total.get(name, 0) > 0 and name not in nodes.unlimited


def _idle(nodes: Nodes, name: str) -> Ints:
    idle: Ints = np.maximum(nodes.allocatable[name] - nodes.used[name], 0) * nodes.present
    return idle


def _waiting(run: SnapshotRun) -> list[Gang]:
    gangs = run.cache.gangs.values()
    found = (each for each in gangs if each.waiting or each in each.queue.pending)
    return sorted(found, key=lambda each: (each.rank, each.key))


def _cause_of(gang: Gang) -> Cause:
    """Of the room that would do for some of its pods."""
    if gang.diagnosis is None:
        return Cause.BLOCKED
    found = gang.diagnosis.cause
    if isinstance(found, OverQuota) and found.limit.is_guarantee:
        return Cause.GUARANTEED
    return _BY_REASON.get(gang.diagnosis.reason, Cause.BLOCKED)


def _cause_for(window: Window) -> Cause:
    return Cause.BOOKED if window.queues else Cause.MAINTENANCE


class _Division:
    def __init__(self, run: SnapshotRun, name: str, idle: Ints) -> None:
        """`idle` is from before the run, whose binds have not happened yet."""
        self._cache, self._nodes, self._name = run.cache, run.cache.nodes, name
        self._allocator = Allocator(run.cache, run.scheduler.framework)
        self._idle, self._left = idle, idle.copy()
        self._parts: dict[Cause, Ints] = {}
        self._gangs: defaultdict[Cause, dict[Gang, None]] = defaultdict(dict)
        self._wanted = {gang: n for gang in _waiting(run) if (n := self._wanted_by(gang))}
        self._unplaced: list[Pod] = []
        """One of each pod set for some of whose pods no node has room."""

    def run(self) -> "_Division":
        nodes = self._nodes
        self._cache.reservations.enforce(())
        self._take(Cause.STARTING, self._idle - _idle(nodes, self._name))
        self._take_all(Cause.DOWN, self._down())
        self._take_all(Cause.CORDONED, nodes.cordoned)
        held = self._take_reserved()
        for gang, wanted in self._wanted.items():
            self._take_wanted(gang, wanted - held.get(gang, 0))
        for window in self._cache.node_reservations.active():
            self._take_all(_cause_for(window), self._cache.node_reservations.nodes_of(window))
        self._take_unusable()
        self._take_all(Cause.SUSPECT, self._suspect())
        self._take_all(Cause.IDLE, nodes.present)
        return self

    def report(self, tenant: str) -> IdleResource:
        parts = [self._part(cause, tenant) for cause in Cause if cause in self._parts]
        total = self._nodes.allocatable[self._name] * self._nodes.present
        return IdleResource(
            self._name,
            total=sum(total.tolist()),
            idle=sum(self._idle.tolist()),
            waiting_gangs=len(self._wanted),
            wanted=sum(self._wanted.values()),
            causes=tuple(sorted(parts, key=lambda part: -part.amount)),
            nodes=() if tenant else tuple(self._by_node(total)),
        )

    def _wanted_by(self, gang: Gang) -> int:
        return max(gang.asked.get(self._name, 0), gang.to_come.get(self._name, 0))

    def _down(self) -> Mask:
        down = np.zeros(self._nodes.size, np.bool_)
        for index, view in self._nodes.views():
            conditions = view.status.conditions
            down[index] = any(each.type == "Ready" and each.status != "True" for each in conditions)
        return down

    def _suspect(self) -> Mask:
        suspect = np.zeros(self._nodes.size, np.bool_)
        names = self._cache.node_failures.doubtful_nodes(EVERYBODY)
        suspect[[node.index for node in filter(None, map(self._nodes.by_name.get, names))]] = True
        return suspect

    def _take_reserved(self) -> dict[Gang, int]:
        """Returns how much of each gang's demand its reservation meets."""
        held = {}
        cache = self._cache
        for each in (*cache.reservations.by_gang.values(), *cache.nominations.reservations):
            room = np.zeros(self._nodes.size, np.int64)
            for place in each.assignments:
                room[place.node.index] += place.resources.get(self._name, 0)
            held[each.gang] = self._take(Cause.RESERVED, room, each.gang)
        return held

    def _take_wanted(self, gang: Gang, wanted: int) -> None:
        """What the gang's pods would fit into. It answers for no more than it asks for."""
        cause, placer = _cause_of(gang), self._allocator.placer
        pod_sets = self._allocator.pod_sets(gang)
        if cause is Cause.GANG and gang.missing <= 1 and pod_sets:
            # It has no other pods to wait for, so what fits here is not what the scheduler sees.
            cause = Cause.BLOCKED
        for pod_set in pod_sets:
            pod = pod_set[0]
            if not (size := pod.shape.requests.get(self._name)):
                continue
            slots = np.minimum(self._nodes.inventory.slots(pod.shape), self._left // size)
            slots *= placer.suitability(pod.shape).allowed
            capped = np.zeros(self._nodes.size, np.bool_)
            for verdict in placer.verdicts(pod):
                if verdict.reason is Reason.QUOTA:
                    capped |= ~verdict.allowed
                else:
                    slots *= verdict.allowed
            count, fitting = min(len(pod_set), max(wanted, 0) // size), 0
            for why, where in ((cause, ~capped), (Cause.QUOTA, capped)):
                room = self._first(slots * where, count - fitting) * size
                fitting += self._take(why, room, gang) // size
            wanted -= count * size
            if fitting < count or gang in self._cache.reservations.by_gang:
                self._unplaced.append(pod)
        if wanted > 0 and not gang.waiting:
            # All that is known of its pods is their sum.
            windows = self._cache.node_reservations
            closed = (each for each in windows.active() if not each.admits(gang.queue))
            self._take(cause, self._first(self._left * windows.open_nodes(closed), wanted), gang)

    def _take_unusable(self) -> None:
        """What no pod that lacks room can use. A node goes by the pod that comes nearest."""
        found = [(pod, *each) for pod in self._unplaced for each in self._obstacles(pod)]
        for pod, cause, where in sorted(found, key=lambda each: _NEAREST_FIRST.index(each[1])):
            self._take_all(cause, where)
            if pod.gang and cause in self._parts and self._parts[cause][where].any():
                self._gangs[cause][pod.gang] = None

    def _obstacles(self, pod: Pod) -> Iterator[tuple[Cause, Mask]]:
        nodes, placer, requests = self._nodes, self._allocator.placer, pod.shape.requests
        large = (nodes.allocatable[name] >= amount for name, amount in requests.items())
        suits = np.logical_and.reduce([placer.suitability(pod.shape).allowed, *large])
        windows = self._cache.node_reservations
        for window in windows.against(pod):
            yield _cause_for(window), suits & windows.nodes_of(window)
        for verdict in placer.verdicts(pod):
            suits = suits & verdict.allowed
        is_enough = self._left >= requests[self._name]
        short = (nodes.free(name) < n for name, n in requests.items() if name != self._name)
        yield Cause.STRANDED, suits & is_enough & np.logical_or.reduce([~nodes.present, *short])
        yield Cause.FRAGMENTED, suits & ~(is_enough & (nodes.inventory.slots(pod.shape) > 0))
        yield Cause.UNSUITABLE, ~suits

    def _first(self, amounts: Ints, most: int) -> Ints:
        """No more than that in all, from the nodes in the order of their names."""
        order = np.argsort(self._nodes.name_ranks, kind="stable")
        ordered = np.minimum(amounts[order], most)
        before = np.cumsum(ordered, dtype=np.float64) - ordered
        taken = np.zeros_like(amounts)
        taken[order] = np.clip(most - before, 0, ordered)
        return taken

    def _take_all(self, cause: Cause, where: Mask) -> None:
        self._take(cause, self._left * where)

    def _take(self, cause: Cause, amounts: Ints, gang: Gang | None = None) -> int:
        taken = np.clip(amounts, 0, self._left)
        if total := int(taken.sum(dtype=np.float64)):
            self._left -= taken
            self._parts[cause] = self._parts.get(cause, 0) + taken
            self._gangs[cause].update({gang: None} if gang else {})
        return total

    def _part(self, cause: Cause, tenant: str) -> IdlePart:
        gangs = self._gangs[cause]
        named = [name_of(each) for each in gangs if tenant in ("", each.namespace)][:_MOST_GANGS]
        amount = sum(self._parts[cause].tolist())
        return IdlePart(cause, amount, SUMMARIES[cause], tuple(named), len(gangs) - len(named))

    def _by_node(self, total: Ints) -> Iterator[IdleNode]:
        for name, node in sorted(self._nodes.by_name.items()):
            if amount := int(total[node.index]):
                parts = {k: int(n[node.index]) for k, n in self._parts.items() if n[node.index]}
                yield IdleNode(name, amount, int(self._idle[node.index]), parts)
