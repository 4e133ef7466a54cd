"""The ProvisioningRequest that asks for a gang's nodes, and what its status means."""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from maar.api.autoscaling import GROUP_LABEL, AutoscalerSettings
from maar.api.kinds import Object
from maar.api.podgroup import PodGroup
from maar.api.views import Container
from maar.scheduler.cluster.pods import Pod
from maar.scheduler.cluster.shapes import Shape
from maar.scheduler.placement.members import Batch

PREFIX = "maar-"
"""Begins the name of every request of Maar's, and so tells them from those of others."""
MOST_POD_SETS = 32

_ENDINGS = ("Failed", "CapacityRevoked", "BookingExpired")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True, slots=True)
class Request:
    name: str
    """It follows from what is asked for, so a new scheduler finds the request of the last."""
    body: Object
    templates: list[Object]
    pods: list[Pod]


class Progress(NamedTuple):
    text: str
    ended_at: str | None = None
    """When it failed or its booking ran out. The autoscaler does nothing more for it."""


def request_for(
    group: PodGroup,
    batches: list[Batch],
    settings: AutoscalerSettings,
    node_groups: Collection[str | None] | None,
    labels: dict[str, str],
) -> Request:
    """`node_groups` are those that the queue is confined to, which no autoscaler knows."""
    sets: dict[Shape, Batch] = {}
    for batch in batches:
        sets.setdefault(batch[0].shape, []).extend(batch)
    specs = [(_template_spec(pods, node_groups), len(pods)) for pods in sets.values()]
    spec: Object = {"provisioningClassName": settings.provisioning_class}
    if settings.provisioning_parameters:
        spec["parameters"] = settings.provisioning_parameters
    essence = msgspec.json.encode((group.metadata.uid, spec, specs), order="sorted")
    name = f"{PREFIX}{group.metadata.name[:200].rstrip('.-')}-{sha256(essence).hexdigest()[:8]}"
    metadata = {
        "namespace": group.metadata.namespace,
        "labels": labels,
        "ownerReferences": [group.as_controller() | {"blockOwnerDeletion": False}],
    }
    templates = [
        {
            "metadata": metadata | {"name": f"{name}-{index}"},
            "template": {"metadata": {"labels": pods[0].view.metadata.labels}, "spec": pod_spec},
        }
        for index, (pods, (pod_spec, _)) in enumerate(zip(sets.values(), specs, strict=True))
    ]
    spec["podSets"] = [
        {"podTemplateRef": {"name": f"{name}-{index}"}, "count": count}
        for index, (_, count) in enumerate(specs)
    ]
    body = {"metadata": metadata | {"name": name}, "spec": spec}
    return Request(name, body, templates, [pod for pods in sets.values() for pod in pods])


def progress_of(request: Object) -> Progress:
    conditions = {each["type"]: each for each in request.get("status", {}).get("conditions", ())}
    true = {type for type, each in conditions.items() if each["status"] == "True"}
    if ending := next((type for type in _ENDINGS if type in true), None):
        condition = conditions[ending]
        text = f"ended with {ending} ({condition['message'][:200]}), and will be made again"
        return Progress(text, condition["lastTransitionTime"])
    if "Provisioned" in true:
        return Progress("is provisioned, and its nodes are on their way")
    if "Provisioned" in conditions:
        return Progress(f"is not provisioned yet ({conditions['Provisioned']['message'][:200]})")
    return Progress("is accepted" if "Accepted" in true else "awaits the autoscaler")


def _template_spec(pods: Batch, node_groups: Collection[str | None] | None) -> Object:
    """Only what bears on placement, so that no command or environment is copied."""
    spec = pods[0].view.spec
    # A claim of one pod's own would tie all of them to its node.
    claims = [
        volume
        for volume in spec.volumes
        if "persistentVolumeClaim" in volume and all(volume in p.view.spec.volumes for p in pods)
    ]
    return _given(
        containers=[_container(each) for each in spec.containers],
        initContainers=[_container(each) for each in spec.init_containers],
        resources=spec.resources,
        overhead=spec.overhead,
        nodeSelector=spec.node_selector,
        affinity=spec.affinity if node_groups is None else _confined(spec.affinity, node_groups),
        tolerations=spec.tolerations,
        topologySpreadConstraints=spec.topology_spread_constraints,
        priorityClassName=spec.priority_class_name,
        volumes=claims,
    )


def _container(container: Container) -> Object:
    return _given(
        name=container.name,
        image=container.image,
        resources=container.resources,
        restartPolicy=container.restart_policy,
        ports=[port for port in container.ports if port.host_port],
    )


def _confined(affinity: Object | None, node_groups: Collection[str | None]) -> Object:
    rule: Object = {"key": GROUP_LABEL, "operator": "DoesNotExist"}
    if None not in node_groups:
        rule |= {"operator": "In", "values": sorted(filter(None, node_groups))}
    to_nodes = (affinity or {}).get("nodeAffinity") or {}
    terms = [
        term | {"matchExpressions": [*term.get("matchExpressions", ()), rule]}
        for term in (to_nodes.get(_REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    ]
    return (affinity or {}) | {"nodeAffinity": to_nodes | {_REQUIRED: {"nodeSelectorTerms": terms}}}


def _given(**fields: Any) -> Object:
    return {name: msgspec.to_builtins(value) for name, value in fields.items() if value}
