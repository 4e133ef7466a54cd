"""The ProvisioningRequest that asks for a gang's nodes, and what its status means."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from maar.api.autoscaling import GROUP_LABEL, AutoscalerSettings
from maar.api.kinds import Object
from maar.api.podgroup import PodGroup
from maar.api.views import Container
from maar.scheduler.autoscaling.topology import Domain
from maar.scheduler.cache.pods import Pod
from maar.scheduler.cache.subjobs import SubJob
from maar.scheduler.placement.members import PodSet, grouped

PREFIX = "maar-"
"""Begins the name of every request of Maar's, and so tells them from those of others."""
MOST_POD_SETS = 32
RETRY_SECONDS = 60

_DOMAIN = "maar.dev/topology-domain"
_GANG = "maar.dev/pod-group-uid"
_SUBGROUP = "maar.dev/subgroup"
_EACH = "subgroups:"
_ENDINGS = ("Failed", "CapacityRevoked", "BookingExpired")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True, slots=True)
class ProvisioningRequest:
    name: str
    """It follows from what is asked for, so a new scheduler finds the request of the last."""
    body: Object
    templates: list[Object]
    pods: list[Pod]


class Stage(Enum):
    UNSEEN = auto()
    PENDING = auto()
    REFUSED = auto()
    """No group can grow enough. The autoscaler tries again by itself."""
    ORDERED = auto()
    FOUND = auto()
    """The autoscaler sees room for the pods already."""
    EXPIRED = auto()
    FAILED = auto()


class Progress(NamedTuple):
    stage: Stage
    text: str
    since: str | None = None

    @property
    def is_booked(self) -> bool:
        return self.stage in (Stage.ORDERED, Stage.FOUND)

    @property
    def ended_at(self) -> str | None:
        """When it failed or its booking ran out. The autoscaler does nothing more for it."""
        return self.since if self.stage in (Stage.EXPIRED, Stage.FAILED) else None


def request_for(
    group: PodGroup,
    pod_sets: list[PodSet],
    settings: AutoscalerSettings,
    node_groups: Collection[str | None] | None,
    labels: dict[str, str],
    domain: Domain | None = None,
    subgroups: Mapping[SubJob, Domain] | None = None,
) -> ProvisioningRequest:
    """The queue's `node_groups` and the domains are what no autoscaler knows otherwise."""
    subgroups, sets = subgroups or {}, alike_pods(pod_sets, subgroups or {})
    numbers = {subjob: n for n, subjob in enumerate(sorted(subgroups, key=lambda s: s.order))}
    specs, peers = [], []
    for pods in sets:
        # Each with the label by which the pods that must share it find each other.
        domains = {}
        if domain and not domain.is_per_subgroup:
            domains[_GANG, group.metadata.uid] = domain
        if (subjob := pods[0].subjob) and subjob in subgroups:
            domains[_SUBGROUP, f"{group.metadata.uid}-{numbers[subjob]}"] = subgroups[subjob]
        pod_spec = _template_spec(pods, list(_node_rules(node_groups, domains.values())))
        unnamed = {peer: each for peer, each in domains.items() if each.value is None}
        for (key, value), each in unnamed.items():
            for label, _ in each.path:
                pod_spec["affinity"] = _near(pod_spec["affinity"], {key: value}, label)
        specs.append((pod_spec, len(pods)))
        peers.append(dict(unnamed.keys()))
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
            "template": {
                "metadata": {"labels": pods[0].view.metadata.labels | together},
                "spec": pod_spec,
            },
        }
        for index, (pods, (pod_spec, _), together) in enumerate(
            zip(sets, specs, peers, strict=True)
        )
    ]
    spec["podSets"] = [
        {"podTemplateRef": {"name": f"{name}-{index}"}, "count": count}
        for index, (_, count) in enumerate(specs)
    ]
    if domain:
        metadata["annotations"] = {_DOMAIN: _text_of(domain)}
    body = {"metadata": metadata | {"name": name}, "spec": spec}
    return ProvisioningRequest(name, body, templates, [pod for pods in sets for pod in pods])


def alike_pods(pod_sets: list[PodSet], confined: Collection[SubJob]) -> list[PodSet]:
    """Those that one template serves. A subgroup with a domain of its own needs its own."""
    pods = (pod for pod_set in pod_sets for pod in pod_set)
    return grouped(pods, lambda pod: (pod.shape, pod.subjob in confined and pod.subjob))


def domain_of(request: Object) -> Domain | None:
    text = request["metadata"].get("annotations", {}).get(_DOMAIN)
    if not text:
        return None
    parts = (each.partition("=") for each in text.removeprefix(_EACH).split(","))
    domain = Domain.of((label, value if equals else None) for label, equals, value in parts)
    return domain._replace(is_per_subgroup=text.startswith(_EACH))


def _text_of(domain: Domain) -> str:
    path = (label if value is None else f"{label}={value}" for label, value in domain.path)
    return _EACH * domain.is_per_subgroup + ",".join(path)


def progress_of(request: Object) -> Progress:
    conditions = {each["type"]: each for each in request.get("status", {}).get("conditions", ())}
    true = {type for type, each in conditions.items() if each["status"] == "True"}
    if ending := next((type for type in _ENDINGS if type in true), None):
        condition = conditions[ending]
        text = f"ended with {ending} ({condition['message'][:200]}), and will be made again"
        stage = Stage.EXPIRED if ending == "BookingExpired" else Stage.FAILED
        return Progress(stage, text, condition["lastTransitionTime"])
    if condition := conditions.get("Provisioned", {}):
        reason = condition.get("reason")
        if "Provisioned" not in true:
            stage = Stage.REFUSED if reason == "CapacityIsNotFound" else Stage.PENDING
            text = f"is not provisioned yet ({condition['message'][:200]})"
            return Progress(stage, text, condition["lastTransitionTime"])
        if reason == "CapacityIsFound":
            text = "brings no nodes: the autoscaler finds room for the pods already"
            return Progress(Stage.FOUND, text)
        # They may have come already, and been taken by others.
        return Progress(Stage.ORDERED, "is provisioned: the autoscaler has ordered its nodes")
    if "Accepted" in true:
        return Progress(Stage.PENDING, "is accepted")
    return Progress(Stage.UNSEEN, "awaits the autoscaler")


def _template_spec(pods: PodSet, framework: list[Object]) -> Object:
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
        affinity=_confined(spec.affinity, framework) if framework else spec.affinity,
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


def _node_rules(
    node_groups: Collection[str | None] | None, domains: Iterable[Domain]
) -> Iterator[Object]:
    if node_groups is not None:
        if None in node_groups:
            yield {"key": GROUP_LABEL, "operator": "DoesNotExist"}
        else:
            names = sorted(filter(None, node_groups))
            yield {"key": GROUP_LABEL, "operator": "In", "values": names}
    for label, value in dict.fromkeys(each for domain in domains for each in domain.path):
        if value is None:
            yield {"key": label, "operator": "Exists"}
        else:
            yield {"key": label, "operator": "In", "values": [value]}


def _near(affinity: Object, peers: dict[str, str], label: str) -> Object:
    to_pods = affinity.get("podAffinity") or {}
    term = {"labelSelector": {"matchLabels": peers}, "topologyKey": label}
    return affinity | {"podAffinity": to_pods | {_REQUIRED: [*to_pods.get(_REQUIRED, ()), term]}}


def _confined(affinity: Object | None, framework: list[Object]) -> Object:
    to_nodes = (affinity or {}).get("nodeAffinity") or {}
    terms = [
        term | {"matchExpressions": [*term.get("matchExpressions", ()), *framework]}
        for term in (to_nodes.get(_REQUIRED) or {}).get("nodeSelectorTerms") or [{}]
    ]
    return (affinity or {}) | {"nodeAffinity": to_nodes | {_REQUIRED: {"nodeSelectorTerms": terms}}}


def _given(**fields: Any) -> Object:
    return {name: msgspec.to_builtins(value) for name, value in fields.items() if value}
