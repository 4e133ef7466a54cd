"""What the next leader, or `maar explain`, must know of a gang beyond its objects.

It is an annotation of the PodGroup, and is written with the status.
"""

import math
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec.structs import replace

from maar.api import keys
from maar.api.podgroup import SCHEDULED, UNSCHEDULABLE, GroupPhase, PodGroupStatus
from maar.api.quantity import Amounts
from maar.api.times import parse_time
from maar.api.views import Meta, PodSpec, PodView
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.counters import LARGEST_COUNT, Hold, amounts_held
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.shapes import LARGEST_AMOUNT
from maar.scheduler.cache.states import (
    Attempt,
    Backoff,
    Binding,
    Blocked,
    Claim,
    Degraded,
    Diagnosed,
    Expected,
    Finished,
    Inqueue,
    Pending,
    Running,
    Stored,
)

# An object's annotations may take 256 KiB. The gang's next cycle plans the rest again.
_MOST_ASSIGNMENTS = 1000
_MOST_COUNTERS = 1000
_FOR_WAITING_PODS = (Purpose.BLOCKED_GANG, Purpose.EVICTION)


class StoredAssignment(Stored, frozen=True, array_like=True):
    pod: str
    node: str
    task: str = ""
    resources: dict[str, Annotated[int, msgspec.Meta(ge=1, le=LARGEST_AMOUNT)]] | None = None
    """These two only for a pod that has devices, or that does not wait: its replacement comes."""
    devices: dict[str, Annotated[int, msgspec.Meta(ge=0, le=LARGEST_COUNT)]] | None = None


class StoredReservation(Stored, frozen=True):
    purpose: Purpose
    assignments: list[StoredAssignment]
    quota: Amounts
    scope: str = ""
    expires_at: float | None = None
    needed_at: float | None = None
    shortage: float | None = None


class Checkpoint(Stored, frozen=True):
    uid: str
    """Of the PodGroup, so that a copy of it starts afresh."""
    state: Pending | Inqueue | Running | Degraded | Finished
    nominated: bool = False
    started_at: float = 0
    blocked: Blocked | None = None
    backoff: Backoff | None = None
    diagnosed: Diagnosed | None = None
    reservation: StoredReservation | None = None
    broken_by: float = 0
    """When the oldest of the pods that keep it broken was made, or got stuck."""
    claim: Claim | None = None
    """None when its pods have taken all of minResources."""
    expected: Expected | None = None
    attempt: Attempt | None = None
    """Only under a budget or a minimum run time."""


def text_of(cache: Cache, gang: Gang) -> str | None:
    """None when the PodGroup's status says it all."""
    state, reservation = gang.progress, cache.reservations.by_gang.get(gang)
    if gang.group is None or isinstance(state, Finished):
        return None
    stored = Checkpoint(
        gang.group.metadata.uid,
        # The pods will tell how far the binds got.
        Running(state.minimum) if isinstance(state, Binding) else state,
        gang.nominated,
        gang.started_at,
        gang.blocked,
        gang.backoff,
        gang.diagnosed,
        _stored(reservation) if reservation else None,
        _oldest_cause(gang) if gang.is_broken else 0,
        gang.claim if gang.admitted and gang.to_come else None,
        gang.expected,
        gang.attempt if _needs_attempt(gang) else None,
    )
    return msgspec.json.encode(stored).decode()


def read(gang: Gang) -> Checkpoint:
    """The annotation may be a moment behind the pods, or missing, or somebody else's."""
    assert gang.group
    metadata, stored = gang.group.metadata, None
    with suppress(KeyError, msgspec.DecodeError):
        stored = msgspec.json.decode(metadata.annotations[keys.SCHEDULING_STATE], type=Checkpoint)
    if stored is None or stored.uid != metadata.uid:
        stored = _by_conditions(gang, gang.group.status)
    if isinstance(state := stored.state, Degraded) and state.since:
        # It may have been repaired since, and have broken again.
        cause = _oldest_cause(gang)
        since = max(state.since, gang.started_at, cause if cause > stored.broken_by else 0)
        stored = replace(stored, state=replace(state, since=since))
    # Pods are nominated before anybody is evicted for them.
    nominated = any(pod.view.status.nominated_node_name for pod in gang.waiting.values())
    if not gang.missing:
        return replace(stored, nominated=stored.nominated and bool(gang.waiting))
    return replace(stored, nominated=stored.nominated or nominated)


def state_by_status(
    gang: Gang, status: PodGroupStatus, *, pods_due: float
) -> Inqueue | Running | Finished:
    """For an admitted PodGroup that has no checkpoint: Volcano's, say."""
    if status.phase is GroupPhase.COMPLETED:
        return Finished()
    if status.phase is GroupPhase.RUNNING:
        return Running(
            min(status.running + status.succeeded or gang.spec.minimum, gang.spec.minimum)
        )
    # A group that lost all its pods is Inqueue again, but keeps this condition.
    was_scheduled = any(each.type == SCHEDULED for each in status.conditions)
    return (
        Inqueue(has_run=True)
        if was_scheduled or status.phase is GroupPhase.UNKNOWN
        else Inqueue(pods_due)
    )


def reservation_of(cache: Cache, gang: Gang, stored: StoredReservation) -> Reservation:
    assignments = []
    for each in stored.assignments:
        view = PodView(Meta(name=each.pod, namespace=gang.namespace), PodSpec())
        key, node = view.metadata.key, cache.nodes.by_name.get(each.node)
        if not (node and node.view):
            continue
        if each.resources:
            devices = (cache.nodes.counters.allocation(key, each.devices),) if each.devices else ()
            pod = gang.waiting.get(key) if stored.purpose in _FOR_WAITING_PODS else None
            pod = pod or Pod(key, view, cache.shapes.of(view), gang, each.task)
            assignments.append(Assignment(pod, node, each.resources, devices))
        elif key in gang.waiting:
            assignments.append(Assignment.of(gang.waiting[key], node))
    numbers = stored.expires_at, stored.needed_at, stored.shortage
    expires_at, needed_at, shortage = (math.inf if n is None else n for n in numbers)
    return Reservation(
        gang,
        stored.purpose,
        assignments,
        stored.quota,
        expires_at,
        needed_at,
        shortage,
        cache.queues.get(stored.scope),
        awaited=list(cache.leaving.values()) if stored.purpose is Purpose.MOVE else [],
    )


def _needs_attempt(gang: Gang) -> bool:
    annotations = (each.metadata.annotations for each in gang.queue.resources)
    return any(keys.BUDGET in each or keys.MIN_RUN_TIME in each for each in annotations)


def _oldest_cause(gang: Gang) -> float:
    causes = [each.since for each in gang.stuck.values()]
    return min(causes + [pod.created for pod in gang.waiting.values()], default=0)


def _stored(reservation: Reservation) -> StoredReservation:
    assignments, seen, counters = [], set[Hold](), 0
    for each in reservation.assignments[:_MOST_ASSIGNMENTS]:
        pod, names = each.pod, (each.pod.view.metadata.name, each.node.name)
        devices = amounts_held(hold for hold in each.holds if hold not in seen)
        seen.update(each.holds)
        counters += len(devices) + len(each.without_devices) if each.devices else 0
        if counters > _MOST_COUNTERS:
            break
        if reservation.gang.waiting.get(pod.key) is pod and not each.devices:
            assignments.append(StoredAssignment(*names))
        else:
            assignments.append(
                StoredAssignment(*names, pod.task, each.without_devices, devices or None)
            )
    numbers = reservation.expires_at, reservation.needed_at, reservation.shortage
    return StoredReservation(
        reservation.purpose,
        assignments,
        dict(sorted(reservation.quota.items())),
        reservation.scope.name if reservation.scope else "",
        *(None if n == math.inf else n for n in numbers),
    )


def _by_conditions(gang: Gang, status: PodGroupStatus) -> Checkpoint:
    said = status.true_condition(UNSCHEDULABLE)
    if not (said and said.last_transition_time and gang.missing):
        return Checkpoint("", Pending())
    since = parse_time(said.last_transition_time)
    told = (pod.view.status.condition("PodScheduled") for pod in gang.waiting.values())
    reasons = (Reason(each.reason) for each in told if each and each.reason in list(Reason))
    reason = next(reasons, Reason.NODES if gang.has_members else Reason.MEMBERS)
    return Checkpoint("", Pending(), blocked=Blocked(since), diagnosed=Diagnosed(reason, since))
