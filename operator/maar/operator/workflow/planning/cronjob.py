"""The plan for a CronJob."""

from collections.abc import Container

from maar.api import kinds
from maar.api.cronjob import CronJob, CronJobStatus, JobReference
from maar.api.job import Job, JobPhase
from maar.api.times import format_time, parse_time
from maar.jobs.workflows.cronjobs import due_time_of, schedule_faults, schedule_of, scheduled_job
from maar.jobs.workflows.schedule import count_due, latest_due
from maar.operator.job.planning.phases import Cause, Notice
from maar.operator.workflow.planning.writes import LONGEST_MESSAGE, Observed, Plan

_UNSUCCESSFUL = frozenset({JobPhase.FAILED, JobPhase.TERMINATED, JobPhase.ABORTED})
_ENDED = _UNSUCCESSFUL | {JobPhase.COMPLETED}
_TOO_MANY_MISSED = 100
_WAITING = "JobAlreadyActive"


def plan(cron: CronJob, observed: Observed, now: float) -> Plan:
    writes = Plan()
    if cron.metadata.deletion_timestamp:
        return writes
    jobs = sorted(observed.jobs.values(), key=_age)
    active = [job for job in jobs if job.status.state.phase not in _ENDED]
    status = _status_of(cron.status, jobs, active)
    writes.delete_jobs = [
        *_beyond(jobs, {JobPhase.COMPLETED}, cron.spec.successful_jobs_history_limit),
        *_beyond(jobs, _UNSUCCESSFUL, cron.spec.failed_jobs_history_limit),
    ]
    cause = Cause()
    if fault := next(schedule_faults(cron.spec), None):
        cause = Cause("InvalidSchedule", str(fault))
    elif not cron.spec.suspend:
        cause = _start_if_due(cron, status, active, observed, now, writes)
    status.reason, status.message = cause.reason, cause.message[:LONGEST_MESSAGE]
    if status != cron.status:
        writes.status = status
        if cause.reason and status.message != cron.status.message:
            writes.notices.append(Notice(*cause, warning=cause.reason != _WAITING))
    return writes


def unfinished_jobs(cron: CronJob) -> list[str]:
    return [each.name for each in cron.status.active]


def has_recorded_start(cron: CronJob, job: Job) -> bool:
    due = due_time_of(job)
    return due is None or due <= _seconds(cron.status.last_schedule_time)


def has_recorded_end(cron: CronJob, job: Job) -> bool:
    state = job.status.state
    return state.phase is not JobPhase.COMPLETED or (
        _seconds(state.last_transition_time) <= _seconds(cron.status.last_successful_time)
    )


def _status_of(old: CronJobStatus, jobs: list[Job], active: list[Job]) -> CronJobStatus:
    scheduled = max(filter(None, map(due_time_of, jobs)), default=0)
    states = (job.status.state for job in jobs)
    ends = (each.last_transition_time for each in states if each.phase is JobPhase.COMPLETED)
    changes = {
        "active": list(map(_reference, active)),
        "last_schedule_time": _later(old.last_schedule_time, scheduled),
        "last_successful_time": _later(
            old.last_successful_time, max(map(_seconds, ends), default=0)
        ),
    }
    return old.model_copy(update=changes)


def _start_if_due(
    cron: CronJob,
    status: CronJobStatus,
    active: list[Job],
    observed: Observed,
    now: float,
    writes: Plan,
) -> Cause:
    """Returns why a run that is due has no Job."""
    spec, schedule, second = cron.spec, schedule_of(cron.spec), int(now)
    since = _seconds(status.last_schedule_time or cron.metadata.creation_timestamp)
    writes.wake_by(schedule.next_after(max(second, since), origin=since))
    if (due := latest_due(schedule, since=since, now=second)) is None:
        return Cause()
    job, refusal = scheduled_job(cron, schedule, due), observed.refusals.get("")
    if job["metadata"]["name"] in observed.jobs:
        # The schedule has changed, and is due again within the minute of its last Job.
        status.last_schedule_time = format_time(due)
        return Cause()
    run = f"The run of {format_time(due)}"
    if (deadline := spec.starting_deadline_seconds) is not None and second - due > deadline:
        why = f". {refusal.cause.message}" if refusal else ""
        return Cause("MissSchedule", f"{run} did not start within startingDeadlineSeconds{why}")
    if active and spec.concurrency_policy == "Forbid":
        name = active[0].metadata.name
        return Cause(_WAITING, f"The next run waits for Job {name}, as concurrencyPolicy is Forbid")
    writes.create("", job, refusal, now)
    if writes.create_jobs:
        if spec.concurrency_policy == "Replace":
            writes.replace_jobs = [each for each in active if not each.metadata.deletion_timestamp]
        times = count_due(schedule, since=since, now=second, at_most=_TOO_MANY_MISSED + 1)
        if times > _TOO_MANY_MISSED:
            message = f"Over {_TOO_MANY_MISSED} runs were missed. Only the latest starts"
            writes.notices.append(Notice("TooManyMissedTimes", message, warning=True))
    return refusal.cause if refusal else Cause()


def _beyond(jobs: list[Job], phases: Container[JobPhase], limit: int) -> list[Job]:
    kept = [j for j in jobs if j.status.state.phase in phases and not j.metadata.deletion_timestamp]
    return kept[: max(len(kept) - limit, 0)]


def _reference(job: Job) -> JobReference:
    return JobReference(
        api_version=kinds.JOB.api_version,
        kind=kinds.JOB.name,
        namespace=job.metadata.namespace,
        name=job.metadata.name,
        uid=job.metadata.uid,
    )


def _age(job: Job) -> tuple[str, str]:
    return job.metadata.creation_timestamp or "", job.metadata.name


def _later(time: str | None, seconds: int) -> str | None:
    return format_time(seconds) if seconds > _seconds(time) else time


def _seconds(time: str | None) -> int:
    return int(parse_time(time)) if time else 0
