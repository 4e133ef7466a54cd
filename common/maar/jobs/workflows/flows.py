"""The rules for a JobFlow's steps, and their Jobs."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from maar.api import keys
from maar.api.dns_names import LONGEST_LABEL, is_object_name
from maar.api.field_errors import FieldError, suggestion
from maar.api.jobflow import JobFlow, JobTemplate, Step
from maar.api.kinds import Object
from maar.jobs.workflows.patches import patched

MAX_STEPS = 500
"""The status has a record of each, and must fit in one object."""
PROBE_PHASES = {
    "Running": ("Running", "Succeeded"),
    "Succeeded": ("Succeeded",),
    "Completed": ("Succeeded",),
}
"""The phases of the pods that count toward each."""
_SHORTEST_POD_SUFFIX = "-t-0"
_MOST_STEPS_TO_SUGGEST = 20


def job_name(flow: JobFlow, step: str) -> str:
    return f"{flow.metadata.name}-{step}"


def step_job(flow: JobFlow, step: Step, template: JobTemplate) -> Object:
    namespace = flow.metadata.namespace
    origin = {
        keys.CREATED_BY_FLOW: f"{namespace}.{flow.metadata.name}",
        keys.CREATED_BY_TEMPLATE: f"{namespace}.{step.name}",
    }
    sources = {
        keys.TIME_LIMIT: template.metadata.annotations,
        keys.SUBMITTER: flow.metadata.annotations,
    }
    metadata = {
        "name": job_name(flow, step.name),
        "namespace": namespace,
        "labels": {key: value for key, value in origin.items() if len(value) <= LONGEST_LABEL},
        "annotations": origin | {key: given[key] for key, given in sources.items() if key in given},
        "ownerReferences": [flow.as_controller()],
    }
    spec = patched(template.spec.as_written(), step.patch.job_spec.as_written())
    return {"metadata": metadata, "spec": spec}


def flow_faults(flow: JobFlow) -> Iterator[FieldError]:
    """What can be told without its templates."""
    steps = flow.spec.flows
    if not 0 < len(steps) <= MAX_STEPS:
        yield FieldError("spec.flows", f"has {len(steps)} steps: give it from 1 to {MAX_STEPS}")
        return
    positions: dict[str, int] = {}
    for position, step in enumerate(steps):
        path = f"spec.flows[{position}].name"
        if (first := positions.setdefault(step.name, position)) != position:
            fix = "to run a template twice, copy it under another name"
            yield FieldError(path, f'duplicate of spec.flows[{first}].name, "{step.name}": {fix}')
        elif not is_object_name(step.name):
            yield FieldError(path, f'"{step.name}" cannot name a JobTemplate: correct it')
        elif len(name := job_name(flow, step.name)) + len(_SHORTEST_POD_SUFFIX) > LONGEST_LABEL:
            yield FieldError(
                path,
                f'its pods would be named "{name}-<task>-<index>", and the limit is '
                f"{LONGEST_LABEL} characters: shorten the flow's or the template's name",
            )
    for position, step in enumerate(steps):
        yield from _dependency_faults(f"spec.flows[{position}].dependsOn", step, positions)
    try:
        TopologicalSorter({step.name: step.depends_on.targets for step in steps}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield FieldError(
            f"spec.flows[{positions[cycle[0]]}].dependsOn.targets",
            f"the steps wait for each other in a cycle, {' -> '.join(cycle)}: remove one link",
        )


def _dependency_faults(path: str, step: Step, steps: dict[str, int]) -> Iterator[FieldError]:
    targets, probe = step.depends_on.targets, step.depends_on.probe
    for index, name in enumerate(targets):
        if name not in steps:
            few = len(steps) <= _MOST_STEPS_TO_SUGGEST
            fix = suggestion(name, steps.keys() - {step.name}) if few else "correct it"
            yield FieldError(f"{path}.targets[{index}]", f'"{name}" is not a step: {fix}')
    connecting = {"httpGetList": probe.http_get_list, "tcpSocketList": probe.tcp_socket_list}
    for field in filter(connecting.get, connecting):
        yield FieldError(
            f"{path}.probe.{field}",
            "is not supported, as Maar connects to no pod: use taskStatusList, or wait for the "
            "port in an init container",
        )
    if probe.task_status_list and not targets:
        yield FieldError(f"{path}.targets", "is empty: name the steps whose tasks the probe reads")
    for index, each in enumerate(probe.task_status_list):
        here = f"{path}.probe.taskStatusList[{index}]"
        if not each.task_name:
            yield FieldError(f"{here}.taskName", "is empty: name a task of one of the targets")
        if each.phase not in PROBE_PHASES:
            fix = suggestion(each.phase, PROBE_PHASES)
            yield FieldError(f"{here}.phase", f'"{each.phase}" cannot be waited for: {fix}')
