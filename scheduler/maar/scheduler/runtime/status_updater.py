"""Writes down how each gang stands: behind the binds, only on a change, and at a bounded rate."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from itertools import chain, islice
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.api.namespace_queue import kind_of_queue
from maar.api.podgroup import STUCK, PodGroupStatus
from maar.kube.client import STRATEGIC_PATCH
from maar.kube.errors import NotFoundError
from maar.kube.ratelimit import RateLimit
from maar.kube.workqueue import WorkQueue
from maar.pods.stuck import Stuck
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, has_allocation_gate
from maar.scheduler.runtime.allocation_gate import WITHIN_QUOTA, open_gate
from maar.scheduler.runtime.autoscalers.reasons import Reasons
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.predicted_starts import PredictedStarts
from maar.scheduler.runtime.status import allocation_patch, group_update, pod_patch
from maar.scheduler.runtime.usage_writer import UsageWriter

_GATHER_SECONDS = 0.25
_QUEUE_SECONDS = 1
# A group and its pods are made one after the other, and an extender answers soon after. That is
# not worth a write to each.
_ARRIVAL_SECONDS = 3
# In a burst of Jobs, their controller is this far behind.
_FIRST_POD_SECONDS = 10
_ARRIVING = (Reason.MEMBERS, Reason.GROUP, Reason.EXTENDER)
# How often a PodGroup is written when only its reason's amounts or its checkpoint changed.
_AMOUNTS_SECONDS = 15
_PODS_PER_TURN = 20
# A status counts all the gang's pods, so a large gang's is worked out less often.
_PAUSE_SECONDS_PER_POD = 0.0005


class StatusUpdater:
    def __init__(
        self, context: Context, reasons: Reasons, *, lull: Callable[[], Awaitable[None]]
    ) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._reasons = reasons
        self._lull = lull
        self._admissions = WorkQueue("admissions")
        self._groups = WorkQueue("PodGroup status")
        self._group_reasons = WorkQueue("PodGroup reasons")
        self._pods = WorkQueue("pod conditions")
        self._queues = WorkQueue("Queue status")
        self._usage = UsageWriter(context, lull=lull)
        self._starts = PredictedStarts(context.scheduler, self._groups.add)
        self._reason_rate = RateLimit(per_second=100, burst=200)
        self._pod_rate = RateLimit(per_second=100, burst=200)
        self._stale: dict[str, None] = dict.fromkeys(self._cache.gangs)
        self._holders: list[Gang] = []
        self._news = asyncio.Event()
        self._news.set()
        self._told_groups: WeakKeyDictionary[Gang, tuple[object, float]] = WeakKeyDictionary()
        self._told_pods: WeakKeyDictionary[Pod, tuple[object, str]] = WeakKeyDictionary()
        """What each was told, and the version that was patched, if any."""
        self._ungated: WeakSet[Pod] = WeakSet()
        self._gated_since: WeakKeyDictionary[Gang, dict[str, float]] = WeakKeyDictionary()
        """By the pod's uid."""
        self._group_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def admitted(self, gang: Gang) -> None:
        """Its controller waits for this before it makes pods, so it does not trail."""
        self._admissions.add(gang.key)

    def changed(self, gang_key: str | None = None) -> None:
        if gang_key:
            self._stale[gang_key] = None
        self._news.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._admissions.run(self._write_group, workers=8))
            tasks.create_task(self._groups.run(self._write_status, workers=8))
            tasks.create_task(self._group_reasons.run(self._write_reason, workers=4))
            tasks.create_task(self._pods.run(self._write_pods, workers=4))
            tasks.create_task(self._queues.run(self._write_queue, workers=2))
            tasks.create_task(self._usage.run())
            tasks.create_task(self._starts.run())
            while True:
                await self._news.wait()
                await asyncio.sleep(_GATHER_SECONDS)
                await self._lull()
                self._news.clear()
                stale, self._stale = self._stale, {}
                await self._starts.refresh()
                for key in self._reasons.refresh(stale):
                    size = len(gang.pods) if (gang := self._cache.gangs.get(key)) else 0
                    self._groups.add_after(key, size * _PAUSE_SECONDS_PER_POD)
                    self._pods.add_after(key, size * _PAUSE_SECONDS_PER_POD)
                # A reservation can move, or end, with no news of its gang.
                for holder in {*self._holders, *self._cache.reservations.by_gang}:
                    self._groups.add_after(holder.key, _AMOUNTS_SECONDS)
                self._holders = list(self._cache.reservations.by_gang)
                for queue in self._cache.queues:
                    self._queues.add_after(queue.name, _QUEUE_SECONDS)
                self._usage.changed()

    def _reportable(self, gang: Gang, work: WorkQueue) -> Diagnosis | None:
        if (quiet := _arriving_until(gang) - time.time()) > 0:
            work.add_after(gang.key, quiet)
            return None
        return gang.diagnosis

    async def _write_status(self, key: str) -> None:
        await self._lull()
        await self._write_group(key)

    async def _write_reason(self, key: str) -> None:
        await self._reason_rate.wait()
        await self._lull()
        await self._write_group(key, paced=True)

    async def _write_group(self, key: str, *, paced: bool = False) -> None:
        # Three queues write a group, and the second of two writes at once would be a conflict.
        async with self._group_locks.setdefault(key, asyncio.Lock()):
            await self._update_group(key, paced=paced)

    async def _update_group(self, key: str, *, paced: bool) -> None:
        await self._context.while_leading()
        gang = self._cache.gangs.get(key)
        if gang is None or gang.group is None:
            return
        if gang in self._cache.dirty or (gang.diagnosed and not gang.diagnosis):
            # The scheduler has yet to follow a change, or to try a gang that it took over.
            self._groups.add_after(key, _GATHER_SECONDS)
            return
        group, now = gang.group, time.time()
        diagnosis = gang.bind_diagnosis or self._reasons.of_gang(
            gang, self._reportable(gang, self._groups)
        )
        amounts = diagnosis, gang.missing, len(gang.pods)
        told, told_at = self._told_groups.setdefault(gang, (amounts, now))
        status, annotations = group_update(
            self._cache,
            gang,
            diagnosis,
            now,
            has_new_amounts=told != amounts,
            starts=self._starts.by_gang,
        )
        if status == group.status and not annotations:
            return
        is_news = keys.DIAGNOSIS in annotations
        is_minor = not is_news and _without_messages(status) == _without_messages(group.status)
        if is_minor and now < told_at + _AMOUNTS_SECONDS:
            self._groups.add_after(key, told_at + _AMOUNTS_SECONDS - now)
            return
        if (diagnosis or is_minor) and not paced and _progress(status) == _progress(group.status):
            # One change can give thousands of gangs a new reason, which must delay no phase.
            self._group_reasons.add(key)
            return
        patch = {
            "metadata": {
                "resourceVersion": group.metadata.resource_version,
                "annotations": annotations,
            },
            "status": status.model_dump(mode="json", exclude_none=True),
        }
        stuck = gang.first_stuck()
        if reply := await self._patch(kinds.POD_GROUP, key, patch):
            self._told_groups[gang] = (amounts, now)
            self._context.learn(gang, reply)
            if diagnosis and annotations.get(keys.DIAGNOSIS):
                self._warn(kinds.POD_GROUP, key, group.metadata.uid, "Unschedulable", diagnosis)
            elif stuck and status.true_condition(STUCK) != group.status.true_condition(STUCK):
                self._warn(kinds.POD_GROUP, key, group.metadata.uid, stuck.reason, stuck)

    async def _write_pods(self, key: str) -> None:
        gang = self._cache.gangs.get(key)
        if gang is None:
            return
        unbound: Iterable[Pod] = self._long_gated(gang)
        if gang.bind_diagnosis or self._reportable(gang, self._pods):
            placed = gang.placed.values() if gang.bind_diagnosis else ()
            unbound = chain(placed, gang.waiting.values(), unbound)
        untold = (pod for pod in unbound if self._is_untold(pod, gang))
        pods = list(islice(untold, _PODS_PER_TURN))
        for pod in pods:
            await self._pod_rate.wait()
            await self._lull()
            await self._context.while_leading()
            if diagnosis := self._diagnosis_of(pod, gang):
                await self._write_pod(pod, gang, diagnosis)
        if len(pods) == _PODS_PER_TURN:
            self._pods.add(key)

    def _long_gated(self, gang: Gang) -> list[Pod]:
        """Every pod with a template is gated for a moment, until its claim is made."""
        known, now = self._gated_since.pop(gang, {}), time.time()
        since = {
            pod: known.get(pod.view.metadata.uid, now) for pod in gang.pods.values() if pod.gate
        }
        if since:
            self._gated_since[gang] = {pod.view.metadata.uid: at for pod, at in since.items()}
        if quiet := [left for at in since.values() if (left := at + _ARRIVAL_SECONDS - now) > 0]:
            self._pods.add_after(gang.key, max(min(quiet), _GATHER_SECONDS))
        return [pod for pod, at in since.items() if at + _ARRIVAL_SECONDS <= now]

    def _diagnosis_of(self, pod: Pod, gang: Gang) -> Diagnosis | None:
        if pod.gate:
            return Diagnosis(Reason.DEVICES, pod.gate)
        if gang.waiting.get(pod.key) is pod:
            return self._reasons.of_pod(pod, gang)
        return gang.bind_diagnosis if gang.placed.get(pod.key) is pod and not pod.is_bound else None

    def _is_untold(self, pod: Pod, gang: Gang) -> bool:
        diagnosis = self._diagnosis_of(pod, gang)
        if diagnosis and _may_be_seen(pod, diagnosis):
            return pod not in self._ungated
        told, patched = self._told_pods.get(pod, (None, None))
        if diagnosis is None or told == diagnosis.substance:
            return False
        if patched and patched == pod.view.metadata.resource_version:
            # The watch has yet to show the last write, which this one is to replace.
            self._pods.add_after(gang.key, _GATHER_SECONDS)
            return False
        if pod_patch(pod, gang, diagnosis, 0) is None:
            self._told_pods[pod] = diagnosis.substance, ""
            return False
        return True

    async def _write_pod(self, pod: Pod, gang: Gang, diagnosis: Diagnosis) -> None:
        if _may_be_seen(pod, diagnosis):
            # Its reason follows when the watch shows that the gate has gone.
            with suppress(NotFoundError):
                await open_gate(self._context.client, pod.view)
            self._ungated.add(pod)
            return
        view, patch = pod.view, pod_patch(pod, gang, diagnosis, time.time())
        if patch is None:
            return
        await self._patch(kinds.POD, pod.key, patch, subresource="status", type=STRATEGIC_PATCH)
        self._told_pods[pod] = diagnosis.substance, view.metadata.resource_version
        if diagnosis is not gang.bind_diagnosis:
            self._warn(kinds.POD, pod.key, view.metadata.uid, "FailedScheduling", diagnosis)

    async def _write_queue(self, name: str) -> None:
        await self._lull()
        await self._context.while_leading()
        queue = self._cache.queues.get(name)
        if queue and (patch := allocation_patch(queue)):
            await self._patch(kind_of_queue(name), name, patch, subresource="status")

    async def _patch(self, kind: kinds.Kind, key: str, patch: Object, **how: str) -> Object | None:
        try:
            return await self._context.client.patch(kind, key, patch, **how)
        except NotFoundError:
            return None

    def _warn(
        self, kind: kinds.Kind, key: str, uid: str, reason: str, why: Diagnosis | Stuck
    ) -> None:
        self._context.routine_events.record(
            kind, key, uid, reason=reason, message=why.message, warning=True
        )


def _arriving_until(gang: Gang) -> float:
    diagnosed, group = gang.diagnosed, gang.group
    if not (diagnosed and diagnosed.reason in _ARRIVING):
        return 0
    is_untold = group and keys.DIAGNOSIS not in group.metadata.annotations
    if not (diagnosed.reason is Reason.MEMBERS and is_untold):
        return diagnosed.since + _ARRIVAL_SECONDS
    if newest := next(reversed(gang.pods.values()), None):
        return max(diagnosed.since, newest.created) + _ARRIVAL_SECONDS
    return diagnosed.since + _FIRST_POD_SECONDS


def _may_be_seen(pod: Pod, diagnosis: Diagnosis) -> bool:
    """Whether it is time to remove its allocation gate. Quota covers whole minimums or none."""
    return has_allocation_gate(pod.view) and diagnosis.reason in WITHIN_QUOTA


def _without_messages(status: PodGroupStatus) -> object:
    return status.model_dump(exclude={"conditions": {"__all__": {"message"}}})


def _progress(status: PodGroupStatus) -> object:
    return status.phase, status.running, status.succeeded, status.failed
