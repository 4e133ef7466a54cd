"""The caches of CronJobs and JobFlows, and what the Job controller must wait for in them."""

from collections.abc import Callable

from maar.api.cronjob import CronJob
from maar.api.job import Job
from maar.api.jobflow import JobFlow, JobTemplate
from maar.api.kinds import Kind, object_key
from maar.api.model import Resource
from maar.kube.events import EventRecorder
from maar.operator.caches import Cache
from maar.operator.workflow.planning import cronjob, records


def owner_of(job: Job, kind: Kind) -> tuple[str, str] | None:
    """The key and UID of the Job's controller, if that is of this kind."""
    for owner in job.metadata.owner_references:
        if owner.controller and (owner.api_version, owner.kind) == (kind.api_version, kind.name):
            return object_key(job.metadata.namespace, owner.name), owner.uid
    return None


class Owners:
    """A Job starts, and later expires, only once its owner's status shows that it has got so far.

    A finalizer could do the second, but would hang after an uninstall.
    """

    def __init__(self, events: EventRecorder) -> None:
        self.cron_jobs = Cache(CronJob, events)
        self.flows = Cache(JobFlow, events)
        self.templates = Cache(JobTemplate, events)
        self._waiting: dict[str, dict[str, Callable[[str], None]]] = {}
        """By the owner's UID, the key of each Job that waits for it, and how to wake that."""
        self.cron_jobs.subscribe(self._on_owner)
        self.flows.subscribe(self._on_owner)

    async def synced(self) -> None:
        stores = (self.cron_jobs, self.flows, self.templates)
        while loading := [each for each in stores if not each.synced.is_set()]:
            await loading[0].synced.wait()

    async def holds(self, job: Job, *, wake: Callable[[str], None]) -> bool:
        """For a Job that is new or has ended. If so, `wake` is called when the owner changes."""
        is_new = job.status.state.phase is None
        match owner := await self._owner(job):
            case CronJob():
                check = cronjob.has_recorded_start if is_new else cronjob.has_recorded_end
                is_recorded = check(owner, job)
            case JobFlow():
                shows = records.has_recorded_start if is_new else records.has_recorded_end
                is_recorded = shows(owner, job)
            case _:
                return False
        if not is_recorded:
            self._waiting.setdefault(owner.metadata.uid, {})[job.key] = wake
        return not is_recorded

    async def _owner(self, job: Job) -> Resource | None:
        for cache in (self.cron_jobs, self.flows):
            if found := owner_of(job, cache.kind):
                await cache.synced.wait()
                key, uid = found
                owner = cache.get(key)
                if owner and owner.metadata.uid == uid and not owner.metadata.deletion_timestamp:
                    return owner
        return None

    def _on_owner(self, old: Resource | None, new: Resource | None) -> None:
        if old:
            for key, wake in self._waiting.pop(old.metadata.uid, {}).items():
                wake(key)
