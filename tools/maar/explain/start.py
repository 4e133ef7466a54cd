"""When a waiting gang can be expected to start."""

import math
from dataclasses import replace

from maar.api import keys
from maar.api.times import format_duration, format_time
from maar.explain.findings import Findings
from maar.explain.report import Start
from maar.scheduler.actions.budgets import OverBudget
from maar.scheduler.actions.starts.model import waits_for_room
from maar.scheduler.actions.starts.predictor import predict_start
from maar.scheduler.autoscaling.maximum import excess_of
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement.shortfall import counted
from maar.scheduler.placement.topology import insists_until


def start_of(findings: Findings) -> Start:
    if isinstance(cause := findings.diagnosis.cause, OverBudget) and cause.until:
        when = _when(findings, findings.diagnosis.retry_at)
        return Start(f"{when} at the earliest, when the budget is renewed", cause.until)
    start, until = _forecast(findings), insists_until(findings.cache, findings.gang)
    if (later := _after_node_reservations(findings)) and start.time in ("", None, later.time):
        start = later
    if not (until and findings.diagnosis.reason is Reason.NODES):
        return start
    time = format_time(math.ceil(until))
    if start.time and start.time <= time:
        return start
    when = f"{_when(findings, math.ceil(until))}, when {keys.TOPOLOGY_WAIT} ends"
    if (obstacle := _without_wait(findings)) is None:
        return Start(f"{when}, if the room that is free now stays free", time)
    if findings.diagnosis.unresolvable and not obstacle.unresolvable:
        return Start(f"unknown, but not before {when}")
    return start


def _after_node_reservations(findings: Findings) -> Start | None:
    gang, cache = findings.gang, findings.cache
    if not (findings.windows and gang.missing and findings.diagnosis.reason is Reason.NODES):
        return None
    for window in sorted(cache.node_reservations.current, key=lambda each: each.end):
        later = cache.node_reservations.starting_at(window.end, holds_room=False)
        with later, Statement(cache) as statement:
            if findings.allocator.start(gang, statement) is None:
                when = f'{_when(findings, window.end)}, when NodeReservation "{window.name}" ends'
                return Start(
                    f"{when}, if the room that is free now stays free", format_time(window.end)
                )
    return None


def _without_wait(findings: Findings) -> Diagnosis | None:
    gang, spec = findings.gang, findings.gang.spec
    gang.spec = replace(spec, topology_wait_seconds=0)
    try:
        with Statement(findings.cache) as statement:
            return findings.allocator.start(gang, statement)
    finally:
        gang.spec = spec


def _opening(findings: Findings) -> Start | None:
    """Of the first revocable zone with which the gang has hope."""
    cache, now, zones = findings.cache, findings.cache.now, findings.framework.time_division
    if zones is None or findings.diagnosis.reason is not Reason.NODES:
        return None
    for moment, zone in sorted((s.until, name) for name, s in zones.spans.items() if not s.is_open):
        when = f'{_when(findings, moment)}, when revocable zone "{zone}" opens'
        try:
            cache.now = moment
            zones.begin_step()
            with Statement(cache) as statement:
                obstacle = findings.allocator.start(findings.gang, statement)
        finally:
            cache.now = now
            zones.begin_step()
        if obstacle is None:
            return Start(f"{when}, unless others take the room", format_time(moment))
        if not obstacle.unresolvable:
            return Start(f"unknown, but not before {when}")
    return None


def _when(findings: Findings, moment: float) -> str:
    return f"{format_time(moment)} (in {format_duration(round(moment - findings.cache.now))})"


def _forecast(findings: Findings) -> Start:
    gang, diagnosis = findings.gang, findings.diagnosis
    cache, framework, allocator = findings.cache, findings.framework, findings.allocator
    if lack := excess_of(cache, framework, gang, allocator.pod_sets(gang)).why:
        return Start(f"never, unless something changes: {lack}")
    if diagnosis.unresolvable and (opening := _opening(findings)):
        return opening
    if diagnosis.unresolvable:
        return Start("never, unless something changes: it would not start if all others ended")
    if diagnosis.reason is Reason.EVICTIONS:
        return Start("once the pods that were evicted for it have ended")
    if predicted := predict_start(cache, framework, gang):
        own = cache.reservations.by_gang.get(gang)
        if predicted.is_guess:
            basis = "a rough prediction: nothing tells how long some gangs will run"
        elif own:
            basis = "by the running gangs' estimates"
        else:
            basis = "predicted by the estimates of the gangs that run or go first"
        reserved = ". Room is reserved for it" if own else ""
        return Start(
            f"{_when(findings, predicted.at)}, {basis}{reserved}", format_time(predicted.at)
        )
    if diagnosis.reason is Reason.TURN and (place := findings.place()) and place.position > 1:
        return Start(f"after the {counted(place.position - 1, 'gang')} ahead of it")
    if not waits_for_room(gang):
        return Start("unknown: only a minimum that waits for room has a forecast")
    return Start("unknown: it needs more than the ends of the running gangs would free")
