"""Observed: gangs that held nodes without being whole."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from maar.api.kinds import Object
from maar.api.times import format_time
from maar.shadow.gangs import Gang
from maar.shadow.tally import Tally


@dataclass(slots=True)
class _Split:
    since: float
    seconds: float = 0
    most_pods: int = 0
    resource_seconds: Counter[str] = field(default_factory=Counter)


class Splits:
    def __init__(self, shortest_seconds: float) -> None:
        """Any scheduler takes a moment to bind a gang, so shorter splits do not count."""
        self._shortest_seconds = shortest_seconds
        self._open: dict[Gang, _Split] = {}
        self._tally = Tally("seconds")

    def look(self, gangs: Iterable[Gang], now: float, elapsed: float) -> None:
        """`elapsed` counts for the gangs that were split at the last look too."""
        split = dict.fromkeys(each for each in gangs if each.is_split)
        for gang in [each for each in self._open if each not in split]:
            if (over := self._open.pop(gang)).seconds >= self._shortest_seconds:
                self._tally.add(_row(gang, over, is_ongoing=False))
        for gang in split:
            if (found := self._open.get(gang)) is None:
                self._open[gang] = _Split(now)
                continue
            holders = gang.holders
            found.seconds += elapsed
            found.most_pods = max(found.most_pods, len(holders))
            for each in holders:
                found.resource_seconds.update({r: n * elapsed for r, n in each.usage.items()})

    def report(self) -> Object:
        long = (each for each in self._open.items() if each[1].seconds >= self._shortest_seconds)
        return self._tally.report([_row(*each, is_ongoing=True) for each in long])


def _row(gang: Gang, split: _Split, *, is_ongoing: bool) -> Object:
    return {
        "name": gang.name,
        "queue": gang.queue,
        "since": format_time(split.since),
        "seconds": round(split.seconds, 1),
        "pods": split.most_pods,
        "minimum": gang.minimum,
        "resourceSeconds": {r: round(n, 1) for r, n in sorted(split.resource_seconds.items())},
        "ongoing": is_ongoing,
    }
