"""The PodGroup that a Job needs, and the write that makes it so."""

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TypeAlias

from maar.api import keys
from maar.api.job import Job
from maar.api.kinds import Object
from maar.api.podgroup import STUCK, UNSCHEDULABLE, GroupPhase, PodGroup, SubGroupPolicy
from maar.api.quantity import CPU, MEMORY, Amounts, add_to, format_amounts
from maar.jobs.attempts import FirstFailure, nodes_text
from maar.jobs.partitions import partition_size
from maar.operator.job.planning.partitions import required_partitions, sub_group_policies
from maar.operator.job.planning.phases import Cause
from maar.operator.job.planning.pod_counts import PodCounts, TaskPods
from maar.operator.job.planning.pod_sets import encode_pod_sets
from maar.operator.job.planning.pods import PENDING
from maar.operator.job.planning.spec import CheckedSpec

_MANAGED_ANNOTATIONS = (
    keys.FAILED_NODES,
    keys.RUNNING_ESTIMATE,
    keys.SUCCEEDED_MEMBERS,
    keys.TIME_LIMIT,
    *keys.PLACEMENT,
)
_NOT_INHERITED = (
    "kubectl.kubernetes.io/last-applied-configuration",
    keys.SUCCEEDED_MEMBERS,
    keys.POD_SETS,
    keys.PROGRAM,
    keys.EVICTED,
    keys.FAILED_NODES,
    *keys.SCHEDULERS_OWN,
)


@dataclass(frozen=True, slots=True)
class CreateGroup:
    body: Object


@dataclass(frozen=True, slots=True)
class PatchGroup:
    group: PodGroup
    patch: Object


@dataclass(frozen=True, slots=True)
class DeleteGroup:
    group: PodGroup


GroupWrite: TypeAlias = CreateGroup | PatchGroup | DeleteGroup


@dataclass(frozen=True, slots=True)
class Minimums:
    members: int
    by_task: dict[str, int]
    required: dict[str, int]
    """By task, the pods that no other task's can stand in for."""
    partitions: list[SubGroupPolicy]


def group_name(job: Job) -> str:
    return f"{job.metadata.name}-{job.metadata.uid}"


def is_foreign(group: PodGroup, job: Job) -> bool:
    owners = group.metadata.owner_references
    return bool(owners) and all(owner.uid != job.metadata.uid for owner in owners)


def is_admitted(group: PodGroup | None) -> bool:
    return group is not None and group.status.phase not in (None, GroupPhase.PENDING)


def is_outdated(group: PodGroup, version: int) -> bool:
    """Whether it belongs to an earlier attempt. A group that Volcano made does not say."""
    made_at = group.metadata.annotations.get(keys.JOB_VERSION, "")
    return made_at.isdecimal() and len(made_at) <= 10 and int(made_at) < version


def is_split(group: PodGroup | None) -> bool:
    """Whether it runs below its minimum, and the scheduler has tried in vain to make that up.

    A gang that grows is below its minimum for a moment too, before the scheduler has even tried.
    """
    is_below = group is not None and group.status.phase is GroupPhase.UNKNOWN
    return is_below and bool(waiting_cause(group) or stuck_cause(group))


def waiting_cause(group: PodGroup | None) -> Cause | None:
    return _cause(group, UNSCHEDULABLE)


def stuck_cause(group: PodGroup | None) -> Cause | None:
    return _cause(group, STUCK)


def _cause(group: PodGroup | None, type: str) -> Cause | None:
    condition = group.status.true_condition(type) if group else None
    return Cause(condition.reason, condition.message) if condition else None


def what_plans_read(group: PodGroup) -> object:
    """Most of the scheduler's writes to a group only count its pods, and change none of this."""
    metadata = group.metadata
    state = is_admitted(group), is_split(group), waiting_cause(group), stuck_cause(group)
    annotations = {k: v for k, v in metadata.annotations.items() if k not in keys.SCHEDULERS_OWN}
    return metadata.labels, annotations, metadata.owner_references, group.spec, state


def group_write(
    job: Job,
    checked: CheckedSpec,
    counts: PodCounts,
    group: PodGroup | None,
    *,
    version: int,
    failures: Sequence[FirstFailure] = (),
) -> CreateGroup | PatchGroup | None:
    minimums = _minimums(job, counts)
    annotations = _annotations(
        job, counts, version, group.metadata.name if group else group_name(job)
    )
    if failed_nodes := nodes_text(failures):
        annotations[keys.FAILED_NODES] = failed_nodes
    if group is None:
        resources, pod_sets = _declared(job, counts, checked)
        if pod_sets:
            annotations[keys.POD_SETS] = pod_sets
        annotations[keys.PROGRAM] = checked.program
        return CreateGroup(_body(job, annotations, minimums, resources))
    spec = group.spec
    patch: Object = {
        "metadata": {
            "labels": _changes(group.metadata.labels, job.metadata.labels, removable=()),
            "annotations": _changes(group.metadata.annotations, annotations, _MANAGED_ANNOTATIONS),
            "ownerReferences": [] if group.metadata.owner_references else [job.as_controller()],
        },
        "spec": {"minTaskMember": _changes(spec.min_task_member, minimums.by_task)},
    }
    patch = {part: {k: v for k, v in fields.items() if v} for part, fields in patch.items()}
    if spec.min_member != minimums.members:
        patch["spec"]["minMember"] = minimums.members
    if _dumped(spec.sub_group_policy) != (partitions := _dumped(minimums.partitions)):
        patch["spec"]["subGroupPolicy"] = partitions or None
    if spec.priority_class_name != job.spec.priority_class_name:
        patch["spec"]["priorityClassName"] = job.spec.priority_class_name or None
    # Each success shrinks what is declared, which is worth a write only before admission.
    if any(patch.values()) or not is_admitted(group):
        resources, pod_sets = _declared(job, counts, checked)
        if pod_sets != group.metadata.annotations.get(keys.POD_SETS):
            patch["metadata"].setdefault("annotations", {})[keys.POD_SETS] = pod_sets
        if checked.program != group.metadata.annotations.get(keys.PROGRAM):
            patch["metadata"].setdefault("annotations", {})[keys.PROGRAM] = checked.program
        if changes := _changes(spec.min_resources, resources):
            patch["spec"]["minResources"] = changes
    if not any(patch.values()):
        return None
    patch["metadata"]["uid"] = group.metadata.uid
    return PatchGroup(group, patch)


def _minimums(job: Job, counts: PodCounts) -> Minimums:
    """The Job's own minimums, lowered to what can exist now: the scheduler would wait for ever
    for pods that `dependsOn` withholds, or that have failed."""
    withheld = counts.withheld()
    released = [each for name, each in counts.tasks.items() if name not in withheld]
    replacing = any(map(_has_waiting_pods, released))
    possible = {
        each.task.name: each.task.replicas - (len(each.failed) if replacing else 0)
        for each in released
    }
    by_task = {
        name: min(each.task.minimum, possible.get(name, 0)) for name, each in counts.tasks.items()
    }
    members = job.spec.min_available
    if members >= sum(task.minimum for task in job.spec.tasks):
        members -= sum(counts.tasks[name].task.minimum for name in withheld)
    members = min(members, sum(possible.values()))
    # A Job's lower minimum turns off its tasks' minimums, but not their minPartitions.
    required = by_task
    if members < sum(by_task.values()):
        required = {
            each.task.name: required_partitions(each, replacing=replacing)
            * partition_size(each.task)
            for each in released
        }
    partitions = sub_group_policies(counts, withheld, replacing=replacing)
    return Minimums(members, by_task, required, partitions)


def _has_waiting_pods(each: TaskPods) -> bool:
    return each.absent > 0 or any(member.phase == PENDING for member in each.live.values())


def minimum_pods(job: Job, counts: PodCounts, checked: CheckedSpec) -> dict[str, int]:
    """By task, the cheapest pods that, with those that have succeeded, meet the minimums.

    That includes the tasks that `dependsOn` withholds: the Job cannot finish without them.
    """
    minimums, withheld = _minimums(job, counts), counts.withheld()
    by_task = dict.fromkeys(counts.tasks, 0)

    def add_cheapest(names: Set[str], short: int) -> None:
        short -= sum(by_task[name] for name in names)
        for name in sorted(names, key=lambda name: (_price(checked.pod_costs[name]), name)):
            each = counts.tasks[name]
            extra = max(min(short, each.task.replicas - each.finished - by_task[name]), 0)
            by_task[name] += extra
            short -= extra

    released = counts.tasks.keys() - withheld
    for name in released:
        by_task[name] = max(minimums.required[name] - len(counts.tasks[name].succeeded), 0)
    add_cheapest(released, minimums.members - counts.succeeded)
    tasks_count = job.spec.min_available >= sum(task.minimum for task in job.spec.tasks)
    for name in withheld:
        task = counts.tasks[name].task
        least = task.minimum if tasks_count else task.partition_minimum
        by_task[name] = max(least - counts.tasks[name].finished, 0)
    finished = sum(counts.tasks[name].finished for name in withheld)
    add_cheapest(withheld, job.spec.min_available - minimums.members - finished)
    # A partition starts whole.
    for name, each in counts.tasks.items():
        if by_task[name]:
            by_task[name] += -(by_task[name] + each.finished) % partition_size(each.task)
    return by_task


def missing_minimum(job: Job, counts: PodCounts, checked: CheckedSpec) -> dict[str, int]:
    """By task, how many pods must still be made before the gang can reach its minimum."""
    minimums, withheld = _minimums(job, counts), counts.withheld()
    released = {name: each for name, each in counts.tasks.items() if name not in withheld}
    missing = {
        name: max(minimums.required[name] - len(each.succeeded) - len(each.live), 0)
        for name, each in released.items()
    }
    short = minimums.members - counts.succeeded - sum(missing.values())
    short -= sum(len(each.live) for each in counts.tasks.values())
    by_task = minimum_pods(job, counts, checked)
    for name, each in released.items():
        extra = max(min(short, by_task[name] - len(each.live) - missing[name]), 0)
        missing[name] += extra
        short -= extra
    return {name: count for name, count in missing.items() if count}


def _declared(
    job: Job, counts: PodCounts, checked: CheckedSpec
) -> tuple[dict[str, str], str | None]:
    """minResources, and the pod sets that it adds up."""
    by_task = minimum_pods(job, counts, checked)
    total: Amounts = {}
    for name, count in by_task.items():
        add_to(total, checked.pod_costs[name], count)
    resources = format_amounts({name: amount for name, amount in total.items() if amount})
    return resources, encode_pod_sets(by_task, checked.pod_specs, counts.withheld())


def _price(cost: Amounts) -> tuple[int, int, int]:
    """Devices are the scarcest resource, then CPU, then memory."""
    devices = sum(n for name, n in cost.items() if name.startswith("requests.") and "/" in name)
    return devices, cost.get(CPU, 0), cost.get(MEMORY, 0)


def _annotations(job: Job, counts: PodCounts, version: int, group: str) -> dict[str, str]:
    annotations = {k: v for k, v in job.metadata.annotations.items() if k not in _NOT_INHERITED}
    annotations[keys.JOB_VERSION] = str(version)
    if job.spec.running_estimate:
        annotations[keys.RUNNING_ESTIMATE] = job.spec.running_estimate
    # The scheduler counts for itself the pods that are there and name this group.
    gone = {
        name: len(each.succeeded - {i for i, member in each.kept.items() if member.group == group})
        for name, each in counts.tasks.items()
    }
    if gone := {name: count for name, count in gone.items() if count}:
        annotations[keys.SUCCEEDED_MEMBERS] = json.dumps(gone, separators=(",", ":"))
    return annotations


def _body(
    job: Job, annotations: dict[str, str], minimums: Minimums, resources: dict[str, str]
) -> Object:
    spec: Object = {
        "minMember": minimums.members,
        "minTaskMember": minimums.by_task,
        "minResources": resources,
        "queue": job.spec.queue,
    }
    if job.spec.priority_class_name:
        spec["priorityClassName"] = job.spec.priority_class_name
    if topology := job.spec.network_topology:
        spec["networkTopology"] = topology.model_dump(exclude_unset=True)
    if minimums.partitions:
        spec["subGroupPolicy"] = _dumped(minimums.partitions)
    metadata = {
        "name": group_name(job),
        "namespace": job.metadata.namespace,
        "labels": job.metadata.labels,
        "annotations": annotations,
        "ownerReferences": [job.as_controller()],
    }
    return {"metadata": metadata, "spec": spec}


def _dumped(policies: list[SubGroupPolicy]) -> list[Object]:
    return [each.model_dump(exclude_defaults=True) for each in policies]


def _changes(
    actual: Mapping[str, object],
    wanted: Mapping[str, object],
    removable: tuple[str, ...] | None = None,
) -> Object:
    """A merge patch. Unless `removable` names some, it removes every key that is not wanted."""
    unwanted = (actual.keys() if removable is None else actual.keys() & removable) - wanted.keys()
    changed = {key: value for key, value in wanted.items() if actual.get(key) != value}
    return dict.fromkeys(unwanted) | changed
