"""Keeps each JobTemplate's list of the Jobs that were made from it."""

from contextlib import suppress

from maar.api import keys, kinds
from maar.api.job import Job
from maar.api.kinds import object_key
from maar.kube.errors import NotFoundError
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.operator.watching import Manager

_MOST_LISTED = 1000
_DEBOUNCE_SECONDS = 1.0


def templates_of(job: Job | None) -> list[str]:
    """The key of its template, if any. Whatever it claims, that is in its own namespace."""
    if job is None:
        return []
    origin = job.metadata.annotations.get(keys.CREATED_BY_TEMPLATE, "")
    namespace, _, name = origin.partition(".")
    return [object_key(namespace, name)] if name and namespace == job.metadata.namespace else []


class TemplateController:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue(kinds.JOB_TEMPLATE.plural)
        self._manager = manager
        jobs = manager.caches.jobs
        self._jobs = Index(jobs, key=lambda job: job.metadata.name, groups=templates_of)
        jobs.subscribe(self._on_job)

    async def run(self) -> None:
        await self.work.run(self._reconcile, workers=2)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        for key in set(templates_of(old)) ^ set(templates_of(new)):
            self.work.add_after(key, _DEBOUNCE_SECONDS)

    async def _reconcile(self, key: str) -> None:
        await self._manager.caches.synced()
        template = self._manager.owners.templates.get(key)
        names = sorted(self._jobs[key])[:_MOST_LISTED]
        if template and template.status.job_depends_on_list != names:
            patch = {"status": {"jobDependsOnList": names or None}}
            with suppress(NotFoundError):
                await self._manager.client.patch(
                    kinds.JOB_TEMPLATE, key, patch, subresource="status"
                )
