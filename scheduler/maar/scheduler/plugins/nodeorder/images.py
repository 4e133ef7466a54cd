"""Prefers the nodes that have the pod's images already."""

import numpy as np

from maar.scheduler.cache.arrays import Floats, Mask
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import MAX_SCORE, NodeScorer, Score

# kube-scheduler's range: less is quick to pull anyway, and more earns nothing further.
_LEAST_BYTES = 23 * 2**20
_MOST_BYTES_PER_CONTAINER = 1000 * 2**20


class ImageLocality(NodeScorer):
    def __init__(self, nodes: Nodes, weight: int) -> None:
        self._nodes = nodes
        self._weight = weight

    def score_nodes(self, shape: Shape, allowed: Mask) -> Score:
        containers = shape.spec.init_containers + shape.spec.containers
        found = list(filter(None, (self._nodes.images.get(_tagged(c.image)) for c in containers)))
        if not found:
            return 0.0
        present, count = np.zeros(self._nodes.size), np.count_nonzero(self._nodes.present)
        for sizes in found:
            # A rare image counts for less, or the few nodes that have it would get every pod.
            present[list(sizes)] += np.array(list(sizes.values()), float) * len(sizes) / count
        span = _MOST_BYTES_PER_CONTAINER * len(containers) - _LEAST_BYTES
        part: Floats = ((present - _LEAST_BYTES) / span).clip(0, 1)
        return part * MAX_SCORE * self._weight


def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
