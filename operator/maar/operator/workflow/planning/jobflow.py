"""The plan for a JobFlow."""

from collections.abc import Iterator, Mapping

from maar.api import keys
from maar.api.job import Job, JobPhase
from maar.api.jobflow import FlowPhase, JobFlow, JobTemplate, Step, StepRecord
from maar.api.kinds import object_key
from maar.jobs.workflows.flows import PROBE_PHASES, flow_faults, job_name, step_job
from maar.operator.job.planning.phases import Cause, Notice
from maar.operator.workflow.planning.records import status_of, updated_records
from maar.operator.workflow.planning.writes import LONGEST_MESSAGE, Observed, Plan

_FAILED = frozenset({JobPhase.FAILED, JobPhase.TERMINATED})


def plan(
    flow: JobFlow, observed: Observed, now: float, *, templates: Mapping[str, JobTemplate]
) -> Plan:
    """`templates` are by key."""
    writes, jobs, old = Plan(), observed.jobs, flow.status.state
    if flow.metadata.deletion_timestamp:
        return writes
    records = updated_records(flow, jobs, now)
    is_retrying = keys.RETRY in flow.metadata.annotations
    if is_retrying:
        _retry(flow, records, jobs, writes)
    states = _states(flow, records)
    fault = next(flow_faults(flow), None)
    phase = FlowPhase.SUCCEED if old.phase is FlowPhase.SUCCEED else _phase(flow, states)

    causes: list[Cause] = []
    if phase is FlowPhase.SUCCEED:
        if flow.spec.job_retain_policy == "delete":
            writes.delete_jobs = [j for j in jobs.values() if not j.metadata.deletion_timestamp]
    elif phase is FlowPhase.FAILED:
        causes += _failures(flow, states, is_retrying=is_retrying)
    elif fault:
        causes.append(Cause("InvalidJobFlow", str(fault)))
    elif not is_retrying:
        causes += _start_steps(flow, states, observed, templates, now, writes)
        causes += _aborted(flow, states)

    reason = causes[0].reason if causes else ""
    message = "; ".join(each.message for each in causes)[:LONGEST_MESSAGE]
    state = old.model_copy(update={"phase": phase, "reason": reason, "message": message})
    if (status := status_of(flow.status, state, records, jobs)) != flow.status:
        writes.status = status
        if message and message != old.message:
            writes.notices.append(Notice(reason, message, warning=True))
    return writes


def _states(flow: JobFlow, records: Mapping[str, StepRecord]) -> dict[str, str]:
    """The phase of each step that has started."""
    found = ((step.name, records.get(job_name(flow, step.name))) for step in flow.spec.flows)
    return {step: record.state for step, record in found if record}


def _phase(flow: JobFlow, states: Mapping[str, str]) -> FlowPhase:
    if not _FAILED.isdisjoint(states.values()):
        return FlowPhase.FAILED
    if states and all(states.get(step.name) == JobPhase.COMPLETED for step in flow.spec.flows):
        return FlowPhase.SUCCEED
    has_run = any(state != JobPhase.PENDING for state in states.values())
    was_running = flow.status.state.phase is FlowPhase.RUNNING
    return FlowPhase.RUNNING if has_run or was_running else FlowPhase.PENDING


def _retry(
    flow: JobFlow, records: dict[str, StepRecord], jobs: Mapping[str, Job], writes: Plan
) -> None:
    """Deletes the failed steps' Jobs, then forgets those steps, then removes the annotation.

    No step starts until the last is done, so one request is one retry wherever the operator stops.
    It covers only the failures on record: whoever asked cannot have meant a later one.
    """
    states = _states(flow, {each.name: each for each in flow.status.job_status_list})
    failed = [job_name(flow, step) for step, state in states.items() if state in _FAILED]
    if left := [jobs[name] for name in failed if name in jobs]:
        writes.delete_jobs = [job for job in left if not job.metadata.deletion_timestamp]
        return
    for name in failed:
        del records[name]
    writes.remove_annotation = keys.RETRY
    if failed:
        writes.notices.append(Notice("Retrying", f"Running again: {', '.join(failed)}"))
    else:
        writes.notices.append(Notice("RetryIgnored", "No step has failed", warning=True))


def _failures(flow: JobFlow, states: Mapping[str, str], *, is_retrying: bool) -> Iterator[Cause]:
    for step, state in states.items():
        if state in _FAILED:
            how = "failed" if state == JobPhase.FAILED else "was terminated, or deleted unfinished"
            yield Cause("StepFailed", f"Job {job_name(flow, step)} {how}")
    if is_retrying:
        yield Cause("StepFailed", "the retry begins once what failed has been deleted")
    else:
        yield Cause("StepFailed", f"to go on from there, set the annotation {keys.RETRY}")


def _aborted(flow: JobFlow, states: Mapping[str, str]) -> Iterator[Cause]:
    for step, state in states.items():
        if state == JobPhase.ABORTED:
            yield Cause(
                "StepAborted", f"Job {job_name(flow, step)} is Aborted: resume or delete it"
            )


def _start_steps(
    flow: JobFlow,
    states: Mapping[str, str],
    observed: Observed,
    templates: Mapping[str, JobTemplate],
    now: float,
    writes: Plan,
) -> list[Cause]:
    """Returns what holds up the steps that cannot start, other than their targets."""
    causes = []
    for step in flow.spec.flows:
        if step.name in states:
            continue
        targets = {
            name: observed.jobs.get(job_name(flow, name)) for name in step.depends_on.targets
        }
        if not (template := templates.get(object_key(flow.metadata.namespace, step.name))):
            message = f"JobTemplate {step.name} does not exist: create it"
            causes.append(Cause("TemplateNotFound", message))
        elif all(
            states.get(name) == JobPhase.COMPLETED or (job and _passes_probe(step, job))
            for name, job in targets.items()
        ):
            refusal = observed.refusals.get(step.name)
            writes.create(step.name, step_job(flow, step, template), refusal, now)
            causes += [refusal.cause] if refusal else []
        elif all(targets.values()):
            causes += _unknown_tasks(step, [job for job in targets.values() if job])
    return causes


def _passes_probe(step: Step, target: Job) -> bool:
    """A target that has none of the probe's tasks must complete."""
    tasks, counts = {task.name: task for task in target.spec.tasks}, target.status.task_status_count
    probes = [each for each in step.depends_on.probe.task_status_list if each.task_name in tasks]
    return bool(probes) and all(
        each.task_name in counts
        and sum(counts[each.task_name].phase.get(phase, 0) for phase in PROBE_PHASES[each.phase])
        >= max(tasks[each.task_name].minimum, 1)
        for each in probes
    )


def _unknown_tasks(step: Step, targets: list[Job]) -> Iterator[Cause]:
    known = {task.name for job in targets for task in job.spec.tasks}
    for each in step.depends_on.probe.task_status_list:
        if each.task_name not in known:
            message = f"Step {step.name} probes task {each.task_name}, which no target of its has"
            yield Cause("TaskNotFound", message)
