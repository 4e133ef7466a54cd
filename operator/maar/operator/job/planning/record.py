"""What must outlive both the pods and the controller, kept in `status.controlledResources`.

That string map is the one place in Volcano's own schema with room for it. An entry's key names
a set of pods, and its value lists their indexes: `succeeded-worker: 0-3,7`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from maar.api.job import MAX_PODS, JobAction, JobEvent
from maar.jobs.attempts import FAILURES_ENTRY, FirstFailure, decode_failures, encode_failures
from maar.pods.evictions import Eviction, decode_eviction

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
# By key, the fields that hold a number, and those that hold a Backoff.
_NUMBERS = {
    "adopted-at-version": "adopted",
    "refusal-answered": "answered",
    "grows-from": "grows_from",
    "departed-at": "departed_at",
}
_PAUSES = {"backoff": "backoff", "requeued": "requeued"}
_EVICTION = "last-eviction"
_ROUNDS_UNTIL = re.compile(r"([0-9]{1,9})-([0-9]{1,12})")
_NUMBER = re.compile(r"[0-9]{1,12}")
_TASK_SET = re.compile(r"(succeeded|failed|created|leaving|evicted)-(.+)")
_RESTART = re.compile(r"restart-([0-9]{1,10})-(.+)")
_EVENTS = "|".join(event for event in JobEvent if event is not JobEvent.ANY)
_TIMER = re.compile(rf"timer-([0-9]{{1,12}})-({_EVENTS})-({'|'.join(JobAction)})-(.*)")
_RAISED = re.compile(rf"raised-({_EVENTS})-(.*)")

Indexes = defaultdict[str, set[int]]
"""Pod indexes by task."""


class Timer(NamedTuple):
    """A policy's action that is owed, at once or after the policy's timeout."""

    due: int
    event: JobEvent
    action: JobAction
    task: str
    """Empty for an event of the whole Job."""


class Backoff(NamedTuple):
    """A pause that grows with each round."""

    rounds: int
    until: int


def no_indexes() -> Indexes:
    return defaultdict(set)


@dataclass(slots=True)
class Record:
    succeeded: Indexes = field(default_factory=no_indexes)
    failed: Indexes = field(default_factory=no_indexes)
    created: Indexes = field(default_factory=no_indexes)
    """Unfinished pods that were seen, so that one deleted while nobody watched is missed."""
    leaving: Indexes = field(default_factory=no_indexes)
    """Pods still in sight whose departure has been dealt with."""
    evicted: Indexes = field(default_factory=no_indexes)
    """Pods that went because of the scheduler, and whose replacements have not run yet."""
    eviction: Eviction | None = None
    """The last one."""
    restarts: dict[tuple[int, str], set[int]] = field(default_factory=dict)
    """By retry count and task: the pods in sight, made before that retry, that are replaced."""
    timers: dict[Timer, set[int]] = field(default_factory=dict)
    raised: set[tuple[JobEvent, str]] = field(default_factory=set)
    """Events that describe a state, with their task. Each is raised once while it lasts."""
    commands: dict[str, str] = field(default_factory=dict)
    """By UID, the action of each Command that was obeyed and is still in sight."""
    backoff: Backoff | None = None
    """Before pods that their nodes rejected are replaced."""
    requeued: Backoff | None = None
    """Before a Job that a quota cut short tries again."""
    grows_from: int | None = None
    """The minimum that it ran with, until it meets the higher one that it was scaled to."""
    answered: int | None = None
    """The last refusal by a quota for which pods were given up, by the time of its retry."""
    adopted: int | None = None
    """The version at which the Job was taken over from Volcano. Older pods count in that one."""
    failures: list[FirstFailure] = field(default_factory=list)
    """Of this attempt and the earlier ones, the oldest first."""
    departed_at: int | None = None
    """When a pod was last deleted or evicted. Peers that fail then blame no node."""
    objects: dict[str, str] = field(default_factory=dict)
    """Volcano's own entries, for plugins and claims, and any that are not Maar's."""

    @classmethod
    def parse(cls, entries: Mapping[str, str]) -> Self:
        record = cls()
        for key, value in entries.items():
            if match := _TASK_SET.fullmatch(key):
                record._task_sets()[match[1]][match[2]] = parse_ranges(value)
            elif match := _RESTART.fullmatch(key):
                record.restarts[int(match[1]), match[2]] = parse_ranges(value)
            elif match := _TIMER.fullmatch(key):
                timer = Timer(int(match[1]), JobEvent(match[2]), JobAction(match[3]), match[4])
                record.timers[timer] = parse_ranges(value)
            elif match := _RAISED.fullmatch(key):
                record.raised.add((JobEvent(match[1]), match[2]))
            elif key in _NUMBERS and _NUMBER.fullmatch(value):
                setattr(record, _NUMBERS[key], int(value))
            elif key in _PAUSES and (match := _ROUNDS_UNTIL.fullmatch(value)):
                setattr(record, _PAUSES[key], Backoff(int(match[1]), int(match[2])))
            elif key == _EVICTION:
                record.eviction = decode_eviction(value)
            elif key == FAILURES_ENTRY:
                record.failures = decode_failures(value)
            elif key.startswith("command-"):
                record.commands[key.removeprefix("command-")] = value
            else:
                record.objects[key] = value
        return record

    def entries(self) -> dict[str, str]:
        entries = dict(self.objects)
        for key, name in _NUMBERS.items():
            if (number := getattr(self, name)) is not None:
                entries[key] = str(number)
        for key, name in _PAUSES.items():
            if pause := getattr(self, name):
                entries[key] = f"{pause.rounds}-{pause.until}"
        if self.eviction:
            entries[_EVICTION] = self.eviction.encode()
        if self.failures:
            entries[FAILURES_ENTRY] = encode_failures(self.failures)
        for name, by_task in self._task_sets().items():
            entries |= {f"{name}-{task}": format_ranges(s) for task, s in by_task.items() if s}
        for (retry, task), indexes in self.restarts.items():
            entries[f"restart-{retry}-{task}"] = format_ranges(indexes)
        for (due, event, action, task), indexes in self.timers.items():
            entries[f"timer-{due}-{event}-{action}-{task}"] = format_ranges(indexes)
        entries |= {f"raised-{event}-{task}": "true" for event, task in self.raised}
        return entries | {f"command-{uid}": action for uid, action in self.commands.items()}

    def is_finished(self, task: str, index: int) -> bool:
        return index in self.succeeded[task] or index in self.failed[task]

    def forget(self, task: str, indexes: set[int]) -> None:
        """These pods start afresh, or are wanted no more."""
        for by_task in (self.succeeded, self.failed, self.created):
            by_task[task] -= indexes
        for timer in [timer for timer in self.timers if timer.task == task]:
            self.cancel(timer, indexes)

    def cancel(self, timer: Timer, indexes: Iterable[int]) -> None:
        """A timer that is about pods ends with the last of them."""
        if remaining := self.timers[timer]:
            remaining.difference_update(indexes)
            if not remaining:
                del self.timers[timer]

    def _task_sets(self) -> dict[str, Indexes]:
        return {
            "succeeded": self.succeeded,
            "failed": self.failed,
            "created": self.created,
            "leaving": self.leaving,
            "evicted": self.evicted,
        }


def parse_ranges(text: str) -> set[int]:
    indexes: set[int] = set()
    for first, last in _RANGE.findall(text):
        indexes.update(range(int(first), min(int(last or first) + 1, MAX_PODS)))
        if len(indexes) >= MAX_PODS:
            break
    return indexes


def format_ranges(indexes: set[int]) -> str:
    return ",".join(
        str(first) if first == last else f"{first}-{last}" for first, last in _runs(indexes)
    )


def _runs(indexes: set[int]) -> Iterator[tuple[int, int]]:
    firsts = sorted(index for index in indexes if index - 1 not in indexes)
    lasts = sorted(index for index in indexes if index + 1 not in indexes)
    return zip(firsts, lasts, strict=True)
