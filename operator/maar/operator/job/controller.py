"""Makes a pass over a Job whenever something has changed for it: observe, plan, write."""

import asyncio
import time
from collections import defaultdict

from maar.api import keys, kinds
from maar.api.command import Command
from maar.api.job import Job, JobPhase, JobState, JobStatus
from maar.api.kinds import object_key
from maar.api.namespace_queue import namespace_queue_key
from maar.api.podgroup import PodGroup
from maar.api.queue_lineage import lineage_of, with_ancestors
from maar.api.time_limits import is_limited
from maar.api.views import PodView
from maar.kube.client import Client
from maar.kube.events import EventRecorder
from maar.kube.logs import Logger
from maar.kube.store import Index
from maar.kube.workqueue import WorkQueue
from maar.operator import COMPONENT
from maar.operator.caches import Caches, job_of
from maar.operator.commands import is_for_a_queue, job_key_of
from maar.operator.fanout import try_each
from maar.operator.job.expectations import Expectations
from maar.operator.job.obstacles import ObstacleError
from maar.operator.job.planning.phases import FINAL, Notice
from maar.operator.job.planning.plan import GROUP_PENDING, Observed, Plan, plan
from maar.operator.job.planning.podgroup import group_name, is_admitted, is_foreign, what_plans_read
from maar.operator.job.planning.pods import EXPECTED_SECONDS, PENDING
from maar.operator.job.planning.schedulers import mismatch
from maar.operator.job.writer import Writer
from maar.operator.workflow.owners import Owners

log = Logger(__name__)

_WORKERS = 16
# Of new Jobs, and of those under review. A burst of them would otherwise hold up the pods of those
# already admitted, for so long that each is reported as waiting, and then as not.
_BACKLOG_AT_ONCE = 8
_POD_DEBOUNCE_SECONDS = 0.02
_COUNTERS_WAIT_SECONDS = 0.5
# A status costs the API server as much as three pods. So in a burst, counters let the new Jobs go
# first, and are then often written with the next phase.
_COUNTERS_WAIT_SECONDS_A_NEW_JOB = 0.1
_COUNTERS_LONGEST_WAIT_SECONDS = 15.0
_JOB_TRUSTED_SECONDS = 5.0
_POD_WRITES_IN_ALL = 32
# Ten times or more what they add to a plan, so that however large a Job is and however fast its
# pods change, planning it takes a bounded share of the process.
_REST_SECONDS_A_POD = 50e-6
_REST_SECONDS_A_TASK = 200e-6


class JobController:
    def __init__(
        self, client: Client, caches: Caches, events: EventRecorder, owners: Owners
    ) -> None:
        self.work = WorkQueue("jobs")
        self._client = client
        self._caches = caches
        self._owners = owners
        self._events = events
        self._routine_events = EventRecorder(client, component=COMPONENT, per_second=200)
        """That Jobs wait. Thousands can, which must not delay or crowd out news of a failure."""
        self._pod_writes = asyncio.Semaphore(_POD_WRITES_IN_ALL)
        self._first_passes = asyncio.Semaphore(_BACKLOG_AT_ONCE)
        self._new_jobs = 0
        """Those that wait for their first pass."""
        self._behind_new_jobs: set[str] = set()
        """The keys of Jobs whose counters let those go first."""
        self._expectations: defaultdict[str, Expectations] = defaultdict(Expectations)
        """By the Job's UID. Pods can come before their Job, and outlast it."""
        self._commands = Index(
            caches.commands,
            key=lambda each: each.key,
            groups=lambda each: [] if is_for_a_queue(each) else [job_key_of(each)],
        )
        caches.jobs.subscribe(self._on_job)
        caches.pods.subscribe(self._on_pod)
        caches.groups.subscribe(self._on_group)
        caches.commands.subscribe(self._on_command)

    async def run(self) -> None:
        """What changes before the workers start wakes no Job: the review comes to them all."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._routine_events.run())
            tasks.create_task(self.work.run(self._reconcile, workers=_WORKERS))
            tasks.create_task(self._review_all())

    def is_news(self, job: Job) -> bool:
        return self.work.is_running and self._expectations[job.metadata.uid].job.is_news(job)

    async def process_new(self, key: str) -> None:
        self._new_jobs += 1
        try:
            async with self._first_passes:
                await self.work.process(key)
        finally:
            self._new_jobs -= 1
            while self._behind_new_jobs and not self._new_jobs:
                self.work.add(self._behind_new_jobs.pop())

    async def _review_all(self) -> None:
        jobs = self._caches.jobs.objects.values()
        in_order = [job.key for job in sorted(jobs, key=self._review_order)]
        await try_each(in_order, self.work.process, lanes=_BACKLOG_AT_ONCE)

    def _review_order(self, job: Job) -> tuple[bool, bool]:
        """One that has ended or waits to be admitted is unlikely to need a write, and goes last."""
        phase = job.status.state.phase
        group = self._caches.groups.get(object_key(job.metadata.namespace, group_name(job)))
        waits = phase is JobPhase.PENDING and group is not None and not is_admitted(group)
        return waits or phase in FINAL, phase is None

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        if old and not new:
            self._forget_if_gone(old.key, old.metadata.uid)
            self.work.add(old.key)

    def _on_command(self, old: Command | None, new: Command | None) -> None:
        if old and not new and not is_for_a_queue(old):
            self.work.add(job_key_of(old))

    def _on_pod(self, old: PodView | None, new: PodView | None) -> None:
        before, after = job_of(old), job_of(new)
        if old and before and before != after:
            key, uid = before
            self._expectations[uid].pods.observe_gone(old.metadata.uid)
            self._wake(key, uid, at_least=_POD_DEBOUNCE_SECONDS)
            self._forget_if_gone(key, uid)
        if new and after:
            key, uid = after
            if old is None and not new.finished:
                self._check_scheduler(new, key, uid)
            if self._expectations[uid].pods.observe(new):
                # A pod that has only just been made is the echo of a write, and can wait.
                is_echo = old is None and new.status.phase == PENDING
                delay = _COUNTERS_WAIT_SECONDS if is_echo else _POD_DEBOUNCE_SECONDS
                self._wake(key, uid, at_least=delay)

    def _check_scheduler(self, pod: PodView, job_key: str, job_uid: str) -> None:
        job, metadata = self._caches.jobs.get(job_key), pod.metadata
        if job is None or job.metadata.uid != job_uid:
            return
        name = metadata.annotations.get(keys.TASK_NAME)
        task = next((each for each in job.spec.tasks if each.name == name), None)
        if task and (cause := mismatch(job, task, metadata.name, pod.spec.scheduler_name)):
            reason, message = cause
            self._routine_events.record(
                kinds.POD, metadata.key, metadata.uid, reason=reason, message=message, warning=True
            )

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        group = new or old
        assert group
        is_alike = old and new and what_plans_read(old) == what_plans_read(new)
        for owner in group.metadata.owner_references:
            expected = self._expectations.get(owner.uid)
            # While the controller's own write is ahead, `old` is not what the last plan read.
            if expected is None or (is_alike and not expected.group.is_ahead):
                continue
            if new is None:
                expected.group.assume_deleted(group.metadata.uid)
            if new is None or expected.group.is_news(new):
                self._wake(object_key(group.metadata.namespace, owner.name), owner.uid)

    def _wake(self, key: str, uid: str, *, at_least: float = 0) -> None:
        if self.work.is_running:
            self.work.add_after(key, max(at_least, self._expectations[uid].rest_seconds))

    def _forget_if_gone(self, key: str, uid: str) -> None:
        job = self._caches.jobs.get(key)
        if not (job and job.metadata.uid == uid) and self._expectations[uid].pods.all_gone:
            del self._expectations[uid]

    async def _reconcile(self, key: str) -> None:
        await self._caches.synced()
        commands = list(self._commands[key].values())
        if cached := self._caches.jobs.get(key):
            expected = self._expectations[cached.metadata.uid]
            if job := expected.job.newest(cached):
                seconds = await self._sync(job, expected, commands)
                if seconds is not None:
                    self.work.add_after(key, seconds)
        elif commands and not await self._client.get(kinds.JOB, key):
            for command in commands:
                await self._discard(command)

    async def _discard(self, command: Command) -> None:
        uid = command.metadata.uid
        await self._client.delete(kinds.COMMAND, command.key, uid=uid)
        message = f"Ignored: its target must be a Queue, or a {kinds.JOB.group} Job that exists"
        self._events.record(
            kinds.COMMAND, command.key, uid, reason="CommandIgnored", message=message, warning=True
        )

    async def _sync(
        self, job: Job, expected: Expectations, commands: list[Command]
    ) -> float | None:
        """Returns the seconds after which the Job needs another pass even if nothing changes."""
        if job.status.state.phase is None and await self._owners.holds(job, wake=self.work.add):
            return None
        now, monotonic = time.time(), time.monotonic()
        checked = expected.checked_spec(job)
        observed = Observed(
            members=expected.pods.members(now),
            group=self._group_of(job, expected),
            commands=commands,
            prerequisites=expected.prerequisites,
            obstacle=expected.obstacle,
            postponed=expected.timeouts.postponed(now, monotonic),
        )
        writes = plan(job, checked, observed, now)
        expected.timeouts.follow(writes.timeouts, now, monotonic)
        if writes.delete_job and await self._owners.holds(job, wake=self.work.add):
            writes.delete_job = False
        expected.rest_seconds = (
            len(observed.members) * _REST_SECONDS_A_POD + len(job.spec.tasks) * _REST_SECONDS_A_TASK
        )

        if await self._apply(job, expected, observed, writes, now):
            return expected.rest_seconds
        moments = [writes.wake_at, expected.status_due, expected.next_check(job, observed.members)]
        if expected.obstacle:
            moments.append(expected.obstacle.retry_at)
        if expected.pods.is_expecting or expected.group.is_ahead:
            moments.append(now + EXPECTED_SECONDS)
        return min((each - time.time() for each in moments if each and each > now), default=None)

    async def _apply(
        self, job: Job, expected: Expectations, observed: Observed, writes: Plan, now: float
    ) -> bool:
        """Returns whether to plan again without waiting for news."""
        if writes.status and not writes.urgent:
            latest = expected.status_due or now + _COUNTERS_LONGEST_WAIT_SECONDS
            expected.status_due = min(now + self._status_wait(job, writes.status), latest)
            if now < expected.status_due:
                return False
        expected.status_due = None
        writer = Writer(self._client, self._pod_writes, job, expected)
        if writes.status:
            if not await writer.write_status(writes.status):
                return True
            self._announce(job, writes.status.state, writes.notices)
        elif needs_live_read(writes, expected.job.age_seconds) and not await writer.is_current():
            return True
        forgot = expected.pods.forget_gone(observed.members)
        await writer.remove(writes)
        try:
            await writer.build(
                writes,
                observed,
                forwarded=self._is_forwarded(job),
                has_deadline=self._has_deadline(job),
            )
        except ObstacleError as error:
            log.detail(2, "A Job is held up", job=job.key, cause=error.cause.message)
            expected.back_off(error.cause, time.time())
        else:
            if expected.obstacle and now >= expected.obstacle.retry_at:
                expected.obstacle = None
                return True
        # The cache shows a deleted Command for a while, and reports when it has gone.
        return forgot or writes.urgent or writes.builds_or_removes

    def _status_wait(self, job: Job, status: JobStatus) -> float:
        # Only the record of its pods tells a restarted operator that one was deleted meanwhile.
        if not self._new_jobs or status.controlled_resources != job.status.controlled_resources:
            return _COUNTERS_WAIT_SECONDS
        self._behind_new_jobs.add(job.key)
        return _COUNTERS_WAIT_SECONDS + self._new_jobs * _COUNTERS_WAIT_SECONDS_A_NEW_JOB

    def _is_forwarded(self, job: Job) -> bool:
        queue = self._caches.queues.get(job.spec.queue)
        return bool(queue and queue.spec.extend_clusters)

    def _has_deadline(self, job: Job) -> bool:
        queues, owns = self._caches.queues, self._caches.namespace_queues
        key = namespace_queue_key(job.metadata.namespace, job.spec.queue)
        if key and (own := owns.get(key)):
            path = lineage_of(own, owns.get, queues.get).queues
        else:
            path = with_ancestors(job.spec.queue, queues.get)
        return is_limited(job.metadata.annotations, path)

    def _announce(self, job: Job, state: JobState, notices: list[Notice]) -> None:
        if state.phase != job.status.state.phase:
            log.detail(2, "A Job changed phase", job=job.key, phase=state.phase, why=state.message)
        for reason, message, warning in notices:
            uid = job.metadata.uid
            events = self._routine_events if reason == GROUP_PENDING else self._events
            events.record(kinds.JOB, job.key, uid, reason=reason, message=message, warning=warning)

    def _group_of(self, job: Job, expected: Expectations) -> PodGroup | None:
        groups = self._caches.groups
        cached = groups.get(object_key(job.metadata.namespace, group_name(job)))
        if cached and is_foreign(cached, job):
            cached = None
        if cached is None and (legacy := groups.get(job.key)) and self._may_adopt(job, legacy):
            cached = legacy
        return expected.group.newest(cached)

    def _may_adopt(self, job: Job, group: PodGroup) -> bool:
        """Early versions of Volcano gave a Job's group the Job's own name."""
        if group.metadata.owner_references:
            return not is_foreign(group, job)
        return group.spec.queue == job.spec.queue and not any(
            pod.metadata.namespace == job.metadata.namespace
            and pod.metadata.annotations.get(keys.GROUP_NAME) == group.metadata.name
            and all(owner.uid != job.metadata.uid for owner in pod.metadata.owner_references)
            for pod in self._caches.pods.objects.values()
        )


def needs_live_read(writes: Plan, job_age_seconds: float) -> bool:
    """Without a status to write, nothing else would notice that the cached Job is out of date.

    A Job's first pods follow its first status closely, and pods made in error are deleted again.
    """
    is_fresh = job_age_seconds < _JOB_TRUSTED_SECONDS
    return writes.acts and not (is_fresh and writes.only_creates_pods)
