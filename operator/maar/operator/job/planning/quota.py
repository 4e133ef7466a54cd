"""What a Job gives up when a ResourceQuota refuses a pod of its minimum.

The scheduler admits a gang only if the quota has room for it. But it cannot foresee a webhook that
adds a sidecar, or other pods that get there first.
"""

import math
import re
from contextlib import suppress

from maar.api.job import JobPhase
from maar.api.podgroup import PodGroup
from maar.api.quantity import Amounts, add_to, amounts_of
from maar.jobs.policies import eviction_restarts_others
from maar.operator.job.planning.phases import Cause, Notice, Obstacle, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts
from maar.operator.job.planning.podgroup import minimum_pods, missing_minimum
from maar.operator.job.planning.pods import PENDING, Member, Presence
from maar.operator.job.planning.record import Backoff
from maar.operator.job.planning.spec import CheckedSpec

# The API server's own words. Its answer has no field for the cause.
_REFUSED = re.compile(r"is forbidden: (?:exceeded|failed) quota: ")
_AMOUNTS = re.compile(r"requested: (\S+), used: (\S+), limited: ([^\s,]+(?:,[^\s,]+)*)")
# They take two seconds, in which a quota's status catches up with pods that have just gone.
_ATTEMPTS = 4
_FIRST_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 120
_GAVE_WAY = "QuotaReleased"


def is_refusal(obstacle: Obstacle | None) -> bool:
    return obstacle is not None and bool(_REFUSED.search(obstacle.cause.message))


def follow_minimum(draft: StatusDraft, counts: PodCounts) -> None:
    """Tells a Job that has grown from one that has lost pods, which the scheduler repairs."""
    record, old, new = draft.record, draft.job.status.min_available, draft.job.spec.min_available
    if draft.phase is JobPhase.RUNNING and new > old:
        record.grows_from = old
    if (record.grows_from is not None or record.requeued) and counts.started >= new:
        record.grows_from = record.requeued = None


def requeue_if_partial(
    draft: StatusDraft,
    counts: PodCounts,
    checked: CheckedSpec,
    group: PodGroup | None,
    obstacle: Obstacle | None,
) -> None:
    """Pods that cannot start without the rest would only keep the quota from other gangs."""
    if not (group and obstacle and _persists(obstacle)) or _frees_quota(counts, draft.now):
        return
    live = _live(counts)
    if live and all(map(_is_unplaced, live)) and missing_minimum(draft.job, counts, checked):
        _pause(draft, obstacle, "The Job gave up its other pods, and queues again")
        draft.requeue(draft.cause)


def paused_until(draft: StatusDraft) -> float | None:
    requeued = draft.record.requeued
    return requeued.until if requeued and draft.now < requeued.until else None


def pods_to_give_up(
    draft: StatusDraft, counts: PodCounts, checked: CheckedSpec, obstacle: Obstacle | None
) -> list[Member]:
    """Of a gang that runs: spare pods that make room for its minimum, or a part of a scale-up."""
    record = draft.record
    if not (obstacle and _persists(obstacle)):
        record.answered = None
        return []
    # The amounts in a refusal are out of date once any pod has gone, so each is answered once.
    refusal = math.ceil(obstacle.retry_at)
    if record.answered == refusal or not (missing := missing_minimum(draft.job, counts, checked)):
        return []
    if _frees_quota(counts, draft.now):
        record.answered = refusal
        return []
    why = obstacle.cause.message
    short = _shortage(why, sum(missing.values()))
    is_growing = record.grows_from is not None and counts.started >= record.grows_from
    if chosen := _covering(short, _spares(draft, counts, checked), checked):
        message = f"{why}. The Job gave up {len(chosen)} of its pods above the minimum"
        draft.notices.append(Notice(_GAVE_WAY, message, warning=True))
    elif is_growing and (chosen := list(filter(_is_unplaced, _live(counts)))):
        _pause(draft, obstacle, "The Job gave up its waiting pods, and tries again later")
    for member in chosen:
        record.answered = refusal
        if member.index in record.created[member.task]:
            record.created[member.task].remove(member.index)
            record.leaving[member.task].add(member.index)
    return chosen


def _persists(obstacle: Obstacle) -> bool:
    return obstacle.attempts >= _ATTEMPTS and is_refusal(obstacle)


def _pause(draft: StatusDraft, obstacle: Obstacle, outcome: str) -> None:
    rounds = draft.record.requeued.rounds if draft.record.requeued else 0
    seconds = min(_FIRST_PAUSE_SECONDS * 2 ** min(rounds, 16), _LONGEST_PAUSE_SECONDS)
    draft.record.requeued = Backoff(rounds + 1, math.ceil(draft.now + seconds))
    draft.cause = Cause(obstacle.cause.reason, f"{obstacle.cause.message}. {outcome}")
    draft.notices.append(Notice(_GAVE_WAY, draft.cause.message, warning=True))


def _live(counts: PodCounts) -> list[Member]:
    return [member for each in counts.tasks.values() for member in each.live.values()]


def _is_unplaced(member: Member) -> bool:
    return member.presence is Presence.PRESENT and member.phase == PENDING and not member.is_bound


def _covering(short: Amounts, spares: list[Member], checked: CheckedSpec) -> list[Member]:
    """The first of them that make up the shortage, or none if all would not."""
    short, chosen = dict(short), []
    for member in spares:
        cost = checked.pod_costs[member.task]
        if any(amount > 0 and cost.get(name) for name, amount in short.items()):
            add_to(short, cost, -1)
            chosen.append(member)
    return [] if any(amount > 0 for amount in short.values()) else chosen


def _spares(draft: StatusDraft, counts: PodCounts, checked: CheckedSpec) -> list[Member]:
    """Those that have not started come first, and then the highest indexes."""
    job, spares = draft.job, []
    needed = minimum_pods(job, counts, checked)
    awaited = {name for task in job.spec.tasks if task.depends_on for name in task.depends_on.name}
    for name, each in counts.tasks.items():
        least = max(needed[name], each.task.minimum if name in awaited else 0)
        is_tied = eviction_restarts_others(job, each.task)
        spares += [
            member
            for member in sorted(each.live.values(), key=_worth, reverse=True)[least:]
            if member.presence is Presence.PRESENT and (member.phase == PENDING or not is_tied)
        ]
    return sorted(spares, key=_worth)


def _worth(member: Member) -> tuple[bool, int]:
    return member.phase != PENDING, -member.index


def _shortage(refusal: str, pods: int) -> Amounts:
    """For so many pods like the one that was refused."""
    short: Amounts = {}
    if found := _AMOUNTS.search(refusal):
        with suppress(ValueError):
            for text, times in zip(found.groups(), (pods, 1, -1), strict=True):
                add_to(short, amounts_of(dict(each.split("=") for each in text.split(","))), times)
            return short
    return {}


def _frees_quota(counts: PodCounts, now: float) -> bool:
    """Whether pods of its own are on their way out."""
    return any(not each.stuck or now < each.stuck.since for each in counts.terminating)
