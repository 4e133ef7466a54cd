"""The CronJob resource."""

from typing import Literal

from pydantic import Field

from maar.api import kinds
from maar.api.job import JobSpecTemplate
from maar.api.model import (
    AGE,
    STORED_DEFAULT,
    Column,
    Count,
    Model,
    Resource,
    StatusModel,
    Timestamp,
)


class TemplateMetadata(Model):
    labels: dict[str, str] = Field(default_factory=dict, description="Each Job's labels.")
    annotations: dict[str, str] = Field(default_factory=dict, description="Its annotations.")
    name: str = Field("", description="Not copied to the Job.")
    namespace: str = Field("", description="Not copied to the Job.")
    finalizers: list[str] = Field(default_factory=list, description="Not copied to the Job.")


class CronJobTemplate(Model):
    metadata: TemplateMetadata = Field(
        default_factory=TemplateMetadata, description="Each Job's labels and annotations."
    )
    spec: JobSpecTemplate = Field(default_factory=JobSpecTemplate, description="What to run.")


class CronJobSpec(Model):
    schedule: str = Field(description="Five cron fields, or the like of @daily or @every 90m.")
    time_zone: str | None = Field(None, description="The schedule's IANA time zone (UTC).")
    starting_deadline_seconds: int | None = Field(
        None, ge=0, description="Skip a run that could not start within this long of its time."
    )
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = Field(
        "Allow",
        description="While an earlier Job is active: start anyway, wait for it, or delete it.",
        json_schema_extra=STORED_DEFAULT,
    )
    suspend: bool = Field(
        False, description="Start no more Jobs.", json_schema_extra=STORED_DEFAULT
    )
    successful_jobs_history_limit: Count = Field(
        3, description="The Completed Jobs to keep.", json_schema_extra=STORED_DEFAULT
    )
    failed_jobs_history_limit: Count = Field(
        1,
        description="The Failed, Terminated and Aborted Jobs to keep.",
        json_schema_extra=STORED_DEFAULT,
    )
    job_template: CronJobTemplate = Field(description="The Job to make each time.")


class JobReference(StatusModel):
    api_version: str = Field("", description="The Job's API version.")
    kind: str = Field("", description="Job.")
    namespace: str = Field("", description="The Job's namespace.")
    name: str = Field("", description="The Job's name.")
    uid: str = Field("", description="The Job's UID.")
    resource_version: str = Field("", description="Not set.")
    field_path: str = Field("", description="Not set.")


class CronJobStatus(StatusModel):
    active: list[JobReference] = Field(
        default_factory=list, description="The Jobs that have not ended."
    )
    last_schedule_time: Timestamp | None = Field(None, description="When the last Job was due.")
    last_successful_time: Timestamp | None = Field(None, description="When a Job last completed.")
    reason: str = Field("", description="Why a run that is due has no Job, in one word.")
    message: str = Field("", description="Why, in full.")


class CronJob(Resource):
    """A CronJob makes a Job each time that its schedule is due."""

    KIND = kinds.CRON_JOB
    SHORT_NAMES = ("cronvcjob", "cronvj")
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("SCHEDULE", "string", ".spec.schedule"),
        Column("TIMEZONE", "string", ".spec.timeZone"),
        Column("SUSPEND", "boolean", ".spec.suspend"),
        Column("LAST", "date", ".status.lastScheduleTime"),
        Column("REASON", "string", ".status.reason"),
        AGE,
        Column("MESSAGE", "string", ".status.message", wide=True),
    )

    spec: CronJobSpec = Field(description="What to run, and when.")
    status: CronJobStatus = Field(default_factory=CronJobStatus, description="How it is going.")
