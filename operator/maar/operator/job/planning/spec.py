"""Checks a Job's spec and prices its pods, once for each generation."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Self

from maar.api.field_errors import FieldError, suggestion
from maar.api.job import MAX_PODS, Job, JobAction, JobEvent, JobSpec, LifecyclePolicy
from maar.api.kinds import Object
from maar.api.quantity import Amounts
from maar.api.times import parse_duration
from maar.jobs.partitions import partition_faults
from maar.jobs.plugins import plugin_faults, plugin_names
from maar.operator.job.planning.pod_sets import slim_spec
from maar.pods.programs import command_digest, program_of
from maar.pods.requests import quota_cost, template_spec


@dataclass(frozen=True, slots=True)
class CheckedSpec:
    fault: FieldError | None = None
    """Why the Job cannot run. Admission refuses such a Job, but admission can be switched off."""
    pod_costs: dict[str, Amounts] = field(default_factory=dict)
    """By task, what one pod adds to `minResources`."""
    plugins: tuple[str, ...] = ()
    pod_specs: dict[str, Object] = field(default_factory=dict)
    """By task, what its pod set says of a pod."""
    program: str = ""

    @classmethod
    def of(cls, job: Job) -> Self:
        if fault := next(_faults(job.spec), None):
            return cls(fault)
        costs, specs, pods = {}, {}, []
        for position, task in enumerate(job.spec.tasks):
            try:
                spec = template_spec(task.template)
                costs[task.name] = quota_cost(spec)
                specs[task.name] = slim_spec(spec, job.spec.priority_class_name)
                pods.append(
                    (spec, command_digest(spec, _annotations(task.template)), task.replicas)
                )
            except ValueError as error:
                return cls(FieldError(f"spec.tasks[{position}].template", str(error)))
        if faults := plugin_faults(job):
            return cls(faults[0])
        return cls(None, costs, tuple(plugin_names(job)), specs, str(program_of(pods)))


def _annotations(template: Object) -> dict[str, str]:
    metadata = template.get("metadata")
    annotations = metadata.get("annotations") if isinstance(metadata, dict) else None
    return annotations if isinstance(annotations, dict) else {}


def _faults(spec: JobSpec) -> Iterator[FieldError]:
    """Only what would make the Job hang, or behave other than as it is written."""
    if not spec.tasks:
        yield FieldError("spec.tasks", "add at least one task")
    if spec.replicas > MAX_PODS:
        yield FieldError("spec.tasks", f"has {spec.replicas} pods: use at most {MAX_PODS}")
    if spec.min_available > spec.replicas:
        yield FieldError("spec.minAvailable", f"lower it to the {spec.replicas} replicas, or fewer")
    yield from _policy_faults(spec.policies, "spec")
    names: set[str] = set()
    for position, task in enumerate(spec.tasks):
        path = f"spec.tasks[{position}]"
        if task.name in names:
            yield FieldError(f"{path}.name", f'another task is named "{task.name}": rename one')
        names.add(task.name)
        if task.minimum > task.replicas:
            yield FieldError(f"{path}.minAvailable", f"lower it to the {task.replicas} replicas")
        yield from _policy_faults(task.policies, path)
    yield from partition_faults(spec)
    yield from _dependency_faults(spec)


def _policy_faults(policies: list[LifecyclePolicy], under: str) -> Iterator[FieldError]:
    for position, policy in enumerate(policies):
        path = f"{under}.policies[{position}]"
        if policy.action not in set(JobAction):
            yield FieldError(f"{path}.action", suggestion(policy.action, JobAction))
        for event in sorted(set(policy.all_events) - set(JobEvent)):
            yield FieldError(f"{path}.event", suggestion(event, JobEvent))
        try:
            parse_duration(policy.timeout or "0")
        except ValueError as error:
            yield FieldError(f"{path}.timeout", str(error))


def _dependency_faults(spec: JobSpec) -> Iterator[FieldError]:
    needs = {task.name: task.depends_on.name if task.depends_on else [] for task in spec.tasks}
    for position, task in enumerate(spec.tasks):
        for name in needs[task.name]:
            if name not in needs:
                yield FieldError(f"spec.tasks[{position}].dependsOn.name", suggestion(name, needs))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        yield FieldError("spec.tasks", f"break the dependsOn cycle {' -> '.join(error.args[1])}")
