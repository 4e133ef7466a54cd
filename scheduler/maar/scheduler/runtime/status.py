"""What the status of a PodGroup, of a waiting pod and of a Queue should say."""

import math
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from maar.api import keys
from maar.api.kinds import Object
from maar.api.podgroup import (
    DEGRADED,
    SCHEDULED,
    STUCK,
    UNSCHEDULABLE,
    GroupCondition,
    GroupPhase,
    PodGroupStatus,
)
from maar.api.quantity import amounts_of, format_amounts
from maar.api.times import format_time, parse_time
from maar.scheduler.actions.starts.model import waits_for_room
from maar.scheduler.actions.starts.predictor import PredictedStart
from maar.scheduler.cache import checkpoint
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.diagnosis import Diagnosis
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.queues import Queue
from maar.scheduler.cache.states import Degraded, Finished, Running
from maar.scheduler.runtime.spans import span_annotations

# Volcano's words, which clients and dashboards match.
_UNSCHEDULABLE = (UNSCHEDULABLE, "NotEnoughResources")
_SCHEDULED = (SCHEDULED, "tasks in gang are ready to be scheduled")
# A predicted start is written again when it is off by a minute, and by this part of the wait.
_DRIFT, _LEAST_DRIFT_SECONDS = 0.2, 60
_PREDICTION = ". Its predicted start is "


def group_update(
    cache: Cache,
    gang: Gang,
    diagnosis: Diagnosis | None,
    now: float,
    *,
    has_new_amounts: bool,
    starts: Mapping[Gang, PredictedStart | None] = {},
) -> tuple[PodGroupStatus, dict[str, str | None]]:
    """The status, and the annotations that must change with it."""
    assert gang.group
    old, stored = gang.group.status, gang.group.metadata.annotations
    status = group_status(gang, old, diagnosis, now)
    said, says = old.true_condition(UNSCHEDULABLE), status.true_condition(UNSCHEDULABLE)
    fingerprint = diagnosis.fingerprint if diagnosis and says else None
    if said and says and stored.get(keys.DIAGNOSIS, "") == fingerprint and not has_new_amounts:
        says.message = said.message.partition(_PREDICTION)[0]
    predicted = start_annotations(gang, starts, now)
    own = cache.reservations.by_gang.get(gang)
    is_told = own and own.needed_at < math.inf
    if says and predicted[keys.PREDICTED_START_BASIS] == keys.BY_ESTIMATES and not is_told:
        says.message += f"{_PREDICTION}{predicted[keys.PREDICTED_START]}"
    wanted = {keys.DIAGNOSIS: fingerprint, keys.SCHEDULING_STATE: checkpoint.text_of(cache, gang)}
    wanted |= predicted
    # Where the gang is, is worth no write of its own.
    if status != old or any(stored.get(key) != text for key, text in wanted.items()):
        wanted |= span_annotations(cache, gang)
    return status, {key: text for key, text in wanted.items() if stored.get(key) != text}


def start_annotations(
    gang: Gang, starts: Mapping[Gang, PredictedStart | None], now: float
) -> dict[str, str | None]:
    names = keys.PREDICTED_START, keys.PREDICTED_START_BASIS
    if not (gang.group and waits_for_room(gang)):
        return dict.fromkeys(names)
    stored = {name: gang.group.metadata.annotations.get(name) for name in names}
    if not (start := starts.get(gang)):
        return dict.fromkeys(names) if gang in starts else stored
    basis = keys.BY_GUESS if start.is_guess else keys.BY_ESTIMATES
    with suppress(ValueError):
        drift = abs(parse_time(stored[keys.PREDICTED_START] or "") - start.at)
        is_near = drift <= max(_DRIFT * (start.at - now), _LEAST_DRIFT_SECONDS)
        if is_near and basis == stored[keys.PREDICTED_START_BASIS]:
            return stored
    return dict(zip(names, (format_time(start.at), basis), strict=True))


def pod_patch(pod: Pod, gang: Gang, diagnosis: Diagnosis, now: float) -> Object | None:
    """None if the pod tells this already, apart from the amounts."""
    view, said = pod.view, pod.view.status.condition("PodScheduled")
    is_same = view.metadata.annotations.get(keys.DIAGNOSIS) == diagnosis.fingerprint
    is_outdated = view.status.nominated_node_name and not gang.nominated
    if said and is_same and not is_outdated:
        return None
    condition = {"type": "PodScheduled", "status": "False", "reason": diagnosis.reason.value}
    condition["message"] = diagnosis.message
    if said is None:
        condition["lastTransitionTime"] = format_time(now)
    return {
        "metadata": {
            # The version keeps this from landing after a bind, and undoing its condition.
            "resourceVersion": view.metadata.resource_version,
            "annotations": {keys.DIAGNOSIS: diagnosis.fingerprint},
        },
        "status": {"conditions": [condition]}
        | ({"nominatedNodeName": None} if is_outdated else {}),
    }


def group_status(
    gang: Gang, old: PodGroupStatus, diagnosis: Diagnosis | None, now: float
) -> PodGroupStatus:
    present = (pod for pod in gang.pods.values() if pod.state is not PodState.GONE)
    phases = Counter(pod.view.status.phase for pod in present)
    phase = _phase(gang)
    message = None
    missing = gang.missing
    if gang.bind_diagnosis:
        missing = sum(not pod.is_bound for pod in gang.placed.values())
    stuck = gang.first_stuck()
    cause = diagnosis or (stuck if gang.is_stuck else None)
    if cause and missing and phase is not GroupPhase.COMPLETED:
        total = max(len(gang.pods), gang.spec.minimum)
        message = f"{missing}/{total} tasks in gang unschedulable: {cause.message}"
    scheduled = phase in (GroupPhase.RUNNING, GroupPhase.COMPLETED)
    conditions = {condition.type: condition for condition in old.conditions}
    _set(conditions, *_UNSCHEDULABLE, message, now)
    _set(conditions, *_SCHEDULED, "" if scheduled else None, now)
    _set(conditions, STUCK, stuck.reason if stuck else "", stuck.message if stuck else None, now)
    _set_degraded(conditions, gang, now)
    return PodGroupStatus(
        phase=phase,
        running=phases["Running"],
        succeeded=phases["Succeeded"],
        failed=phases["Failed"],
        conditions=list(conditions.values()),
    )


def allocation_patch(queue: Queue) -> Object | None:
    old = queue.resource.status.allocated if queue.resource else {}
    new = {name: amount for name, amount in queue.allocated.items() if amount}
    if queue.resource is None or amounts_of(old) == new:
        return None
    return {"status": {"allocated": dict.fromkeys(old) | format_amounts(new)}}


def _phase(gang: Gang) -> GroupPhase:
    if isinstance(gang.state, Finished):
        return GroupPhase.COMPLETED
    if gang.is_stuck:
        return GroupPhase.UNKNOWN
    if gang.missing and gang.working:
        return GroupPhase.RUNNING if isinstance(gang.progress, Running) else GroupPhase.UNKNOWN
    bound = sum(pod.is_bound and pod.state is not PodState.GONE for pod in gang.pods.values())
    bound += sum(gang.spec.succeeded.values())
    if bound >= gang.spec.minimum and not (gang.missing and gang.waiting):
        return GroupPhase.RUNNING
    return GroupPhase.INQUEUE if gang.admitted else GroupPhase.PENDING


def _set_degraded(conditions: dict[str, GroupCondition], gang: Gang, now: float) -> None:
    if not isinstance(state := gang.progress, Degraded) or state.since is None:
        _set(conditions, DEGRADED, "", None, now)
        return
    since, old = math.ceil(state.since), conditions.get(DEGRADED)
    if old and old.last_transition_time != format_time(since):
        del conditions[DEGRADED]
    message = "its working pods are released if it is still below its minimum at repair.timeout"
    _set(conditions, DEGRADED, "BelowMinimum", message, since)


def _set(
    conditions: dict[str, GroupCondition], type: str, reason: str, message: str | None, now: float
) -> None:
    """No message means that it is not so. A condition that never was so is left out."""
    old, status = conditions.get(type), "False" if message is None else "True"
    reason = "" if message is None else reason
    if old and old.status == status:
        conditions[type] = old.model_copy(update={"reason": reason, "message": message or ""})
    elif old or message is not None:
        conditions[type] = GroupCondition(
            **(old.newer_fields if old else {}),
            type=type,
            status=status,
            transitionID=format_time(now, micros=True),
            last_transition_time=format_time(now),
            reason=reason,
            message=message or "",
        )
