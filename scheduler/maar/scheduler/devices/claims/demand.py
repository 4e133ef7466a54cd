"""Claims that are allocated together, for one pod: where they fit, and which devices they get."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.devices import PLENTY, Budget
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.devices.claims.catalog import Catalog
from maar.scheduler.devices.claims.charges import charge_for
from maar.scheduler.devices.claims.extended import ExtendedRequest, is_for_own_resource
from maar.scheduler.devices.claims.matches import Match
from maar.scheduler.devices.claims.objects import ClaimSpec, Constraint, Result, SubRequest
from maar.scheduler.devices.claims.pools import SHARES
from maar.scheduler.devices.node_problem import Answer, Answers, NodeProblem, Positions
from maar.scheduler.devices.search import MOST_DEVICES, Alternative, Option, Request

_MOST_REQUESTS_TO_COMPARE = 8


class Part(NamedTuple):
    """One request. The claim after the last is the one for extended resources."""

    claim: int
    alternatives: list[tuple[SubRequest, Match]]
    native: Mask | None = None
    """The nodes on which a device plugin serves it."""


class Demand:
    """It is good for until the catalog or a node changes."""

    def __init__(
        self, catalog: Catalog, specs: Sequence[ClaimSpec], extended: Sequence[ExtendedRequest]
    ) -> None:
        self.table = catalog.table
        self._catalog = catalog
        self._specs = specs
        self.parts = [
            Part(claim, [(each, catalog.match(each.criteria)) for each in request])
            for claim, spec in enumerate(specs)
            for request in spec.requests
        ]
        for resource, request, _ in extended:
            alternative = request, catalog.match(request.criteria)
            self.parts.append(Part(len(specs), [alternative], catalog.offer.native.get(resource)))
        self._constraints = [(n, each) for n, spec in enumerate(specs) for each in spec.constraints]
        self._answers = Answers()
        self._by_node: dict[int, tuple[NodeProblem, list[Part], list[int]]] = {}
        self._by_devices: dict[object, tuple[NodeProblem, list[Part], list[int]]] = {}

    def slots(self, inventory: Inventory, at: Ints) -> Ints:
        slots = self.bound(inventory)[at]
        if not self._is_countable:
            hopeful = slots.nonzero()[0]
            slots[hopeful] = [self.answer(inventory, each).slots for each in at[hopeful].tolist()]
        return slots

    def bound(self, inventory: Inventory) -> Ints:
        """By node. It takes each request by itself, without constraints and counter sets."""
        slots = np.full(self.table.nodes.size, PLENTY)
        for part in self.parts:
            slots = np.minimum(slots, self.bound_of(part, inventory))
        return slots

    def bound_of(self, part: Part, inventory: Inventory) -> Ints:
        slots = np.zeros(self.table.nodes.size, np.int64)
        for request, match in part.alternatives:
            if request.is_admin:
                slots += (match.counts >= (request.number or 1)) * PLENTY
            else:
                slots += self.table.per_node(match.times(inventory)) // min(
                    request.number or 1, PLENTY
                )
        return slots if part.native is None else np.where(part.native, PLENTY, slots)

    def answer(self, inventory: Inventory, node: int) -> Answer:
        return self._problem(node)[0].answer(inventory)

    def counters(self, node: int) -> Ints:
        return self._problem(node)[0].counters

    def solve(self, node: int, budget: Budget) -> list[list[Result]] | None:
        """By claim."""
        problem, parts, numbers = self._problem(node)
        if (choices := problem.solve(budget)) is None:
            return None
        results: list[list[Result]] = [[] for _ in range(len(self._specs) + 1)]
        for part, (chosen, devices) in zip(parts, choices, strict=True):
            request, match = part.alternatives[chosen]
            for number in (numbers[each] for each in sorted(devices)):
                device = self.table.devices[number]
                is_shared = device.size.allows_multiple
                consumed = match.consumed[self.table.size_codes[number]] if is_shared else None
                results[part.claim].append(
                    Result(request.name, device.id, request.is_admin, consumed)
                )
        return results

    @cached_property
    def _is_countable(self) -> bool:
        """Whether `bound` is exact, as it is for most claims."""
        parts = self.parts
        if self._constraints or len(parts) > _MOST_REQUESTS_TO_COMPARE:
            return False
        if any(len(each.alternatives) != 1 for each in parts):
            return False
        only = [each.alternatives[0] for each in parts]
        if sum(request.number or PLENTY for request, _ in only) > MOST_DEVICES:
            return False
        for request, match in only:
            takes_shares = request.number != 1 and match.is_shared.any()
            if request.is_admin or takes_shares or (match.usable & self.table.are_partitions).any():
                return False
        return not any((a.usable & b.usable).any() for (_, a), (_, b) in combinations(only, 2))

    @cached_property
    def _relevant(self) -> Mask:
        masks = [match.large for part in self.parts for _, match in part.alternatives]
        return np.asarray(
            np.logical_or.reduce([np.zeros(len(self.table.devices), np.bool_), *masks])
        )

    def _problem(self, node: int) -> tuple[NodeProblem, list[Part], list[int]]:
        """With the parts that it has, and the table's numbers of its devices."""
        if node not in self._by_node:
            numbers = (reached := self.table.on(node))[self._relevant[reached]].tolist()
            asked = [n for n, p in enumerate(self.parts) if p.native is None or not p.native[node]]
            key = *numbers, None, *asked, bool(self.table.near_faulty[node])
            if key not in self._by_devices:
                parts, positions = [self.parts[each] for each in asked], Positions()
                requests = list(self._requests(parts, numbers, positions, is_whole=not key[-1]))
                distinct = tuple(not each.match_attribute for _, each in self._constraints)
                capacity = self.table.nodes.counters.capacity
                problem = NodeProblem(requests, positions, capacity, self._answers, distinct)
                self._by_devices[key] = problem, parts, numbers
            self._by_node[node] = self._by_devices[key]
        return self._by_node[node]

    def _requests(
        self, parts: list[Part], numbers: list[int], positions: Positions, *, is_whole: bool
    ) -> Iterator[Request]:
        """Unless the node's pools are whole, nobody knows what all of its devices are."""
        codes: dict[object, int] = {}
        for part in parts:
            alternatives = []
            for request, match in part.alternatives:
                constraints = {
                    place: each
                    for place, (claim, each) in enumerate(self._constraints)
                    if claim == part.claim and each.covers(request.name)
                }
                options = [
                    self._option(part, request, match, number, positions)._replace(
                        device=device, values=values
                    )
                    for device, number in enumerate(numbers)
                    if match.usable[number]
                    if (values := self._values(number, constraints, codes)) is not None
                ]
                count = request.number or int(match.large[numbers].sum()) * is_whole
                alternatives.append(Alternative(count, tuple(options), tuple(constraints)))
            yield Request(part.claim, tuple(alternatives))

    def _values(
        self, number: int, constraints: dict[int, Constraint], codes: dict[object, int]
    ) -> tuple[int, ...] | None:
        values = [self.table.devices[number].attribute(c.attribute) for c in constraints.values()]
        return None if None in values else tuple(codes.setdefault(v, len(codes)) for v in values)

    def _option(
        self, part: Part, request: SubRequest, match: Match, number: int, positions: Positions
    ) -> Option:
        device, name = self.table.devices[number], request.criteria.class_name
        if request.is_admin:
            return Option(0, (), is_sole=not device.size.allows_multiple)
        consumed = match.consumed[self.table.size_codes[number]] or ()
        is_paid = part.claim == len(self._specs) and is_for_own_resource(request.name)
        resource = "" if is_paid else self._catalog.offer.resources.get(name, "")
        charge = positions.takes(charge_for(name, consumed, resource).items())
        counter_sets = positions.takes(device.consumes)
        if not device.size.allows_multiple:
            return Option(0, positions.takes([(device.users, SHARES)]), counter_sets + charge)
        own = [(device.users, 1), *((device.capacities[each], n) for each, n in consumed if n)]
        return Option(0, positions.takes(own), charge, counter_sets)
