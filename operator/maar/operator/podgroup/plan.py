"""Decides what an automatic PodGroup should be, from its pods and their workload."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from maar.api import keys, kinds
from maar.api.kinds import Object, object_key
from maar.api.podgroup import PodGroup
from maar.api.quantity import Amounts, amounts_of, format_amounts
from maar.api.views import Owner, PodView
from maar.operator.podgroup.adapters.base import is_live
from maar.operator.podgroup.adapters.registry import membership_of
from maar.operator.podgroup.annotations import (
    COPIED_ANNOTATIONS,
    COPIED_LABELS,
    is_inherited,
    network_topology,
    pick,
    whole_number,
)
from maar.operator.podgroup.workloads import (
    DESIRED_REPLICAS,
    Workload,
    workload_kind,
)
from maar.pods.requests import pod_requests

AUTOMATIC = "maar.dev/automatic"
"""The label on the groups that this controller made, or took over from Volcano."""

PREFIX = "podgroup-"
_STEP_ANNOTATIONS = (*COPIED_ANNOTATIONS, keys.QUEUE_NAME)


@dataclass(frozen=True, slots=True)
class Problem:
    """Why the pods will not start as the user expects."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class GroupMinimum:
    members: int
    problem: Problem | None = None


@dataclass(frozen=True, slots=True)
class Placed:
    """A workload's live pods that have a node, by the group that they are in."""

    here: int = 0
    in_other_revisions: int = 0
    adopted: int = 0
    """Those in the group of an earlier owner, as after `kubectl delete --cascade=orphan`."""


def group_key(namespace: str, owner_uid: str) -> str:
    return object_key(namespace, PREFIX + owner_uid)


def own_group_key(pod: PodView) -> str:
    """The group that the pod gets if it names none."""
    return group_key(pod.metadata.namespace, (_group_owner(pod) or pod.metadata).uid)


def lone_group_name(pod: PodView) -> str:
    return PREFIX + pod.metadata.uid


def _group_owner(pod: PodView) -> Owner | None:
    is_alone = pod.metadata.annotations.get(keys.GROUP_NAME) == lone_group_name(pod)
    return None if is_alone else pod.metadata.controller


def has_unknown_controller(pod: PodView) -> bool:
    return (owner := _group_owner(pod)) is not None and workload_kind(owner) is None


def needs_lone_group(pod: PodView, shared: PodGroup, *, has_finished_pods: bool) -> bool:
    """An unknown controller's pods may be a workflow's steps, each with a queue and a size.

    A step after a finished one would count as above the minimum, and could not reserve or preempt.
    Pods that are to share a topology domain must share a group too.
    """
    own = PodGroup.model_validate(group_for(pod, None, 1))
    marks = (pick(each.metadata.annotations, _STEP_ANNOTATIONS) for each in (own, shared))
    if (
        next(marks) != next(marks)
        or own.spec.priority_class_name != shared.spec.priority_class_name
        or own.spec.network_topology != shared.spec.network_topology
    ):
        return True
    if own.spec.network_topology or pick(pod.metadata.annotations, keys.PLACEMENT):
        return False
    return has_finished_pods or _devices(own) != _devices(shared)


def overstated(shared: PodGroup, pods: Iterable[PodView]) -> list[str]:
    """The parts of minResources that one of these pods lacks, and would be charged for."""
    declared = amounts_of(shared.spec.min_resources).items()
    requests = [pod_requests(pod.spec) for pod in pods]
    return [name for name, n in declared if any(each.get(name, 0) < n for each in requests)]


def _devices(group: PodGroup) -> Amounts:
    return {name: n for name, n in amounts_of(group.spec.min_resources).items() if "/" in name}


def joined_group_key(pod: PodView) -> str | None:
    """The group that the pod is in or is to join, if it can be an automatic one."""
    named = pod.metadata.annotations.get(keys.GROUP_NAME)
    if not named:
        return None if membership_of(pod) else own_group_key(pod)
    return object_key(pod.metadata.namespace, named) if named.startswith(PREFIX) else None


def is_volcanos(group: PodGroup) -> bool:
    """Volcano labels its automatic groups with nothing, but names each after its controller."""
    owners = group.metadata.owner_references
    return any(owner.controller and group.metadata.name == PREFIX + owner.uid for owner in owners)


def is_adopted(pod: PodView) -> bool:
    joined = joined_group_key(pod)
    return joined is not None and joined != own_group_key(pod)


def count_placed(pods: Iterable[PodView]) -> int:
    return sum(1 for pod in pods if pod.spec.node_name and is_live(pod))


def minimum_of(workload: Workload | None, placed: Placed) -> GroupMinimum:
    """A rolling update may add fewer pods than the minimum, and add no more until they run.

    A Deployment's other revisions then count toward the minimum. A revision that is big enough
    to be a gang by itself starts as one.
    """
    asked = workload.metadata.annotations.get(keys.GROUP_MIN_MEMBER) if workload else None
    if workload is None or asked is None:
        return GroupMinimum(1)
    members = whole_number(asked)
    if members is None:
        problem = f"{keys.GROUP_MIN_MEMBER} is {asked[:40]!r}, so 1 is used: give a whole number"
        return GroupMinimum(1, Problem("InvalidMinMember", problem))
    if members <= 1:
        return GroupMinimum(members)
    if placed.here or (workload.size and workload.size[0] < members):
        members -= placed.in_other_revisions
    members -= placed.adopted
    if workload.status.succeeded and workload.spec.completions:
        # A batch Job's last pods must not wait for finished ones, which may have been deleted.
        members = min(members, workload.spec.completions - workload.status.succeeded)
    members = max(members, 1)
    is_short = members > max(placed.here, 1)
    return GroupMinimum(members, _too_few_pods(workload, members) if is_short else None)


def _too_few_pods(workload: Workload, members: int) -> Problem | None:
    needs = f"{keys.GROUP_MIN_MEMBER} needs {members} pods to start together"
    if workload.size and workload.size[0] < members:
        size, field = workload.size
        desired = whole_number(workload.metadata.annotations.get(DESIRED_REPLICAS, "")) or 0
        if desired >= members:
            return Problem(
                "SurgeBelowMinMember",
                f"{needs}, but the rolling update's maxSurge allows this revision {size}: "
                "set the Deployment's maxSurge to 100%, or its strategy to Recreate",
            )
        return Problem("TooFewPods", f"{needs}, but {field} is {size}: make them agree")
    if workload.spec.pod_management_policy == "OrderedReady":
        fix = "set podManagementPolicy to Parallel"
        return Problem("TooFewPods", f"{needs}, but the StatefulSet makes one at a time: {fix}")
    return None


def misplaced_annotations(pod: PodView, workload: Workload | None) -> list[Problem]:
    """One annotation goes on the workload and the other on its template, so they get swapped."""
    on_pod = pod.metadata.annotations.keys()
    on_workload = workload.metadata.annotations.keys() if workload else set()
    messages = []
    if keys.GROUP_MIN_MEMBER in on_pod - on_workload:
        messages.append(
            f"{keys.GROUP_MIN_MEMBER} has no effect on a pod: put it on the Deployment, "
            "StatefulSet, DaemonSet or Job itself, or give the pods a PodGroup"
        )
    if keys.QUEUE_NAME in on_workload - on_pod:
        messages.append(
            f"{keys.QUEUE_NAME} has no effect on a workload: put it in the pod template"
        )
    return [Problem("MisplacedAnnotation", message) for message in messages]


def newest(pods: Sequence[PodView]) -> PodView:
    """It speaks for the group: a StatefulSet's pods differ while its template changes."""
    return max(pods, key=lambda pod: (pod.metadata.creation_timestamp or "", pod.metadata.name))


def group_for(pod: PodView, workload: Workload | None, members: int) -> Object:
    namespace, name = kinds.split_key(own_group_key(pod))
    inherited = {
        key: value
        for key, value in (workload.metadata.annotations if workload else {}).items()
        if is_inherited(key)
    }
    requests = {name: amount * members for name, amount in pod_requests(pod.spec).items()}
    queue = pod.metadata.annotations.get(keys.QUEUE_NAME) or keys.DEFAULT_QUEUE
    copied = pick(pod.metadata.annotations, COPIED_ANNOTATIONS) | {keys.QUEUE_NAME: queue}
    spec = {
        "minMember": members,
        "minResources": format_amounts(requests),
        "queue": queue,
        "priorityClassName": pod.spec.priority_class_name or None,
        "networkTopology": network_topology(pod.metadata.annotations),
    }
    return {
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": pick(pod.metadata.labels, COPIED_LABELS) | {AUTOMATIC: "true"},
            "annotations": inherited | copied,
            "ownerReferences": [_owner(pod)],
        },
        "spec": {field: value for field, value in spec.items() if value is not None},
    }


def changes(group: PodGroup, wanted: Object) -> Object:
    """The merge patch that brings the group up to date. Labels and annotations are only added."""
    spec = dict(wanted["spec"])
    if spec["queue"] == group.metadata.annotations.get(keys.QUEUE_NAME, spec["queue"]):
        # The pods ask for what they did before. Admission, or an administrator, may have moved it.
        spec["queue"] = group.spec.queue
    kept = set() if "minTaskMember" in spec else {"min_task_member"}
    current = group.spec.model_dump(exclude_unset=True, exclude=kept)
    metadata = {
        field: added
        for field, have in (
            ("labels", group.metadata.labels),
            ("annotations", group.metadata.annotations),
        )
        if (added := dict(wanted["metadata"][field].items() - have.items()))
    }
    patch = {"metadata": metadata, "spec": _merge_patch(current, spec)}
    return {part: change for part, change in patch.items() if change}


def _merge_patch(current: Object, wanted: Object) -> Object:
    patch: Object = dict.fromkeys(current.keys() - wanted.keys())
    for key, value in wanted.items():
        if value != current.get(key):
            is_map = isinstance(value, dict) and isinstance(current.get(key), dict)
            patch[key] = _merge_patch(current[key], value) if is_map else value
    return patch


def _owner(pod: PodView) -> Object:
    """Without `blockOwnerDeletion`, which would need rights over every kind of owner."""
    owner = _group_owner(pod)
    return {
        "apiVersion": owner.api_version if owner else kinds.POD.api_version,
        "kind": owner.kind if owner else kinds.POD.name,
        "name": (owner or pod.metadata).name,
        "uid": (owner or pod.metadata).uid,
        "controller": True,
    }
