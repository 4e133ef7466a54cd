"""Has the API server judge a Job's pods, by creating each as a PodTemplate in a dry run.

A dry run of the Pod itself would be refused by a full quota, which is no fault of the Job.
"""

import asyncio
import hashlib
from collections import OrderedDict

import msgspec

from maar.api import kinds
from maar.api.children.pods import PodBuilder
from maar.api.faults import Fault
from maar.api.job import Job, Task
from maar.api.kinds import Object
from maar.api.model import Metadata
from maar.runtime.client import Client, path_of
from maar.runtime.errors import InvalidError
from maar.webhooks.review import MAX_FAULTS
from maar.webhooks.rules.fields import is_dns_label
from maar.webhooks.rules.template import has_unknown_fields, template_faults

_STAND_IN = "maar-dry-run"
_MOST_TASKS_TOGETHER = 16
_DRY_RUNS_IN_FLIGHT = 16
_REMEMBERED = 10_000
_WHOLE_POD_FIELDS = ("apiVersion", "kind", "status")
"""Clients that put a whole Pod in a template send these, and they do no harm."""


class TemplateChecker:
    def __init__(self, client: Client, *, namespace: str) -> None:
        self._client = client
        # Maar's own namespace: RBAC cannot grant dry runs without granting real creates.
        self._path = path_of(kinds.POD_TEMPLATE, f"{namespace}/")
        self._valid: OrderedDict[bytes, None] = OrderedDict()
        """The digests of the templates that passed most recently."""

    async def faults(self, job: Job) -> list[Fault]:
        digests = []
        unchecked: dict[bytes, Object] = {}
        for task in job.spec.tasks:
            template = pod_template(job, task)
            digest = hashlib.sha256(msgspec.json.encode(template)).digest()
            digests.append(digest)
            if digest in self._valid:
                self._valid.move_to_end(digest)
            else:
                unchecked[digest] = template
        found = await self._check_all(unchecked) if unchecked else {}
        return [
            Fault(f"spec.tasks[{position}].{fault.path}", fault.message)
            for position, digest in enumerate(digests)
            for fault in found.get(digest, [])[: MAX_FAULTS + 1]
        ]

    async def _check_all(self, templates: dict[bytes, Object]) -> dict[bytes, list[Fault]]:
        remaining = iter(templates.items())
        found: dict[bytes, list[Fault]] = {}

        async def drain() -> None:
            for digest, template in remaining:
                if faults := await self._check(template):
                    found[digest] = faults
                else:
                    self._remember(digest)
                if len(found) > MAX_FAULTS:
                    return

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(len(templates), _DRY_RUNS_IN_FLIGHT)):
                    workers.create_task(drain())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return found

    async def _check(self, template: Object, validation: str = "Strict") -> list[Fault]:
        body = {
            "apiVersion": kinds.POD_TEMPLATE.api_version,
            "kind": kinds.POD_TEMPLATE.name,
            "metadata": {"name": _STAND_IN},
            "template": template,
        }
        query = {"dryRun": "All", "fieldValidation": validation}
        try:
            await self._client.send("POST", self._path, body, query=query)
        except InvalidError as error:
            faults = list(template_faults(error.status, template))
            if not faults:
                # Such as another webhook's objection, which is about PodTemplates and not the Job.
                raise
            if validation == "Strict" and has_unknown_fields(error.status):
                # The server stopped at those, and there may be more to say.
                faults += await self._check(template, "Ignore")
            return faults
        return []

    def _remember(self, digest: bytes) -> None:
        self._valid[digest] = None
        if len(self._valid) > _REMEMBERED:
            self._valid.popitem(last=False)


def pod_template(job: Job, task: Task) -> Object:
    """The task's first pod, with the Job's volumes and its plugins' changes.

    The names and counts that other rules check are left out, so that a fault in them is reported
    once, and so that Jobs that differ only in them share a dry run.
    """
    # A pod can hold the address of every task, which would make the cost of many tasks quadratic.
    together = len(job.spec.tasks) <= _MOST_TASKS_TOGETHER
    tasks = {
        id(each): Task.model_construct(
            name=each.name[:40].rstrip("-") if together and is_dns_label(each.name) else _STAND_IN,
            replicas=1,
            template=each.template,
        )
        for each in (job.spec.tasks if together else [task])
    }
    neutral = {"tasks": list(tasks.values()), "queue": _STAND_IN, "priority_class_name": ""}
    volumes = [each for each in job.spec.volumes if each.mount_path]
    spec = job.spec.model_copy(update=neutral | {"volumes": volumes})
    metadata = Metadata(name=job.metadata.name if _mounts_by_name(job, task) else _STAND_IN)
    stand_in = job.model_copy(update={"metadata": metadata, "spec": spec})
    pod = PodBuilder(stand_in, group_name=_STAND_IN).build(tasks[id(task)], 0)

    # What the builder drops goes back in, so that a misspelt or misplaced field is named.
    template = {key: part for key, part in task.template.items() if key not in _WHOLE_POD_FIELDS}
    given = template.get("metadata") or {}
    if isinstance(given, dict):
        template["metadata"] = given | {
            key: pod["metadata"][key] for key in ("labels", "annotations")
        }
    return template | {"spec": pod["spec"]}


def _mounts_by_name(job: Job, task: Task) -> bool:
    """Added volumes are named after the Job, and a template may mount them itself."""
    prefix = job.metadata.name.replace(".", "-")[:50]
    text = msgspec.json.encode(task.template.get("spec"))
    return b"volumeMounts" in text and f'"name":"{prefix}'.encode() in text
