"""A CronJob's schedule and its Jobs."""

from collections.abc import Iterator
from datetime import UTC, datetime

from maar.api import keys
from maar.api.cronjob import CronJob, CronJobSpec
from maar.api.field_errors import FieldError
from maar.api.job import Job
from maar.api.kinds import Object
from maar.api.times import parse_time
from maar.jobs.workflows.schedule import (
    SHORTEST_INTERVAL_SECONDS,
    Interval,
    Schedule,
    parse_schedule,
    parse_zone,
)


def schedule_faults(spec: CronJobSpec) -> Iterator[FieldError]:
    zone = None
    try:
        zone = parse_zone(spec.time_zone)
    except ValueError as error:
        yield FieldError("spec.timeZone", str(error))
    try:
        parse_schedule(spec.schedule, zone or UTC)
    except ValueError as error:
        yield FieldError("spec.schedule", str(error))


def schedule_warnings(schedule: Schedule) -> Iterator[str]:
    if isinstance(schedule, Interval) and schedule.asked_seconds < SHORTEST_INTERVAL_SECONDS:
        yield "spec.schedule: runs once a minute, which is the most: write @every 1m"


def schedule_of(spec: CronJobSpec) -> Schedule:
    """For a spec without `schedule_faults`."""
    return parse_schedule(spec.schedule, parse_zone(spec.time_zone))


def scheduled_job(cron: CronJob, schedule: Schedule, due: int) -> Object:
    """Its name follows from the time, so that creating it twice is harmless."""
    template = cron.spec.job_template
    stamp = datetime.fromtimestamp(due, schedule.zone).isoformat().replace("+00:00", "Z")
    annotations = {k: v for k, v in template.metadata.annotations.items() if k != keys.SUBMITTER}
    if submitter := cron.metadata.annotations.get(keys.SUBMITTER):
        annotations[keys.SUBMITTER] = submitter
    metadata = {
        "name": f"{cron.metadata.name}-{due // 60}",
        "namespace": cron.metadata.namespace,
        "labels": template.metadata.labels,
        "annotations": annotations | {keys.SCHEDULED_TIME: stamp},
        "ownerReferences": [cron.as_controller()],
    }
    return {"metadata": metadata, "spec": template.spec.as_written()}


def in_job_template(fault: FieldError) -> FieldError:
    """A fault of a `scheduled_job`, at the CronJob's field that causes it."""
    path = fault.path if fault.path == "metadata.name" else f"spec.jobTemplate.{fault.path}"
    return FieldError(path, fault.message)


def due_time_of(job: Job) -> int | None:
    """None for a Job that no schedule made, such as a user's copy of one."""
    try:
        due = int(parse_time(job.metadata.annotations.get(keys.SCHEDULED_TIME, "")))
    except (ValueError, OverflowError):
        return None
    return due if job.metadata.name.endswith(f"-{due // 60}") else None
