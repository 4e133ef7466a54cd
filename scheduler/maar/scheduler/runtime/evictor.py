"""Takes pods off their nodes: victims, pods that are moved, and members of a gang given up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

from maar.api import keys, kinds
from maar.api.kinds import Object
from maar.kube.client import path_of
from maar.kube.errors import (
    ApiError,
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    UnavailableError,
)
from maar.kube.logs import Logger
from maar.pods.evictions import MARK_AGAIN_SECONDS, Eviction, EvictionReason
from maar.scheduler.actions.shuffle.rebind import call_off
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Node
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.time_limits import LONGEST_GRACE_SECONDS
from maar.scheduler.decisions import Evicted, Expired, Moved, Released, Revoked, Stopped
from maar.scheduler.runtime.binding.traffic import Traffic
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.deadlines import Deadlines

log = Logger(__name__)

_IN_FLIGHT = 16
_RETRY_SECONDS = 2
_LONGEST_MESSAGE = 1024
_EVENT_REASONS = {EvictionReason.PREEMPTED: "Evict", EvictionReason.MOVED: "Moved"}

_Action = Callable[[Pod], Awaitable[None]]
_Failure = tuple[Pod, ApiError]


class Evictor:
    def __init__(self, context: Context, deadlines: Deadlines, traffic: Traffic) -> None:
        self._traffic = traffic
        self._deadlines = deadlines
        self._context = context
        self._client = context.client

    async def evict(self, decision: Evicted) -> None:
        gang, remaining = decision.gang, dict(decision.victims)
        if failure := await self._take_victims(decision, remaining, EvictionReason.PREEMPTED):
            pod, error = failure
            message = f"making room failed, and will be planned again: {error}"
            log.warning("An eviction stopped midway", gang=gang.key, pod=pod.key, error=error)
            refused = pod if pod in remaining else None
            self._context.scheduler.eviction_refused(gang, refused, remaining, message, time.time())
        else:
            self._context.scheduler.unplace(gang, remaining)
        self._context.wake()

    async def move(self, decision: Moved) -> None:
        gang, remaining = decision.gang, dict(decision.victims)
        destinations = {pod.key: node.name for pod, node, *_ in decision.destinations}
        self._context.record("Moving", gang, nodes=destinations)
        # Nobody waits urgently, so the API server is asked about all before any is touched.
        failure = await self._for_each(list(remaining), partial(self._evict, dryRun="All"))
        if not failure:
            failure = await self._take_victims(decision, remaining, EvictionReason.MOVED)
        if failure:
            pod, error = failure
            log.warning("A move is called off", gang=gang.key, pod=pod.key, error=error)
            self._announce(pod, "MoveRefused", f"A move is called off: {error}")
        if remaining:
            call_off(self._context.scheduler.cache, gang, remaining)
        self._context.wake()

    async def revoke(self, decision: Revoked) -> None:
        """What is refused is tried again in the next round."""
        gang, remaining = decision.gang, dict(decision.victims)
        guarded = [pod for pod in remaining if pod not in decision.forced]
        failure = await self._for_each(guarded, partial(self._evict, dryRun="All"))
        if not failure:
            failure = await self._take_victims(decision, remaining, EvictionReason.PREEMPTED)
        if failure:
            pod, error = failure
            log.warning("Cannot clear a revocable zone", gang=gang.key, pod=pod.key, error=error)
        self._context.scheduler.unplace(gang, remaining)
        self._context.wake()

    async def _take_victims(
        self, decision: Evicted, remaining: dict[Pod, str], reason: EvictionReason
    ) -> _Failure | None:
        """Each victim that goes is taken out of `remaining`."""
        nodes = {pod: node for pod, node, *_ in decision.placements}
        begun: set[Gang | None] = set()
        marks: dict[Pod, Eviction] = {}
        in_doubt: set[Pod] = set()
        now = time.time()
        # A Job that misses its pod's end finds the reason on the PodGroup.
        firsts = {pod.gang: pod for pod in remaining if _is_marked(pod)}.values()

        async def mark(pod: Pod, at: float = now) -> None:
            marks[pod] = Eviction(at, reason, decision.victims[pod][:_LONGEST_MESSAGE])
            # An admission policy that refuses every change to a pod must not shield it.
            with suppress(ForbiddenError):
                await self._annotate(pod, keys.EVICTED, marks[pod].encode())

        async def take(pod: Pod) -> None:
            # The gang may have been deleted, or have found other room. Half a victim is no use.
            if nodes and not decision.gang.nominated and pod.gang not in begun:
                return
            begun.add(pod.gang)
            if pod in marks and time.time() > marks[pod].at + MARK_AGAIN_SECONDS:
                await mark(pod, time.time())
            try:
                await (self._force(pod) if pod in decision.forced else self._evict(pod))
            except UnavailableError:
                in_doubt.add(pod)
                raise
            self._announce(pod, _EVENT_REASONS[reason], remaining.pop(pod))
            if pod.gang:
                self._context.record("Evicted", pod.gang, pod=pod.key, reason=decision.victims[pod])

        # The nominations come first: they tell the next scheduler whose the freed room is.
        # All are marked before any goes, since the others of its gang may fail without it.
        failure = (
            await self._for_each(nodes, lambda pod: self._nominate(pod, nodes[pod]))
            or await self._for_each(filter(_is_marked, list(remaining)), mark)
            or await self._for_each(firsts, lambda pod: self._mark_group(pod, marks[pod]))
            or await self._for_each(list(remaining), take)
        )
        # An eviction without an answer may yet take effect, so its marks are left to expire.
        hit = {pod.gang for pod in decision.victims if pod not in remaining or pod in in_doubt}
        spared = [pod for pod in marks if pod in remaining and pod not in in_doubt]
        await self._for_each(
            spared, lambda pod: self._annotate(pod, keys.EVICTED, None), stop=False
        )
        whole = [pod for pod in firsts if pod in marks and pod.gang not in hit]
        await self._for_each(whole, lambda pod: self._mark_group(pod, None), stop=False)
        return failure

    def report_dry_run(self, move: Moved) -> None:
        for pod, message in move.victims.items():
            log.info("Dry run of rescheduling", pod=pod.key, finding=message)
            self._context.record("WouldMove", pod.gang or move.gang, pod=pod.key, reason=message)
            self._announce(pod, "WouldMove", message, warning=False)

    async def release(self, decision: Released) -> None:
        remaining = set(decision.pods)

        async def release_one(pod: Pod) -> None:
            await self._annotate(pod, keys.RELEASED, "true")
            await self._client.delete(kinds.POD, pod.key, uid=pod.view.metadata.uid)
            remaining.discard(pod)
            self._announce(pod, "Released", f"Released, so as not to hold its node: {decision.why}")

        while failure := await self._for_each(list(remaining), release_one, stop=False):
            log.warning("Cannot release a pod; will retry", pod=failure[0].key, error=failure[1])
            await asyncio.sleep(_RETRY_SECONDS)

    async def stop(self, decision: Stopped) -> None:
        """No disruption budget can keep these pods, and it tries until they are all deleted."""
        gang, remaining, why = decision.gang, dict.fromkeys(decision.pods), decision.why
        is_expired = isinstance(decision, Expired)
        reason = EvictionReason.TIME_LIMIT if is_expired else EvictionReason.NODE_RESERVATION
        eviction = Eviction(0, reason, why)

        async def mark(pod: Pod) -> None:
            with suppress(ForbiddenError):
                await self._annotate(pod, keys.EVICTED, eviction.encode())

        async def delete(pod: Pod) -> None:
            uid, grace = pod.view.metadata.uid, int(decision.grace_seconds[pod])
            # One that has just finished keeps its result and its logs.
            if pod.node:
                await self._client.delete(kinds.POD, pod.key, uid=uid, gracePeriodSeconds=grace)
                self._announce(pod, reason, why)
            del remaining[pod]

        while remaining and await self._deadlines.wait_for(decision):
            eviction = Eviction(time.time(), reason, why[:_LONGEST_MESSAGE])
            self._context.record(reason.value, gang, pods=[p.key for p in remaining], reason=why)
            # A pod that was leaving anyway may be of an attempt that is over.
            running = [p for p in remaining if p.state is PodState.PLACED and _is_marked(p)]
            failure = (
                await self._for_each(running, mark)
                or await self._for_each(
                    list(filter(_is_of_this_attempt, running))[:1],
                    lambda pod: self._mark_group(pod, eviction),  # noqa: B023
                )
                or await self._for_each(list(remaining), delete, stop=False)
            )
            if failure:
                log.warning("Cannot stop a pod; will retry", pod=failure[0].key, error=failure[1])
                await asyncio.sleep(_RETRY_SECONDS)

    async def _for_each(
        self, pods: Iterable[Pod], act: _Action, *, stop: bool = True
    ) -> _Failure | None:
        """Returns the first failure. With `stop`, nothing is begun after it."""
        remaining = iter(pods)
        failures: list[_Failure] = []

        async def work() -> None:
            for pod in remaining:
                await self._context.while_leading()
                if failures and stop:
                    return
                try:
                    await act(pod)
                    self._traffic.note(1)
                except ApiError as error:
                    failures.append((pod, error))

        await asyncio.gather(*(work() for _ in range(_IN_FLIGHT)))
        return failures[0] if failures else None

    async def _nominate(self, pod: Pod, node: Node) -> None:
        """It fails if the pod is gone, and then nobody is evicted for it."""
        patch = {
            "metadata": {"uid": pod.view.metadata.uid},
            "status": {"nominatedNodeName": node.name},
        }
        await self._client.patch(kinds.POD, pod.key, patch, subresource="status")

    async def _annotate(self, pod: Pod, key: str, value: str | None) -> None:
        metadata = {"uid": pod.view.metadata.uid, "annotations": {key: value}}
        with suppress(NotFoundError, ConflictError, InvalidError):
            await self._client.patch(kinds.POD, pod.key, {"metadata": metadata})

    async def _mark_group(self, pod: Pod, mark: Eviction | None) -> None:
        if pod.gang and (group := pod.gang.group):
            annotations = {keys.EVICTED: mark.encode() if mark else None}
            metadata = {"uid": group.metadata.uid, "annotations": annotations}
            with suppress(ApiError):
                await self._client.patch(kinds.POD_GROUP, group.key, {"metadata": metadata})

    async def _force(self, pod: Pod) -> None:
        """An eviction is tried first, since it gives the pod the condition DisruptionTarget."""
        grace = min(pod.view.spec.termination_grace_period_seconds, LONGEST_GRACE_SECONDS)
        try:
            await self._evict(pod, {"gracePeriodSeconds": grace})
        except ApiError:
            uid = pod.view.metadata.uid
            await self._client.delete(kinds.POD, pod.key, uid=uid, gracePeriodSeconds=grace)

    async def _evict(self, pod: Pod, options: Object | None = None, **query: str) -> None:
        metadata = pod.view.metadata
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata.name, "namespace": metadata.namespace},
            "deleteOptions": {"preconditions": {"uid": metadata.uid}, **(options or {})},
        }
        try:
            path = path_of(kinds.POD, pod.key, "eviction")
            await self._client.send("POST", path, body, query=query, attempts=1)
        except (NotFoundError, ConflictError, UnavailableError):
            if not await self._is_known_to_leave(pod):
                raise

    async def _is_known_to_leave(self, pod: Pod) -> bool:
        """It may have gone despite an error, or a namesake may have taken its place."""
        try:
            live = (await self._client.get(kinds.POD, pod.key) or {}).get("metadata", {})
        except ApiError:
            return False
        return live.get("uid") != pod.view.metadata.uid or "deletionTimestamp" in live

    def _announce(self, pod: Pod, reason: str, message: str, *, warning: bool = True) -> None:
        self._context.events.record(
            kinds.POD,
            pod.key,
            pod.view.metadata.uid,
            reason=reason,
            message=message,
            warning=warning,
        )


def _is_of_this_attempt(pod: Pod) -> bool:
    group = pod.gang and pod.gang.group
    version = group and group.metadata.annotations.get(keys.JOB_VERSION)
    return version == pod.view.metadata.annotations.get(keys.JOB_VERSION)


def _is_marked(pod: Pod) -> bool:
    """Only the Job controller reads the marks, and the adapter that reports to Kubernetes."""
    if pod.view.spec.scheduling_group:
        return True
    owner = pod.view.metadata.controller
    return owner is not None and owner.api_version == kinds.JOB.api_version
