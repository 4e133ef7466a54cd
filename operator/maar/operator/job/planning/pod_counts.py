"""Sorts a Job's pods into those that count and those that must go."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from maar.api.job import Task
from maar.operator.job.planning.phases import StatusDraft
from maar.operator.job.planning.pods import FAILED, RUNNING, SUCCEEDED, Member, Presence
from maar.operator.job.planning.record import Record


@dataclass(slots=True)
class TaskPods:
    """One task's pods. Each is in at most one of `live`, `kept` and `departing`."""

    task: Task
    succeeded: set[int]
    """The record's own set, as is `failed`: they include pods that are gone."""
    failed: set[int]
    live: dict[int, Member] = field(default_factory=dict)
    kept: dict[int, Member] = field(default_factory=dict)
    """Finished pods that are still there."""
    departing: dict[int, Member] = field(default_factory=dict)
    """Unfinished pods that are lost, or that someone else is deleting or has deleted."""
    taken: set[int] = field(default_factory=set)
    """Indexes whose name is held by any pod in sight, even one from an earlier attempt."""

    @property
    def finished(self) -> int:
        return len(self.succeeded) + len(self.failed)

    @property
    def absent(self) -> int:
        """How many pods have yet to be made."""
        return self.task.replicas - self.finished - len(self.live)

    @property
    def ready(self) -> bool:
        """Whether tasks that depend on this one may start."""
        ready = sum(member.ready for member in self.live.values())
        return ready + len(self.succeeded) >= self.task.minimum

    @property
    def cannot_become_ready(self) -> bool:
        """Whether too many of its pods have failed for it ever to be ready."""
        return self.task.replicas - len(self.failed) < self.task.minimum

    def creatable(self) -> Iterator[int]:
        if self.absent:
            used = self.taken | self.succeeded | self.failed
            yield from (index for index in range(self.task.replicas) if index not in used)

    def phases(self) -> Counter[str]:
        phases = Counter(member.phase for member in self.live.values())
        return phases + Counter({SUCCEEDED: len(self.succeeded), FAILED: len(self.failed)})


@dataclass(slots=True)
class PodCounts:
    tasks: dict[str, TaskPods]
    unwanted: list[Member] = field(default_factory=list)
    """From an earlier attempt, beyond the replicas, or unfinished when the Job stopped."""
    surplus: list[Member] = field(default_factory=list)
    """The unwanted pods that are beyond the replicas."""
    newly_failed: list[Member] = field(default_factory=list)

    @property
    def succeeded(self) -> int:
        return sum(len(each.succeeded) for each in self.tasks.values())

    @property
    def started(self) -> int:
        return sum(
            each.finished + sum(member.phase == RUNNING for member in each.live.values())
            for each in self.tasks.values()
        )

    @property
    def terminating(self) -> list[Member]:
        departing = (member for each in self.tasks.values() for member in each.departing.values())
        leaving = [member for member in departing if member.presence is Presence.DELETING]
        return leaving + [each for each in self.unwanted if each.presence is not Presence.GONE]

    @property
    def to_delete(self) -> list[Member]:
        return [member for member in self.unwanted if member.presence is Presence.PRESENT]

    @property
    def lost(self) -> list[Member]:
        """The lost pods that nobody has deleted. Each holds the name of its replacement."""
        departing = (member for each in self.tasks.values() for member in each.departing.values())
        return [member for member in departing if not member.is_deleted]

    def withheld(self) -> set[str]:
        """The tasks that lack pods and may not have them yet, because of `dependsOn`."""
        return self._lacking_dependencies(lambda each: each.ready)

    def stranded(self) -> set[str]:
        """The tasks that have not started, and never can."""
        names = self._lacking_dependencies(lambda each: not each.cannot_become_ready)
        return {name for name in names if self.tasks[name].absent == self.tasks[name].task.replicas}

    def _lacking_dependencies(self, will_do: Callable[[TaskPods], bool]) -> set[str]:
        waiting = {
            name: each.task.depends_on
            for name, each in self.tasks.items()
            if each.task.depends_on and each.task.depends_on.name and each.absent
        }
        if not waiting:
            return set()
        good = {name for name, each in self.tasks.items() if will_do(each)}
        return {
            name
            for name, needs in waiting.items()
            if not (any if needs.iteration == "any" else all)(n in good for n in needs.name)
        }


def count_pods(draft: StatusDraft, members: Collection[Member]) -> PodCounts:
    """Also brings the draft's record of finished pods up to date."""
    record = draft.record
    counts = PodCounts({})
    for task in draft.job.spec.tasks:
        _forget_surplus(record, task)
        counts.tasks[task.name] = TaskPods(
            task, record.succeeded[task.name], record.failed[task.name]
        )
    active = draft.active
    # A stop raises the version, but a pod that finishes just before its deletion still counts.
    version = draft.version if active else draft.version - 1
    replaced = _replaced(record, members)
    adopted = record.adopted == version
    for member in members:
        if member.loss and not (active or member.is_deleted):
            continue  # It holds nothing, and is kept for its logs as a finished pod is.
        each = counts.tasks.get(member.task)
        if each is None or not 0 <= member.index < each.task.replicas:
            if active or not member.finished:
                counts.surplus.append(member)
                counts.unwanted.append(member)
            continue
        each.taken.add(member.index)
        finished = member.finished
        is_adopted = adopted and not (finished and member.departing)
        current = (member.version >= version or is_adopted) and member.name not in replaced
        if finished:
            _count_finished(counts, each, member, current=current, active=active)
        elif not (active and current) or record.is_finished(member.task, member.index):
            counts.unwanted.append(member)
        elif member.departing:
            each.departing[member.index] = member
        else:
            each.live[member.index] = member
    return counts


def _count_finished(
    counts: PodCounts, each: TaskPods, member: Member, *, current: bool, active: bool
) -> None:
    index = member.index
    outcomes = each.succeeded if member.phase == SUCCEEDED else each.failed
    if current and index not in each.succeeded and index not in each.failed:
        outcomes.add(index)
        if member.phase == FAILED:
            counts.newly_failed.append(member)
    if index in outcomes:
        if not member.departing:
            each.kept[index] = member
    elif active:
        counts.unwanted.append(member)


def _forget_surplus(record: Record, task: Task) -> None:
    known = (record.succeeded[task.name], record.failed[task.name], record.created[task.name])
    if surplus := {index for indexes in known for index in indexes if index >= task.replicas}:
        record.forget(task.name, surplus)


def _replaced(record: Record, members: Collection[Member]) -> set[str]:
    """The names of the pods that targeted restarts replace. It drops those that are over."""
    names: set[str] = set()
    for (retry, task), indexes in list(record.restarts.items()):
        old = [m for m in members if m.retry < retry and m.task == task and m.index in indexes]
        names.update(member.name for member in old)
        # After a restart that spends no retry, only this tells a replacement from an old pod.
        record.restarts[retry, task] = {member.index for member in old}
        if not old:
            del record.restarts[retry, task]
    return names
