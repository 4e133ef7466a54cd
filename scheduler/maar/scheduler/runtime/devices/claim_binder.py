"""Writes the devices that the scheduler chose into the pods' claims, before the pods are bound."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from maar.api.kinds import key_of
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.devices.claims import bodies
from maar.scheduler.devices.claims.allocation import ClaimAllocation
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.claims.objects import FINALIZER, Claim
from maar.scheduler.runtime.binding.backlog import Backlog
from maar.scheduler.runtime.binding.waiting_pods import WaitingPods
from maar.scheduler.runtime.context import Context
from maar.scheduler.runtime.devices.claim_releaser import ClaimReleaser
from maar.scheduler.runtime.devices.claim_writer import (
    IN_FLIGHT,
    MOST_UPDATES,
    ClaimWriter,
    OnTrouble,
    WriteError,
)
from maar.scheduler.runtime.devices.conditions import unready

# Waiting pods look at the caches, never at the API server.
_FIRST_PAUSE_SECONDS = 0.005
_LONGEST_PAUSE_SECONDS = 0.5
_WATCH_SECONDS = 60
_TAKEN = "another scheduler gave out one of its devices at the same time"


@dataclass(slots=True, eq=False)
class _Plan:
    """What one claim is to have."""

    allocation: ClaimAllocation
    key: str
    uid: str
    """For extended resources, these two are set once the claim is made."""
    pods: list[Pod] = field(default_factory=list)


def has_claims(placements: list[Assignment]) -> bool:
    return any(isinstance(each, ClaimAllocation) for p in placements for each in p.devices)


class ClaimBinder:
    """It undoes nothing: `ClaimReleaser` does, as it must after a crash too."""

    def __init__(self, context: Context, tasks: asyncio.TaskGroup, backlog: Backlog) -> None:
        self._context = context
        self._cache = context.scheduler.cache
        self._backlog = backlog
        self._claims = self._cache.tracker(Claims)
        self._known = self._claims.known.claims
        self._writer = ClaimWriter(context)
        self._queued: dict[str, dict[_Plan, None]] = {}
        """By claim. Whoever has its lock writes the consumers of them all."""
        tasks.create_task(ClaimReleaser(context, self._writer).run())

    async def bind(self, waiting: WaitingPods, show: Callable[[str], None]) -> str:
        """Returns why it failed. It also ends, with no reason, when the placement is outdated."""
        plans = _plans_of(waiting.placements)
        if not (plans and waiting.is_placed):
            return ""
        if self._is_overbooked(plans):
            return _TAKEN
        if failure := await self._write_all(plans, partial(self._backlog.drop, waiting)):
            return failure if waiting.is_placed else ""
        return await self._await_devices(waiting, plans, show)

    async def _write_all(self, plans: list[_Plan], on_trouble: OnTrouble) -> str:
        failures: list[str] = []

        async def work(remaining: Iterator[_Plan]) -> None:
            for plan in remaining:
                if failures or any(pod.state is not PodState.PLACED for pod in plan.pods):
                    return
                write = self._write_extended if plan.allocation.is_extended else self._write
                try:
                    await write(plan, on_trouble)
                except WriteError as error:
                    failures.append(str(error))

        remaining = iter(plans)
        await asyncio.gather(*(work(remaining) for _ in range(min(len(plans), IN_FLIGHT))))
        return failures[0] if failures else ""

    async def _write(self, plan: _Plan, on_trouble: OnTrouble) -> None:
        queued = self._queued.setdefault(plan.key, {})
        queued[plan] = None
        try:
            async with self._writer.lock(plan.key):
                for _ in range(MOST_UPDATES):
                    if _is_written(claim := self._claim_of(plan), plan):
                        return
                    await self._advance(claim, plan, on_trouble)
                raise WriteError(f"something keeps changing {claim}")
        finally:
            del queued[plan]
            if not queued:
                del self._queued[plan.key]

    async def _advance(self, claim: Claim, plan: _Plan, on_trouble: OnTrouble) -> None:
        # The claim controller frees only a claim that has the finalizer, so that comes first.
        if claim.results is None and FINALIZER not in claim.body["metadata"].get("finalizers", ()):
            await self._writer.update(claim, bodies.protected(claim.body), on_trouble)
            return
        same = plan.uid, plan.allocation.results
        alike = (p for p in self._queued[plan.key] if (p.uid, p.allocation.results) == same)
        views = [pod.view for each in alike for pod in each.pods]
        body = bodies.reserved(
            self._claims.catalog, claim.body, plan.allocation, views, time.time()
        )
        await self._writer.update(claim, body, on_trouble, subresource="status")

    async def _write_extended(self, plan: _Plan, on_trouble: OnTrouble) -> None:
        (pod,) = plan.pods
        for leftover in self._claims.made_for(pod):
            async with self._writer.lock(leftover.key):
                await self._writer.delete(leftover, on_trouble)
        body = bodies.extended_claim(pod.view, plan.allocation)
        # With a name, a request that got no answer can be repeated.
        name = body["metadata"]["name"] = body["metadata"]["generateName"] + secrets.token_hex(4)
        await self._writer.create(body, on_trouble)
        plan.key, pause = key_of(body), _FIRST_PAUSE_SECONDS
        limit = time.monotonic() + _WATCH_SECONDS
        while plan.key not in self._known:
            if pod.state is not PodState.PLACED or time.monotonic() > limit:
                raise WriteError(f'ResourceClaim "{name}" was deleted')
            pause = await _pause(pause, on_trouble)
        plan.uid = self._known[plan.key].uid
        await self._write(plan, on_trouble)
        await self._writer.tell_pod(pod, bodies.extended_status(name, plan.allocation), on_trouble)

    async def _await_devices(
        self, waiting: WaitingPods, plans: list[_Plan], show: Callable[[str], None]
    ) -> str:
        began, pause = time.time(), _FIRST_PAUSE_SECONDS
        on_trouble = partial(self._backlog.drop, waiting)
        # Once the watch has shown these writes, it has shown every earlier one of a rival's.
        unseen = [plan.key for plan in plans]
        while unseen and waiting.is_placed:
            if unseen := [key for key in unseen if self._claims.is_ahead_of_watch(key)]:
                pause = await _pause(pause, on_trouble)
        while waiting.is_placed:
            try:
                claims = [self._claim_of(plan) for plan in plans]
            except WriteError as error:
                return str(error)
            for claim, plan in zip(claims, plans, strict=True):
                if not _is_written(claim, plan):
                    return f"{claim} was deallocated meanwhile"
            if self._is_overbooked(plans):
                return _TAKEN
            now = time.time()
            found = [why for each in claims if (why := unready(each, now=now, waiting_since=began))]
            if not found:
                break
            if failure := next((each.message for each in found if each.is_final), ""):
                return failure
            on_trouble()
            show(found[0].message)
            pause = await _pause(pause, on_trouble)
        return ""

    def _claim_of(self, plan: _Plan) -> Claim:
        """Raises WriteError if the plan can no longer be carried out."""
        claim = self._known.get(plan.key)
        if claim is None or claim.uid != plan.uid or claim.is_deleting:
            raise WriteError(f'ResourceClaim "{plan.key.partition("/")[2]}" was deleted')
        if claim.results not in (None, plan.allocation.results):
            raise WriteError(f"{claim} was given other devices meanwhile")
        return claim

    def _is_overbooked(self, plans: list[_Plan]) -> bool:
        """Of two holders, the one that is not bound yet yields."""
        self._cache.settle_devices()
        users = self._claims.known.users
        return any(
            self._cache.nodes.inventory.is_overbooked(plan.allocation)
            and not any(pod.is_bound for pod in users.get(plan.key, ()))
            for plan in plans
        )


def _plans_of(placements: list[Assignment]) -> list[_Plan]:
    plans: dict[str, _Plan] = {}
    for pod, _, _, devices in placements:
        for each in devices:
            if isinstance(each, ClaimAllocation):
                plan = plans.setdefault(each.holder, _Plan(each, each.holder, each.claim_uid))
                plan.pods.append(pod)
    return list(plans.values())


def _is_written(claim: Claim, plan: _Plan) -> bool:
    listed = {each.uid for each in claim.consumers}
    return claim.results is not None and all(p.view.metadata.uid in listed for p in plan.pods)


async def _pause(seconds: float, on_trouble: OnTrouble) -> float:
    """Returns the next pause."""
    if seconds >= _LONGEST_PAUSE_SECONDS:
        on_trouble()
    await asyncio.sleep(seconds)
    return min(seconds * 1.5, _LONGEST_PAUSE_SECONDS)
