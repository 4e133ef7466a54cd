"""Turns recorded attempts into Jobs for `maar simulate`."""

from collections.abc import Iterable, Iterator

from maar.api import keys, kinds
from maar.api.history import Outcome
from maar.api.kinds import Object
from maar.api.times import parse_time
from maar.scheduler.devices.claims.charges import CLASS_KEY
from maar.scheduler.devices.claims.objects import CLASS_RESOURCE_PREFIX

_SCHEDULERS_DOING = (Outcome.PREEMPTED, Outcome.MOVED, Outcome.RELEASED)


def jobs_of(attempts: Iterable[Object], *, since: float) -> Iterator[Object]:
    """Each attempt that ran arrives when it was queued, and runs for as long as it did.

    An attempt that the scheduler cut short is replaced by the next, since other settings might
    have left it alone. What ran already at `since` arrives first, with the time that it had left.
    """
    ordered = sorted(
        (each for each in attempts if each["podSets"]),
        key=lambda each: (each["namespace"], each["uid"] or each["name"], each["attempt"]),
    )
    arrival = None
    for attempt, following in zip(ordered, [*ordered[1:], None], strict=False):
        arrival = parse_time(attempt["queued"]) if arrival is None else arrival
        is_retried = following and attempt["uid"] and following["uid"] == attempt["uid"]
        if not (is_retried and attempt["outcome"] in _SCHEDULERS_DOING):
            yield _job(attempt, arrival - since, max(since - parse_time(attempt["started"]), 0))
            arrival = None


def prerequisites_of(attempts: Iterable[Object]) -> Iterator[Object]:
    """Stand-ins for the Queues and PriorityClasses, which may have been deleted since."""
    for each in attempts:
        yield _typed(kinds.QUEUE, {"name": each["queue"]}) | {"spec": {"weight": 1}}
        if (name := each["priorityClass"]) and not name.startswith("system-"):
            yield _typed(kinds.PRIORITY_CLASS, {"name": name}) | {"value": each["priority"]}


def _job(attempt: Object, arrival: float, done_seconds: float) -> Object:
    pod_sets = attempt["podSets"]
    # Names recur, and those of other kinds need not be valid for a Job.
    stem = "".join(each if each.isascii() and each.isalnum() else "-" for each in attempt["name"])
    metadata = {
        "name": f"{stem.lower()[:36].strip('-') or 'job'}-{attempt['id'][:10]}",
        "namespace": attempt["namespace"],
        "annotations": attempt["annotations"] | {keys.SIMULATED_ARRIVAL: f"{max(arrival, 0):.0f}s"},
    }
    spec = {
        "queue": attempt["queue"],
        "priorityClassName": attempt["priorityClass"],
        "runningEstimate": attempt["runningEstimate"],
        "networkTopology": attempt["networkTopology"],
        "minAvailable": min(attempt["minimum"], sum(each["count"] for each in pod_sets)),
        "tasks": [_task(f"t{index}", each, done_seconds) for index, each in enumerate(pod_sets)],
    }
    return _typed(kinds.JOB, metadata) | {"spec": {k: v for k, v in spec.items() if v}}


def _task(name: str, pod_set: Object, done_seconds: float) -> Object:
    seconds = max(pod_set["seconds"] - done_seconds, 1)
    container = {"name": "main", "image": "replay", "resources": {"limits": _limits(pod_set)}}
    return {
        "name": name,
        "replicas": pod_set["count"],
        "template": {
            "metadata": {"annotations": {keys.SIMULATED_RUN_TIME: f"{seconds:.0f}s"}},
            "spec": pod_set["constraints"] | {"containers": [container]},
        },
    }


def _limits(pod_set: Object) -> Object:
    """A claim becomes a request for whole devices of its class, unless a resource stands for it."""
    charged = pod_set["resources"]
    plain = {name: amount for name, amount in charged.items() if CLASS_KEY not in name}
    if any("/" in name for name in plain):
        return plain
    classes = {name: amount for name, amount in charged.items() if name.startswith(CLASS_KEY)}
    return plain | {
        name.replace(CLASS_KEY, CLASS_RESOURCE_PREFIX): n for name, n in classes.items()
    }


def _typed(kind: kinds.Kind, metadata: Object) -> Object:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
