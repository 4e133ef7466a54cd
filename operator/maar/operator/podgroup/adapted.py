"""Decides what the PodGroup for another API's gang should be."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from maar.api import keys
from maar.api.kinds import Kind, Object
from maar.api.podgroup import UNSCHEDULABLE, PodGroup
from maar.api.views import PodView
from maar.operator.podgroup import plan
from maar.operator.podgroup.adapters.base import (
    Members,
    Needs,
    Source,
    Template,
    UnsupportedError,
    has_succeeded,
    is_live,
)
from maar.operator.podgroup.adapters.registry import Membership, is_group_name, membership_of
from maar.operator.podgroup.annotations import (
    COPIED_ANNOTATIONS,
    COPIED_LABELS,
    TOPOLOGY,
    is_inherited,
    network_topology,
    pick,
)

_OBSTACLES = (keys.MISSING_SOURCE, keys.UNSUPPORTED)
_MANAGED = (keys.POD_SETS, keys.SUBGROUP_TOPOLOGY, *_OBSTACLES, *COPIED_ANNOTATIONS)


@dataclass(frozen=True, slots=True)
class Found:
    """What a look for a gang's source gave."""

    kind: Kind | None
    """None if the cluster serves no version of it."""
    source: Source | None = None
    fault: str = ""
    """Why it could not be read."""


@dataclass(frozen=True, slots=True)
class Wanted:
    group: Object
    is_stopped: bool

    @property
    def missing_source(self) -> str:
        return str(self.group["metadata"]["annotations"].get(keys.MISSING_SOURCE, ""))


def gang_of(pod: PodView) -> Membership | None:
    """None for a pod whose client gave it a Volcano PodGroup, which wins."""
    if not (membership := membership_of(pod)):
        return None
    named = pod.metadata.annotations.get(keys.GROUP_NAME)
    is_in = not named or named == membership.group_name or has_automatic_group(pod)
    return membership if is_in else None


def has_automatic_group(pod: PodView) -> bool:
    """As it has from Volcano's controller. It stays there, and counts toward its gang."""
    return pod.metadata.annotations.get(keys.GROUP_NAME, "").startswith(plan.PREFIX)


def is_adapted(group: PodGroup) -> bool:
    """The label alone is no proof: a Job's group has whatever labels the Job has."""
    return keys.ADAPTED_FROM in group.metadata.labels and is_group_name(group.metadata.name)


def wanted_group(membership: Membership, found: Found, members: Members) -> Wanted:
    needs = _less_outsiders(_needs(membership, found, members), membership, found, members)
    source = found.source
    owners = source.metadata.annotations if source else {}
    # The first to say a thing decides it, so the order must not depend on the cache's.
    pods = sorted(members.pods, key=lambda pod: (-pod.spec.priority, pod.metadata.name))
    speakers: list[PodView | Template] = [*pods, *needs.templates]
    said: dict[str, str] = {}
    labels: dict[str, str] = {}
    for each in reversed(speakers):
        said |= each.metadata.annotations
        labels |= pick(each.metadata.labels, COPIED_LABELS)
    if needs.has_topology_by_subgroup:
        said = pick(said, said.keys() - TOPOLOGY)
    queue = owners.get(keys.QUEUE_NAME) or said.get(keys.QUEUE_NAME) or keys.DEFAULT_QUEUE
    annotations = pick(said, COPIED_ANNOTATIONS)
    annotations |= {key: value for key, value in owners.items() if is_inherited(key)}
    asked = annotations.get(keys.REQUIRED_TOPOLOGY)
    annotations |= {**needs.annotations, keys.QUEUE_NAME: queue}
    if asked and asked != (own := annotations[keys.REQUIRED_TOPOLOGY]):
        annotations[keys.UNSUPPORTED] = (
            f'{_title(membership)} keeps its pods within one "{own}", and a gang can have one'
            f" required topology: remove the annotation {keys.REQUIRED_TOPOLOGY}"
        )
    classes = (each.spec.priority_class_name for each in speakers)
    spec = {
        "queue": queue,
        "priorityClassName": next(filter(None, classes), None),
        "networkTopology": network_topology(owners) or network_topology(said),
        "minTaskMember": {},
    } | needs.spec
    metadata = {
        "namespace": membership.namespace,
        "name": membership.group_name,
        "labels": labels | {keys.ADAPTED_FROM: membership.adapter.resource},
        "annotations": annotations,
        "ownerReferences": _owners(found),
    }
    spec = {field: value for field, value in spec.items() if value is not None}
    return Wanted({"metadata": metadata, "spec": spec}, needs.is_stopped)


def changes(group: PodGroup, wanted: Object) -> Object:
    """The merge patch that brings the group up to date."""
    metadata = wanted["metadata"]
    if why := pick(metadata["annotations"], _OBSTACLES):
        # Pods that run keep their queue, priority and minimum, which only the source could tell.
        old = pick(group.metadata.annotations, _OBSTACLES)
        patch: Object = (
            {"metadata": {"annotations": dict.fromkeys(old) | why}} if old != why else {}
        )
    else:
        patch = plan.changes(group, wanted)
        if stale := (group.metadata.annotations.keys() & _MANAGED) - metadata["annotations"].keys():
            marks = patch.setdefault("metadata", {}).setdefault("annotations", {})
            marks.update(dict.fromkeys(stale))
    owners = metadata["ownerReferences"]
    if [each.uid for each in group.metadata.owner_references] != [each["uid"] for each in owners]:
        patch.setdefault("metadata", {})["ownerReferences"] = owners
    return patch


def refused_group(wanted: Object, why: str) -> PodGroup:
    """It stands in for a group that admission refused, so that the source is told why."""
    condition = {"type": UNSCHEDULABLE, "status": "True", "message": why}
    return PodGroup.model_validate(wanted | {"status": {"conditions": [condition]}})


def missing_annotations(membership: Membership, found: Found, pod: PodView) -> dict[str, str]:
    """What puts the pod into its group."""
    wanted = membership.adapter.pod_annotations(found.source, pod)
    wanted[keys.GROUP_NAME] = membership.group_name
    return dict(wanted.items() - pod.metadata.annotations.items())


def _needs(membership: Membership, found: Found, members: Members) -> Needs:
    def waiting(annotation: str, why: str) -> Needs:
        return Needs({"minMember": 1}, {annotation: _title(membership) + why}, is_stopped=True)

    if found.fault:
        return waiting(keys.UNSUPPORTED, f" cannot be read: {found.fault}")
    if found.kind is None:
        versions = ", ".join(kind.version for kind in membership.adapter.kinds)
        why = f" does not exist, as the cluster does not serve that API in {versions}; install it"
        return waiting(keys.MISSING_SOURCE, why)
    if found.source is None:
        return waiting(keys.MISSING_SOURCE, " does not exist; create it")
    try:
        return membership.adapter.needs(found.source, members)
    except (UnsupportedError, ValueError) as error:
        return waiting(keys.UNSUPPORTED, f": {error}")


def _less_outsiders(needs: Needs, membership: Membership, found: Found, members: Members) -> Needs:
    """After a takeover, a replacement must not wait for the pods that are in automatic groups."""
    outsiders: Sequence[PodView] = [
        pod
        for pod in members.pods
        if has_automatic_group(pod) and (is_live(pod) or has_succeeded(pod))
    ]
    if not outsiders:
        return needs
    marks = (membership.adapter.pod_annotations(found.source, pod) for pod in outsiders)
    by_task = Counter[str](needs.spec.get("minTaskMember", {}))
    by_task -= Counter(each.get(keys.TASK_NAME, "") for each in marks)
    spec = {k: v for k, v in needs.spec.items() if k not in ("minResources", "subGroupPolicy")}
    spec["minMember"] = max(spec["minMember"] - len(outsiders), by_task.total(), 1)
    annotations = {k: v for k, v in needs.annotations.items() if k != keys.POD_SETS}
    return replace(needs, spec=spec | {"minTaskMember": dict(by_task)}, annotations=annotations)


def _title(membership: Membership) -> str:
    kind = membership.adapter.kinds[0]
    return f'{kind.name} "{membership.reference.name}" ({kind.group})'


def _owners(found: Found) -> list[Object]:
    """None that is being deleted, or the garbage collector and the operator would take turns."""
    if not (found.kind and found.source) or found.source.metadata.deletion_timestamp:
        return []
    kind, metadata = found.kind, found.source.metadata
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": metadata.name}
    return [owner | {"uid": metadata.uid, "controller": True}]
