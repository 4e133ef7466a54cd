"""What the plans of both kinds take and return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from maar.api.job import Job
from maar.api.kinds import Object
from maar.api.model import StatusModel
from maar.operator.job.planning.phases import Cause, Notice

LONGEST_MESSAGE = 1024
_FIRST_RETRY_SECONDS = 2
_LONGEST_RETRY_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Refusal:
    """The last attempt to create a Job failed."""

    cause: Cause
    spec: Object
    """The Job's. One with another spec is tried at once."""
    pause_seconds: float
    retry_at: float

    @classmethod
    def of(cls, job: Object, error: str, last: Self | None, now: float) -> Self:
        pause = last.pause_seconds * 2 if last else _FIRST_RETRY_SECONDS
        pause = min(pause, _LONGEST_RETRY_SECONDS)
        message = f"Cannot create Job {job['metadata']['name']}: {error}"
        return cls(
            Cause("FailedCreate", message[:LONGEST_MESSAGE]), job["spec"], pause, now + pause
        )


@dataclass(frozen=True, slots=True)
class Observed:
    jobs: Mapping[str, Job] = field(default_factory=dict)
    """The owner's, by name. One that is on record as unfinished is missing only if it is gone."""
    refusals: Mapping[str, Refusal] = field(default_factory=dict)
    """By the keys of `Plan.create_jobs`."""


@dataclass(slots=True)
class Plan:
    """The writes, in the order in which to make them."""

    status: StatusModel | None = None
    notices: list[Notice] = field(default_factory=list)
    delete_jobs: list[Job] = field(default_factory=list)
    remove_annotation: str = ""
    replace_jobs: list[Job] = field(default_factory=list)
    """Jobs to delete too, unless the new one would be refused."""
    create_jobs: dict[str, Object] = field(default_factory=dict)
    """By step. A CronJob has one, with no name."""
    wake_at: float | None = None

    @property
    def acts(self) -> bool:
        """Whether there is anything to write but the status."""
        return bool(self.delete_jobs or self.remove_annotation or self.create_jobs)

    def wake_by(self, moment: float) -> None:
        self.wake_at = min(moment, self.wake_at or moment)

    def create(self, step: str, job: Object, refusal: Refusal | None, now: float) -> None:
        """At once, or when the pause after a refusal is over."""
        if refusal and now < refusal.retry_at and refusal.spec == job["spec"]:
            self.wake_by(refusal.retry_at)
        else:
            self.create_jobs[step] = job
