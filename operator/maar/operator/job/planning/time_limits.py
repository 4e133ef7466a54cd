"""Fails a Job that the scheduler stops at its time limit. The clock is the scheduler's alone."""

from maar.api.job import JobPhase
from maar.api.podgroup import PodGroup
from maar.operator.job.planning.phases import Cause, Notice, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts
from maar.pods.evictions import EvictionReason, mark_in


def fail_if_reached(draft: StatusDraft, counts: PodCounts, group: PodGroup | None) -> None:
    """It comes before every policy. `group` is that of the present attempt."""
    marks = [mark_in(group.metadata.annotations) if group else None]
    for each in counts.tasks.values():
        marks += (member.eviction for member in (*each.live.values(), *each.departing.values()))
    mark = next((m for m in marks if m and m.reason is EvictionReason.TIME_LIMIT), None)
    if mark and counts.succeeded < draft.job.spec.replicas:
        draft.notices.append(Notice(mark.reason, mark.message, warning=True))
        draft.stop(JobPhase.FAILED, Cause(mark.reason, mark.message))
