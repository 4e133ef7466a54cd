"""Has the API server judge a Job's pods, by creating each as a PodTemplate in a dry run.

A dry run of the Pod itself would be refused by a full quota, which is no fault of the Job.
"""

import asyncio
import hashlib
from collections import OrderedDict

import msgspec

from maar.api import kinds
from maar.api.faults import Fault
from maar.api.job import Job
from maar.api.kinds import Object
from maar.runtime.client import Client, path_of
from maar.runtime.errors import InvalidError
from maar.webhooks.review import MAX_FAULTS, enough
from maar.webhooks.rules.template import UNKNOWN_FIELD, has_unknown_fields, template_faults
from maar.webhooks.rules.trials import STAND_IN, trials_of

_DRY_RUNS_IN_FLIGHT = 16
_REMEMBERED = 10_000


class TemplateChecker:
    def __init__(self, client: Client, *, namespace: str) -> None:
        self._client = client
        # Maar's own namespace: RBAC cannot grant dry runs without granting real creates.
        self._path = path_of(kinds.POD_TEMPLATE, f"{namespace}/")
        self._valid: OrderedDict[bytes, None] = OrderedDict()
        """The digests of the templates that passed most recently."""

    async def faults(self, job: Job) -> list[Fault]:
        """Unknown fields are among them, but do not count toward a full refusal."""
        remaining = enumerate(trials_of(job))
        found: dict[int, list[Fault]] = {}
        refusals = 0

        async def drain() -> None:
            nonlocal refusals
            for position, trial in remaining:
                faults = await self._faults(trial.template)
                found[position] = [trial.locate(fault) for fault in faults]
                refusals += sum(fault.message != UNKNOWN_FIELD for fault in faults)
                if refusals > MAX_FAULTS:
                    return

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(len(job.spec.tasks) or 1, _DRY_RUNS_IN_FLIGHT)):
                    workers.create_task(drain())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return [fault for position in sorted(found) for fault in found[position]]

    async def _faults(self, template: Object) -> list[Fault]:
        digest = hashlib.sha256(msgspec.json.encode(template)).digest()
        if digest in self._valid:
            self._valid.move_to_end(digest)
            # Other requests get their turn between the tasks of a large Job.
            await asyncio.sleep(0)
            return []
        faults = await self._check(template)
        if not faults:
            self._valid[digest] = None
            if len(self._valid) > _REMEMBERED:
                self._valid.popitem(last=False)
        return faults

    async def _check(self, template: Object, validation: str = "Strict") -> list[Fault]:
        body = {
            "apiVersion": kinds.POD_TEMPLATE.api_version,
            "kind": kinds.POD_TEMPLATE.name,
            "metadata": {"name": STAND_IN},
            "template": template,
        }
        query = {"dryRun": "All", "fieldValidation": validation}
        try:
            await self._client.send("POST", self._path, body, query=query)
        except InvalidError as error:
            faults = enough(template_faults(error.status, template))
            if not faults:
                # Such as another webhook's objection, which is about PodTemplates and not the Job.
                raise
            if validation == "Strict" and has_unknown_fields(error.status):
                # The server stopped at those, and there may be more to say.
                faults += await self._check(template, "Ignore")
            return faults
        return []
