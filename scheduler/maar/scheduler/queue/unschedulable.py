"""The gangs that were tried in vain, in equivalence classes, indexed by what they lack."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from maar.scheduler.actions.reserve import seniority
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.events import EventType
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.queue.precheck import Lack, SharedLack


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    """Gangs that would get the same diagnosis, so that only the first of them need be tried."""

    key: Hashable
    diagnosis: Diagnosis
    queue: Queue
    hints: EventType = EventType.NONE
    """Those of all its gangs."""
    lack: Lack | None = None
    is_mixed: bool = False
    """A gang has joined with another diagnosis, made at another time."""
    gangs: list[tuple[tuple[Any, ...], Gang]] = field(default_factory=list)
    """By rank."""

    @property
    def first(self) -> Gang:
        return self.gangs[0][1]


_Classes: TypeAlias = dict[EquivalenceClass, None]


def equivalence_key(gang: Gang, *, admitted: bool) -> Hashable:
    pods = Counter(
        (
            pod.shape,
            pod.task,
            pod.subjob and pod.subjob.key,
            pod.view.spec.priority_class_name,
            pod.view.spec.priority,
            pod.view.spec.preemption_policy,
        )
        for pod in gang.waiting.values()
    )
    standing = gang.queue, gang.namespace, gang.priority, admitted, gang.missing, gang.kept_off
    return *standing, gang.spec.equivalence_key, frozenset(pods.items())


class UnschedulableGangs:
    """A gang stays here while it is tried again, until that succeeds."""

    def __init__(self) -> None:
        self.classes: dict[Hashable, EquivalenceClass] = {}
        self.by_lack: dict[SharedLack, dict[Queue, _Classes]] = {}
        self.others: _Classes = {}
        """Those that share what they lack with no other, or that no pre-check can judge."""
        self._by_queue: dict[Queue, _Classes] = {}
        self._seniors: dict[Queue, list[Gang]] = {}
        self._places: dict[Gang, tuple[EquivalenceClass, tuple[Any, ...]]] = {}

    def class_of(self, gang: Gang) -> EquivalenceClass | None:
        return place[0] if (place := self._places.get(gang)) else None

    def has(self, gang: Gang, key: Hashable) -> bool:
        return self._places.get(gang) == (self.classes.get(key), gang.rank)

    def add(self, gang: Gang, key: Hashable, diagnosis: Diagnosis) -> None:
        if key not in self.classes:
            self.classes[key] = EquivalenceClass(key, diagnosis, gang.queue)
        insort(self.classes[key].gangs, (gang.rank, gang))
        self._places[gang] = self.classes[key], gang.rank

    def set_diagnosis(
        self, equivalents: EquivalenceClass, diagnosis: Diagnosis, lack: Lack | None
    ) -> None:
        """As its first gang got it."""
        self._unindex(equivalents)
        equivalents.diagnosis, equivalents.lack = diagnosis, lack
        equivalents.hints = (
            diagnosis.hints | equivalents.hints if len(equivalents.gangs) > 1 else diagnosis.hints
        )
        if isinstance(lack, SharedLack):
            self.by_lack.setdefault(lack, {}).setdefault(equivalents.queue, {})[equivalents] = None
            self._by_queue.setdefault(equivalents.queue, {})[equivalents] = None
        else:
            self.others[equivalents] = None

    def remove(self, gang: Gang) -> None:
        equivalents, rank = self._places.pop(gang)
        del equivalents.gangs[bisect_left(equivalents.gangs, (rank,))]
        self._seniors.pop(equivalents.queue, None)
        if not equivalents.gangs:
            del self.classes[equivalents.key]
            self._unindex(equivalents)

    def seniors(self) -> list[Gang]:
        """Of each queue in `by_lack`, each namespace's gang with the best claim to reserve."""
        for queue in self._by_queue.keys() - self._seniors.keys():
            gangs = sorted((each.first for each in self._by_queue[queue]), key=seniority)
            self._seniors[queue] = list({each.namespace: each for each in gangs[::-1]}.values())
        return [gang for gangs in self._seniors.values() for gang in gangs]

    def _unindex(self, equivalents: EquivalenceClass) -> None:
        self.others.pop(equivalents, None)
        self._seniors.pop(equivalents.queue, None)
        if isinstance(equivalents.lack, SharedLack):
            for index in (self.by_lack[equivalents.lack], self._by_queue):
                del index[equivalents.queue][equivalents]
                if not index[equivalents.queue]:
                    del index[equivalents.queue]
            if not self.by_lack[equivalents.lack]:
                del self.by_lack[equivalents.lack]
