"""The rules that a Job can be held to without looking at anything else."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from maar.api import keys
from maar.api.dns_names import LONGEST_LABEL, is_dns_label
from maar.api.field_errors import FieldError, suggestion
from maar.api.job import Job, JobSpec, JobVolume, Task
from maar.api.time_limits import syntax_faults
from maar.jobs.partitions import partition_faults
from maar.jobs.plugins import plugin_faults
from maar.webhooks.rules.budgets import budget_faults
from maar.webhooks.rules.devices import topology_policy_faults, vnpu_faults
from maar.webhooks.rules.fields import duration_faults, object_name_faults
from maar.webhooks.rules.policies import partition_action_warnings, policy_faults, policy_warnings
from maar.webhooks.rules.topology import (
    no_limit_faults,
    topologies_of,
    two_limit_faults,
    wait_faults,
)

_MOST_TASKS_TO_SUGGEST = 20


def job_faults(job: Job) -> Iterator[FieldError]:
    spec = job.spec
    if not spec.tasks:
        yield FieldError("spec.tasks", "is empty: add at least one task")
    yield from _task_name_faults(spec.tasks)
    yield from mutable_faults(job)
    if len(spec.queue) > LONGEST_LABEL:
        yield FieldError(
            "spec.queue",
            f"becomes a label of each pod, so it can have only {LONGEST_LABEL} characters: "
            "use a queue with a shorter name",
        )
    yield from object_name_faults("spec.schedulerName", spec.scheduler_name)
    yield from duration_faults("spec.runningEstimate", spec.running_estimate)
    yield from policy_faults("spec.policies", spec.policies)
    for position, task in enumerate(spec.tasks):
        yield from policy_faults(f"spec.tasks[{position}].policies", task.policies)
    yield from _dependency_faults(spec.tasks)
    yield from _volume_faults(spec.volumes)
    yield from budget_faults(job)
    yield from topology_policy_faults(spec)
    yield from vnpu_faults(spec)
    topologies = topologies_of(spec)
    yield from two_limit_faults(topologies)
    yield from no_limit_faults(topologies)


def mutable_faults(job: Job) -> Iterator[FieldError]:
    """The rules that an update to the replicas, minimums, priority or annotations could break."""
    spec = job.spec
    for position, task in enumerate(spec.tasks):
        if task.minimum > task.replicas and not task.partition_minimum:
            yield FieldError(
                f"spec.tasks[{position}].minAvailable",
                f"{task.minimum} is more than the task's {task.replicas} replicas: "
                f"lower it to {task.replicas} or less in the same request, or add replicas",
            )
    # A sum that is too large only because of a task's own fault needs no second complaint.
    if spec.replicas < spec.min_available != sum(task.minimum for task in spec.tasks):
        yield FieldError(
            "spec.minAvailable",
            f"{spec.min_available} is more than the Job's {spec.replicas} replicas: "
            f"lower it to {spec.replicas} or less in the same request, or add replicas",
        )
    yield from object_name_faults("spec.priorityClassName", spec.priority_class_name)
    yield from partition_faults(spec)
    yield from wait_faults(job.metadata.annotations)
    yield from syntax_faults(job.metadata.annotations, keys.TIME_LIMIT)
    yield from plugin_faults(job)


def job_warnings(spec: JobSpec) -> list[str]:
    warnings = list(policy_warnings("spec.policies", spec.policies, of_task=False))
    for position, task in enumerate(spec.tasks):
        warnings += policy_warnings(f"spec.tasks[{position}].policies", task.policies, of_task=True)
        if task.depends_on and task.depends_on.iteration not in ("", "all", "any"):
            why = f'"{task.depends_on.iteration}" is read as all: write all or any'
            warnings.append(f"spec.tasks[{position}].dependsOn.iteration: {why}")
    if (spec.min_success or 0) > spec.replicas > 0:
        warnings.append(
            f"spec.minSuccess: {spec.min_success} is more than the Job's {spec.replicas} replicas, "
            f"so it fails unless it is scaled up: lower it to {spec.replicas} or less"
        )
    return warnings + list(map(str, partition_action_warnings(spec)))


def _task_name_faults(tasks: list[Task]) -> Iterator[FieldError]:
    positions: dict[str, int] = {}
    for position, task in enumerate(tasks):
        path = f"spec.tasks[{position}].name"
        if not is_dns_label(task.name):
            yield FieldError(
                path,
                f'"{task.name}" cannot be part of a pod\'s name: use up to {LONGEST_LABEL} '
                "lower-case letters, digits and '-', with a letter or digit at each end",
            )
        elif (first := positions.setdefault(task.name, position)) != position:
            yield FieldError(
                path, f'duplicate of spec.tasks[{first}].name, "{task.name}": rename one'
            )


def _dependency_faults(tasks: list[Task]) -> Iterator[FieldError]:
    positions = {task.name: position for position, task in enumerate(tasks)}
    graph = {task.name: task.depends_on.name for task in tasks if task.depends_on}
    for position, task in enumerate(tasks):
        if not task.depends_on:
            continue
        path = f"spec.tasks[{position}].dependsOn"
        for index, name in enumerate(task.depends_on.name):
            if name not in positions:
                few = len(tasks) <= _MOST_TASKS_TO_SUGGEST
                fix = suggestion(name, positions.keys() - {task.name}) if few else "correct it"
                yield FieldError(
                    f"{path}.name[{index}]", f'"{name}" is not a task of this Job: {fix}'
                )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield FieldError(
            f"spec.tasks[{positions[cycle[0]]}].dependsOn",
            f"the tasks wait for each other in a cycle, {' -> '.join(cycle)}: remove one link",
        )


def _volume_faults(volumes: list[JobVolume]) -> Iterator[FieldError]:
    positions: dict[str, int] = {}
    for position, volume in enumerate(volumes):
        path = f"spec.volumes[{position}]"
        if not volume.mount_path or ":" in volume.mount_path:
            yield FieldError(f"{path}.mountPath", "must be a path with no colon, such as /data")
        elif (first := positions.setdefault(volume.mount_path, position)) != position:
            yield FieldError(
                f"{path}.mountPath", f"duplicate of spec.volumes[{first}].mountPath: change one"
            )
        if (volume.volume_claim is not None) == bool(volume.volume_claim_name):
            yield FieldError(
                path,
                "needs exactly one of volumeClaimName, to use a claim that exists, and "
                "volumeClaim, to have one created",
            )
        yield from object_name_faults(f"{path}.volumeClaimName", volume.volume_claim_name)
