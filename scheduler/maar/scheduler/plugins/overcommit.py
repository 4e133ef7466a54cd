"""Bounds how much is admitted beyond what the cluster can hold."""

from dataclasses import dataclass
from fractions import Fraction

from maar.api.quantity import Amounts, format_amount
from maar.config.arguments import OvercommitArguments
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.framework.interfaces import JobEnqueueable

_HINTS = EventType.FREED | EventType.QUOTA | EventType.NODES


@dataclass(frozen=True)
class Overcommitted(Cause):
    resource: str
    need: int
    left: int

    @property
    def substance(self) -> object:
        return "overcommit", self.resource

    def __str__(self) -> str:
        need, left = (format_amount(self.resource, each) for each in (self.need, self.left))
        return (
            f"the cluster is short of {self.resource}: it needs {need}, and {left} is left to admit"
            " after the gangs ahead"
        )


class Overcommit(JobEnqueueable):
    def __init__(self, cache: Cache, arguments: OvercommitArguments) -> None:
        self._cache = cache
        self._numerator, self._denominator = Fraction(str(arguments.factor)).as_integer_ratio()

    def job_enqueueable(self, gang: Gang, need: Amounts) -> Diagnosis | bool:
        root = self._cache.queues.root
        taken = (self._cache.foreign, root.allocated, root.inqueue, root.unschedulable)
        for name, amount in need.items():
            limit = self._cache.nodes.total.get(name, 0) * self._numerator // self._denominator
            left = max(limit - sum([each.get(name, 0) for each in taken]), 0)
            if amount > left:
                cause = Overcommitted(name, amount, left)
                too_large = amount > self._cache.nodes.total.get(name, 0)
                return Diagnosis(Reason.ADMISSION, cause, _HINTS, unresolvable=too_large)
        return True
