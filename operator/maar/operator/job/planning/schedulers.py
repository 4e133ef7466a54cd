"""Notices pods that were stored with another `schedulerName` than their Job gave them."""

from maar.api.job import Job, Task
from maar.operator.job.planning.phases import Cause
from maar.operator.job.planning.pod_counts import PodCounts

SCHEDULER_CHANGED = "SchedulerNameChanged"
_HWAMEISTOR = "hwameistor"


def replacement(job: Job, counts: PodCounts) -> Cause | None:
    """About the first such pod."""
    for each in counts.tasks.values():
        asked = asked_for(job, each.task)
        others = [m for m in each.live.values() if m.scheduler and m.scheduler != asked]
        if others:
            first = min(others, key=lambda member: member.index)
            return mismatch(job, each.task, first.name, first.scheduler)
    return None


def mismatch(job: Job, task: Task, pod_name: str, scheduler: str) -> Cause | None:
    asked = asked_for(job, task)
    if scheduler == asked:
        return None
    fix = "Exempt the namespace from the mutating webhook or policy that changes it"
    if _HWAMEISTOR in scheduler:
        label = "hwameistor.io/webhook=ignore"
        fix = f"Run `kubectl label namespace {job.metadata.namespace} {label}`"
    return Cause(
        SCHEDULER_CHANGED,
        f'pod {pod_name} was created for the scheduler "{asked}", but admission changed its'
        f' schedulerName to "{scheduler}", so "{asked}" does not place it with its gang.'
        f" {fix}, and then restart the Job",
    )


def asked_for(job: Job, task: Task) -> str:
    spec = task.template.get("spec")
    own = spec.get("schedulerName") if isinstance(spec, dict) else None
    return str(own or job.spec.scheduler_name)
