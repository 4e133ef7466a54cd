"""Follows Jobs and what they own, and reconciles each Job when something has changed for it."""

import asyncio

from maar.api import kinds
from maar.api.command import Command
from maar.api.job import Job, JobPhase
from maar.api.kinds import object_key
from maar.api.podgroup import PodGroup
from maar.api.views import PodView
from maar.operator import COMPONENT
from maar.operator.caches import Caches
from maar.operator.job.commands import target_key
from maar.operator.job.draft import FINAL
from maar.operator.job.group import group_name, is_admitted
from maar.operator.job.reconciler import Reconciler
from maar.operator.job.roster import Roster
from maar.operator.job.tracker import Tracker
from maar.runtime.client import Client
from maar.runtime.events import EventRecorder
from maar.runtime.store import Index
from maar.runtime.workqueue import WorkQueue

_WORKERS = 16
_POD_DEBOUNCE_SECONDS = 0.02
_NO_JOB = ""
"""The key under which Commands with an unusable target are queued."""


class JobController:
    def __init__(self, client: Client, caches: Caches, events: EventRecorder) -> None:
        self._client = client
        self._caches = caches
        self._events = events
        self._routine_events = EventRecorder(client, component=COMPONENT, per_second=200)
        """That Jobs wait. Thousands can, which must not delay or crowd out news of a failure."""
        self._reconciler = Reconciler(client, caches, events, self._routine_events)
        self._queue = WorkQueue("jobs")
        self._arrivals = WorkQueue("new jobs")
        self._first_passes: dict[str, asyncio.Event] = {}
        self._trackers: dict[str, Tracker] = {}
        self._rosters: dict[str, Roster] = {}
        """By the Job's UID, like the trackers. Pods can come before their Job, and outlast it."""
        self._commands = Index(caches.commands, key=lambda each: each.key, groups=_queue_keys)
        self._is_replaying = True

    async def run(self) -> None:
        self._caches.jobs.subscribe(self._on_job)
        self._caches.pods.subscribe(self._on_pod)
        self._caches.groups.subscribe(self._on_group)
        self._caches.commands.subscribe(self._on_command)
        self._is_replaying = False
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._routine_events.run())
            tasks.create_task(self._queue.run(self._take_turn, workers=_WORKERS))
            tasks.create_task(self._arrivals.run(self._let_in, workers=_WORKERS))
            await self._review_all()

    async def _let_in(self, key: str) -> None:
        """New Jobs join the work a few at a time. A burst of them would otherwise hold up the pods
        of those already admitted, for so long that each is reported as waiting, and then as not.
        """
        self._first_passes[key] = passed = asyncio.Event()
        self._queue.add(key)
        await passed.wait()

    async def _review_all(self) -> None:
        """One at a time, so that a new Job does not queue behind thousands that need nothing."""
        begun = (job for job in self._caches.jobs.objects.values() if job.status.state.phase)
        for key in [job.key for job in sorted(begun, key=self._rests)]:
            self._queue.add(key)
            await asyncio.sleep(0)

    def _rests(self, job: Job) -> bool:
        """Whether it has ended or waits to be admitted, and so is unlikely to need a write."""
        phase = job.status.state.phase
        group = self._caches.groups.get(object_key(job.metadata.namespace, group_name(job)))
        waits = phase is JobPhase.PENDING and group is not None and not is_admitted(group)
        return waits or phase in FINAL

    async def _take_turn(self, key: str) -> None:
        passed = self._first_passes.pop(key, None)
        try:
            await self._reconcile(key)
        finally:
            if passed:
                passed.set()

    async def _reconcile(self, key: str) -> None:
        commands = list(self._commands[key].values())
        if cached := self._caches.jobs.get(key):
            tracker = self._trackers[cached.metadata.uid]
            if job := tracker.job.over(cached):
                seconds = await self._reconciler.reconcile(job, tracker, commands)
                if seconds is not None:
                    self._queue.add_after(key, seconds)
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

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        if new:
            uid = new.metadata.uid
            if uid not in self._trackers:
                self._trackers[uid] = Tracker(self._roster(uid))
            if old is None and new.status.state.phase is None:
                self._arrivals.add(new.key)
            elif self._trackers[uid].job.is_news(new):
                self._wake(new.key, uid)
        elif old:
            del self._trackers[old.metadata.uid]
            self._tidy_roster(old.metadata.uid)
            self._queue.add(old.key)

    def _on_pod(self, old: PodView | None, new: PodView | None) -> None:
        before, after = _job_of(old), _job_of(new)
        if old and before and before != after:
            key, uid = before
            self._roster(uid).observe_gone(old.metadata.uid)
            self._wake(key, uid, at_least=_POD_DEBOUNCE_SECONDS)
            self._tidy_roster(uid)
        if new and after:
            key, uid = after
            if self._roster(uid).observe(new):
                self._wake(key, uid, at_least=_POD_DEBOUNCE_SECONDS)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        group = new or old
        assert group
        for owner in group.metadata.owner_references:
            if tracker := self._trackers.get(owner.uid):
                if new is None:
                    tracker.group.deleted(group.metadata.uid)
                if new is None or tracker.group.is_news(new):
                    self._wake(object_key(group.metadata.namespace, owner.name), owner.uid)

    def _on_command(self, old: Command | None, new: Command | None) -> None:
        command = new or old
        assert command
        for key in _queue_keys(command):
            self._queue.add(key)

    def _wake(self, key: str, uid: str, *, at_least: float = 0) -> None:
        if not self._is_replaying and (tracker := self._trackers.get(uid)):
            self._queue.add_after(key, max(at_least, tracker.rest_seconds))

    def _roster(self, uid: str) -> Roster:
        if uid not in self._rosters:
            self._rosters[uid] = Roster()
        return self._rosters[uid]

    def _tidy_roster(self, uid: str) -> None:
        if uid not in self._trackers and self._rosters[uid].deserted:
            del self._rosters[uid]


def _job_of(pod: PodView | None) -> tuple[str, str] | None:
    """The key and UID of the Job that controls the pod."""
    owner = pod.metadata.controller if pod else None
    if pod and owner and (owner.api_version, owner.kind) == (kinds.JOB.api_version, kinds.JOB.name):
        return object_key(pod.metadata.namespace, owner.name), owner.uid
    return None


def _queue_keys(command: Command) -> list[str]:
    """Commands aimed at Queues belong to the Queue controller."""
    if command.target and command.target.kind == kinds.QUEUE.name:
        return []
    return [target_key(command) or _NO_JOB]
