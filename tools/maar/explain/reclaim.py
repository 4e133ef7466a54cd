"""Whether a gang would start if its queue could take back what others have borrowed."""

import dataclasses

from maar.api import kinds
from maar.api.schedulerconfig import CONFIG_NAME
from maar.explain.changes import Patch
from maar.explain.findings import FOR_ROOM
from maar.explain.replay import Replay
from maar.explain.report import Advice, Suggestion
from maar.explain.subject import Subject
from maar.snapshot.snapshot import Snapshot

_ACTION = "gangreclaim"


def reclaim_suggestion(snapshot: Snapshot, subject: Subject, replay: Replay) -> Suggestion | None:
    """`replay` is the one with the settings as they are."""
    actions, gang = snapshot.policy.action_names, replay.gang
    is_off = {"reclaim", _ACTION}.isdisjoint(actions)
    has_lenders = any(each.queue is not gang.queue for each in replay.cache.running)
    if not (is_off and has_lenders and gang.diagnosis and gang.diagnosis.reason in FOR_ROOM):
        return None
    spec = {"actions": ", ".join([*actions, _ACTION])}
    changed = dataclasses.replace(snapshot, settings=snapshot.settings | spec)
    if (outcome := Replay(changed, subject, replay.cache.now).outcome) is None:
        return None
    summary = (
        f'turn on reclaim, which is off: queue "{gang.queue.name}" then takes back its share'
        " from the queues that have borrowed it"
    )
    command = Patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": spec}).command
    return Suggestion((Advice("reclaim", summary, (command,)),), False, *outcome)
