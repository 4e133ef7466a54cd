"""Which of a gang's subgroups and other pods start together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from maar.api.quantity import Amounts
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState, requests_of
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.placement import members


class Unit(NamedTuple):
    """Pods that all get a node, or none does."""

    subjob: SubJob | None
    """None for pods of no subgroup."""
    pods: list[Pod]


class AllOf:
    """The Goal of placing these very pods."""

    def __init__(self, pods: list[Pod]) -> None:
        self._pods = pods

    @property
    def waiting(self) -> dict[str, Pod]:
        return {pod.key: pod for pod in self._pods if pod.state is PodState.WAITING}

    @property
    def missing(self) -> int:
        return len(members.waiting(self._pods))

    @property
    def missing_by_task(self) -> dict[str, int]:
        return {}

    @property
    def asked(self) -> Amounts:
        return requests_of(self._pods)

    def is_completed_by(self, pods: Counter[str]) -> bool:
        return pods.total() >= self.missing


def candidates(gang: Gang, pods: Iterable[Pod]) -> Iterator[Unit]:
    """What could start next, from `pods` in their order.

    First come the subgroups that are not whole, those that have begun leading. Then each other pod.
    """
    by_subjob: dict[SubJob | None, list[Pod]] = {}
    for pod in pods:
        by_subjob.setdefault(pod.subjob, []).append(pod)
    singles = [Unit(None, [pod]) for pod in by_subjob.get(None, ())]
    for subjob in sorted(filter(None, by_subjob), key=lambda each: (not each.counted, each.order)):
        own, lack = by_subjob[subjob], gang.lack_of(subjob)
        if lack <= len(own):
            singles += [Unit(subjob, [pod]) for pod in own[lack:]]
            if lack:
                yield Unit(subjob, own[:lack])
    yield from singles


def joined(units: Iterable[Unit]) -> list[Unit]:
    """One for each subgroup, and one for the other pods."""
    alike = members.grouped(units, lambda unit: unit.subjob)
    return [Unit(own[0].subjob, [pod for unit in own for pod in unit.pods]) for own in alike]


def minimum_of(gang: Gang, units: Iterable[Unit]) -> list[Unit]:
    """The first of the candidates that complete the policies, the tasks, and then the gang."""
    by_policy, by_task = Counter(gang.missing_by_policy), Counter(gang.missing_by_task)
    chosen: dict[SubJob | None, list[Pod]] = {}
    short = -gang.surplus

    def begins(subjob: SubJob) -> bool:
        return subjob not in chosen and gang.lack_of(subjob) > 0

    tests: list[Callable[[Unit], object]] = [
        lambda unit: unit.subjob and begins(unit.subjob) and by_policy[unit.subjob.key.place] > 0,
        lambda unit: any(by_task[pod.task] > 0 for pod in unit.pods),
        lambda _: short > 0,
    ]
    for is_wanted in tests:
        units, considered = [], units
        for unit in considered:
            subjob, pods = unit
            is_early = subjob and begins(subjob) and len(pods) < gang.lack_of(subjob)
            if is_early or not is_wanted(unit):
                units.append(unit)
                continue
            if subjob and begins(subjob):
                by_policy[subjob.key.place] -= 1
            chosen.setdefault(subjob, []).extend(pods)
            by_task.subtract(pod.task for pod in pods)
            short -= len(pods)
    return [Unit(*each) for each in chosen.items()]
