"""How much of a gang each node has room for, as one number."""

from typing import NamedTuple

import numpy as np

from maar.api.quantity import CPU, PODS
from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.statement import Statement
from maar.scheduler.placement import members
from maar.scheduler.placement.members import PodSet
from maar.scheduler.placement.placer import Placer, Search


class Sizes(NamedTuple):
    """It counts in pods like `main`. That steers the search, and proves nothing."""

    main: Pod
    """Of the shape that takes the most of the cluster."""
    resource: str
    """The one that tells how many of those another pod is."""
    apart: frozenset[Shape]
    """Those that mostly run on other nodes, and so take none of its room."""

    @classmethod
    def of(cls, placer: Placer, pod_sets: list[PodSet]) -> "Sizes":
        total, alike = placer.nodes.total, members.grouped(pod_sets, lambda each: each[0].shape)

        def parts(pod_sets: list[PodSet]) -> list[tuple[float, str]]:
            asked = pod_sets[0][0].shape.requests.items()
            count = sum(map(len, pod_sets))
            return [(count * n / max(total.get(r, 0), 1), r) for r, n in asked if r != PODS]

        main = max(alike, key=lambda each: max(parts(each), default=(0.0, "")))
        own = placer.suitable(main[0][0].shape, None)
        shapes = (each[0][0].shape for each in alike if each is not main)
        apart = (s for s in shapes if 2 * placer.suitable(s, own).sum() < own.sum())
        return cls(main[0][0], max(parts(main), default=(0.0, CPU))[1], frozenset(apart))

    def need(self, pod_sets: list[PodSet]) -> int:
        pod_sets = [each for each in pod_sets if each[0].shape not in self.apart]
        own = self.main.shape.requests.get(self.resource)
        if not own:
            return max(sum(map(len, pod_sets)), 1)
        # A part of a pod mostly fits in what whole ones leave.
        return max(members.total_of(pod_sets).get(self.resource, 0) // own, 1)

    def room(self, placer: Placer, search: Search) -> Floats:
        pod = self.main
        slots = placer.slots(pod.shape, search)
        if placer.constraints(pod):
            # Another member may yet open nodes to it.
            if (now := slots * placer.allowed_now(pod, search)).any():
                slots = now
            if slots.max() > 1 and _shuns_its_like(placer, pod, int(slots.argmax())):
                slots = np.minimum(slots, 1)
        return slots.astype(np.float64)


def begun(placer: Placer) -> Mask:
    """The nodes that some gang has a pod on."""
    inventory = placer.nodes.inventory
    return inventory.used[PODS] > inventory.foreign[PODS]


def _shuns_its_like(placer: Placer, pod: Pod, node: int) -> bool:
    with Statement(placer.cache) as statement:
        statement.place(Assignment.of(pod, placer.nodes.by_index[node]))
        return not placer.allowed_now(pod)[node]
