"""Makes a pass over a CronJob or a JobFlow when it, one of its Jobs or the time calls for one."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from maar.api import kinds
from maar.api.cronjob import CronJob
from maar.api.job import Job
from maar.api.jobflow import JobFlow
from maar.api.kinds import Object, key_of, object_key
from maar.api.model import StatusModel
from maar.api.times import format_time
from maar.kube.errors import ApiError, ConflictError, ForbiddenError, NotFoundError
from maar.kube.logs import Logger
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Cache
from maar.operator.job.expectations import AssumeCache
from maar.operator.job.planning.phases import FINAL, Notice
from maar.operator.watching import Manager
from maar.operator.workflow.owners import owner_of
from maar.operator.workflow.planning.writes import Observed, Plan, Refusal

log = Logger(__name__)

Owner = TypeVar("Owner", CronJob, JobFlow)

_WORKERS = 8
# Timers do not follow a wall clock that is set.
_LONGEST_SLEEP_SECONDS = 3600


@dataclass(slots=True)
class _Memory(Generic[Owner]):
    """What the caches do not show of one owner. A restart may lose it all."""

    owner: AssumeCache[Owner] = field(default_factory=AssumeCache)
    uncached: dict[str, Job] = field(default_factory=dict)
    """Jobs that were just created, or deleted after their end, until the status shows that."""
    refusals: dict[str, Refusal] = field(default_factory=dict)
    generation: int = 0


class OwnerController(Generic[Owner]):
    def __init__(
        self,
        manager: Manager,
        cache: Cache[Owner],
        plan: Callable[[Owner, Observed, float], Plan],
        unfinished_jobs: Callable[[Owner], Iterable[str]],
    ) -> None:
        self.work = WorkQueue(cache.kind.plural)
        self._manager = manager
        self._client = manager.client
        self._kind = cache.kind
        self._cache: Cache[Owner] = cache
        self._plan: Callable[[Owner, Observed, float], Plan] = plan
        self._unfinished_jobs: Callable[[Owner], Iterable[str]] = unfinished_jobs
        self._memories: defaultdict[str, _Memory[Owner]] = defaultdict(_Memory)
        """By UID."""
        self._jobs = Index(
            manager.caches.jobs,
            key=lambda job: job.metadata.name,
            groups=lambda job: ["/".join(found)] if (found := owner_of(job, cache.kind)) else [],
        )
        manager.caches.jobs.subscribe(self._on_job)
        cache.subscribe(self._on_owner)

    async def run(self) -> None:
        await self.work.run(self._reconcile, workers=_WORKERS)

    def _on_owner(self, old: Owner | None, new: Owner | None) -> None:
        if old and not new:
            self._memories.pop(old.metadata.uid, None)

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        for job in filter(None, (old, new)):
            if found := owner_of(job, self._kind):
                self.work.add(found[0])
        if old and not new and (found := owner_of(old, self._kind)) and found[1] in self._memories:
            uncached = self._memories[found[1]].uncached
            uncached.pop(old.metadata.name, None)
            if old.status.state.phase in FINAL:
                gone = old.metadata.model_copy(
                    update={"deletion_timestamp": format_time(time.time())}
                )
                uncached[old.metadata.name] = old.model_copy(update={"metadata": gone})

    async def _reconcile(self, key: str) -> None:
        await self._manager.caches.synced()
        await self._manager.owners.synced()
        # A new Job waits for the second pass, which must not queue behind a burst of other owners.
        if await self._sync(key) and await self._sync(key):
            self.work.add(key)

    async def _sync(self, key: str) -> bool:
        """Returns whether to plan again without waiting for news."""
        if not (cached := self._cache.get(key)):
            return False
        memory = self._memories[cached.metadata.uid]
        owner = memory.owner.newest(cached) or cached
        if memory.generation != owner.metadata.generation:
            memory.generation, memory.refusals = owner.metadata.generation, {}
        live = await self._read_missing_jobs(owner, memory)
        uncached, now = dict(memory.uncached), time.time()
        jobs = {**live, **uncached, **self._cached_jobs(owner)}
        writes = self._plan(owner, Observed(jobs, memory.refusals), now)
        if writes.wake_at:
            self.work.add_after(key, min(writes.wake_at - now, _LONGEST_SLEEP_SECONDS))

        # An owner that is out of date might not show a Job that has run. Its event is on the way.
        if writes.status:
            if not (written := await self._write_status(owner, writes.status)):
                return False
            memory.owner.assume(owner := written)
        elif writes.acts and not await self._is_current(owner):
            return False
        memory.uncached = {
            k: job for k, job in memory.uncached.items() if uncached.get(k) is not job
        }
        await self._act(owner, memory, writes)
        return bool(writes.create_jobs) or any(
            j.metadata.deletion_timestamp for j in uncached.values()
        )

    def _cached_jobs(self, owner: Owner) -> dict[str, Job]:
        return dict(self._jobs[f"{owner.key}/{owner.metadata.uid}"])

    async def _read_missing_jobs(self, owner: Owner, memory: _Memory[Owner]) -> dict[str, Job]:
        """The cache cannot tell a Job that is gone from one that it has yet to see."""
        found: dict[str, Job] = {}
        asked: set[str] = set()
        unfinished = set(self._unfinished_jobs(owner))
        while missing := unfinished - {*asked, *memory.uncached, *self._cached_jobs(owner)}:
            asked.add(name := min(missing))
            if job := await self._read_job(owner, name):
                found[name] = job
        return found

    async def _read_job(self, owner: Owner, name: str) -> Job | None:
        """None also for a namesake that is not this owner's."""
        if body := await self._client.get(kinds.JOB, object_key(owner.metadata.namespace, name)):
            job = Job.model_validate(body)
            if owner_of(job, self._kind) == (owner.key, owner.metadata.uid):
                return job
        return None

    async def _write_status(self, owner: Owner, status: StatusModel) -> Owner | None:
        body = {
            "metadata": owner.metadata.model_dump(
                include={"name", "namespace", "uid", "resource_version"}
            ),
            "status": status.model_dump(mode="json", exclude_defaults=True),
        }
        try:
            reply = await self._client.replace(self._kind, body, subresource="status")
        except (ConflictError, NotFoundError):
            return None
        return owner.model_validate(reply)

    async def _is_current(self, owner: Owner) -> bool:
        live = await self._client.get(self._kind, owner.key)
        return bool(live and live["metadata"]["resourceVersion"] == owner.metadata.resource_version)

    async def _act(self, owner: Owner, memory: _Memory[Owner], writes: Plan) -> None:
        for notice in writes.notices:
            self._announce(owner, notice)
        for job in writes.delete_jobs:
            await self._delete_job(job)
        if writes.remove_annotation:
            metadata = {
                "resourceVersion": owner.metadata.resource_version,
                "annotations": {writes.remove_annotation: None},
            }
            reply = await self._client.patch(self._kind, owner.key, {"metadata": metadata})
            memory.owner.assume(owner.model_validate(reply))
        for step, body in writes.create_jobs.items():
            last = memory.refusals.pop(step, None)
            try:
                if writes.replace_jobs:
                    await self._make_way(body, writes.replace_jobs)
                job = await self._create_job(owner, body)
            except ApiError as error:
                log.detail(2, "Cannot create a Job", job=key_of(body), error=error)
                memory.refusals[step] = Refusal.of(body, str(error), last, time.time())
            else:
                memory.uncached[job.metadata.name] = job

    async def _delete_job(self, job: Job) -> None:
        await self._client.delete(
            kinds.JOB, job.key, uid=job.metadata.uid, propagationPolicy="Foreground"
        )

    async def _make_way(self, body: Object, old: list[Job]) -> None:
        """Raises ApiError, and deletes nothing, if the new Job would be refused even then."""
        try:
            await self._client.create(kinds.JOB, body, dryRun="All")
        except ForbiddenError as error:
            # A ResourceQuota on the number of Jobs has room once the old ones are gone.
            if "exceeded quota" not in str(error):
                raise
        for job in old:
            await self._delete_job(job)

    async def _create_job(self, owner: Owner, body: Object) -> Job:
        name = body["metadata"]["name"]
        try:
            job = Job.model_validate(await self._client.create(kinds.JOB, body))
        except ConflictError:
            if own := await self._read_job(owner, name):
                return own
            kind = self._kind.name
            raise ConflictError(
                f"another Job has that name: delete it, or rename the {kind}"
            ) from None
        self._announce(owner, Notice("SuccessfulCreate", f"Created Job {name}"))
        return job

    def _announce(self, owner: Owner, notice: Notice) -> None:
        reason, message, warning = notice
        self._manager.events.record(
            self._kind,
            owner.key,
            owner.metadata.uid,
            reason=reason,
            message=message,
            warning=warning,
        )
