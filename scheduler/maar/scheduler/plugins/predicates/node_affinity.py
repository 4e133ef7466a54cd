"""Node selectors and required node affinity."""

from collections.abc import Iterator

from maar.api.kinds import Object
from maar.api.selectors import equal_to
from maar.scheduler.cache.arrays import Mask
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import NodeFilter


class NodeAffinity(NodeFilter):
    reads = "labels"

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def filter_nodes(self, shape: Shape) -> Iterator[Verdict]:
        for wanted in equal_to(shape.spec.node_selector):
            reason = f"no label {wanted.key}={wanted.values[0]} for the nodeSelector"
            yield Verdict(self._nodes.matching((wanted,)), reason)
        if (allowed := required_nodes(self._nodes, shape)) is not None:
            yield Verdict(allowed, "outside the required node affinity")


def node_affinity_of(shape: Shape) -> Object:
    return (shape.spec.affinity or {}).get("nodeAffinity") or {}


def required_nodes(nodes: Nodes, shape: Shape) -> Mask | None:
    """None without a required node affinity."""
    required = node_affinity_of(shape).get("requiredDuringSchedulingIgnoredDuringExecution")
    if required is None:
        return None
    return nodes.matching_any(required.get("nodeSelectorTerms") or ())
