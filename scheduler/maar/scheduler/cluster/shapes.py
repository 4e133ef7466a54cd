"""Shapes: what pods have in common when one answer about nodes serves them all."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

import msgspec

from maar.api.quantity import PODS, Amounts
from maar.api.requests import pod_requests
from maar.api.views import PodSpec, PodView

# Far above any real node, and low enough that a node's sum stays within an int64.
LARGEST_AMOUNT = 2**53


@dataclass(frozen=True, eq=False)
class Shape:
    """Equal shapes are the same object."""

    requests: Amounts
    """Positive amounts, with the pod itself as one of `pods`."""
    spec: PodSpec
    """Of one such pod. Its node, priority, gates and volumes are not the others'."""
    node_terms: bytes
    """Equal for shapes that the same nodes suit equally well, apart from their load."""


class Shapes:
    def __init__(self) -> None:
        self._known: WeakValueDictionary[tuple[bytes, bytes], Shape] = WeakValueDictionary()

    def of(self, pod: PodView) -> Shape:
        spec, status = pod.spec, pod.status
        containers = spec.init_containers + spec.containers
        node_terms = msgspec.json.encode(
            (
                spec.node_selector,
                spec.affinity,
                spec.tolerations,
                spec.topology_spread_constraints,
                bool(spec.resource_claims),
                [container.image for container in containers],
            )
        )
        # Only a pod that has started can be in the middle of a resize.
        actual = pod_requests(spec, status) if status.container_statuses else None
        size = (containers, len(spec.containers), spec.resources, spec.overhead, actual)
        key = (node_terms, msgspec.json.encode(size))
        shape = self._known.get(key)
        if shape is None:
            requests = pod_requests(spec) if actual is None else actual
            bounded = {name: min(amount, LARGEST_AMOUNT) for name, amount in requests.items()}
            shape = self._known[key] = Shape(bounded | {PODS: 1}, spec, node_terms)
        return shape
