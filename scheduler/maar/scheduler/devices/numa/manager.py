"""Keeps the pods' requests, and the CPUs that they hold, in step with the exporters' reports."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from maar.api import keys, kinds
from maar.api.kinds import Kind, Object, key_of
from maar.api.views import PodView
from maar.pods.cpus import may_have_exclusive_cpus
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.cluster_state import Tracker
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import DeviceManager
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.devices.numa.allocation import CpuAllocation, expected_counts
from maar.scheduler.devices.numa.cells import Cells, Holder
from maar.scheduler.devices.numa.kubelet import Ask, Counts, admit, asks_of
from maar.scheduler.devices.numa.report import Report, read_report
from maar.scheduler.devices.numa.request import NumaRequest


class Numa(DeviceManager, Tracker):
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._cells: dict[str, Cells] = {}
        """By node. Only nodes that align CPUs are here."""
        self._asks: WeakKeyDictionary[Shape, tuple[Ask, ...] | None] = WeakKeyDictionary()
        self._requests: WeakValueDictionary[object, NumaRequest] = WeakValueDictionary()
        self._changed: dict[str, Object | None] = {}
        self._arrived: dict[str, set[Pod]] = {}
        """By node, pods that somebody else bound. The last report may have them already."""
        self._foreseen: dict[str, Counts] = {}
        """While it settles: by key, such pods that no report has yet."""

    def observe(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind == kinds.NUMA_TOPOLOGY and (either := new or old):
            self._changed[key_of(either)] = new

    def request(self, view: PodView, plain: Shape, *, is_placed: bool) -> NumaRequest | None:
        policy = view.metadata.annotations.get(keys.NUMA_POLICY, "")
        policy = "" if policy == "none" else policy
        if not (policy or self._cells):
            return None
        asks = self._asks_of(plain)
        if asks is None or not (policy or asks):
            return None
        if (request := self._requests.get((policy, asks))) is None:
            request = NumaRequest(self._cache.nodes, self._cells, policy, asks)
            self._requests[policy, asks] = request
        return request

    def allocations(
        self, view: PodView, plain: Shape, node: Node, known: Sequence[Allocation]
    ) -> Iterator[Allocation]:
        if cells := self._cells.get(node.name):
            key = view.metadata.key
            counts = cells.reported.get(view.metadata.uid) or expected_counts(view, cells, known)
            if counts := counts or self._foreseen.get(key):
                yield CpuAllocation.of(key, cells, counts)

    def follow_pod(self, pod: Pod, view: PodView | None) -> None:
        name = view.spec.node_name if view else ""
        if name in self._cells and not (pod.node and pod.node.name == name):
            self._arrived.setdefault(name, set()).add(pod)

    def settle(self) -> None:
        if not (self._changed or self._arrived):
            return
        cache, was_in_use = self._cache, bool(self._cells)
        changed, self._changed = self._changed, {}
        renewed = [n for n, body in changed.items() if self._put(n, read_report(body or {}))]
        if was_in_use != bool(self._cells):
            for pod in [each for each in cache.pods.values() if self._asks_of(each.shape)]:
                cache.pod_updates.refresh(pod)
        arrived, self._arrived = self._arrived, {}
        for name in sorted({*renewed, *arrived}):
            self._account(name, None if name in renewed else arrived[name])

    def _put(self, name: str, report: Report | None) -> bool:
        """Returns whether it says anything new."""
        old = self._cells.get(name)
        before = old.report if old else None
        if report == before:
            return False
        if report is None:
            del self._cells[name]
        else:
            self._cells[name] = Cells(self._cache.nodes.counters, name, report, old)
        was, now = (each and (each.layout, each.fault) for each in (before, report))
        if was != now:
            self._cache.devices_changed()
        return True

    def _account(self, name: str, only: set[Pod] | None) -> None:
        """A pod placed after a report is not in it, so `only` the others are looked for."""
        cache, cells = self._cache, self._cells.get(name)
        node = cache.nodes.by_name.get(name)
        pods = [pod for pod in node.pods.values() if self._asks_of(pod.shape)] if node else []
        pods = sorted((each for each in pods if only is None or each in only), key=_by_age)
        holders = [self._holder(each, cells) for each in pods] if cells and cells.counters else []
        if cells:
            cells.attribute(holders)
            self._set_capacity(cells, node)
        for pod in pods:
            cache.pod_updates.refresh(pod)
        for pod, asks, expected in holders:
            if cells and not expected and pod.view.metadata.uid not in cells.reported:
                free = cache.nodes.inventory.unreserved().spare(np.array(cells.indexes))
                if counts := admit(cells.report.layout, asks, tuple(free.tolist())):
                    self._foreseen = {pod.key: counts}
                    cache.pod_updates.refresh(pod)
        self._foreseen = {}

    def _set_capacity(self, cells: Cells, node: Node | None) -> None:
        nodes = self._cache.nodes
        before = nodes.counters.capacity.at(np.array(cells.indexes, np.int64))
        if tuple(before.tolist()) != cells.capacity:
            for counter, cpus in zip(cells.counters, cells.capacity, strict=True):
                nodes.counters.capacity.put(counter, cpus)
            nodes.rescore()
            self._cache.notify(EventType.FREED | EventType.NODES, node)

    def _holder(self, pod: Pod, cells: Cells) -> Holder:
        known = pod.assignment.devices if pod.assignment else ()
        return Holder(pod, self._asks_of(pod.shape) or (), expected_counts(pod.view, cells, known))

    def _asks_of(self, shape: Shape) -> tuple[Ask, ...] | None:
        """None unless its pods are Guaranteed."""
        if shape not in self._asks:
            self._asks[shape] = asks_of(shape.spec) if may_have_exclusive_cpus(shape.spec) else None
        return self._asks[shape]


def _by_age(pod: Pod) -> tuple[bool, str, float, str]:
    started = pod.view.status.start_time
    return not started, started or "", pod.placed_at, pod.key
