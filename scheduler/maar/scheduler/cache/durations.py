"""How long a gang will run: by its estimate, by gangs like it, and by its time limit."""

import math

from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.past_runs import PastRuns


def past_runs_of(gang: Gang) -> PastRuns | None:
    return gang.runs_by_namespace.get(gang.namespace) if gang.runs_by_namespace else None


def believed_seconds(gang: Gang) -> float:
    """Its declared estimate, stretched if its namespace's have proved short."""
    past = past_runs_of(gang)
    return gang.spec.estimate_seconds * (past.overrun_factor if past else 1)


def predicted_seconds(gang: Gang) -> float:
    """By its estimate or by gangs like it, whatever its time limit."""
    if (expected := gang.expected) and expected.started_at == gang.started_at:
        return expected.seconds
    if gang.spec.estimate_seconds < math.inf:
        return believed_seconds(gang)
    past = past_runs_of(gang)
    return past.predict(gang.program) if past and gang.program else math.inf


def expected_seconds(gang: Gang) -> float:
    """How long it is expected to run at most, or infinity. Backfill and forecasts go by it."""
    if gang.time_limit and gang.expected and gang.expected.is_final:
        return gang.time_limit.seconds
    return min(predicted_seconds(gang), _limit_seconds(gang))


def expected_end(gang: Gang) -> float:
    """Infinite, or past, if it is unknown."""
    if not gang.placed:
        return math.inf
    end = gang.started_at + expected_seconds(gang)
    return min(end, gang.time_limit.deadline) if gang.time_limit else end


def _limit_seconds(gang: Gang) -> float:
    """A gang that began with no limit keeps that."""
    if gang.time_limit:
        return gang.time_limit.seconds
    return math.inf if gang.placed else gang.granted_seconds
