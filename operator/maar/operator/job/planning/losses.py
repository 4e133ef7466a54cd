"""Replaces the pods that their nodes ended, which the kubelet leaves for others to delete."""

import math

from maar.api.times import format_time
from maar.operator.job.planning.phases import Cause, Notice, StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts
from maar.operator.job.planning.pods import Member
from maar.operator.job.planning.record import Backoff
from maar.pods.stuck import StuckReason

_FIRST_BACKOFF_SECONDS = 2
_LONGEST_BACKOFF_SECONDS = 600


def to_replace(draft: StatusDraft, counts: PodCounts) -> list[Member]:
    """The lost pods to delete now. Those that were rejected stay for a pause, which doubles.

    Whatever rejected a pod, such as a broken device, would reject its replacement just as fast.
    """
    lost, record, now = counts.lost, draft.record, draft.now
    rounds, until = record.backoff or (0, 0)
    if record.backoff and now > until + _LONGEST_BACKOFF_SECONDS:
        record.backoff, rounds = None, 0
    if now >= until and any(was_rejected(each) and each.created_at >= until for each in lost):
        seconds = min(_FIRST_BACKOFF_SECONDS * 2 ** min(rounds, 16), _LONGEST_BACKOFF_SECONDS)
        until = math.ceil(now + seconds)
        record.backoff = Backoff(rounds + 1, until)
    due = [each for each in lost if now >= until or not was_rejected(each)]
    if stopped := [each for each in due if not (was_rejected(each) or each.eviction)]:
        message = f"Making it again: {describe_loss(min(stopped, key=_name))}"
        draft.notices.append(Notice("PodLost", message, warning=True))
    return due


def rejected_and_due(draft: StatusDraft, counts: PodCounts) -> list[Member]:
    """The rejected pods whose pause is over."""
    backoff = draft.record.backoff
    if not backoff or draft.now < backoff.until:
        return []
    rejected = filter(was_rejected, counts.lost)
    return sorted((each for each in rejected if each.created_at < backoff.until), key=_name)


def rejection(draft: StatusDraft, counts: PodCounts) -> Cause | None:
    backoff, rejected = draft.record.backoff, list(filter(was_rejected, counts.lost))
    if not (backoff and rejected and draft.now < backoff.until):
        return None
    story = describe_loss(min(rejected, key=_name))
    return Cause(StuckReason.REJECTED, f"{story}. It is made again at {format_time(backoff.until)}")


def describe_loss(member: Member) -> str:
    fate = "rejected by" if was_rejected(member) else "lost on"
    return f'pod {member.name} was {fate} node "{member.node}" ({member.loss})'


def was_rejected(member: Member) -> bool:
    return member.loss is not None and member.loss.rejected


def _name(member: Member) -> str:
    return member.name
