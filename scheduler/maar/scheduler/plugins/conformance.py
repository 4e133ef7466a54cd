"""Pods that the cluster itself depends on are never evicted."""

import math

from maar.api.queue_access import closed_to_priority_class
from maar.scheduler.cache.pods import Pod
from maar.scheduler.framework.interfaces import Evictable

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Evictable):
    def protected_until(self, pod: Pod) -> float:
        name, namespace = pod.view.spec.priority_class_name, pod.view.metadata.namespace
        if namespace == "kube-system":
            return math.inf
        if name not in _CRITICAL:
            return 0
        path = pod.gang.queue.resources if pod.gang else []
        return 0 if closed_to_priority_class(path, name, namespace) else math.inf
