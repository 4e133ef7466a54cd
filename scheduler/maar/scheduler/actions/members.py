"""Which of a gang's waiting pods make up its minimum."""

from collections.abc import Iterable
from typing import TypeAlias

from maar.api.quantity import Amounts, add_to
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.pods import Pod

Batch: TypeAlias = list[Pod]
"""Interchangeable pods of one task."""


def choose_members(gang: Gang, batches: list[Batch]) -> list[Batch]:
    """Each task's own minimum, then the rest, from the earliest batches. Some come back empty."""
    by_task = gang.missing_by_task
    rest = gang.missing - sum(by_task.values())
    counts = []
    for batch in batches:
        counts.append(min(len(batch), by_task.get(batch[0].task, 0)))
        by_task[batch[0].task] = by_task.get(batch[0].task, 0) - counts[-1]
    for place, batch in enumerate(batches):
        extra = min(len(batch) - counts[place], rest)
        counts[place] += extra
        rest -= extra
    return [batch[:count] for batch, count in zip(batches, counts, strict=True)]


def still_wanted(gang: Gang, task: str) -> int:
    """How many more pods of the task would each bring the gang closer to its minimum."""
    by_task = gang.missing_by_task
    return by_task.get(task, 0) + gang.missing - sum(by_task.values())


def cheapest_first(batches: list[Batch], available: Amounts) -> list[Batch]:
    def price(batch: Batch) -> float:
        requests = batch[0].shape.requests.items()
        return sum(amount / max(available.get(name, 0), 1e-9) for name, amount in requests)

    return sorted(batches, key=price)


def least_need(gang: Gang, batches: list[Batch]) -> Amounts:
    """Of each resource, the least that any choice of members asks for."""
    if len(batches) == 1 or len(gang.waiting) == gang.missing:
        return total_of(choose_members(gang, batches))
    need = {}
    for name in gang.asked:
        frugal = sorted(batches, key=lambda batch: batch[0].shape.requests.get(name, 0))
        if amount := total_of(choose_members(gang, frugal)).get(name):
            need[name] = amount
    return need


def total_of(batches: Iterable[Batch]) -> Amounts:
    total: Amounts = {}
    for batch in filter(None, batches):
        add_to(total, batch[0].shape.requests, len(batch))
    return total
