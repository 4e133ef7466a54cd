"""Records the pod that failed first in each attempt, so that the next one can avoid its node."""

import math

from maar.jobs.attempts import FAILED, MOST_FAILURES, FirstFailure
from maar.operator.job.planning.phases import StatusDraft
from maar.operator.job.planning.pod_counts import PodCounts
from maar.operator.job.planning.pods import Member
from maar.pods.outcomes import PEER_SECONDS


def note_failures(draft: StatusDraft, counts: PodCounts) -> None:
    """Call it before the policies take note of the same pods."""
    record, ended = draft.record, list(counts.newly_failed)
    for name, each in counts.tasks.items():
        for member in each.departing.values():
            if member.loss and not member.eviction:
                ended.append(member)
            # Only policies retry, and only they keep `leaving`.
            elif each.task.policies or draft.job.spec.policies:
                is_news = member.index not in record.leaving[name] and member.is_bound
                record.departed_at = math.ceil(draft.now) if is_news else record.departed_at
    for member in sorted(ended, key=lambda each: (each.ended, each.name)):
        _note(draft, member)
    record.failures = sorted(record.failures, key=lambda f: (f.at, f.retry, f.node))[
        -MOST_FAILURES:
    ]


def _note(draft: StatusDraft, member: Member) -> None:
    record, new = draft.record, _failure_of(draft, member)
    if new.rejected:
        # No peer is the cause of that, so each such node is listed, and once.
        same = [each for each in record.failures if each.rejected and each.node == new.node]
        if all(each.at < new.at for each in same):
            record.failures = [*(each for each in record.failures if each not in same), new]
    elif first := next((f for f in reversed(record.failures) if _is_peer(member, new, f)), None):
        # Kubelets do not report in the order in which their pods ended.
        if new.at < first.at and not first.rejected:
            record.failures[record.failures.index(first)] = _failure_of(first, member)
    elif member.loss or not _follows(member, new, record.departed_at):
        record.failures.append(new)


def _is_peer(member: Member, own: FirstFailure, first: FirstFailure) -> bool:
    was_made = member.version <= first.version and member.retry <= first.retry
    return was_made and _follows(member, own, first.at)


def _follows(member: Member, own: FirstFailure, moment: int | None) -> bool:
    """Whether the pod was there at that moment, and failed soon enough for that to be why."""
    return moment is not None and member.created_at <= moment and own.at < moment + PEER_SECONDS


def _failure_of(when: StatusDraft | FirstFailure, member: Member) -> FirstFailure:
    return FirstFailure(
        at=int(max(member.ended[0], member.created_at)),
        retry=when.retry if isinstance(when, FirstFailure) else when.retry_count,
        version=when.version,
        pod=member.name,
        node=member.node,
        cause=((member.loss.reason if member.loss else member.cause) or FAILED)[:64],
        exit_code=member.exit_code,
        rejected=bool(member.loss and member.loss.rejected),
    )
