"""A pod's CPUs, as the cache counts them and as its bind records them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from maar.api.views import PodView
from maar.scheduler.cache.admission import record_of
from maar.scheduler.cache.counters import Allocation, Hold
from maar.scheduler.devices.numa.cells import Cells
from maar.scheduler.devices.numa.kubelet import Counts

_RECORD = "numa"
_COUNTS = re.compile(r"[0-9]{1,4}(,[0-9]{1,4})*")


@dataclass(frozen=True, kw_only=True)
class CpuAllocation(Allocation):
    """It has no charge: queues count the pod's `cpu` anyway."""

    counts: Counts

    @classmethod
    def of(cls, pod: str, cells: Cells, counts: Counts) -> "CpuAllocation":
        amounts = tuple(each for each in zip(cells.counters, counts, strict=True) if each[1])
        return cls(holder=pod, holds=(Hold(pod, amounts),), counts=counts)

    @property
    def record(self) -> dict[str, str]:
        return {_RECORD: ",".join(map(str, self.counts))}


def expected_counts(view: PodView, cells: Cells, known: Iterable[Allocation]) -> Counts | None:
    """What the pod had so far, or else what the scheduler that bound it foresaw."""
    counts = next((each.counts for each in known if isinstance(each, CpuAllocation)), ())
    if not counts and (record := record_of(view)):
        text = (record.devices or {}).get(_RECORD, "")
        counts = tuple(map(int, text.split(","))) if _COUNTS.fullmatch(text) else ()
    return counts if counts and len(counts) == len(cells.counters) else None
