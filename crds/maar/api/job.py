"""The Job resource."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, model_validator

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.api.model import (
    AGE,
    STORED_DEFAULT,
    Column,
    Count,
    Model,
    Opaque,
    Resource,
    StatusModel,
    Timestamp,
)
from maar.api.podgroup import NetworkTopology

DEFAULT_MAX_RETRY = 3
MAX_PODS = 100_000
"""The most pods that a Job may have."""


class JobPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    ABORTING = "Aborting"
    ABORTED = "Aborted"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    TERMINATING = "Terminating"
    TERMINATED = "Terminated"
    FAILED = "Failed"


class JobEvent(StrEnum):
    """What a policy can react to."""

    ANY = "*"
    POD_PENDING = "PodPending"
    POD_FAILED = "PodFailed"
    POD_EVICTED = "PodEvicted"
    TASK_COMPLETED = "TaskCompleted"
    TASK_FAILED = "TaskFailed"
    UNKNOWN = "Unknown"
    JOB_UPDATED = "JobUpdated"


class JobAction(StrEnum):
    """What a policy or a Command can ask for."""

    ABORT_JOB = "AbortJob"
    RESUME_JOB = "ResumeJob"
    RESTART_JOB = "RestartJob"
    RESTART_TASK = "RestartTask"
    RESTART_PARTITION = "RestartPartition"
    RESTART_POD = "RestartPod"
    TERMINATE_JOB = "TerminateJob"
    COMPLETE_JOB = "CompleteJob"


class LifecyclePolicy(Model):
    # Plain strings, so that admission can answer a misspelling along with every other fault.
    action: str = Field("", description=f"What to do: {', '.join(JobAction)}.")
    event: str = Field("", description=f"When to do it: {', '.join(JobEvent)}.")
    events: list[str] = Field(default_factory=list, description="Several such events.")
    exit_code: int | None = Field(
        None, description="React to a pod that fails with this code, in place of an event."
    )
    timeout: str = Field("", description="Act only if the event still holds after this long: 5m.")

    @property
    def all_events(self) -> list[str]:
        return [*self.events, self.event] if self.event else self.events


class JobVolume(Model):
    mount_path: str = Field(description="Where every container mounts the volume.")
    volume_claim_name: str = Field("", description="An existing PersistentVolumeClaim.")
    volume_claim: Opaque | None = Field(
        None, description="The spec of a PersistentVolumeClaim to create for the Job."
    )


class DependsOn(Model):
    name: list[str] = Field(default_factory=list, description="The tasks that must be ready first.")
    iteration: str = Field("", description="Wait for all of them (the default), or for any.")


class PartitionPolicy(Model):
    total_partitions: Count = Field(description="The number of partitions.")
    partition_size: Count = Field(description="The pods in each.")
    min_partitions: Count = Field(
        0, description="The partitions that must start together.", json_schema_extra=STORED_DEFAULT
    )
    network_topology: NetworkTopology | None = Field(
        None, description="How close each partition's pods must be."
    )


class Task(Model):
    name: str = Field("", description="Names the task's pods: <job>-<task>-<index>.")
    replicas: Count = Field(0, description="The number of pods.")
    min_available: Count | None = Field(
        None, description="How many of them the gang needs; by default all, or minPartitions'."
    )
    template: Opaque = Field(default_factory=dict, description="The pod template.")
    policies: list[LifecyclePolicy] = Field(
        default_factory=list, description="Reactions to this task's events, tried before the Job's."
    )
    max_retry: int = Field(
        0,
        ge=-1,
        le=2**31 - 1,
        description="Container restarts, summed over the task, that raise TaskFailed (3). "
        "With -1 none do.",
    )
    depends_on: DependsOn | None = Field(None, description="Tasks whose pods must start first.")
    topology_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] | None = (
        Field(None, description="The topology policy that its nodes' kubelets must have.")
    )
    partition_policy: PartitionPolicy | None = Field(
        None, description="Splits the task into gangs of consecutive pods."
    )

    @property
    def minimum(self) -> int:
        if self.min_available is not None:
            return self.min_available
        return self.partition_minimum or self.replicas

    @property
    def partition_minimum(self) -> int:
        """The pods of the partitions that must start together."""
        policy = self.partition_policy
        return policy.min_partitions * policy.partition_size if policy else 0


class JobSpec(Model):
    """Validation fills in the defaults, so a Job means the same with or without admission."""

    scheduler_name: str = Field("", description="The scheduler of the Job's pods (volcano).")
    queue: str = Field(
        keys.DEFAULT_QUEUE,
        description="The Queue whose quota the Job uses.",
        json_schema_extra=STORED_DEFAULT,
    )
    priority_class_name: str = Field("", description="The PriorityClass that ranks the Job.")
    min_available: Count = Field(
        0, description="The pods that must start together; the sum of the tasks' by default."
    )
    min_success: Count | None = Field(
        None, ge=1, description="The Job completes once this many pods have succeeded."
    )
    max_retry: Count = Field(
        DEFAULT_MAX_RETRY,
        description="Attempts in all, after which the Job fails.",
        json_schema_extra=STORED_DEFAULT,
    )
    ttl_seconds_after_finished: Count | None = Field(
        None, description="Delete the Job this long after it completes, fails or is terminated."
    )
    running_estimate: str = Field("", description="How long the Job expects to run: 1h30m.")
    plugins: dict[str, list[str]] = Field(
        default_factory=dict,
        description="Job plugins and their flags: env, svc, ssh, pytorch, tensorflow, mpi, ray, "
        "hcclrank.",
    )
    volumes: list[JobVolume] = Field(default_factory=list, description="Volumes for every pod.")
    policies: list[LifecyclePolicy] = Field(
        default_factory=list, description="Reactions to events, such as a restart when a pod fails."
    )
    network_topology: NetworkTopology | None = Field(
        None, description="How close the pods must be."
    )
    tasks: list[Task] = Field(default_factory=list, description="The roles, each a set of pods.")

    @model_validator(mode="after")
    def _fill_defaults(self) -> Self:
        self.scheduler_name = self.scheduler_name or keys.SCHEDULER_NAME
        self.queue = self.queue or keys.DEFAULT_QUEUE
        self.max_retry = self.max_retry or DEFAULT_MAX_RETRY
        for position, task in enumerate(self.tasks):
            task.name = task.name or f"default{position}"
            task.max_retry = task.max_retry or DEFAULT_MAX_RETRY
        self.min_available = self.min_available or sum(task.minimum for task in self.tasks)
        return self

    @property
    def replicas(self) -> int:
        return sum(task.replicas for task in self.tasks)


class JobSpecTemplate(JobSpec):
    """The spec of Jobs to come. Defaults are left to them, as a patch may change what they are."""

    @model_validator(mode="after")
    def _fill_defaults(self) -> Self:
        return self

    def as_written(self) -> Object:
        return self.model_dump(mode="json", exclude_unset=True)


class JobState(StatusModel):
    phase: JobPhase | None = Field(None, description="Where the Job stands.")
    reason: str = Field("", description="Why, in one word.")
    message: str = Field("", description="Why, in full.")
    last_transition_time: Timestamp | None = Field(None, description="When the phase last changed.")


class TaskCounts(StatusModel):
    phase: dict[str, int] = Field(default_factory=dict, description="Pods in each pod phase.")


class JobCondition(StatusModel):
    status: str = Field(description="A phase that the Job has been in.")
    last_transition_time: Timestamp | None = Field(None, description="When it last entered it.")


class JobStatus(StatusModel):
    state: JobState = Field(default_factory=JobState, description="The phase and its reason.")
    min_available: Count = Field(0, description="The size of the gang.")
    pending: Count = Field(0, description="Pods that have not started.")
    running: Count = Field(0, description="Running pods.")
    succeeded: Count = Field(0, description="Pods that succeeded.")
    failed: Count = Field(0, description="Pods that failed.")
    terminating: Count = Field(0, description="Pods that are being deleted.")
    unknown: Count = Field(0, description="Pods whose state is unknown.")
    version: Count = Field(0, description="Rises each time the Job's pods are all removed.")
    retry_count: Count = Field(0, description="Restarts so far.")
    running_duration: str = Field("", description="From creation to the end of the Job.")
    task_status_count: dict[str, TaskCounts] = Field(
        default_factory=dict, description="Pod counts for each task."
    )
    controlled_resources: dict[str, str] = Field(
        default_factory=dict, description="What the controller has created and has seen finish."
    )
    conditions: list[JobCondition] = Field(
        default_factory=list, description="Each phase that the Job has been in, newest last."
    )


class Job(Resource):
    """A Job runs one or more tasks' pods as a gang, and reacts to their failures by policy."""

    KIND = kinds.JOB
    SHORT_NAMES = ("vcjob", "vj")
    STATUS_SUBRESOURCE = True
    COLUMNS = (
        Column("STATUS", "string", ".status.state.phase"),
        Column("minAvailable", "integer", ".status.minAvailable"),
        Column("RUNNINGS", "integer", ".status.running"),
        AGE,
        Column("QUEUE", "string", ".spec.queue", wide=True),
        Column("MESSAGE", "string", ".status.state.message", wide=True),
    )

    spec: JobSpec = Field(default_factory=JobSpec, description="What to run.")
    status: JobStatus = Field(default_factory=JobStatus, description="How it is going.")
