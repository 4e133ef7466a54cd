"""Decides a NamespaceQueue's state, counters and conditions."""

from collections import Counter

from maar.api.kinds import Object
from maar.api.namespace_queue import NamespaceQueueCondition
from maar.api.podgroup import GroupPhase
from maar.api.queue import QueueState
from maar.api.queue_lineage import Break, Lineage
from maar.api.times import format_time

AUTHORIZED = "Authorized"
READY = "Ready"


def status_change(lineage: Lineage, groups: Counter[GroupPhase], now: float) -> Object:
    """Empty if the status is current. `groups` covers the whole subtree."""
    queue, state = lineage.own[0], QueueState.OPEN
    if lineage.closure:
        state = QueueState.CLOSING if groups.total() else QueueState.CLOSED
    conditions = {each.type: each for each in queue.status.conditions}
    for type, (status, reason, message) in (
        (AUTHORIZED, _authorized(lineage)),
        (READY, _ready(lineage, state)),
    ):
        old = conditions.get(type)
        since = old.last_transition_time if old and old.status == status else format_time(now)
        conditions[type] = NamespaceQueueCondition.model_validate(
            {"type": type, "status": status, "reason": reason, "message": message}
            | {"observedGeneration": queue.metadata.generation, "lastTransitionTime": since}
        )
    wanted: Object = {phase.lower(): groups[phase] for phase in GroupPhase}
    wanted |= {"state": state, "conditions": [each.model_dump() for each in conditions.values()]}
    return {} if queue.status.model_dump(include=set(wanted)) == wanted else wanted


def _authorized(lineage: Lineage) -> tuple[str, str, str]:
    if lineage.reason is None:
        return "True", "NamespaceAllowed", f'queue "{lineage.queues[0].key}" allows the namespace'
    return (
        "False" if lineage.reason is Break.NOT_ALLOWED else "Unknown",
        lineage.reason,
        lineage.fault,
    )


def _ready(lineage: Lineage, state: QueueState) -> tuple[str, str, str]:
    if lineage.reason:
        return "False", lineage.reason, lineage.fault
    if lineage.closure:
        return "False", f"Queue{state}", lineage.closure
    return "True", READY, "it takes work"
