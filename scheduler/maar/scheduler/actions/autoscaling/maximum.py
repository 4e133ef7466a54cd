"""Whether a gang could fit with every node group at its maximum size.

It counts an upper bound: what it rules out does not fit, and what is unknown is taken to fit.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np

from maar.api.autoscaling import GROUP_LABEL
from maar.api.quantity import Amounts, format_amount
from maar.scheduler.cluster.gangs import Gang
from maar.scheduler.cluster.nodes import Columns, Ints, Mask
from maar.scheduler.cluster.shapes import Shape
from maar.scheduler.cluster.state import Cluster
from maar.scheduler.placement.members import Batch
from maar.scheduler.placement.room import ROUNDING, Demand
from maar.scheduler.plugins.group_sizes import NodeGroup
from maar.scheduler.plugins.predicates.node_affinity import NodeAffinity
from maar.scheduler.plugins.predicates.taints import Cordons, Taints
from maar.scheduler.plugins.rules import Rules

_MOST_NAMED = 6


def beyond_maximum(cluster: Cluster, rules: Rules, gang: Gang, batches: list[Batch]) -> str:
    """Why its minimum, or else one more pod, would not fit even then. Empty if it might."""
    if not rules.node_groups.are_sized:
        return ""
    grown = _Grown(cluster, rules, gang)
    if batches and gang.has_members:
        lack = grown.lack_of_pods(Demand.of(gang, batches))
    else:
        lack = grown.lack_of_resources(gang.to_come, grown.open_to_queue, [None])
    if not lack:
        return ""
    subject = "the gang cannot fit" if gang.missing else "no further pod can fit"
    sizes = _sizes(rules.node_groups.all())
    return f"{subject} even with the node groups at their maximum size ({sizes}): {lack}"


class _Grown:
    """The cluster as one gang would find it, with all nodes there and other gangs ended."""

    def __init__(self, cluster: Cluster, rules: Rules, gang: Gang) -> None:
        nodes = self._nodes = cluster.nodes
        groups = rules.node_groups.all()
        self._growing = [group for group in groups if group.headroom]
        self._labels = {group.label for group in groups if group.label}
        # Other filters may judge a node by its load or its disks, which a new one does not share.
        lasting = NodeAffinity | Taints | Cordons
        self._filters = [each for each in rules.filters if isinstance(each, lasting)]
        self._queue_groups = rules.groups_open_to(gang)
        self.open_to_queue = nodes.present
        if self._queue_groups is not None:
            codes, values = nodes.domains(GROUP_LABEL)
            allowed = np.array([name in self._queue_groups for name in (*values, None)])
            self.open_to_queue = nodes.present & allowed[codes]
        own = Columns(nodes.size)
        for pod in gang.placed.values():
            if pod.node:
                own.add(pod.node.index, pod.shape.requests)

        @cache
        def free(name: str) -> Ints:
            return np.maximum(nodes.allocatable[name] - nodes.foreign[name] - own[name], 0)

        self._free = free

    def lack_of_pods(self, demand: Demand) -> str:
        counts: Counter[Shape] = Counter()
        for batch in demand.batches:
            counts[batch[0].shape] += len(batch)
        usable, slots = np.zeros(self._nodes.size, np.bool_), {}
        for shape in counts:
            allowed = self._allowed(shape)
            now, new = (
                allowed * np.minimum.reduce([room(r) // n for r, n in shape.requests.items()])
                for room in (self._free, self._nodes.allocatable.__getitem__)
            )
            slots[shape] = self._total(now, new, [shape])
            usable |= new > 0
        if (most := sum(min(slots[shape], n) for shape, n in counts.items())) < demand.count:
            if not most:
                return "none of their nodes would take such a pod"
            return f"at most {most:.0f} of the {demand.count} pods would fit"
        for task, wanted in demand.by_task.items():
            own = (batch for batch in demand.batches if batch[0].task == task)
            if (most := sum(min(slots[batch[0].shape], len(batch)) for batch in own)) < wanted:
                return f'at most {most:.0f} of the {wanted} pods of task "{task}" would fit'
        return self.lack_of_resources(demand.need, usable, list(counts))

    def lack_of_resources(self, need: Amounts, usable: Mask, shapes: Sequence[Shape | None]) -> str:
        for name, amount in sorted(need.items()):
            now, new = self._free(name) * usable, self._nodes.allocatable[name] * usable
            if (total := self._total(now, new, shapes)) * ROUNDING < amount:
                wanted, offered = format_amount(name, amount), format_amount(name, int(total))
                return f"it needs {wanted} {name}, and they would offer {offered}"
        return ""

    def _allowed(self, shape: Shape) -> Mask:
        verdicts = (each for rule in self._filters for each in rule.filter_nodes(shape))
        allowed: Mask = np.logical_and.reduce([self.open_to_queue, *(v.allowed for v in verdicts)])
        return allowed

    def _total(self, now: Ints, new: Ints, shapes: Sequence[Shape | None]) -> float:
        """From what each node offers `now`, and what a `new` one like it would."""
        total = float(now.sum(dtype=np.float64))
        for group in self._growing:
            if not group.models:
                if any(self._might_suit(group, shape) for shape in shapes):
                    return math.inf
            elif best := int(new[group.models].max()):
                total += best * group.headroom
        return total

    def _might_suit(self, group: NodeGroup, shape: Shape | None) -> bool:
        """Of a group with no node to go by, only the name can be known."""
        if group.max_size is None or not (group.label or group.is_declared):
            return True
        labels = {group.label} if group.label else self._labels
        return all(group.name in names for label, names in self._wishes(shape) if label in labels)

    def _wishes(self, shape: Shape | None) -> Iterator[tuple[str, Collection[str | None]]]:
        if self._queue_groups is not None and None not in self._queue_groups:
            yield GROUP_LABEL, self._queue_groups
        if shape and any(isinstance(each, NodeAffinity) for each in self._filters):
            for label, value in (shape.spec.node_selector or {}).items():
                yield label, (value,)


def _sizes(groups: list[NodeGroup]) -> str:
    named = [
        f"{group.name}: {'no limit' if group.max_size is None else group.max_size}"
        for group in groups[:_MOST_NAMED]
    ]
    rest = len(groups) - len(named)
    return ", ".join(named) + (f", and {rest} more" if rest else "")
