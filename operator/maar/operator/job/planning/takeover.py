"""Takes over a Job that Volcano was running, with its pods as they are."""

from collections.abc import Collection

from maar.api import keys
from maar.api.job import JobAction
from maar.api.podgroup import PodGroup
from maar.operator.job.planning.phases import LIVE, StatusDraft
from maar.operator.job.planning.pods import FAILED, SUCCEEDED, Member
from maar.operator.job.planning.record import Record


def adopt(draft: StatusDraft, group: PodGroup | None, members: Collection[Member]) -> None:
    """Volcano counts every pod that is there, whatever version of the Job it was made for.

    So a Job that was aborted, resumed or is in its last attempt has older pods that still count.
    """
    older = (m for m in members if m.version < draft.version and m.task and m.index >= 0)
    if draft.phase in LIVE:
        is_volcanos = group is not None and keys.JOB_VERSION not in group.metadata.annotations
        if is_volcanos and draft.record.adopted != draft.version:
            # Volcano keeps, unread, what Maar recorded earlier. That is of another attempt.
            old = draft.record
            draft.record = Record(commands=old.commands, objects=old.objects, adopted=draft.version)
            # Volcano has run the policies for these already.
            for member in older:
                if member.departing:
                    draft.record.leaving[member.task].add(member.index)
                elif member.phase == FAILED:
                    draft.record.failed[member.task].add(member.index)
    elif draft.allows(JobAction.RESUME_JOB) and not draft.cause.reason:
        # Volcano gives no reason, and raises an aborted Job's version each time that it looks.
        for member in older:
            if member.phase == SUCCEEDED and not member.departing:
                draft.record.succeeded[member.task].add(member.index)
