"""The names and addresses of a Job's pods, and their sizes, known without listing them."""

from dataclasses import dataclass
from typing import Self

from maar.api.dns_names import LONGEST_LABEL
from maar.api.field_errors import FieldError
from maar.api.job import Job, Task


def pod_name(job: Job, task: Task, index: int) -> str:
    return f"{job.metadata.name}-{task.name}-{index}"


def pod_name_faults(job: Job, *, as_hostnames: bool = True) -> list[FieldError]:
    """Unless the names are hostnames, only a task's first must be that short, as in Volcano."""
    which = "last" if as_hostnames else "first"
    faults = []
    for position, task in enumerate(job.spec.tasks):
        name = pod_name(job, task, max(task.replicas - 1, 0) if as_hostnames else 0)
        if (excess := len(name) - LONGEST_LABEL) > 0:
            message = (
                f'its {which} pod would be named "{name[:200]}", which is {len(name)} characters'
                f" and the limit is {LONGEST_LABEL}: shorten the Job's or the task's name"
                f" by {excess}"
            )
            faults.append(FieldError(f"spec.tasks[{position}].name", message))
    return faults


@dataclass(frozen=True, slots=True)
class Hosts:
    """How the pods of one task are reached: `<hostname>.<subdomain>`."""

    prefix: str
    replicas: int
    subdomain: str
    fixed_hostname: str
    """Set by the template, and then shared by every pod of the task."""

    @classmethod
    def of(cls, job: Job, task: Task) -> Self:
        return cls(
            prefix=pod_name(job, task, 0).removesuffix("0"),
            replicas=task.replicas,
            subdomain=_template_text(task, "subdomain") or job.metadata.name,
            fixed_hostname=_template_text(task, "hostname"),
        )

    @property
    def count(self) -> int:
        """The number of different addresses."""
        return min(self.replicas, 1) if self.fixed_hostname else self.replicas

    def hostname(self, index: int) -> str:
        return self.fixed_hostname or f"{self.prefix}{index}"

    def address(self, index: int) -> str:
        return f"{self.hostname(index)}.{self.subdomain}"

    def joined(self, separator: str) -> str:
        return separator.join(map(self.address, range(self.count)))

    def addresses_length(self, count: int) -> int:
        """The characters in the first `count` addresses."""
        digits = 0 if self.fixed_hostname else _digits_below(count)
        return count * len(f"{self.fixed_hostname or self.prefix}.{self.subdomain}") + digits

    @property
    def joined_length(self) -> int:
        """The length of `joined`, with a separator of one character."""
        return self.addresses_length(self.count) + max(self.count - 1, 0)


def _digits_below(count: int) -> int:
    """Every number has a first digit, those from 10 a second, and so on."""
    return count + sum(count - int(10**power) for power in range(1, len(str(count))))


def _template_text(task: Task, field: str) -> str:
    spec = task.template.get("spec")
    value = spec.get(field) if isinstance(spec, dict) else None
    return value if isinstance(value, str) else ""
