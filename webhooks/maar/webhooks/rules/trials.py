"""The PodTemplates that stand for a Job's raw parts when the API server is asked about them."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from maar.api.children.pods import PodBuilder
from maar.api.faults import Fault
from maar.api.job import Job, Task
from maar.api.kinds import Object
from maar.api.model import Metadata
from maar.webhooks.rules.fields import is_dns_label

STAND_IN = "maar-dry-run"

_MOST_TASKS_TOGETHER = 16
_WHOLE_POD_FIELDS = ("apiVersion", "kind", "status")
"""Clients that put a whole Pod in a template send these, and they do no harm."""


@dataclass(frozen=True, slots=True)
class Trial:
    template: Object
    path_in_job: str
    path_in_template: str = "template"

    def locate(self, fault: Fault) -> Fault:
        """The fault, with its path in the Job."""
        inside = fault.path.startswith(self.path_in_template)
        rest = fault.path.removeprefix(self.path_in_template) if inside else ""
        return Fault(self.path_in_job + rest, fault.message)


def trials_of(job: Job) -> Iterator[Trial]:
    for position, template in enumerate(_pod_templates(job)):
        yield Trial(template, f"spec.tasks[{position}].template")
    for position, volume in enumerate(job.spec.volumes):
        if volume.volume_claim is not None:
            yield Trial(
                _claim_template(volume.volume_claim),
                f"spec.volumes[{position}].volumeClaim",
                "template.spec.volumes[0].ephemeral.volumeClaimTemplate.spec",
            )


def _claim_template(claim: Object) -> Object:
    """An ephemeral volume holds a claim's spec, so checking one needs no right to create claims."""
    volume = {"name": STAND_IN, "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
    return {"spec": {"containers": [{"name": STAND_IN, "image": STAND_IN}], "volumes": [volume]}}


def _pod_templates(job: Job) -> Iterator[Object]:
    """Each task's first pod, with the Job's volumes and its plugins' changes."""
    tasks = job.spec.tasks
    # A pod can hold the address of every task, which would make the cost of many tasks quadratic.
    for together in [tasks] if len(tasks) <= _MOST_TASKS_TOGETHER else ([each] for each in tasks):
        stand_in = _stand_in(job, together)
        builder = PodBuilder(stand_in, group_name=STAND_IN)
        for task in stand_in.spec.tasks:
            yield _as_template(builder.build(task, 0), task)


def _stand_in(job: Job, tasks: list[Task]) -> Job:
    """The Job without the names and counts that other rules check, so that a fault in them is
    reported once, and so that Jobs that differ only in them share a dry run."""
    keeps_roles = len(tasks) == len(job.spec.tasks)
    single = [
        Task(
            name=task.name[:40].rstrip("-")
            if keeps_roles and is_dns_label(task.name)
            else STAND_IN,
            replicas=1,
            template=task.template,
        )
        for task in tasks
    ]
    neutral = {"tasks": single, "queue": STAND_IN, "priority_class_name": ""}
    volumes = [each for each in job.spec.volumes if each.mount_path]
    spec = job.spec.model_copy(update=neutral | {"volumes": volumes})
    keeps_name = any(_mounts_by_name(job, task) for task in tasks)
    metadata = Metadata(name=job.metadata.name if keeps_name else STAND_IN)
    return job.model_copy(update={"metadata": metadata, "spec": spec})


def _as_template(pod: Object, task: Task) -> Object:
    # What the builder drops goes back in, so that a misspelt or misplaced field is named.
    template = {key: part for key, part in task.template.items() if key not in _WHOLE_POD_FIELDS}
    given = template.get("metadata") or {}
    if isinstance(given, dict):
        template["metadata"] = given | {
            key: pod["metadata"][key] for key in ("labels", "annotations")
        }
    _blank_free_text(pod["spec"])
    return template | {"spec": pod["spec"]}


def _blank_free_text(pod: object) -> None:
    """Kubernetes takes any text in commands and variables, and a sweep's Jobs differ only there."""
    for container in _entries(pod, "containers") + _entries(pod, "initContainers"):
        for field in ("command", "args"):
            words = container.get(field)
            if isinstance(words, list) and all(isinstance(word, str) for word in words):
                del container[field]
        for variable in _entries(container, "env"):
            if isinstance(value := variable.get("value"), str) and value:
                variable["value"] = STAND_IN


def _entries(parent: object, field: str) -> list[Object]:
    found = parent.get(field) if isinstance(parent, dict) else None
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _mounts_by_name(job: Job, task: Task) -> bool:
    """Added volumes are named after the Job, and a template may mount them itself."""
    prefix = job.metadata.name.replace(".", "-")[:50]
    text = msgspec.json.encode(task.template.get("spec"))
    return b"volumeMounts" in text and f'"name":"{prefix}'.encode() in text
