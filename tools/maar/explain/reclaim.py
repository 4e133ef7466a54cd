"""Whether a gang would start if its queue could take back what others have borrowed."""

import dataclasses

from msgspec.structs import replace

from maar.api import kinds
from maar.api.quantity import PODS
from maar.api.schedulerconfig import CONFIG_NAME
from maar.explain.changes import Patch
from maar.explain.findings import FOR_ROOM
from maar.explain.replay import Replay
from maar.explain.report import Advice, Explanation, Suggestion
from maar.explain.subject import Subject
from maar.explain.tenant import for_administrator
from maar.scheduler.actions.preemption.prospects import may_reclaim
from maar.scheduler.cache.gangs import Gang
from maar.snapshot.snapshot import Snapshot

_ACTION = "gangreclaim"
# Each waiting gang may search all pods for victims.
_MOST_PODS_SEARCHED = 50_000
_UNPROVED = (
    "Reclaim is off. With it on, this gang could evict its way in, unless other gangs took their"
    " queues' shares first: too many wait to check that."
)


def with_reclaim(
    answer: Explanation, snapshot: Snapshot, subject: Subject, replay: Replay, tenant: str
) -> Explanation:
    """Adds a suggestion or a note, if reclaim would help. `replay` has the settings as they are."""
    actions, gang, cache = snapshot.policy.action_names, replay.gang, replay.cache
    is_off = {"reclaim", _ACTION}.isdisjoint(actions)
    has_borrowers = any(each.charged is not gang.charged for each in cache.running)
    if not (is_off and has_borrowers and gang.diagnosis and gang.diagnosis.reason in FOR_ROOM):
        return answer
    if _is_plain(gang) and not may_reclaim(replay.scheduler.framework, gang, set(gang.next_need)):
        return answer
    spec = {"actions": ", ".join([*actions, _ACTION])}
    changed = dataclasses.replace(snapshot, settings=snapshot.settings | spec)
    others_waiting = sum(bool(each.diagnosis) for each in cache.gangs.values() if each is not gang)
    is_alone = others_waiting * len(cache.pods) > _MOST_PODS_SEARCHED
    outcome = Replay(changed, subject, cache.now, evicts_alone=is_alone).outcome
    if outcome is None:
        return answer
    if is_alone:
        return replace(answer, notes=(*answer.notes, _UNPROVED))
    summary = (
        f'turn on reclaim, which is off: queue "{gang.charged.name}" then takes back its share'
        " from the queues that have borrowed it"
    )
    command = Patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": spec}).command
    advice = Advice("reclaim", summary, (command,))
    found = Suggestion((for_administrator(advice) if tenant else advice,), False, *outcome)
    return replace(answer, suggestions=(*answer.suggestions, found))


def _is_plain(gang: Gang) -> bool:
    """If so, its queue's share alone can rule it out. minResources may leave a resource out."""
    asked = {name for name, amount in gang.asked.items() if amount and name != PODS}
    has_choice = gang.missing < max(len(gang.waiting), 1)
    return not (has_choice or gang.charged.anchor) and asked <= gang.next_need.keys()
