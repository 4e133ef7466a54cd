"""A JobFlow's record of the steps that have started."""

from collections.abc import Mapping

from maar.api.job import Job, JobPhase
from maar.api.jobflow import FlowState, JobFlow, JobFlowStatus, Period, StepCondition, StepRecord
from maar.api.times import format_time
from maar.jobs.workflows.flows import job_name
from maar.operator.job.planning.phases import FINAL

_MOST_PERIODS = 8
_LISTS: dict[str, str] = {
    JobPhase.PENDING: "pending_jobs",
    JobPhase.RUNNING: "running_jobs",
    JobPhase.COMPLETED: "completed_jobs",
    JobPhase.FAILED: "failed_jobs",
    JobPhase.TERMINATED: "terminated_jobs",
}
_OTHERS = "un_know_jobs"


def unfinished_jobs(flow: JobFlow) -> list[str]:
    return [each.name for each in flow.status.job_status_list if each.state not in FINAL]


def has_recorded_start(flow: JobFlow, job: Job) -> bool:
    """Never for a step that has ended, whose Job a deposed leader might make once more."""
    return not _is_step(flow, job) or job.metadata.name in unfinished_jobs(flow)


def has_recorded_end(flow: JobFlow, job: Job) -> bool:
    ended = (each.name for each in flow.status.job_status_list if each.state in FINAL)
    return not _is_step(flow, job) or job.metadata.name in ended


def _is_step(flow: JobFlow, job: Job) -> bool:
    return any(job_name(flow, step.name) == job.metadata.name for step in flow.spec.flows)


def updated_records(flow: JobFlow, jobs: Mapping[str, Job], now: float) -> dict[str, StepRecord]:
    """By the Job's name. An end is final, and a record stays even if its step is taken out."""
    records = {each.name: each for each in flow.status.job_status_list}
    for name in (job_name(flow, step.name) for step in flow.spec.flows):
        if name in jobs and name not in records:
            created = jobs[name].metadata.creation_timestamp
            records[name] = StepRecord(name=name, start_timestamp=created)
    return {
        name: record if record.state in FINAL else _followed(record, jobs.get(name), now)
        for name, record in records.items()
    }


def _followed(record: StepRecord, job: Job | None, now: float) -> StepRecord:
    """A Job that has gone without a known end counts as terminated: it may have done its work."""
    phase = (job.status.state.phase or JobPhase.PENDING) if job else JobPhase.TERMINATED
    record = record.model_copy(update={"restart_count": job.status.retry_count} if job else {})
    if phase != record.state:
        since = (job.status.state.last_transition_time if job else None) or format_time(now)
        periods = [
            each.model_copy(update={"end_timestamp": each.end_timestamp or since})
            for each in record.running_histories[1 - _MOST_PERIODS :]
        ]
        record.running_histories = [*periods, Period(state=phase.value, start_timestamp=since)]
        record.state, record.end_timestamp = phase.value, since if phase in FINAL else None
    return record


def status_of(
    old: JobFlowStatus, state: FlowState, records: Mapping[str, StepRecord], jobs: Mapping[str, Job]
) -> JobFlowStatus:
    lists: dict[str, list[str]] = {field: [] for field in (*_LISTS.values(), _OTHERS)}
    conditions = {}
    for name, record in records.items():
        lists[_LISTS.get(record.state, _OTHERS)].append(name)
        changes: dict[str, object] = {"phase": record.state, "create_time": record.start_timestamp}
        if job := jobs.get(name):
            changes["running_duration"] = job.status.running_duration
            changes["task_status_count"] = job.status.task_status_count
        conditions[name] = old.conditions.get(name, StepCondition()).model_copy(update=changes)
    parts = {"state": state, "job_status_list": list(records.values()), "conditions": conditions}
    return old.model_copy(update=lists | parts)
