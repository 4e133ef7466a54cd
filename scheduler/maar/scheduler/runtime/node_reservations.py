"""Writes the status of each NodeReservation."""

import asyncio
import math
import time

from maar.api import kinds
from maar.api.node_reservation import NodeReservationStatus, RunningGang
from maar.api.times import format_time
from maar.kube.errors import ApiError, NotFoundError
from maar.kube.logs import Logger
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.node_reservations import Window, known_end
from maar.scheduler.runtime.context import Context

log = Logger(__name__)

_MOST_LISTED = 100
_MOST_QUEUES_NAMED = 5
_PAUSE_SECONDS = 1
# It looks at every pod on the nodes, and must take a small part of the scheduler's time.
_PAUSE_FACTOR = 100
_NODES_OWN = (kinds.DAEMON_SET.name, kinds.NODE.name)


def status_of(cache: Cache, window: Window, now: float) -> NodeReservationStatus:
    phase, count = window.phase(now), int(cache.node_reservations.nodes_of(window).sum())
    if phase == "Ended":
        return NodeReservationStatus(phase=phase, node_count=count)
    ends: dict[Gang, list[float]] = {}
    others = 0
    for pod in cache.node_reservations.pods_on(window):
        if pod.gang is None:
            owner = pod.view.metadata.controller
            others += not (owner and owner.kind in _NODES_OWN)
        elif not window.admits(pod.gang.queue):
            end = known_end(pod, now)
            if end > window.start or phase == "Active":
                ends.setdefault(pod.gang, []).append(end)
    last_first = sorted(ends, key=lambda gang: (-max(ends[gang]), gang.key))
    return NodeReservationStatus(
        phase=phase,
        node_count=count,
        still_running_count=len(ends),
        still_running=[_entry(gang, ends[gang]) for gang in last_first[:_MOST_LISTED]],
        other_pods=others,
        message=_doubts(cache, window, count),
    )


def _entry(gang: Gang, ends: list[float]) -> RunningGang:
    owners = gang.group.metadata.owner_references if gang.group else []
    is_job = bool(owners) and owners[0].api_version == kinds.JOB.api_version
    return RunningGang(
        kind=(kinds.JOB if is_job else kinds.POD_GROUP).name,
        namespace=gang.namespace,
        name=kinds.split_key(gang.job if is_job else gang.key)[1],
        queue=gang.queue.name,
        pods=len(ends),
        end=format_time(max(ends)) if max(ends) < math.inf else None,
    )


def _doubts(cache: Cache, window: Window, count: int) -> str:
    queues = cache.queues.by_name
    doubts = [] if count else ["spec.nodeSelector selects no node"]
    missing = sorted(
        name for name in window.queues if not (name in queues and queues[name].resource)
    )
    doubts += [f'queue "{name}" does not exist' for name in missing[:_MOST_QUEUES_NAMED]]
    return "; ".join(doubts)


async def report_node_reservations(context: Context) -> None:
    cache = context.scheduler.cache
    while True:
        spent = 0.0
        for name in list(cache.node_reservations.by_name):
            await context.while_leading()
            body = cache.objects[kinds.NODE_RESERVATION].get(name)
            if not (body and (window := cache.node_reservations.by_name.get(name))):
                continue
            began = time.monotonic()
            status = status_of(cache, window, time.time())
            spent += time.monotonic() - began
            status.observed_generation = body["metadata"].get("generation", 0)
            wanted, stored = status.model_dump(exclude_none=True), body.get("status", {})
            if all(stored.get(field) == value for field, value in wanted.items()):
                continue
            patch = {"metadata": {"uid": body["metadata"]["uid"]}, "status": wanted}
            try:
                await context.client.patch(
                    kinds.NODE_RESERVATION, name, patch, subresource="status"
                )
            except NotFoundError:
                pass
            except ApiError as error:
                log.warning("Cannot write a NodeReservation's status", name=name, error=error)
        await asyncio.sleep(max(_PAUSE_SECONDS, _PAUSE_FACTOR * spent))
