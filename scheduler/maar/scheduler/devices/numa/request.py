"""Where the kubelet would admit a shape's whole CPUs, and in which cells."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from maar.api import keys
from maar.api.numatopology import BEST_EFFORT, POLICIES
from maar.api.quantity import Amounts
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.devices import PLENTY, Budget, DeviceRequest
from maar.scheduler.cache.diagnosis import Reason, Verdict
from maar.scheduler.cache.inventory import Inventory
from maar.scheduler.cache.nodes import Node, Nodes
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.numa.allocation import CpuAllocation
from maar.scheduler.devices.numa.cells import Cells
from maar.scheduler.devices.numa.kubelet import Ask, Counts, Layout, admit_within, copies


class NumaRequest(DeviceRequest):
    def __init__(
        self, nodes: Nodes, cells: Mapping[str, Cells], policy: str, asks: tuple[Ask, ...]
    ) -> None:
        self.policy = policy
        """The one that its node must have, if any."""
        self.asks = asks
        self.node_terms = repr(("numa", policy)).encode()
        self._nodes = nodes
        self._cells = cells

    @property
    def charge(self) -> Amounts:
        return {}

    def filter_nodes(self) -> Iterator[Verdict]:
        if self.policy not in ("", *POLICIES):
            cause = f"the annotation {keys.NUMA_POLICY} is no policy; write one of none"
            yield Verdict(self._only([]), ", ".join((cause, *POLICIES)), Reason.DEVICES)
            return
        reports = {n: each.report for n, each in self._cells.items() if n in self._nodes.by_name}
        if self.policy:
            same = [name for name, each in reports.items() if each.layout.policy == self.policy]
            cause = f"no Numatopology shows the CPU policy static and the policy {self.policy}"
            yield Verdict(self._only(same), cause)
        by_fault: dict[str, list[str]] = {}
        for name, each in reports.items():
            # Under best-effort, the kubelet admits the pod wherever its CPUs are.
            if each.fault and (self.policy or each.layout.policy != BEST_EFFORT):
                by_fault.setdefault(each.fault, []).append(name)
        for fault, names in sorted(by_fault.items()):
            which = min(names) + (" and others" if names[1:] else "")
            yield Verdict(~self._only(names), fault, amounts=which)

    def slots(self, inventory: Inventory, at: Ints) -> Ints:
        slots = np.full(len(at), PLENTY)
        for row, layout, free, spare in self._states(inventory, at):
            slots[row] = copies(layout, self.asks, free, spare)
        return slots

    def widths(self, inventory: Inventory, at: Ints) -> Ints:
        """How many cells the next pod would span on each of these nodes. Zero if it gets none."""
        widths = np.zeros(len(at), np.int64)
        for row, layout, free, spare in self._states(inventory, at):
            widths[row] = sum(map(bool, admit_within(layout, self.asks, free, spare) or ()))
        return widths

    def shortfalls(self, inventory: Inventory) -> Iterator[Verdict]:
        nodes = np.arange(self._nodes.size)
        roomy = self.slots(inventory, nodes) > 0
        most = max((max(s) for *_, s in self._states(inventory, nodes[~roomy])), default=0)
        cause = "too few whole CPUs are free in the NUMA nodes that the topology policy allows"
        yield Verdict(roomy, cause, amounts=f"{max(most, 0)} in one at most")

    def counters(self, node: Node) -> Ints:
        cells = self._cells_of(node)
        return np.array(cells.indexes if cells else [], np.int64)

    def allocate(self, pod: Pod, node: Node, budget: Budget) -> Sequence[Allocation] | None:
        """The budget's costs have no say, as the kubelet chooses."""
        if (cells := self._cells_of(node)) is None:
            return ()
        spare = budget.spare(indexes := self.counters(node))
        free = spare + self._nodes.inventory.reserved.devices.at(indexes)
        layout = cells.report.layout
        counts = admit_within(layout, self.asks, tuple(free.tolist()), tuple(spare.tolist()))
        return [CpuAllocation.of(pod.key, cells, counts)] if counts else None

    def _cells_of(self, node: Node | None) -> Cells | None:
        cells = self._cells.get(node.name) if node and self.asks else None
        return cells if cells and cells.counters else None

    def _states(
        self, inventory: Inventory, at: Ints
    ) -> Iterator[tuple[int, Layout, Counts, Counts]]:
        """Of those that align CPUs: the place in `at`, what is free, and what is unreserved."""
        found = (self._cells_of(self._nodes.by_index.get(each)) for each in at.tolist())
        rows = [(row, cells) for row, cells in enumerate(found) if cells]
        indexes = np.array([each for _, cells in rows for each in cells.indexes], np.int64)
        amounts = inventory.spare(indexes)
        spare = iter(amounts.tolist())
        free = iter((amounts + inventory.reserved.devices.at(indexes)).tolist())
        for row, cells in rows:
            width = len(cells.indexes)
            yield row, cells.report.layout, tuple(islice(free, width)), tuple(islice(spare, width))

    def _only(self, names: list[str]) -> Mask:
        mask = np.zeros(self._nodes.size, np.bool_)
        mask[[self._nodes.by_name[each].index for each in names]] = True
        return mask
