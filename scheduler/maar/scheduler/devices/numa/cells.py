"""One node's cells, and which pods the CPUs that its exporter reports as taken belong to.

A pod holds its own CPUs, so that they are free the moment it goes. CPUs that are reported as taken
and are no known pod's are left out of the cells' capacity.
"""

from collections.abc import Sequence
from typing import NamedTuple

from maar.scheduler.cache.counters import Counters
from maar.scheduler.cache.pods import Pod
from maar.scheduler.devices.numa.kubelet import Ask, Counts, admit, covers, less
from maar.scheduler.devices.numa.report import Entry, Report


class Holder(NamedTuple):
    pod: Pod
    asks: tuple[Ask, ...]
    expected: Counts | None


class Cells:
    def __init__(self, counters: Counters, node: str, report: Report, old: "Cells | None") -> None:
        self.report = report
        self.counters = [counters.named(f"{node}:numa:{at}") for at in range(len(report.usable))]
        self.indexes = [each.index for each in self.counters]
        self.reported: dict[str, Counts] = {}
        """By uid, the pods that the report accounts for."""
        self._unexplained = report.taken
        self._owners: dict[Entry, str] = {}
        self._former_owners = old._owners if old else {}

    @property
    def capacity(self) -> Counts:
        return less(self.report.usable, self._unexplained)

    def attribute(self, holders: Sequence[Holder]) -> None:
        """Finds those of the pods that the report accounts for."""
        holders = [each for each in holders if each.pod.view.metadata.uid not in self.reported]
        if self.report.entries:
            self._look_up([each.pod for each in holders])
        else:
            self._infer(holders)
        self._former_owners = {}

    def _look_up(self, pods: list[Pod]) -> None:
        by_name = {name: pod for pod in pods for name in (pod.key, pod.view.metadata.uid)}
        for entry in (each for each in self.report.entries if each not in self._owners):
            pod, owner = by_name.get(entry.pod), self._former_owners.get(entry)
            uid = pod.view.metadata.uid if pod else None
            # An entry may outlast its pod, and a new pod may have that one's name.
            if pod and uid and (owner in (None, uid) or pod.view.status.start_time):
                self.reported[uid], owner = entry.counts, uid
            # The kubelet frees an ended pod's CPUs before it admits another.
            if owner:
                self._owners[entry] = owner
                self._unexplained = less(self._unexplained, entry.counts)

    def _infer(self, holders: Sequence[Holder]) -> None:
        """Without `podAllocations`: pods are where they were expected, or else where they fit."""
        surprises = []
        for each in holders:
            if each.expected and covers(self._unexplained, each.expected):
                self._explain(each.pod, each.expected)
            else:
                surprises.append(each)
        for each in sorted(surprises, key=lambda each: -sum(ask.cpus for ask in each.asks)):
            if counts := admit(self.report.layout, each.asks, self._unexplained):
                self._explain(each.pod, counts)

    def _explain(self, pod: Pod, counts: Counts) -> None:
        self.reported[pod.view.metadata.uid] = counts
        self._unexplained = less(self._unexplained, counts)
