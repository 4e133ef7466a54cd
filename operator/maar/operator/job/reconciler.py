"""One pass over one Job: observe, plan, write."""

import time
from collections.abc import Collection

from maar.api import keys, kinds
from maar.api.children.pods import PodBuilder
from maar.api.command import Command
from maar.api.job import Job
from maar.api.kinds import object_key
from maar.api.podgroup import PodGroup
from maar.operator.caches import Caches
from maar.operator.job import supplies
from maar.operator.job.group import DeleteGroup, group_name, is_foreign
from maar.operator.job.obstacles import ObstacleError
from maar.operator.job.plan import GROUP_PENDING, Observed, Plan, Supplies, plan
from maar.operator.job.roster import EXPECTED_SECONDS
from maar.operator.job.tracker import Tracker
from maar.operator.job.writer import Writer
from maar.runtime.client import Client
from maar.runtime.events import EventRecorder
from maar.runtime.logs import Logger

log = Logger(__name__)

_COUNTERS_WAIT_SECONDS = 0.5
# About ten times what they add to a plan, so that however large a Job is and however fast its
# pods change, planning it takes a bounded share of the process.
_REST_SECONDS_A_POD = 20e-6
_REST_SECONDS_A_TASK = 200e-6


class Reconciler:
    def __init__(
        self, client: Client, caches: Caches, events: EventRecorder, routine_events: EventRecorder
    ) -> None:
        self._client = client
        self._caches = caches
        self._events = events
        self._routine_events = routine_events
        self._writer = Writer(client)

    async def reconcile(
        self, job: Job, tracker: Tracker, commands: Collection[Command]
    ) -> float | None:
        """Returns the seconds after which the Job needs another pass even if nothing changes."""
        now = time.time()
        blueprint = tracker.blueprint(job)
        observed = Observed(
            members=tracker.roster.members(now),
            group=self._group_of(job, tracker),
            commands=commands,
            supplies=tracker.supplies,
            obstacle=tracker.obstacle,
        )
        writes = plan(job, blueprint, observed, now)
        tracker.rest_seconds = (
            len(observed.members) * _REST_SECONDS_A_POD + len(job.spec.tasks) * _REST_SECONDS_A_TASK
        )

        if await self._apply(job, tracker, observed, writes, now):
            return tracker.rest_seconds
        moments = [writes.wake_at, tracker.status_due]
        if tracker.obstacle:
            moments.append(tracker.obstacle.retry_at)
        if tracker.roster.expecting or tracker.group.ahead:
            moments.append(now + EXPECTED_SECONDS)
        return min((each - time.time() for each in moments if each and each > now), default=None)

    async def _apply(
        self, job: Job, tracker: Tracker, observed: Observed, writes: Plan, now: float
    ) -> bool:
        """Returns whether to plan again without waiting for news."""
        if writes.status and not writes.urgent:
            tracker.status_due = tracker.status_due or now + _COUNTERS_WAIT_SECONDS
            if now < tracker.status_due:
                return False
        tracker.status_due = None
        if writes.status:
            if not (written := await self._writer.write_status(job, writes.status, tracker)):
                return True
            self._announce(job, written, writes)
            job = written
        elif writes.acts and not await self._writer.is_current(job, tracker):
            return True
        forgot = tracker.roster.forget_gone(observed.members)
        await self._remove(job, tracker, writes)
        try:
            await self._make(job, tracker, observed.group, writes)
        except ObstacleError as error:
            log.detail(2, "A Job is held up", job=job.key, cause=error.cause.message)
            tracker.blocked(error.cause, time.time())
        else:
            if tracker.obstacle and now >= tracker.obstacle.retry_at:
                tracker.obstacle = None
                return True
        # The cache shows a deleted Command for a while, and reports when it has gone.
        return forgot or writes.urgent or writes.builds_or_removes

    async def _remove(self, job: Job, tracker: Tracker, writes: Plan) -> None:
        for command in writes.delete_commands:
            await self._client.delete(kinds.COMMAND, command.key, uid=command.metadata.uid)
        await self._writer.delete_pods(job, writes.delete_pods, tracker)
        if isinstance(writes.group, DeleteGroup):
            await self._writer.write_group(job, writes.group, tracker)
        if writes.supplies is Supplies.REMOVED:
            await supplies.remove_plugin_objects(self._client, job)
            tracker.supplies = Supplies.REMOVED
        if writes.delete_job:
            uid = job.metadata.uid
            await self._client.delete(kinds.JOB, job.key, uid=uid, propagationPolicy="Foreground")
            tracker.job.deleted(uid)
            log.detail(2, "Deleted a Job whose time to live has passed", job=job.key)

    async def _make(self, job: Job, tracker: Tracker, group: PodGroup | None, writes: Plan) -> None:
        now = time.time()
        if writes.supplies is Supplies.READY or (
            writes.create_pods and tracker.doubts_supplies(now)
        ):
            if named := await supplies.name_claims(self._client, job):
                tracker.job.saw(named)
                return
            tracker.supplies = Supplies.UNKNOWN
            await supplies.provide(self._client, job)
            tracker.supplies, tracker.supplied_at = Supplies.READY, now
        if writes.group and not isinstance(writes.group, DeleteGroup):
            await self._writer.write_group(job, writes.group, tracker)
        if writes.create_pods and group:
            queue = self._caches.queues.get(job.spec.queue)
            forwarded = bool(queue and queue.spec.extend_clusters)
            builder = PodBuilder(job, group_name=group.metadata.name, forwarded=forwarded)
            await self._writer.create_pods(job, builder, writes.create_pods, tracker)

    def _announce(self, before: Job, job: Job, writes: Plan) -> None:
        state = job.status.state
        if state.phase != before.status.state.phase:
            log.detail(2, "A Job changed phase", job=job.key, phase=state.phase, why=state.message)
        for reason, message, warning in writes.notices:
            uid = job.metadata.uid
            events = self._routine_events if reason == GROUP_PENDING else self._events
            events.record(kinds.JOB, job.key, uid, reason=reason, message=message, warning=warning)

    def _group_of(self, job: Job, tracker: Tracker) -> PodGroup | None:
        groups = self._caches.groups
        cached = groups.get(object_key(job.metadata.namespace, group_name(job)))
        if cached and is_foreign(cached, job):
            cached = None
        if cached is None and (legacy := groups.get(job.key)) and self._may_adopt(job, legacy):
            cached = legacy
        return tracker.group.over(cached)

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
