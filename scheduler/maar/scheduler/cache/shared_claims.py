"""Allocations that several pods use. Each is charged once, to the first of its pods by name."""

from maar.api.quantity import Amounts
from maar.scheduler.cache.counters import Allocation
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.queues import Queue


class SharedClaims:
    def __init__(self) -> None:
        self.users: dict[str, dict[Pod, Allocation]] = {}
        """By holder, the pods on nodes."""

    def count(self, pod: Pod, allocation: Allocation, sign: int) -> list[tuple[Pod, Amounts, int]]:
        """Returns the charges to take back (-1) and to make (1)."""
        users = self.users.setdefault(allocation.holder, {})
        charges = _charge(users, -1)
        if sign > 0:
            users[pod] = allocation
        else:
            del users[pod]
        if not users:
            del self.users[allocation.holder]
        return charges + _charge(users, 1)

    def is_used_by(self, holder: str, queue: Queue) -> bool:
        """If so, the queue's quota has had room for it already."""
        return any(pod.gang and pod.gang.queue is queue for pod in self.users.get(holder, ()))


def _charge(users: dict[Pod, Allocation], sign: int) -> list[tuple[Pod, Amounts, int]]:
    payer = min(users, key=lambda pod: (pod.gang is None, pod.key), default=None)
    return [(payer, users[payer].charge, sign)] if payer else []
