"""A Job's phases, and what each move between them does to its status."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

from maar.api.job import Job, JobAction, JobPhase
from maar.operator.job.planning.record import Indexes, Record, no_indexes

LIVE = frozenset({JobPhase.PENDING, JobPhase.RUNNING})
FINAL = frozenset({JobPhase.COMPLETED, JobPhase.FAILED, JobPhase.TERMINATED})
ENDS_AS = {
    JobPhase.ABORTING: JobPhase.ABORTED,
    JobPhase.COMPLETING: JobPhase.COMPLETED,
    JobPhase.TERMINATING: JobPhase.TERMINATED,
}
STOPS_AS = {
    JobAction.ABORT_JOB: JobPhase.ABORTING,
    JobAction.COMPLETE_JOB: JobPhase.COMPLETING,
    JobAction.TERMINATE_JOB: JobPhase.TERMINATING,
}
HELD_UP = ". It is held up, because "
"""In a Job's message, between why it stops or restarts and why that takes so long."""


class Cause(NamedTuple):
    """Why a Job is in its phase, as `status.state` shows it."""

    reason: str = ""
    message: str = ""


class Notice(NamedTuple):
    """A Kubernetes Event about the Job."""

    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Obstacle:
    """The last attempt to make or change one of the Job's objects failed."""

    cause: Cause
    attempts: int
    retry_at: float


@dataclass(slots=True)
class StatusDraft:
    """The status that a plan is working out.

    A plan makes at most one transition, so that each phase is written before the next.
    """

    job: Job
    now: float
    phase: JobPhase
    cause: Cause
    version: int
    retry_count: int
    record: Record
    moved: bool = False
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def of(cls, job: Job, now: float) -> Self:
        status = job.status
        return cls(
            job=job,
            now=now,
            phase=status.state.phase or JobPhase.PENDING,
            cause=Cause(status.state.reason, status.state.message.partition(HELD_UP)[0]),
            version=status.version,
            retry_count=status.retry_count,
            record=Record.parse(status.controlled_resources),
            moved=status.state.phase is None,
        )

    @property
    def exhausted(self) -> bool:
        return self.phase is JobPhase.RESTARTING and self.retry_count >= self.job.spec.max_retry

    @property
    def active(self) -> bool:
        """Whether the Job wants pods, now or once it has restarted."""
        return self.phase in LIVE or (self.phase is JobPhase.RESTARTING and not self.exhausted)

    def allows(self, action: JobAction) -> bool:
        if action is JobAction.RESUME_JOB:
            return self.phase in (JobPhase.ABORTING, JobPhase.ABORTED)
        return self.active if action in STOPS_AS else self.phase in LIVE

    def enter(self, phase: JobPhase, cause: Cause) -> None:
        self.phase, self.cause, self.moved = phase, cause, True

    def execute(self, action: JobAction, cause: Cause) -> None:
        """An action on the whole Job."""
        if action in STOPS_AS:
            self.stop(STOPS_AS[action], cause)
        elif action is JobAction.RESUME_JOB:
            # What succeeded stays done. What failed runs again, or it might abort the Job anew.
            self.record.failed = no_indexes()
            self.enter(JobPhase.RESTARTING, cause)
        elif self._spend_retry(cause):
            self.version += 1
            old = self.record
            self.record = Record(commands=old.commands, objects=old.objects, failures=old.failures)

    def restart_pods(self, pods: Indexes, cause: Cause) -> None:
        """Keeps the version, and so the PodGroup and every other pod."""
        if self._spend_retry(cause):
            self._replace(pods, made_before_retry=self.retry_count)

    def restart_for_free(self, pods: Indexes | None, cause: Cause) -> None:
        """These pods, or with None the whole Job, after an eviction or a rejection."""
        old = self.record
        if pods is None:
            self.version += 1
            self.record = Record(
                commands=old.commands,
                objects=old.objects,
                evicted=old.evicted,
                eviction=old.eviction,
                backoff=old.backoff,
                failures=old.failures,
            )
        else:
            self._replace(pods, made_before_retry=self.retry_count + 1)
        # If maxRetry was lowered meanwhile, Restarting would mean that no attempt is left.
        has_attempts = self.retry_count < self.job.spec.max_retry
        self.enter(JobPhase.RESTARTING if has_attempts else JobPhase.PENDING, cause)

    def requeue(self, cause: Cause) -> None:
        """Gives up the PodGroup and the unfinished pods, and spends no retry."""
        self.version += 1
        self.record.created, self.record.leaving = no_indexes(), no_indexes()
        self.enter(JobPhase.PENDING, cause)

    def stop(self, phase: JobPhase, cause: Cause) -> None:
        """Keeps finished pods. The new version disowns all others."""
        self.version += 1
        record = self.record
        record.raised -= {(timer.event, timer.task) for timer in record.timers}
        record.created, record.leaving, record.timers = no_indexes(), no_indexes(), {}
        record.evicted, record.requeued = no_indexes(), None
        self.enter(phase, cause)

    def _replace(self, pods: Indexes, *, made_before_retry: int) -> None:
        for task, indexes in pods.items():
            self.record.restarts.setdefault((made_before_retry, task), set()).update(indexes)
            self.record.forget(task, indexes)
        self.record.raised = {each for each in self.record.raised if each[1] not in pods}

    def _spend_retry(self, cause: Cause) -> bool:
        """Whether an attempt is left. If none is, failed pods are kept for their logs."""
        self.retry_count += 1
        self.enter(JobPhase.RESTARTING, cause)
        if self.exhausted:
            self.stop(JobPhase.RESTARTING, cause)
        return not self.exhausted
