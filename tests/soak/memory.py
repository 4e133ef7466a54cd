"""Whether the processes that live through many faults keep their size."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import psutil

from tests.soak.stage import ROLES

_MIB = 2**20
_FEWEST_SAMPLES = 20
_MOST_GROWTH = 1.05


@dataclass(frozen=True)
class Growth:
    name: str
    seconds: float
    early_mib: float
    late_mib: float

    @property
    def is_flat(self):
        return self.late_mib <= self.early_mib * _MOST_GROWTH

    def __str__(self):
        sizes = f"{self.early_mib:.1f} MiB, then {self.late_mib:.1f} MiB"
        return f"{self.name}: {sizes} (followed for {self.seconds:.0f} s)"


class Memory:
    def __init__(self, stage):
        self._stage = stage
        self._samples = defaultdict(list)

    def sample(self):
        """A standby that takes over has reason to grow, and is followed anew."""
        processes = {"webhook": psutil.Process(self._stage.cluster.children["webhook"].pid)}
        for role in ROLES:
            leader = self._stage.leader(role)
            for replica in self._stage.replicas:
                rank = "leading" if replica is leader else "standby"
                processes[f"{rank} {role}"] = replica.process(role)
        for name, process in processes.items():
            with suppress(psutil.NoSuchProcess):
                if process:
                    size = process.memory_info().rss / _MIB
                    self._samples[name, process.pid].append((time.monotonic(), size))

    def growths(self):
        """The second quarter of each long life, which is past its warm-up, against the last."""
        found = []
        for (name, _), samples in self._samples.items():
            if len(samples) >= _FEWEST_SAMPLES:
                times, sizes = zip(*samples, strict=True)
                quarter = len(sizes) // 4
                early, late = median(sizes[quarter : 2 * quarter]), median(sizes[-quarter:])
                found.append(Growth(name, times[-1] - times[0], early, late))
        return found
