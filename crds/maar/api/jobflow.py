"""The JobFlow and JobTemplate resources."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from maar.api import keys, kinds
from maar.api.job import DEFAULT_MAX_RETRY, JobSpecTemplate, TaskCounts
from maar.api.model import AGE, Column, Count, Model, Opaque, Resource, StatusModel, Timestamp


class FlowPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEED = "Succeed"
    FAILED = "Failed"
    TERMINATING = "Terminating"


class TaskProbe(Model):
    task_name: str = Field("", description="A task of one of the targets.")
    phase: str = Field("", description="What its minimum of pods must reach: Running, Succeeded.")


class Probe(Model):
    task_status_list: list[TaskProbe] = Field(
        default_factory=list, description="Wait for these tasks, and not for their Jobs' end."
    )
    http_get_list: list[Opaque] = Field(default_factory=list, description="Not supported.")
    tcp_socket_list: list[Opaque] = Field(default_factory=list, description="Not supported.")


class StepDependencies(Model):
    targets: list[str] = Field(default_factory=list, description="Steps that must complete first.")
    probe: Probe = Field(default_factory=Probe, description="Lets the step start before they do.")


class JobSpecPatch(JobSpecTemplate):
    # Without stored defaults, which would overwrite the template's values.
    queue: str = Field(keys.DEFAULT_QUEUE, description="The Queue whose quota the Job uses.")
    max_retry: Count = Field(DEFAULT_MAX_RETRY, description="Attempts in all.")


class StepPatch(Model):
    job_spec: JobSpecPatch = Field(
        default_factory=JobSpecPatch, description="Merged into the template's spec."
    )


class Step(Model):
    name: str = Field(min_length=1, description="A JobTemplate. The Job is named <flow>-<name>.")
    depends_on: StepDependencies = Field(
        default_factory=StepDependencies, description="What the step waits for."
    )
    patch: StepPatch = Field(default_factory=StepPatch, description="Changes to the template.")


class JobFlowSpec(Model):
    flows: list[Step] = Field(default_factory=list, description="The steps.")
    job_retain_policy: Literal["retain", "delete"] = Field(
        "retain", description="What becomes of the Jobs once all have completed (retain)."
    )


class FlowState(StatusModel):
    phase: FlowPhase | None = Field(None, description="Where the flow stands.")
    reason: str = Field("", description="What has failed or holds up a step, in one word.")
    message: str = Field("", description="The same, in full.")


class Period(StatusModel):
    state: str = Field("", description="A phase of the Job.")
    start_timestamp: Timestamp | None = Field(None, description="When the Job entered it.")
    end_timestamp: Timestamp | None = Field(None, description="When it left it.")


class StepRecord(StatusModel):
    name: str = Field("", description="The Job's name.")
    state: str = Field("", description="Its last known phase.")
    start_timestamp: Timestamp | None = Field(None, description="When it was created.")
    end_timestamp: Timestamp | None = Field(None, description="When it ended.")
    restart_count: Count = Field(0, description="Its restarts.")
    running_histories: list[Period] = Field(default_factory=list, description="Its last phases.")


class StepCondition(StatusModel):
    phase: str = Field("", description="The Job's last known phase.")
    create_time: Timestamp | None = Field(None, description="When it was created.")
    running_duration: str = Field("", description="From its creation to its end.")
    task_status_count: dict[str, TaskCounts] = Field(
        default_factory=dict, description="Pod counts for each task."
    )


class JobFlowStatus(StatusModel):
    state: FlowState = Field(default_factory=FlowState, description="The phase and its reason.")
    pending_jobs: list[str] = Field(default_factory=list, description="Jobs that wait to run.")
    running_jobs: list[str] = Field(default_factory=list, description="Running Jobs.")
    completed_jobs: list[str] = Field(default_factory=list, description="Jobs that completed.")
    failed_jobs: list[str] = Field(default_factory=list, description="Jobs that failed.")
    terminated_jobs: list[str] = Field(
        default_factory=list, description="Jobs that were terminated, or deleted before their end."
    )
    un_know_jobs: list[str] = Field(default_factory=list, description="Jobs in any other phase.")
    job_status_list: list[StepRecord] = Field(
        default_factory=list, description="The steps that have started. It outlasts their Jobs."
    )
    conditions: dict[str, StepCondition] = Field(
        default_factory=dict, description="More of each, by its Job's name."
    )


class JobFlow(Resource):
    """A JobFlow runs one Job for each of its steps, in the order of their dependencies."""

    KIND = kinds.JOB_FLOW
    SHORT_NAMES = ("jf",)
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("STATUS", "string", ".status.state.phase"),
        Column("REASON", "string", ".status.state.reason"),
        AGE,
        Column("MESSAGE", "string", ".status.state.message", wide=True),
    )

    spec: JobFlowSpec = Field(default_factory=JobFlowSpec, description="What to run.")
    status: JobFlowStatus = Field(default_factory=JobFlowStatus, description="How it is going.")


class JobTemplateStatus(StatusModel):
    job_depends_on_list: list[str] = Field(
        default_factory=list, description="The Jobs that were made from it, and still exist."
    )


class JobTemplate(Resource):
    """A JobTemplate holds the spec of a Job, for the JobFlows of its namespace to run."""

    KIND = kinds.JOB_TEMPLATE
    SHORT_NAMES = ("jt",)
    STATUS_SUBRESOURCE = True

    spec: JobSpecTemplate = Field(default_factory=JobSpecTemplate, description="What to run.")
    status: JobTemplateStatus = Field(default_factory=JobTemplateStatus, description="Its use.")
