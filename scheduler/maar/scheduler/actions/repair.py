"""A gang that lost a member keeps its room for a while, and past a deadline is given up.

Stuck members are never released. They stay as the reason why the gang waits, so it is not bound
again only to stick again, and it goes on by itself once they start or are gone.
"""

import math

from maar.api.quantity import add_to
from maar.api.times import format_duration
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.reservations import Purpose, Reservation
from maar.scheduler.cache.states import Degraded
from maar.scheduler.decisions import Released
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.statement import Statement

# Long enough for a controller to make the replacement.
_REPLACEMENT_SECONDS = 10


def reserve_for_replacement(cache: Cache, lost: Assignment) -> None:
    gang = lost.pod.gang
    if not (gang and gang.group and gang.working and gang.missing and lost.node.view):
        return
    old = cache.reservations.by_gang.get(gang)
    if old and old.purpose is not Purpose.REPLACEMENT:
        return
    assignments, quota = (old.assignments, dict(old.quota)) if old else ([], {})
    # A gang with minResources has a claim on the quota already.
    if not gang.spec.resources:
        add_to(quota, lost.resources)
    own = tuple(each for each in lost.devices if not each.is_shared)
    assignments = [*assignments, lost._replace(devices=own)]
    expires_at = cache.now + _REPLACEMENT_SECONDS
    cache.reserve(Reservation(gang, Purpose.REPLACEMENT, assignments, quota, expires_at))


def deadline(framework: Framework, gang: Gang) -> float:
    state = gang.progress
    since = state.since if isinstance(state, Degraded) and gang.group else None
    return math.inf if since is None else since + framework.timing.repair_seconds


def release_if_overdue(
    cache: Cache, framework: Framework, gang: Gang, statement: Statement
) -> list[Released]:
    if cache.now < deadline(framework, gang):
        return []
    # Pods that wait get one cycle at least, whatever the deadline.
    if (cause := gang.diagnosis if gang.waiting else gang.first_stuck()) is None:
        return []
    limit = format_duration(framework.timing.repair_seconds)
    why = f"the gang has been below its minimum for {limit}: {cause.message}"
    return release(cache, gang, why, statement)


def release(cache: Cache, gang: Gang, why: str, statement: Statement) -> list[Released]:
    """Gives up the members of a Degraded gang that work."""
    pods = [pod for pod in gang.placed.values() if not pod.stuck]
    for pod in pods:
        statement.evict(pod)
    lifecycle.release(cache, gang)
    return [Released(gang, pods, why)]
