"""Where a shape's cards fit, and which it gets."""

from collections.abc import Iterator, Sequence

import numpy as np

from maar.api import cards as api
from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import PLENTY, Budget, DeviceRequest
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.cards.allocation import allocation_of
from maar.scheduler.devices.cards.asks import RESOURCES, Ask, Asks
from maar.scheduler.devices.cards.cards import Table
from maar.scheduler.devices.cards.registry import Registry
from maar.scheduler.devices.node_problem import Answers, NodeProblem, Positions
from maar.scheduler.devices.search import Alternative, Option, Request


class CardsRequest(DeviceRequest):
    def __init__(self, registry: Registry, asks: Asks) -> None:
        self.asks = asks
        self.node_terms = repr(asks._replace(spread=())).encode()
        self.replaces = frozenset().union(*RESOURCES.values())
        self._registry = registry
        self._containers = [each for each in asks.by_container if each.number]
        self._charge: Amounts = {}
        self.reprice()

    @property
    def charge(self) -> Amounts:
        return self._charge

    def reprice(self) -> bool:
        """After a change of the cards. Returns whether the charge is another than before."""
        self.table: Table = self._registry.table(self.asks.plugin)
        self.usable: Mask = self._registry.accepted(self.asks.plugin, self.asks.filter)
        """As the table's arrays."""
        self._answers = Answers()
        self._problems: dict[tuple[int, bytes], NodeProblem] = {}
        sizes = self.table.memory_mib[self.usable]
        before, self._charge = self._charge, {}
        for ask in self._containers:
            memory = ask.memory_of(int(sizes.min()) if len(sizes) else 0)
            add_to(self._charge, self.asks.charge(memory, ask.cores), ask.number)
        return before != self._charge

    def memory_of(self, ask: Ask, at: Ints | slice) -> Ints:
        """What it takes of each card of these nodes."""
        sizes = self.table.memory_mib[at]
        return (
            sizes * ask.percentage // 100 if ask.percentage else np.full_like(sizes, ask.memory_mib)
        )

    def times(self, ask: Ask, inventory: Inventory, at: Ints) -> Ints:
        """How many more such containers each card of these nodes has room for."""
        table, memory = self.table, self.memory_of(ask, at)
        slots, cores = inventory.spare(table.slots[at]), inventory.spare(table.cores[at])
        if ask.cores >= api.ALL_CORES:
            slots = np.minimum(slots, slots >= inventory.allocatable.devices.at(table.slots[at]))
        times = np.minimum(slots, inventory.spare(table.memory[at]) // np.maximum(memory, 1))
        times = np.minimum(times, cores // ask.cores if ask.cores else (cores > 0) * PLENTY)
        if self.asks.spread:
            times = np.minimum(times, 1)
        usable: Ints = np.maximum(times, 0) * self._open(at)
        return usable

    def filter_nodes(self) -> Iterator[Verdict]:
        table, registry = self.table, self._registry
        if self.asks.fault:
            yield Verdict(np.zeros(table.nodes.size, np.bool_), self.asks.fault, Reason.DEVICES)
            return
        yield from registry.faults(self.asks.plugin)
        yield Verdict(
            table.present.sum(axis=1) > 0, f"no {self.asks.plugin.value} cards are registered"
        )
        most = max(each.number for each in self._containers)
        yield Verdict(table.present.sum(axis=1) >= most, f"fewer than {most} cards")
        healthy = registry.accepted(self.asks.plugin).sum(axis=1)
        yield Verdict(healthy >= most, f"too few cards are healthy and in the mode {api.HAMI_CORE}")
        yield Verdict(self.usable.sum(axis=1) >= most, "too few cards of the pod's types and UUIDs")
        for ask in self._containers:
            large = self.usable & (table.memory_mib >= self.memory_of(ask, slice(None)))
            largest = f"the largest has {table.memory_mib.max(where=self.usable, initial=0)}"
            cause = f"too few cards have {ask.memory_mib} of memory"
            yield Verdict(large.sum(axis=1) >= ask.number, cause, amounts=largest)

    def slots(self, inventory: Inventory, at: Ints) -> Ints:
        slots = np.full(len(at), PLENTY * (not self.asks.fault))
        for ask in self._containers:
            slots = np.minimum(slots, _copies(self.times(ask, inventory, at), ask.number))
        if len(self._containers) > 1:
            hopeful = slots.nonzero()[0]
            fits = [self._problem(each).answer(inventory).slots for each in at[hopeful].tolist()]
            slots[hopeful] = np.minimum(slots[hopeful], np.array(fits, np.int64))
        return slots

    def shortfalls(self, inventory: Inventory) -> Iterator[Verdict]:
        table, nodes = self.table, np.arange(self.table.nodes.size)
        roomy = self.slots(inventory, nodes) > 0
        most = inventory.spare(table.memory).max(where=self.usable & ~roomy[:, None], initial=0)
        member = ", and no pod that it must keep apart from" if self.asks.spread else ""
        cause = f"too few cards have the memory, cores and slot free{member}"
        yield Verdict(roomy, cause, amounts=f"{most} of memory at most")

    def counters(self, node: Node) -> Ints:
        return self._problem(node.index).counters

    def allocate(self, pod: Pod, node: Node, budget: Budget) -> Sequence[Allocation] | None:
        if (choices := self._problem(node.index).solve(budget)) is None:
            return None
        cards, chosen, shares = self.table.cards[node.index], iter(choices), []
        for ask in self.asks.by_container:
            specs = (
                [cards[each].spec for each in sorted(next(chosen).devices)] if ask.number else []
            )
            shares.append(
                tuple(api.CardShare(s.uuid, ask.memory_of(s.memory_mib), ask.cores) for s in specs)
            )
        return [allocation_of(pod.key, node.name, self.asks, tuple(shares), cards)]

    def _open(self, at: Ints) -> Mask:
        usable: Mask = self.usable[at]
        for members in filter(None, map(self._registry.members.get, self.asks.spread)):
            usable = usable & ~np.isin(self.table.memory[at], list(members))
        return usable

    def _problem(self, node: int) -> NodeProblem:
        is_open = self._open(np.array([node]))[0]
        if (key := (node, is_open.tobytes())) not in self._problems:
            # Without a preference, Volcano takes the highest index first.
            cards = [each for each in enumerate(self.table.cards.get(node, ())) if is_open[each[0]]]
            positions, requests = Positions(), []
            for number, ask in enumerate(self._containers):
                options = []
                for place, card in reversed(cards):
                    memory = ask.memory_of(card.spec.memory_mib)
                    charge = positions.takes(self.asks.charge(memory, ask.cores).items())
                    options.append(
                        Option(place, positions.takes(card.takes(memory, ask.cores)), charge)
                    )
                requests.append(Request(number, (Alternative(ask.number, tuple(options)),)))
            capacity = self.table.nodes.counters.capacity
            self._problems[key] = NodeProblem(requests, positions, capacity, self._answers)
        return self._problems[key]


def _copies(times: Ints, number: int) -> Ints:
    """By row, how often so many different cards can be taken."""
    if number > times.shape[1]:
        return np.zeros(len(times), np.int64)
    if number == 1:
        return np.asarray(times.sum(axis=1))
    # Without the roomiest card, the others must give one fewer each time, and so on.
    rests = np.sort(times, axis=1).cumsum(axis=1)[:, ::-1][:, :number]
    return np.asarray((rests // np.arange(number, 0, -1)).min(axis=1))
