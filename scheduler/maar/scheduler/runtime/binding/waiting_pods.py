"""Pods that were placed together, and wait together for permits or for their claims."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from maar.scheduler.cache.diagnosis import Cause, Diagnosis, Reason
from maar.scheduler.cache.gangs import Gang
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod, PodState
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import NodeFilter
from maar.scheduler.plugins.group_sizes import NodeGroups
from maar.scheduler.plugins.volumes.rules import VolumeRules
from maar.scheduler.plugins.volumes.storage import Binding

_MOST_NAMES = 3


@dataclass(frozen=True, slots=True, eq=False)
class WaitingPods:
    gang: Gang
    placements: list[Assignment]
    pins: Sequence[tuple[Binding, Pod]] = ()
    """The claims that must be bound first."""
    rules: VolumeRules | None = None

    @property
    def placed_pods(self) -> list[Pod]:
        """Those that are still where they were put."""
        return [
            pod
            for pod, node, *_ in self.placements
            if pod.state is PodState.PLACED and pod.node is node
        ]

    @property
    def is_placed(self) -> bool:
        return (
            self.gang.group is not None
            and not self.gang.missing
            and len(self.placed_pods) == len(self.placements)
            and all(node.view for _, node, *_ in self.placements)
        )

    def diagnosis(
        self, reason: Reason, cause: Cause | str, groups: NodeGroups, plugin: str = ""
    ) -> Diagnosis:
        """An autoscaler keeps an empty node only for pods that are `Unschedulable`.

        They ask for no further node, since it finds their room.
        """
        views = (node.view for _, node, *_ in self.placements if node.view)
        is_removable = any(map(groups.is_removable, views))
        return Diagnosis(Reason.NODES if is_removable else reason, cause, plugin=plugin)

    def stands(self, filters: Sequence[NodeFilter]) -> bool:
        """After waiting: a node may be cordoned by now, or a volume made out of a pod's reach."""
        if not self.is_placed:
            return False
        by_shape: dict[Shape, list[int]] = {}
        for pod, node, *_ in self.placements:
            by_shape.setdefault(pod.shape, []).append(node.index)
            if self.rules and not self.rules.can_mount(pod, node):
                return False
        return all(
            verdict.allowed[indexes].all()
            for shape, indexes in by_shape.items()
            for each in filters
            for verdict in each.filter_nodes(shape)
        )


def is_needed(gang: Gang, placements: list[Assignment]) -> bool:
    """Whether the gang would be below its minimum without these pods."""
    by_task = Counter(pod.task for pod, *_ in placements)
    return gang.surplus < len(placements) or any(
        gang.task_surplus(task) < count for task, count in by_task.items()
    )


def names_of(bindings: Collection[Binding]) -> str:
    names = ", ".join(str(binding.claim) for binding in islice(bindings, _MOST_NAMES))
    return f"{names} and {more} more" if (more := len(bindings) - _MOST_NAMES) > 0 else names
