"""What every job plugin is, and the limits that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from maar.api import keys
from maar.api.field_errors import FieldError, suggestion
from maar.api.job import Job
from maar.api.kinds import Kind, Object
from maar.jobs.draft import PodDraft
from maar.jobs.flags import PluginFlags
from maar.jobs.names import Hosts

FlagsT = TypeVar("FlagsT", bound=PluginFlags)

MOST_DATA_BYTES = 1024 * 1024
"""The API server's limit on the values of a ConfigMap or a Secret."""

MOST_VARIABLE_BYTES = 128 * 1024
"""Linux starts no process with a longer `NAME=value`, counting its closing zero byte."""


@dataclass(frozen=True, slots=True)
class PluginObject:
    """An object that a plugin needs beside the pods. Its content is made only when asked for."""

    job: Job
    kind: Kind
    name: str
    content: Callable[[], Object]
    changes: Callable[[dict[str, str]], dict[str, str]] = lambda data: {}
    """Given the `data` of the object that exists, the entries to write to it."""
    is_random: bool = False
    """Whether it would have other content if it were made again."""

    def build(self) -> Object:
        metadata = {
            "name": self.name,
            "namespace": self.job.metadata.namespace,
            "labels": job_labels(self.job),
            "ownerReferences": [self.job.as_controller()],
        }
        header = {"apiVersion": self.kind.api_version, "kind": self.kind.name}
        return header | {"metadata": metadata} | self.content()

    def refresh(self, existing: Object) -> Object | None:
        """The merge patch that brings the object up to date, if it needs one."""
        stale = self.changes(existing.get("data") or {})
        return {"data": stale} if stale else None


class JobPlugin(ABC, Generic[FlagsT]):
    """One plugin of one Job. Making it is cheap; what is costly is cached on first use."""

    NAME: ClassVar[str]
    IMPLIES: ClassVar[tuple[str, ...]] = ()
    flags_type: type[FlagsT]

    def __init__(self, job: Job) -> None:
        self.job = job
        self.path = f"spec.plugins.{self.NAME}"
        arguments = job.spec.plugins.get(self.NAME) or ()
        self.flags, self.remarks = self.flags_type.parse(arguments, path=self.path)

    @abstractmethod
    def change(self, pod: PodDraft) -> None: ...

    def objects(self) -> list[PluginObject]:
        return []

    def faults(self) -> list[FieldError]:
        """Why the plugin cannot serve this Job. Takes no longer for a Job with more pods."""
        return []

    def warnings(self) -> list[FieldError]:
        """The flags that it knows, and that have no effect in this Job."""
        return []

    def hosts(self, task_name: str) -> Hosts | None:
        tasks = (task for task in self.job.spec.tasks if task.name == task_name)
        return next((Hosts.of(self.job, task) for task in tasks), None)

    def missing_task_faults(self, role: str, task_name: str) -> list[FieldError]:
        if self.hosts(task_name):
            return []
        advice = suggestion(task_name, (task.name for task in self.job.spec.tasks[:20]))
        message = (
            f'the {role} task "{task_name}" does not exist: add it,'
            f" or name another with --{role} ({advice})"
        )
        return [FieldError(self.path, message)]


def job_labels(job: Job) -> dict[str, str]:
    """The labels that select the Job's pods."""
    return {keys.JOB_NAME: job.metadata.name, keys.JOB_NAMESPACE: job.metadata.namespace}


def variable_faults(name: str, length: int, *, path: str, fix: str) -> list[FieldError]:
    if (size := len(f"{name}=\0") + length) <= MOST_VARIABLE_BYTES:
        return []
    message = (
        f"the environment variable {name} would take {size:,} bytes, and no container starts"
        f" with one over {MOST_VARIABLE_BYTES:,}: {fix}"
    )
    return [FieldError(path, message)]
