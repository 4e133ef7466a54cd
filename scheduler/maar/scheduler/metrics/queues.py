"""Gauges of the queues' resources and of the cluster's size."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import nsmallest

from maar.api.quantity import CPU, MEMORY, PODS, Amounts, add_to
from maar.api.queue_usage import in_base_units
from maar.kube.metrics import Family, Page
from maar.scheduler.cache.queues import Queue
from maar.scheduler.scheduler import Scheduler

# A pod may ask for a resource of any name.
MOST_UNOFFERED_RESOURCES = 16
_QUEUES_PER_BATCH = 20


class _ResourceGauges:
    """Volcano's three gauges for one set of amounts."""

    def __init__(self, name: str, meaning: str) -> None:
        prefix, label = f"volcano_queue_{name}", ("queue_name",)
        self._own = {
            CPU: Family(f"{prefix}_milli_cpu", f"{meaning}, in millicores.", label),
            MEMORY: Family(f"{prefix}_memory_bytes", f"{meaning}, in bytes.", label),
        }
        self._scalars = Family(
            f"{prefix}_scalar_resources",
            f"{meaning}, in thousandths, except for pods.",
            (*label, "resource"),
        )

    def add(self, page: Page, queue: Queue, amounts: Amounts) -> None:
        for name, amount in amounts.items():
            if name in self._own:
                page.add(self._own[name], amount, queue.name)
            else:
                page.add(self._scalars, amount * (1 if name == PODS else 1000), queue.name, name)


_ALLOCATED = _ResourceGauges("allocated", "What the queue's pods hold on nodes")
_REQUEST = _ResourceGauges("request", "What its pods hold or wait for")
_INQUEUE = _ResourceGauges("inqueue", "What its admitted gangs have yet to take of their minimums")
_DESERVED = _ResourceGauges("deserved", "Its share")
_CAPACITY = _ResourceGauges("capacity", "Its spec.capability")
_REAL_CAPACITY = _ResourceGauges(
    "real_capacity", "The most that caps and others' guarantees leave it"
)
_SHARE = Family(
    "volcano_queue_share", "The largest part of what it deserves that it holds.", ("queue_name",)
)
_WEIGHT = Family("volcano_queue_weight", "Its spec.weight.", ("queue_name",))
_OVERUSED = Family("volcano_queue_overused", "1 when it has had its share.", ("queue_name",))
_PARENT = Family("maar_queue_info", "1 for each queue.", ("queue_name", "parent"))
_OFFERED = Family(
    "maar_cluster_capacity", "What the nodes offer to queues. CPU is in cores.", ("resource",)
)
_TAKEN = Family("maar_cluster_allocated", "What all queues hold. CPU is in cores.", ("resource",))

# Apart from Volcano's series, whose sums they would double. Tenants choose how many there are.
_MOST_NAMESPACE_QUEUES = 1000
_BY_RESOURCE = ("queue_name", "resource")
_NAMESPACE_PARENT = Family(
    "maar_namespace_queue_info", "1 for each NamespaceQueue.", ("queue_name", "parent")
)
_NAMESPACE_ALLOCATED = Family(
    "maar_namespace_queue_allocated", "What its pods hold. CPU is in cores.", _BY_RESOURCE
)
_NAMESPACE_REQUEST = Family(
    "maar_namespace_queue_request", "What they hold or wait for. CPU is in cores.", _BY_RESOURCE
)
_NAMESPACE_CAPACITY = Family(
    "maar_namespace_queue_capacity", "Its spec.capability. CPU is in cores.", _BY_RESOURCE
)


async def collect_queues(page: Page, scheduler: Scheduler, asked: Mapping[Queue, Amounts]) -> None:
    """The root is left out, as it would double every sum over the queues."""
    root, capacity = scheduler.cache.queues.root, scheduler.cache.capacity
    queues = [q for q in scheduler.cache.queues.by_name.values() if q.resource and q is not root]
    zeros = dict.fromkeys((CPU, MEMORY, *_listed(capacity)), 0)
    # A pod may ask for a resource of any name, so only those of the nodes are public.
    offered = (name for name, amount in scheduler.cache.nodes.total.items() if amount > 0)
    page.declare_public("resource", (CPU, MEMORY, *offered))
    for name in zeros:
        page.add(_OFFERED, in_base_units(name, capacity.get(name, 0)), name)
        page.add(_TAKEN, in_base_units(name, root.allocated.get(name, 0)), name)
    # All at once: after a pause, the cluster might have to be divided again.
    shares = (
        scheduler.framework.quota_shares
        or scheduler.framework.order_shares
        or scheduler.framework.reclaim_shares
    )
    deserved = {queue: shares.deserved(queue) for queue in queues} if shares else {}
    asked_below: defaultdict[Queue, Amounts] = defaultdict(dict)
    async for batch in page.batches(asked, _QUEUES_PER_BATCH):
        for queue in batch:
            unoffered = nsmallest(MOST_UNOFFERED_RESOURCES, asked[queue].keys() - zeros.keys())
            shown = {name: asked[queue].get(name, 0) for name in (*zeros, *unoffered)}
            for above in queue.path:
                add_to(asked_below[above], shown)
    linked = (each for each in scheduler.cache.queues.namespaced.values() if each.anchor)
    async for batch in page.batches(
        nsmallest(_MOST_NAMESPACE_QUEUES, linked, key=_age), _QUEUES_PER_BATCH
    ):
        for queue in batch:
            page.add(_NAMESPACE_PARENT, 1, queue.name, queue.path[1].name)
            for family, amounts in (
                (_NAMESPACE_ALLOCATED, _total(zeros, queue.allocated)),
                (_NAMESPACE_REQUEST, _total(zeros, queue.allocated, asked_below[queue])),
                (_NAMESPACE_CAPACITY, queue.capability),
            ):
                for name in sorted(amounts.keys() & zeros):
                    page.add(family, in_base_units(name, amounts[name]), queue.name, name)
    set_aside = _guarantees_below(queues)
    async for batch in page.batches(queues, _QUEUES_PER_BATCH):
        for queue in batch:
            page.add(_PARENT, 1, queue.name, queue.path[1].name)
            page.add(_WEIGHT, queue.spec.weight, queue.name)
            _ALLOCATED.add(page, queue, _total(zeros, queue.allocated))
            _REQUEST.add(page, queue, _total(zeros, queue.allocated, asked_below[queue]))
            _INQUEUE.add(page, queue, _total(zeros, queue.inqueue, queue.unschedulable))
            _CAPACITY.add(page, queue, queue.capability)
            reach = {n: _reach(queue, n, capacity.get(n, 0), set_aside) for n in zeros}
            _REAL_CAPACITY.add(page, queue, reach)
            if shares:
                _DESERVED.add(page, queue, zeros | deserved[queue])
                _add_share(page, queue, deserved[queue], by_spec=not shares.by_weight)


def _age(queue: Queue) -> tuple[str, str]:
    return (queue.resource and queue.resource.metadata.creation_timestamp) or "", queue.name


def _listed(amounts: Amounts) -> Amounts:
    return {name: amount for name, amount in amounts.items() if amount}


def _total(zeros: Amounts, *parts: Amounts) -> Amounts:
    total: Amounts = {}
    for part in parts:
        add_to(total, part)
    unoffered = (name for name, amount in total.items() if amount and name not in zeros)
    names = *zeros, *nsmallest(MOST_UNOFFERED_RESOURCES, unoffered)
    return {name: total.get(name, 0) for name in names}


def _guarantees_below(queues: list[Queue]) -> defaultdict[Queue, Amounts]:
    totals: defaultdict[Queue, Amounts] = defaultdict(dict)
    for queue in queues:
        add_to(totals[queue.path[1]], queue.guarantee)
    return totals


def _reach(queue: Queue, name: str, size: int, set_aside: defaultdict[Queue, Amounts]) -> int:
    """Down from the root, each level loses its siblings' guarantees and meets its own cap."""
    above = None
    for each in reversed(queue.path):
        if above:
            size = max(size - set_aside[above].get(name, 0), 0) + each.guarantee.get(name, 0)
        size, above = min(size, each.capability.get(name, size)), each
    return size


def _add_share(page: Page, queue: Queue, deserved: Amounts, *, by_spec: bool) -> None:
    """Volcano's capacity and proportion plugins differ in both."""
    parts = [queue.allocated.get(name, 0) / amount for name, amount in _listed(deserved).items()]
    share = max(parts, default=float(by_spec))
    page.add(_SHARE, share, queue.name)
    page.add(_OVERUSED, share > 1 if by_spec else min(parts, default=0) >= 1, queue.name)
