"""Gangs within a gang: the subgroups of a PodGroup's `subGroupPolicy`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from maar.api.selectors import Selector, matches
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.scopes import Topology


class SubGroupPolicy(NamedTuple):
    name: str
    size: int
    minimum: int
    """Of whole subgroups."""
    selector: Selector
    label_keys: tuple[str, ...]
    topology: Topology


class SubJobKey(NamedTuple):
    place: int
    """Of its policy, in the PodGroup's list."""
    policy: SubGroupPolicy
    values: tuple[str, ...]


def key_of(policies: Iterable[SubGroupPolicy], labels: Mapping[str, str]) -> SubJobKey | None:
    """A pod takes the first policy that selects it, and all of whose labels it has."""
    for place, policy in enumerate(policies):
        values = tuple(labels.get(key, "") for key in policy.label_keys)
        if all(values) and matches(policy.selector, labels):
            return SubJobKey(place, policy, values)
    return None


class Standing(NamedTuple):
    """How near a subgroup is to whole."""

    place: int
    short: int
    waiting: int
    """Up to `short`."""

    def lack(self, gone: int) -> int:
        """Any of the gang's members that succeeded and are `gone` may have been its own."""
        return max(self.short - gone, self.waiting)


@dataclass(slots=True, eq=False)
class SubJob:
    """One subgroup, under the name that Volcano's scheduler has for it."""

    key: SubJobKey
    pods: int = 0
    counted: int = 0
    """As `Gang.counted`."""
    waiting: dict[str, Pod] = field(default_factory=dict)
    waiting_by_task: Counter[str] = field(default_factory=Counter)
    placed: dict[str, Pod] = field(default_factory=dict)

    @property
    def policy(self) -> SubGroupPolicy:
        return self.key.policy

    @property
    def order(self) -> tuple[object, ...]:
        place, _, values = self.key
        is_number = bool(values) and values[0].isdecimal()
        return place, not is_number, int(values[0]) if is_number else 0, values

    @property
    def standing(self) -> Standing:
        short = max(self.policy.size - self.counted, 0)
        return Standing(self.key.place, short, min(short, len(self.waiting)))

    def lack(self, gone: int) -> int:
        return self.standing.lack(gone)

    def count(self, pod: Pod, sign: int) -> None:
        if pod.state is PodState.WAITING:
            include(self.waiting, pod, sign)
            self.waiting_by_task[pod.task] += sign
        elif pod.state is PodState.PLACED:
            include(self.placed, pod, sign)
            self.counted += 0 if pod.stuck else sign
        elif pod.state is PodState.SUCCEEDED:
            self.counted += sign

    def __str__(self) -> str:
        name, values = self.policy.name[:63], ", ".join(self.key.values)
        return f'subgroup {values or "0"} of "{name}"'


class Standings:
    """How many of a gang's subgroups have each standing. A look costs only what has changed."""

    __slots__ = ("_counts", "_known", "changed")

    def __init__(self) -> None:
        self.changed: set[SubJob] = set()
        self._known: dict[SubJob, Standing] = {}
        self._counts: Counter[Standing] = Counter()

    def counts(self, policies: int) -> list[tuple[Standing, int]]:
        """Of the first `policies`: after an edit, the pods are sorted anew one by one."""
        if self.changed:
            self._counts.subtract(self._known.pop(s) for s in self.changed if s in self._known)
            new = {each: each.standing for each in self.changed if each.pods}
            self._known.update(new)
            self._counts.update(new.values())
            self._counts, self.changed = +self._counts, set()
        return [each for each in self._counts.items() if each[0].place < policies]


def include(pods: dict[str, Pod], pod: Pod, sign: int) -> None:
    if sign > 0:
        pods[pod.key] = pod
    else:
        del pods[pod.key]
