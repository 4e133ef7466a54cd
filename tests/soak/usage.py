"""The queue's stored use, which no fault may lose or inflate."""

import time

from maar.api import keys, kinds
from maar.api.quantity import parse_quantity
from tests.support.fair_share import HOUR, stored_usage

# A leader that dies takes with it the changes since its last record.
_UNRECORDED_SECONDS = 120


class UsageCheck:
    def __init__(self, kube):
        self.faults = []
        self._kube = kube
        nodes = kube.list(kinds.NODE)
        self._cpus = float(sum(parse_quantity(n["status"]["allocatable"]["cpu"]) for n in nodes))
        self._began = time.time()
        self._at_first = self._most = self._read()[0]

    def sample(self):
        hours, _ = self._read()
        slack = self._cpus * _UNRECORDED_SECONDS / HOUR
        possible = self._at_first + self._cpus * (time.time() - self._began) / HOUR
        if hours < self._most * 0.9 - slack or (self._most and not hours):
            self.faults.append(f"lost: the queue's use fell from {self._most} to {hours} hours")
        if hours > possible:
            self.faults.append(f"the queue was charged {hours} hours, of {possible} possible")
        self._most = max(self._most, hours)

    def is_up_to_date(self):
        hours, holding = self._read()
        allocated = self._kube.get(kinds.QUEUE, keys.DEFAULT_QUEUE)["status"].get("allocated", {})
        return hours > 0 and holding.get("pods", 0) == int(allocated.get("pods", 0))

    def _read(self):
        queue = self._kube.get(kinds.QUEUE, keys.DEFAULT_QUEUE)
        usage = queue and stored_usage(queue, time.time())
        return (usage.recent_hours.get("cpu", 0), usage.holding) if usage else (0, {})
