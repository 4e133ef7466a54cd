"""The rules for one list of lifecycle policies."""

from collections.abc import Iterator

from maar.api.field_errors import FieldError, suggestion
from maar.api.job import JobAction, JobEvent, JobSpec, LifecyclePolicy
from maar.webhooks.rules.fields import duration_faults

_EVENTS = frozenset(map(str, JobEvent))
_ACTIONS = frozenset(map(str, JobAction))
TARGETED_ACTIONS = (JobAction.RESTART_TASK, JobAction.RESTART_PARTITION, JobAction.RESTART_POD)


def policy_faults(path: str, policies: list[LifecyclePolicy]) -> Iterator[FieldError]:
    handlers: dict[str | int, int] = {}
    """The position of the first policy for each event and exit code."""
    for position, policy in enumerate(policies):
        here = f"{path}[{position}]"
        yield from _shape_faults(here, policy)
        yield from job_action_faults(f"{here}.action", policy.action)
        yield from duration_faults(f"{here}.timeout", policy.timeout)
        for field, trigger in _triggers(policy):
            if isinstance(trigger, str) and trigger not in _EVENTS:
                fix = suggestion(trigger, _EVENTS)
                yield FieldError(
                    f"{here}.{field}", f'"{trigger}" is not an event for a policy: {fix}'
                )
            elif (first := handlers.setdefault(trigger, position)) != position:
                yield FieldError(
                    f"{here}.{field}",
                    f"duplicate {trigger}, which {path}[{first}] already handles: keep one of them",
                )
    if JobEvent.ANY in handlers and len(handlers.keys() & _EVENTS) > 1:
        yield FieldError(
            f"{path}[{handlers[JobEvent.ANY]}]",
            '"*" covers every event, so no other may be in this list: remove it or the others',
        )


def partition_action_warnings(spec: JobSpec) -> Iterator[FieldError]:
    """Where RestartPartition answers something in a task without partitions."""
    shared = dict(_partition_restarts(spec.policies))
    for place, task in enumerate(spec.tasks):
        if task.partition_policy:
            continue
        lacks = f'task "{task.name}" has no partitionPolicy, so only the pod restarts'
        for position, _ in _partition_restarts(task.policies):
            path = f"spec.tasks[{place}].policies[{position}].action"
            yield FieldError(path, f"{lacks}: add one, or use RestartTask or RestartPod")
        own = {trigger for policy in task.policies for _, trigger in _triggers(policy)}
        for position, triggers in list(shared.items()) if JobEvent.ANY not in own else ():
            if triggers - own:
                del shared[position]
                fix = "move this policy to the tasks that have one"
                yield FieldError(f"spec.policies[{position}].action", f"{lacks}: {fix}")


def _partition_restarts(policies: list[LifecyclePolicy]) -> Iterator[tuple[int, set[str | int]]]:
    for position, policy in enumerate(policies):
        if policy.action == JobAction.RESTART_PARTITION:
            yield position, {trigger for _, trigger in _triggers(policy)}


def policy_warnings(path: str, policies: list[LifecyclePolicy], *, of_task: bool) -> Iterator[str]:
    """Volcano accepts these policies too, and they never act there either."""
    for position, policy in enumerate(policies):
        for why in _idle_parts(policy, of_task=of_task):
            yield f"{path}[{position}]: {why}"


def _idle_parts(policy: LifecyclePolicy, *, of_task: bool) -> Iterator[str]:
    events = policy.all_events
    if policy.action == JobAction.RESUME_JOB:
        yield "ResumeJob has no effect in a policy: send it as a Command"
    if JobEvent.POD_PENDING in events and not policy.timeout:
        yield "PodPending has no effect without a timeout: add one, such as 10m"
    if JobEvent.JOB_UPDATED in events:
        yield "JobUpdated is never raised: remove it"
    if JobEvent.UNKNOWN in events and (of_task or policy.action in TARGETED_ACTIONS):
        yield "Unknown is about the whole Job: answer it in spec.policies, with a Job's action"


def job_action_faults(path: str, action: str) -> Iterator[FieldError]:
    if action not in _ACTIONS:
        yield FieldError(
            path, f'"{action}" is not an action on a Job: {suggestion(action, _ACTIONS)}'
        )


def _shape_faults(path: str, policy: LifecyclePolicy) -> Iterator[FieldError]:
    if policy.all_events and policy.exit_code is not None:
        yield FieldError(path, "has both an event and an exitCode: split it into two policies")
    elif not policy.all_events and policy.exit_code is None:
        yield FieldError(path, "has nothing to react to: set event, events or exitCode")
    if policy.exit_code == 0:
        yield FieldError(f"{path}.exitCode", "0 is not a failure: use the event TaskCompleted")


def _triggers(policy: LifecyclePolicy) -> Iterator[tuple[str, str | int]]:
    """Each event or exit code, with the field that holds it."""
    if policy.event:
        yield "event", policy.event
    for position, event in enumerate(policy.events):
        yield f"events[{position}]", event
    if policy.exit_code:
        yield "exitCode", policy.exit_code
