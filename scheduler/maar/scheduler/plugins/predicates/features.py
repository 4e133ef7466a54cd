"""Node declared features."""

from collections.abc import Iterator

import numpy as np

from maar.pods.node_features import USER_NAMESPACE_ON_HOST_NETWORK, needed_features
from maar.scheduler.cache.diagnosis import Verdict
from maar.scheduler.cache.nodes import Nodes
from maar.scheduler.cache.shapes import Shape
from maar.scheduler.framework.interfaces import NodeFilter


class DeclaredFeatures(NodeFilter):
    reads = "features"

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def filter_nodes(self, shape: Shape) -> Iterator[Verdict]:
        if not (needed := needed_features(shape.spec)):
            return
        declared = {index: view.status.declared_features for index, view in self._nodes.views()}
        if not any(declared.values()):
            # Kubernetes 1.35 has this one, but nodes declare it only from 1.36 on.
            needed.discard(USER_NAMESPACE_ON_HOST_NETWORK)
        for feature in sorted(needed):
            allowed = np.zeros(self._nodes.size, np.bool_)
            allowed[[index for index, features in declared.items() if feature in features]] = True
            yield Verdict(allowed, f"the feature {feature} is not declared")
