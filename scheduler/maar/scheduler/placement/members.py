"""Which of a gang's waiting pods make up its minimum."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

from maar.api.quantity import Amounts, add_to
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState

T = TypeVar("T")
PodSet: TypeAlias = list[Pod]
"""Interchangeable pods of one task."""

_MANY_PODS = 64
_MOST_ORDERS = 64


class PodOrders:
    """Each gang's waiting pods, by rank. A large gang takes many cycles, and is sorted once."""

    def __init__(self, rank: Callable[[Pod], Any]) -> None:
        self._rank = rank
        self._known: dict[Gang, list[Pod]] = {}

    def of(self, gang: Gang) -> list[Pod]:
        pods = [pod for pod in waiting(self._known.pop(gang, [])) if pod.gang is gang]
        if len(pods) != len(gang.waiting):
            pods = sorted(gang.waiting.values(), key=self._rank)
        if len(pods) > _MANY_PODS:
            self._known[gang] = pods
            if len(self._known) > _MOST_ORDERS:
                del self._known[next(iter(self._known))]
        return pods


class Lack:
    """What a gang is short of its minimum."""

    def __init__(self, gang: Gang) -> None:
        self.by_task = gang.missing_by_task
        self.total = gang.missing
        self._of_any_task = self.total - sum(self.by_task.values())

    def wanted(self, task: str) -> int:
        """How many more pods of the task would each bring the gang closer to its minimum."""
        return self.by_task.get(task, 0) + self._of_any_task

    def reduce(self, task: str, count: int) -> None:
        own = min(count, self.by_task.get(task, 0))
        self.by_task[task] = self.by_task.get(task, 0) - own
        self._of_any_task -= count - own
        self.total -= count


def waiting(pods: list[Pod]) -> list[Pod]:
    state = PodState.WAITING
    return [pod for pod in pods if pod.state is state]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def by_shape_and_task(pods: Iterable[Pod]) -> list[PodSet]:
    """Unlike `Placer.pod_sets`, it asks no plugin which pods are interchangeable."""
    return grouped(pods, attrgetter("shape", "task"))


def affordable(pod_set: Sequence[Pod], quota: Amounts) -> int:
    """How many of its pods the quota allows. A resource that it does not list is unlimited."""
    requests = pod_set[0].shape.requests.items()
    return min([len(pod_set), *(max(quota[name], 0) // n for name, n in requests if name in quota)])


def choose_members(gang: Gang, pod_sets: list[PodSet]) -> list[PodSet]:
    """Each task's own minimum, then the rest, from the earliest pod sets. Some come back empty."""
    by_task = gang.missing_by_task
    rest = gang.missing - sum(by_task.values())
    counts = []
    for pod_set in pod_sets:
        counts.append(min(len(pod_set), by_task.get(pod_set[0].task, 0)))
        by_task[pod_set[0].task] = by_task.get(pod_set[0].task, 0) - counts[-1]
    for place, pod_set in enumerate(pod_sets):
        extra = min(len(pod_set) - counts[place], rest)
        counts[place] += extra
        rest -= extra
    return [pod_set[:count] for pod_set, count in zip(pod_sets, counts, strict=True)]


def cheapest_first(
    pod_sets: list[PodSet], available: Amounts, *, reverse: bool = False
) -> list[PodSet]:
    def price(pod_set: PodSet) -> float:
        requests = pod_set[0].shape.requests.items()
        return sum(amount / max(available.get(name, 0), 1e-9) for name, amount in requests)

    return sorted(pod_sets, key=price, reverse=reverse)


def least_need(gang: Gang, pod_sets: list[PodSet]) -> Amounts:
    """Of each resource, the least that any choice of members asks for."""
    if len(pod_sets) == 1 or len(gang.waiting) == gang.missing:
        return total_of(choose_members(gang, pod_sets))
    need = {}
    for name in gang.asked:
        frugal = sorted(pod_sets, key=lambda pod_set: pod_set[0].shape.requests.get(name, 0))
        if amount := total_of(choose_members(gang, frugal)).get(name):
            need[name] = amount
    return need


def total_of(pod_sets: Iterable[PodSet]) -> Amounts:
    total: Amounts = {}
    shared: dict[str, Amounts] = {}
    for pod_set in filter(None, pod_sets):
        add_to(total, pod_set[0].shape.requests, len(pod_set))
        shared.update(pod_set[0].shape.shared)
    for charge in shared.values():
        add_to(total, charge)
    return total
