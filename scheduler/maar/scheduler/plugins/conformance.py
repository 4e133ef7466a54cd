"""Pods that the cluster itself depends on are never evicted."""

from maar.plugin import Gang, Plugin, Pod

_CRITICAL = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin):
    def may_evict(self, victim: Pod, gang: Gang | None) -> bool:
        return victim.namespace != "kube-system" and victim.priority_class not in _CRITICAL
