"""Gauges of the gangs, from one walk that never looks at all of a gang's pods."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from maar.api.kinds import split_key
from maar.api.quantity import Amounts, add_to
from maar.kube.metrics import Family, Page, moment_of
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.queues import Queue
from maar.scheduler.plugins.drf import dominant_share

MOST_GANGS_WITH_SERIES = 500
"""Of those that wait, and as many again of the others."""

_WAITING = Family(
    "maar_waiting_gangs", "Gangs that wait to reach their minimum.", ("queue_name", "reason")
)
_WAITING_PODS = Family("maar_waiting_pods", "Pods that wait for a node.", ("queue_name",))
_LONGEST_WAIT = Family(
    "maar_longest_wait_seconds", "The longest wait of a gang that still waits.", ("queue_name",)
)
_OMITTED = Family("maar_gangs_without_series", "Gangs past the limit on series for each gang.")
_UNSCHEDULED = Family("volcano_unschedule_job_count", "Waiting gangs that have pods.")
_MISSING = Family(
    "volcano_unschedule_task_count", "The pods that a gang lacks for its minimum.", ("job_id",)
)
_SHARE = Family(
    "volcano_job_share", "A gang's dominant share of the cluster.", ("job_ns", "job_id")
)
_CREATED, _LAST_PLACED, _DURATION = (
    Family(f"volcano_e2e_job_scheduling_{name}", meaning, ("job_name", "queue", "job_namespace"))
    for name, meaning in {
        "start_time": "When a PodGroup was created, in Unix seconds.",
        "last_time": "When its last pod was placed, in Unix seconds.",
        "duration": "From its creation to the placement of its last pod, in milliseconds.",
    }.items()
)


@dataclass(slots=True)
class _Backlog:
    reasons: Counter[Reason] = field(default_factory=Counter)
    pods: int = 0
    since: float = math.inf


class _LowestRanked:
    """Keeps the gangs of the lowest ranks, without ever sorting many."""

    def __init__(self) -> None:
        self._ranked: list[tuple[Any, Gang]] = []
        self._last: Any = (math.inf,)

    def offer(self, gang: Gang, rank: tuple[Any, ...]) -> None:
        if rank < self._last:
            self._ranked.append((rank, gang))
            if len(self._ranked) == 2 * MOST_GANGS_WITH_SERIES:
                self._trim()
                self._last = self._ranked[-1][0]

    def gangs(self) -> list[Gang]:
        self._trim()
        return [gang for _, gang in self._ranked]

    def _trim(self) -> None:
        self._ranked.sort(key=lambda each: each[0])
        del self._ranked[MOST_GANGS_WITH_SERIES:]


async def collect_gangs(page: Page, cache: Cache, now: float) -> dict[Queue, Amounts]:
    """Returns what the waiting pods of each queue ask for."""
    backlogs: defaultdict[str, _Backlog] = defaultdict(_Backlog)
    asked: defaultdict[Queue, Amounts] = defaultdict(dict)
    waiting, others = _LowestRanked(), _LowestRanked()
    unscheduled = grouped = 0
    async for gangs in page.batches(cache.gangs.values()):
        for gang in gangs:
            backlog = backlogs[_name_of(gang.queue, cache)]
            if gang.waiting:
                backlog.pods += len(gang.waiting)
                add_to(asked[gang.charged], gang.asked)
            if reason := _reason(gang):
                backlog.reasons[reason] += 1
                backlog.since = min(backlog.since, _waiting_since(gang, now))
                unscheduled += bool(gang.pods)
            if gang.group:
                grouped += 1
                rank = not (reason or gang.placed), gang.created, gang.key
                (waiting if reason else others).offer(gang, rank)
    page.add(_UNSCHEDULED, unscheduled)
    await _collect_backlogs(page, cache, backlogs, now)
    chosen = waiting.gangs() + others.gangs()
    page.add(_OMITTED, grouped - len(chosen))
    await _collect_each(page, cache, chosen)
    return asked


def _name_of(queue: Queue, cache: Cache) -> str:
    """Users can make up any number of queues that do not exist, so those share one series."""
    return queue.name if queue.resource and queue is not cache.queues.root else ""


def _reason(gang: Gang) -> Reason | None:
    if gang.bind_diagnosis:
        return gang.bind_diagnosis.reason
    if not (gang.diagnosis or gang.waiting) or (gang.has_run and not gang.missing):
        return None
    if gang.diagnosis and gang.diagnosis.reason is Reason.NODES and _is_provisioning(gang):
        return Reason.PROVISIONING
    return gang.diagnosis.reason if gang.diagnosis else Reason.TURN


def _is_provisioning(gang: Gang) -> bool:
    """The core knows of no ProvisioningRequest, but the pods have been told."""
    pod = next(iter(gang.waiting.values()), None)
    said = pod.view.status.condition("PodScheduled") if pod else None
    return said is not None and said.reason == Reason.PROVISIONING


def _waiting_since(gang: Gang, now: float) -> float:
    """A gang that has run before waits only since its new pods came."""
    if gang.group and not gang.has_run:
        return gang.created
    pod = next(iter((gang.waiting or gang.placed).values()), None)
    return moment_of(pod.view.metadata.creation_timestamp) if pod else now


async def _collect_backlogs(
    page: Page, cache: Cache, backlogs: defaultdict[str, _Backlog], now: float
) -> None:
    names = dict.fromkeys(_name_of(queue, cache) for queue in cache.queues.by_name.values())
    async for batch in page.batches(names):
        for name in batch:
            backlog = backlogs[name]
            for reason in Reason:
                page.add(_WAITING, backlog.reasons[reason], name, reason.value)
            page.add(_WAITING_PODS, backlog.pods, name)
            page.add(_LONGEST_WAIT, max(now - backlog.since, 0), name)


async def _collect_each(page: Page, cache: Cache, chosen: list[Gang]) -> None:
    # Volcano's label has no namespace, and two series must not have the same labels.
    missing: Counter[str] = Counter()
    async for gangs in page.batches(chosen):
        for gang in gangs:
            namespace, name = split_key(gang.key)
            missing[name] += gang.missing if _reason(gang) else 0
            page.add(_SHARE, dominant_share(cache.nodes, gang.allocated), namespace, name)
            labels = name, gang.queue.name, namespace
            page.add(_CREATED, gang.created, *labels)
            if gang.started_at:
                page.add(_LAST_PLACED, int(gang.started_at), *labels)
                page.add(_DURATION, max(gang.started_at - gang.created, 0) * 1000, *labels)
    for name, count in missing.items():
        page.add(_MISSING, count, name)
