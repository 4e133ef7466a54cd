"""Pods that the cluster itself depends on are never evicted."""

import math

from maar.scheduler.cluster.pods import Pod

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance:
    def shields_until(self, pod: Pod) -> float:
        view = pod.view
        if view.metadata.namespace == "kube-system" or view.spec.priority_class_name in _CRITICAL:
            return math.inf
        return 0
