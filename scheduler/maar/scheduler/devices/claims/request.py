"""What the pods of one shape ask for through claims."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maar.api.kinds import split_key
from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.arrays import Floats, Ints
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import PLENTY, Budget, DeviceRequest
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.claims import verdicts
from maar.scheduler.devices.claims.allocation import (
    ClaimAllocation,
    allocation_of,
    node_selector_of,
)
from maar.scheduler.devices.claims.demand import Demand
from maar.scheduler.devices.claims.extended import ExtendedRequest, is_for_own_resource
from maar.scheduler.devices.claims.known import KnownClaims, references
from maar.scheduler.devices.claims.objects import (
    CLASS_RESOURCE_PREFIX,
    MOST_CONSUMERS,
    ClaimSpec,
    Result,
    SubRequest,
)


class Entry(NamedTuple):
    """One of a pod's claims."""

    spec: ClaimSpec
    shared: str = ""
    """Its key, if other pods use it too, or it was allocated before the pod was placed."""
    is_allocated: bool = False


class ClaimsRequest(DeviceRequest):
    def __init__(
        self, known: KnownClaims, entries: tuple[Entry, ...], extended: tuple[ExtendedRequest, ...]
    ) -> None:
        self.entries = entries
        self.extended = extended
        self._known = known
        self._catalog = known.catalog
        self._unallocated = tuple(each.spec for each in entries if not each.is_allocated)
        self._own = tuple(each.spec for each in entries if not each.shared)
        self.node_terms = repr((self._unallocated, extended)).encode()
        resources = (each.resource for each in extended)
        self.replaces = frozenset(r for r in resources if r.startswith(CLASS_RESOURCE_PREFIX))
        self._charge: Amounts = {}
        self._shared: Mapping[str, Amounts] = {}
        self.reprice()

    @property
    def charge(self) -> Amounts:
        return self._charge

    @property
    def shared(self) -> Mapping[str, Amounts]:
        return self._shared

    @property
    def demand(self) -> Demand:
        """Of the claims that each pod has for itself."""
        return self._known.demand(self._own, self.extended)

    def reprice(self) -> bool:
        """After a change of the catalog. Returns whether the charges are others than before."""
        before, self._charge = (self._charge, self._shared), {}
        for spec in self._own:
            add_to(self._charge, self._least(spec))
        for resource, request, _ in self.extended:
            if resource not in self._catalog.offer.with_plugins:
                add_to(self._charge, self._least_of(request, is_extended=True))
        self._shared = {
            each.shared: {} if each.is_allocated else self._least(each.spec)
            for each in self.entries
            if each.shared
        }
        return before != (self._charge, self._shared)

    def filter_nodes(self) -> Iterator[Verdict]:
        nowhere = np.zeros(self._catalog.table.nodes.size, np.bool_)
        for spec in self._unallocated:
            if spec.fault:
                yield Verdict(nowhere, f"in a claim, {spec.fault}", Reason.DEVICES)
        yield from verdicts.unsuitable(self._known.demand(self._unallocated, self.extended))

    def failure(self) -> Verdict | None:
        return verdicts.failure(self._known.demand(self._unallocated, self.extended))

    def shortfalls(self, inventory: Inventory) -> Iterator[Verdict]:
        return verdicts.shortfalls(self._next_demand(), inventory)

    def reach_of_shared(self) -> Iterator[Verdict]:
        nodes = self._catalog.table.nodes
        for key, allocation in self._allocated().items():
            claim = f'the claim "{split_key(key)[1]}"'
            if self._room_in(key) <= 0:
                cause = f"{claim} has {MOST_CONSUMERS} consumers, which is the most"
                yield Verdict(np.zeros(nodes.size, np.bool_), cause, Reason.DEVICES)
            elif self._is_contested(allocation):
                cause = f"a device of {claim} is another claim's too"
                yield Verdict(np.zeros(nodes.size, np.bool_), cause, Reason.DEVICES)
            elif selector := allocation.node_selector:
                reach = nodes.matching_any(selector.get("nodeSelectorTerms") or ())
                yield Verdict(reach, f"out of reach of the devices of {claim}")

    def slots(self, inventory: Inventory, at: Ints) -> Ints:
        slots = self.demand.slots(inventory, at)
        if self._shared:
            slots = np.minimum(slots, MOST_CONSUMERS)
            if (whole := self._next_demand()) is not self.demand:
                slots *= whole.slots(inventory, at) > 0
            for verdict in self.reach_of_shared():
                slots *= verdict.allowed[at]
        return np.minimum(slots, PLENTY)

    def preference(self, inventory: Inventory, at: Ints) -> Floats | float:
        demand = self._next_demand()
        if all(len(each.alternatives) < 2 for each in demand.parts):
            return 0.0
        return np.array([demand.answer(inventory, each).preference for each in at.tolist()], float)

    def counters(self, node: Node) -> Ints:
        return self._next_demand().counters(node.index)

    def allocate(self, pod: Pod, node: Node, budget: Budget) -> Sequence[Allocation] | None:
        joined, quota = self._allocated(), dict(budget.quota)
        if not all(each.allowed[node.index] for each in self.reach_of_shared()):
            return None
        for key, allocation in joined.items():
            if pod.gang and not self._known.cache.shared.is_used_by(key, pod.gang.queue):
                asked = {name: n for name, n in allocation.charge.items() if name in quota}
                add_to(quota, asked, -1)
                if any(quota[name] < 0 for name in asked):
                    return None
        results = self._next_demand().solve(node.index, budget._replace(quota=quota))
        if results is None:
            return None
        found, allocations = iter(results), []
        for entry, (key, _) in zip(self.entries, references(pod.view), strict=False):
            allocation = joined.get(entry.shared) or self._new(key, entry.spec, next(found), node)
            allocations.append(allocation.shared() if entry.shared else allocation)
        if for_extended := results[-1]:
            names = {each.request for each in for_extended}
            asks = tuple(each for each in self.extended if each.request.name in names)
            spec = ClaimSpec(tuple((each.request,) for each in asks))
            allocation = self._new(pod.key, spec, for_extended, node, is_extended=True)
            allocations.append(replace(allocation, extended_requests=asks))
        return allocations

    def _new(
        self,
        key: str,
        spec: ClaimSpec,
        results: list[Result],
        node: Node,
        *,
        is_extended: bool = False,
    ) -> ClaimAllocation:
        # No claim's name has a slash in it.
        holder = f"{key}/extended" if is_extended else key
        claim, devices = self._known.claims.get(holder), self._catalog.devices
        return replace(
            allocation_of(self._catalog, holder, spec, tuple(results), is_extended=is_extended),
            node_selector=node_selector_of([devices[each.device] for each in results], node.name),
            claim_uid=claim.uid if claim else "",
        )

    def _allocated(self) -> dict[str, ClaimAllocation]:
        """The shared claims that have devices by now, if only in a Statement."""
        found = {key: self._known.shared_allocation(key) for key in self._shared}
        return {key: each for key, each in found.items() if each}

    def _next_demand(self) -> Demand:
        if not self._shared:
            return self.demand
        allocated = self._allocated()
        specs = tuple(each.spec for each in self.entries if each.shared not in allocated)
        return self._known.demand(specs, self.extended)

    def _room_in(self, key: str) -> int:
        """For pods that it is not reserved for yet. One that it is reserved for makes room."""
        cache, claim = self._known.cache, self._known.claims.get(key)
        uids = {pod.view.metadata.uid for pod in cache.shared.users.get(key, ())}
        waiting = {pod.view.metadata.uid for pod in self._known.users.get(key, ()) if not pod.node}
        uids.update(
            each.uid for each in (claim.consumers if claim else ()) if each.uid not in waiting
        )
        return MOST_CONSUMERS - len(uids)

    def _is_contested(self, allocation: ClaimAllocation) -> bool:
        cache = self._known.cache
        is_in_use = allocation.holder in cache.shared.users
        return not is_in_use and cache.nodes.inventory.is_overbooked(allocation)

    def _least(self, spec: ClaimSpec) -> Amounts:
        least: Amounts = {}
        for first, *others in ([self._least_of(each) for each in r] for r in spec.requests if r):
            add_to(least, {k: min([n, *(o.get(k, 0) for o in others)]) for k, n in first.items()})
        return {name: amount for name, amount in least.items() if amount}

    def _least_of(self, request: SubRequest, *, is_extended: bool = False) -> Amounts:
        if request.is_admin:
            return {}
        least = dict(self._catalog.match(request.criteria).least)
        resource = self._catalog.offer.resources.get(request.criteria.class_name)
        if resource and not (is_extended and is_for_own_resource(request.name)):
            least[resource] = 1
        return {name: amount * (request.number or 1) for name, amount in least.items()}
