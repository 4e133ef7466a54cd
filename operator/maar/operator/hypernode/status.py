"""Decides, without I/O, what each HyperNode's status should say."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from maar.api.hypernode import VALID, HyperNode, HyperNodeCondition
from maar.api.kinds import Object
from maar.api.times import format_time
from maar.operator.hypernode.discovery import Nodes
from maar.topology.tree import Fault, Tree

_MOST_NAMES = 5
_OVERRIDDEN = Fault(
    "Overridden", "The scheduler's topologyLabels define the tiers; remove them to use HyperNodes"
)


def plan(
    hypernodes: Collection[HyperNode], nodes: Nodes, *, is_overridden: bool, now: float
) -> Iterator[tuple[HyperNode, Object]]:
    """Each HyperNode whose status is out of date, with the right one."""
    tree, counts = Tree(hypernodes), Counter[str]()
    lost: dict[str, dict[str, str]] = defaultdict(dict)
    for name, labels in nodes.items():
        position = tree.position(name, labels)
        counts.update(position.path)
        for loser in position.overruled:
            lost[loser][name] = position.path[0]
    for each in hypernodes:
        fault = tree.faults.get(each.key) or (_OVERRIDDEN if is_overridden else None)
        reason, message = fault or _in_use(lost[each.key])
        conditions = {condition.type: condition for condition in each.status.conditions}
        old = conditions.get(VALID)
        new = conditions[VALID] = HyperNodeCondition(
            **(old.newer_fields if old else {}),
            type=VALID,
            status="False" if fault else "True",
            reason=reason,
            message=message,
            observed_generation=each.metadata.generation,
            last_transition_time=format_time(now),
        )
        if old and old.status == new.status:
            new.last_transition_time = old.last_transition_time
        if old != new or each.status.node_count != counts[each.key]:
            listed = [condition.model_dump() for condition in conditions.values()]
            yield each, {"nodeCount": counts[each.key], "conditions": listed}


def _in_use(lost: Mapping[str, str]) -> tuple[str, str]:
    """`lost` has, by node, the HyperNode that has it instead."""
    if not lost:
        return "InUse", "The scheduler uses it"
    named = ", ".join(f'"{node}" to "{lost[node]}"' for node in sorted(lost)[:_MOST_NAMES])
    more = f", and {len(lost) - _MOST_NAMES} more" if len(lost) > _MOST_NAMES else ""
    return "NodesOverlap", f"It loses nodes to older HyperNodes: {named}{more}; select each once"
