"""Writes up a draft and its pod counts as a Job's status."""

from collections import Counter

from maar.api.job import JobCondition, JobState, JobStatus, TaskCounts
from maar.api.times import format_duration, format_time, parse_time
from maar.operator.job.planning.phases import FINAL, LIVE, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts
from maar.operator.job.planning.pods import FAILED, PENDING, RUNNING, SUCCEEDED, UNKNOWN


def status_of(draft: StatusDraft, counts: PodCounts) -> JobStatus:
    old = draft.job.status
    if old.state.phase in FINAL and not draft.moved:
        # The result stands, whatever becomes of the pods.
        changes = {"controlled_resources": draft.record.entries()}
        return old.model_copy(update={"terminating": len(counts.terminating), **changes})
    since, conditions, duration = old.state.last_transition_time, old.conditions, ""
    if draft.moved:
        since = format_time(draft.now)
        conditions = [condition for condition in conditions if condition.status != draft.phase]
        conditions.append(JobCondition(status=draft.phase.value, last_transition_time=since))
    if draft.phase not in LIVE:
        duration = _duration(draft) if draft.moved else old.running_duration
    # TorchX reads a task's first phase as its state, so no task and no phase is listed empty.
    by_task = {name: phases for name, each in counts.tasks.items() if (phases := each.phases())}
    total: Counter[str] = Counter()
    task_counts = {}
    for name, phases in by_task.items():
        total.update(phases)
        newer = old.task_status_count[name].newer_fields if name in old.task_status_count else {}
        task_counts[name] = TaskCounts(**newer, phase=dict(phases))
    return JobStatus(
        **old.newer_fields,
        state=JobState(
            **old.state.newer_fields,
            phase=draft.phase,
            reason=draft.cause.reason,
            message=draft.cause.message,
            last_transition_time=since,
        ),
        min_available=min(draft.job.spec.min_available, 2**31 - 1),
        pending=total[PENDING],
        running=total[RUNNING],
        succeeded=total[SUCCEEDED],
        failed=total[FAILED],
        unknown=total[UNKNOWN],
        terminating=len(counts.terminating),
        version=draft.version,
        retry_count=draft.retry_count,
        running_duration=duration,
        task_status_count=task_counts,
        controlled_resources=draft.record.entries(),
        conditions=conditions,
    )


def _duration(draft: StatusDraft) -> str:
    created = draft.job.metadata.creation_timestamp
    return format_duration(max(int(draft.now) - parse_time(created), 0)) if created else ""
