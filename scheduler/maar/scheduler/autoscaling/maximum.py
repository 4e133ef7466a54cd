"""Whether a gang could fit with every node group at its maximum size.

It counts an upper bound: what it rules out does not fit, and what is unknown is taken to fit.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from maar.api.autoscaling import GROUP_LABEL
from maar.api.quantity import Amounts, format_amount
from maar.api.selectors import Selector, equal_to, requirements_of
from maar.scheduler.cache.arrays import Ints, Mask
from maar.scheduler.cache.cache import Cache
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.inventory import Columns, Inventory
from maar.scheduler.cache.shapes import LARGEST_AMOUNT, Shape
from maar.scheduler.framework.framework import Framework
from maar.scheduler.framework.interfaces import NodeFilter
from maar.scheduler.placement.bounds import ROUNDING, Demand
from maar.scheduler.placement.members import PodSet
from maar.scheduler.plugins.group_sizes import NodeGroup
from maar.scheduler.plugins.predicates.node_affinity import node_affinity_of

_MOST_NAMED = 6
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Excess(NamedTuple):
    why: str = ""
    """Empty if the gang might fit."""
    retry_at: float = math.inf
    """When a starting node, without which it would not fit, has had its time."""


def excess_of(cache: Cache, framework: Framework, gang: Gang, pod_sets: list[PodSet]) -> Excess:
    """Why its minimum, or else one more pod, would not fit even then."""
    groups = framework.node_groups
    if not groups.are_sized:
        return Excess()
    grow = partial(_Grown, cache, framework, gang)
    if not (lack := grow(np.zeros(cache.nodes.size, np.bool_)).lack(pod_sets)):
        return Excess()
    starting = groups.settled_at > cache.now
    if starting.any() and not (lack := grow(starting).lack(pod_sets)):
        return Excess(retry_at=float(groups.settled_at[starting].min()))
    subject = "the gang cannot fit" if gang.missing else "no further pod can fit"
    sizes = _sizes(groups.all())
    return Excess(f"{subject} even with the node groups at their maximum size ({sizes}): {lack}")


def are_groups_too_small(
    cache: Cache, framework: Framework, gang: Gang, pod_sets: list[PodSet]
) -> bool:
    """Whether new nodes would suit its pods and still be too few, so that they would come in vain.

    No present node's taints, pods, or lack of a device or a label are held against its group.
    """
    grown = _Grown(cache, framework, gang, cache.nodes.present, is_renewed=True)
    return bool(grown.lack(pod_sets)) and grown.suits_each_shape


def node_terms(shape: Shape, *, about: str = "") -> list[Selector]:
    """What its node selector and affinity require of one label, or of all. One term must hold."""
    terms = (node_affinity_of(shape).get(_REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    selector = equal_to(shape.spec.node_selector)
    whole = (selector + requirements_of(term.get("matchExpressions")) for term in terms)
    return [tuple(each for each in term if about in ("", each.key)) for term in whole]


class _Grown:
    """The cluster as one gang would find it, with all nodes there and other gangs ended.

    A `starting` node becomes like the settled ones of its group. Where there are none, it loses its
    taints, and gains whichever labels and resources it has none of.
    """

    def __init__(
        self,
        cache: Cache,
        framework: Framework,
        gang: Gang,
        starting: Mask,
        *,
        is_renewed: bool = False,
    ) -> None:
        self.suits_each_shape = False
        self._gang = gang
        nodes = self._nodes = cache.nodes
        groups = self._groups = framework.node_groups.all()
        self._labels = {group.label for group in groups if group.label}
        self._starting = starting
        # The nodes of a group that is matched to no label could be any.
        self._open = starting & any(group.count and not group.label for group in groups)
        for group in groups if starting.any() else ():
            self._open[group.models] = starting[group.models].all()
        # Other filters may judge a node by its load or its disks, which a new one does not share.
        self._filters = [each for each in framework.plugins(NodeFilter) if each.reads != "features"]
        self._has_affinity = any(each.reads == "labels" for each in self._filters)
        self._queue_groups = framework.groups_open_to(gang)
        self._open_to_queue = nodes.present
        if self._queue_groups is not None:
            codes, values = nodes.label_values(GROUP_LABEL)
            allowed = np.array([name in self._queue_groups for name in (*values, None)])
            self._open_to_queue = nodes.present & (allowed[codes] | (self._open & (codes < 0)))
        sizes = Columns(nodes.size)
        for name in gang.asked | gang.to_come:
            has = nodes.allocatable[name]
            sizes[name] = np.where(self._open & (has == 0), LARGEST_AMOUNT, has)
        self._new, self._now = Inventory.of(sizes), Inventory.of(sizes)
        if not is_renewed:
            self._now.reserved.update(nodes.inventory.foreign)
        for pod in gang.placed.values():
            if pod.assignment:
                self._now.assign(pod.assignment)

    def lack(self, pod_sets: list[PodSet]) -> str:
        if pod_sets and self._gang.has_members:
            return self._lack_of_pods(Demand.of(self._gang, pod_sets))
        return self._lack_of_resources(self._gang.to_come, self._open_to_queue, [None])

    def _lack_of_pods(self, demand: Demand) -> str:
        counts: Counter[Shape] = Counter()
        for pod_set in demand.pod_sets:
            counts[pod_set[0].shape] += len(pod_set)
        usable, slots = np.zeros(self._nodes.size, np.bool_), {}
        for shape in counts:
            allowed = self._allowed(shape)
            now, new = self._now.slots(shape) * allowed, self._new.slots(shape) * allowed
            slots[shape] = self._total(now, new, [shape])
            usable |= new > 0
        self.suits_each_shape = all(slots.values())
        if (most := sum(min(slots[shape], n) for shape, n in counts.items())) < demand.count:
            if not most:
                return "none of their nodes would take such a pod"
            return f"at most {most:.0f} of the {demand.count} pods would fit"
        for task, wanted in demand.by_task.items():
            own = (pod_set for pod_set in demand.pod_sets if pod_set[0].task == task)
            most = sum(min(slots[pod_set[0].shape], len(pod_set)) for pod_set in own)
            if most < wanted:
                return f'at most {most:.0f} of the {wanted} pods of task "{task}" would fit'
        return self._lack_of_resources(demand.need, usable, list(counts))

    def _lack_of_resources(
        self, need: Amounts, usable: Mask, shapes: Sequence[Shape | None]
    ) -> str:
        for name, amount in sorted(need.items()):
            now, new = self._now.free(name).clip(0) * usable, self._new.free(name) * usable
            if (total := self._total(now, new, shapes)) * ROUNDING < amount:
                wanted, offered = format_amount(name, amount), format_amount(name, int(total))
                return f"it needs {wanted} {name}, and they would offer {offered}"
        return ""

    def _allowed(self, shape: Shape) -> Mask:
        verdicts = (each for rule in self._filters for each in rule.filter_nodes(shape))
        allowed: Mask = np.logical_and.reduce([self._nodes.present, *(v.allowed for v in verdicts)])
        if self._open.any():
            allowed |= self._open & self._might_match(shape)
        return allowed & self._open_to_queue

    def _might_match(self, shape: Shape) -> Mask:
        """The nodes that have no label against the pod's node selector and affinity."""
        nodes = self._nodes
        if not self._has_affinity:
            return nodes.present

        def might(selector: Selector) -> Mask:
            each = (nodes.matching((r,)) | (nodes.label_values(r.key).codes < 0) for r in selector)
            mask: Mask = np.logical_and.reduce([nodes.present, *each])
            return mask

        mask: Mask = np.logical_or.reduce(list(map(might, node_terms(shape))))
        return mask

    def _total(self, now: Ints, new: Ints, shapes: Sequence[Shape | None]) -> float:
        """From what each node offers `now`, and what a `new` one like it would."""
        total = float(now.sum(dtype=np.float64))
        for group in self._groups:
            if not group.models:
                if group.headroom and any(self._might_suit(group, shape) for shape in shapes):
                    return math.inf
            elif best := int((own := new[group.models]).max()):
                to_come = (best - own)[self._starting[group.models]].sum(dtype=np.float64)
                total += best * group.headroom + float(to_come)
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
        if shape and self._has_affinity:
            for label, value in (shape.spec.node_selector or {}).items():
                yield label, (value,)


def _sizes(groups: list[NodeGroup]) -> str:
    named = [
        f"{group.name}: {'no limit' if group.max_size is None else group.max_size}"
        for group in groups[:_MOST_NAMED]
    ]
    rest = len(groups) - len(named)
    return ", ".join(named) + (f", and {rest} more" if rest else "")
