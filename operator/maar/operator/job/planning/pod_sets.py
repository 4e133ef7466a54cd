"""Tells the scheduler, on the PodGroup, what the pods of a Job's minimum will be like."""

from collections.abc import Mapping, Set

import msgspec

from maar.api.kinds import Object
from maar.api.pod_sets import MOST_POD_SETS
from maar.api.views import Container, PodSpec, Resources
from maar.jobs.pinning import pinned
from maar.pods.quotas import has_cross_namespace_affinity

# An object's annotations may have 256 KiB in all, and every change of status sends them again.
_MOST_BYTES = 32 * 1024
# It selects no pod, and so only puts the pod in the scope CrossNamespacePodAffinity.
_CROSS_NAMESPACE = {
    "preferredDuringSchedulingIgnoredDuringExecution": [
        {
            "weight": 1,
            "podAffinityTerm": {"namespaceSelector": {}, "topologyKey": "kubernetes.io/hostname"},
        }
    ]
}


def slim_spec(spec: PodSpec, priority_class: str) -> Object:
    """Only what decides a pod's quota and its nodes. `priority_class` is the Job's."""
    affinity = (pinned(spec.affinity, spec.node_name) if spec.node_name else spec.affinity) or {}
    return _present(
        containers=[_container(each) for each in spec.containers],
        initContainers=[_container(each) for each in spec.init_containers],
        resources=_resources(spec.resources),
        overhead=spec.overhead,
        resourceClaims=spec.resource_claims,
        runtimeClassName=spec.runtime_class_name,
        priorityClassName=spec.priority_class_name or priority_class,
        activeDeadlineSeconds=spec.active_deadline_seconds,
        nodeSelector=spec.node_selector,
        tolerations=[_present(**msgspec.to_builtins(each)) for each in spec.tolerations],
        affinity=_present(
            nodeAffinity=affinity.get("nodeAffinity"),
            podAffinity=has_cross_namespace_affinity(spec) and _CROSS_NAMESPACE,
        ),
    )


def encode_pod_sets(
    counts: Mapping[str, int], specs: Mapping[str, Object], withheld: Set[str]
) -> str | None:
    """None if there are none, or too much to tell."""
    pod_sets = [
        {"task": name, "count": count, "spec": specs[name]} | _present(withheld=name in withheld)
        for name, count in sorted(counts.items())
        if count
    ]
    if not 0 < len(pod_sets) <= MOST_POD_SETS:
        return None
    text = msgspec.json.encode(pod_sets, order="sorted")
    return text.decode() if len(text) <= _MOST_BYTES else None


def _container(container: Container) -> Object:
    return _present(
        resources=_resources(container.resources), restartPolicy=container.restart_policy
    )


def _resources(resources: Resources | None) -> Object:
    return _present(requests=resources.requests, limits=resources.limits) if resources else {}


def _present(**fields: object) -> Object:
    return {name: value for name, value in fields.items() if value}
