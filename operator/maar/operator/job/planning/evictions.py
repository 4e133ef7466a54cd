"""Keeps track of the pods that the scheduler took, until their replacements run.

What follows from such an eviction is no fault of the Job: it spends no retry, and ends nothing.
"""

from maar.api.podgroup import PodGroup
from maar.operator.job.planning.phases import Cause, Notice, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts, TaskPods
from maar.operator.job.planning.pods import RUNNING
from maar.operator.job.planning.record import Record
from maar.pods.evictions import Eviction, mark_in


def notice(draft: StatusDraft, counts: PodCounts, group: PodGroup | None) -> None:
    record = draft.record
    known = record.eviction.at if record.eviction else 0
    # A pod that came to its end while nobody watched took its own mark with it.
    on_group = mark_in(group.metadata.annotations) if group else None
    marks: list[Eviction] = []
    for name, each in counts.tasks.items():
        if evicted := record.evicted[name]:
            evicted -= {index for index in evicted if _is_over(each, index)}
        for index, member in each.departing.items():
            if member.eviction:
                evicted.add(index)
                marks.append(member.eviction)
        if on_group and on_group.at > known and (unseen := vanished(record, each)):
            evicted |= unseen
            marks.append(on_group)
    if marks and (last := max(marks, key=lambda mark: mark.at)).at > known:
        record.eviction = last
        draft.notices.append(Notice(last.reason, last.message, warning=True))


def vanished(record: Record, each: TaskPods) -> set[int]:
    """The pods that were deleted without the controller seeing it."""
    return record.created[each.task.name] - each.taken - each.succeeded - each.failed


def cause(record: Record, counts: PodCounts, waiting: Cause | None) -> Cause | None:
    """`waiting` is why the gang cannot start again."""
    if not (record.eviction and any(record.evicted[name] for name in counts.tasks)):
        return None
    message = record.eviction.message
    if waiting:
        message = f"{message.rstrip('.')}. Now {waiting.message}"
    return Cause(record.eviction.reason, message)


def is_under_way(counts: PodCounts) -> bool:
    return any(m.eviction for each in counts.tasks.values() for m in each.departing.values())


def _is_over(each: TaskPods, index: int) -> bool:
    if member := each.live.get(index):
        return member.phase == RUNNING
    if member := each.departing.get(index):
        return member.eviction is None
    return index >= each.task.replicas or index in each.succeeded or index in each.failed
