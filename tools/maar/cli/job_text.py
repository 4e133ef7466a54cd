"""A Job as a row of a table, and in full. It reads plain JSON, so no Job is too odd to show."""

from collections.abc import Mapping

from maar.api import keys
from maar.api.kinds import Object
from maar.cli.connection import printable
from maar.cli.output import NONE, age, aligned, pairs, table

_POD_PHASES = ("Pending", "Running", "Succeeded", "Failed")
_MOST_EVENTS = 15
_MOST_ROWS = 32


def phase_of(job: Object) -> str:
    return str(_state(job).get("phase") or "Pending")


def queue_of(job: Object) -> str:
    return str(job.get("spec", {}).get("queue") or keys.DEFAULT_QUEUE)


def _state(job: Object) -> Object:
    return job.get("status", {}).get("state") or {}


def _reason(job: Object) -> str:
    return str(_state(job).get("message") or _state(job).get("reason") or "")


def _size(job: Object) -> int:
    return sum(task.get("replicas", 0) for task in job.get("spec", {}).get("tasks", ()))


def row(job: Object, *, namespace: bool, wide: bool) -> Object:
    metadata, spec, status = job["metadata"], job.get("spec", {}), job.get("status", {})
    cells = {"NAMESPACE": metadata["namespace"]} if namespace else {}
    cells |= {
        "NAME": metadata["name"],
        "QUEUE": queue_of(job),
        "STATUS": phase_of(job),
        "RUNNING": f"{status.get('running', 0)}/{_size(job)}",
        "AGE": age(metadata.get("creationTimestamp")),
    }
    if wide:
        cells |= {
            "MIN": spec.get("minAvailable", _size(job)),
            "PENDING": status.get("pending", 0),
            "SUCCEEDED": status.get("succeeded", 0),
            "FAILED": status.get("failed", 0),
            "RETRIES": status.get("retryCount", 0),
            "PRIORITY": spec.get("priorityClassName") or NONE,
        }
    return cells | {"REASON": _reason(job)}


def description(
    job: Object, events: list[Object] | None, placement: Mapping[str, list[Object]] | None = None
) -> list[str]:
    """`events` is None if the user may not read them. `placement` has more tables, by title."""
    metadata, spec, status = job["metadata"], job.get("spec", {}), job.get("status", {})
    since = _state(job).get("lastTransitionTime") or metadata.get("creationTimestamp")
    fields = {
        "Name:": metadata["name"],
        "Namespace:": metadata["namespace"],
        "Labels:": pairs(metadata.get("labels")),
        "Queue:": queue_of(job),
        "Priority:": spec.get("priorityClassName") or NONE,
        "Created:": metadata.get("creationTimestamp"),
        "Status:": f"{phase_of(job)} for {age(since)}",
        "Reason:": _reason(job) or NONE,
        "Minimum:": f"{spec.get('minAvailable', _size(job))} of {_size(job)} pods",
        "Retries:": status.get("retryCount", 0),
    }
    lines = aligned(fields.items())
    lines += _section("Tasks", [_task(each, status) for each in spec.get("tasks", ())])
    for title, rows in (placement or {}).items():
        lines += _section(title, rows[:_MOST_ROWS]) if rows else []
        lines += [f"  and {len(rows) - _MOST_ROWS} more"] if rows[_MOST_ROWS:] else []
    if events is None:
        lines += ["", "Events: you may not list them"]
    else:
        latest = sorted(events, key=_last_seen)[-_MOST_EVENTS:]
        lines += _section("Events", [_event(each) for each in latest])
    if phase_of(job) == "Pending":
        explain = f"maar explain job/{metadata['name']} -n {metadata['namespace']}"
        lines += ["", printable(f"To see what would start it: {explain}")]
    return lines


def _section(title: str, rows: list[Object]) -> list[str]:
    if not rows:
        return ["", f"{title}: {NONE}"]
    return ["", f"{title}:", *(f"  {line}" for line in table(rows))]


def _task(task: Object, status: Object) -> Object:
    counts = status.get("taskStatusCount", {}).get(task.get("name"), {}).get("phase", {})
    return {
        "NAME": task.get("name", ""),
        "REPLICAS": task.get("replicas", 0),
        **{phase.upper(): counts.get(phase, 0) for phase in _POD_PHASES},
    }


def _last_seen(event: Object) -> str:
    return str(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])


def _event(event: Object) -> Object:
    count = event.get("count") or 1
    return {
        "AGE": age(_last_seen(event)) + (f" (x{count})" if count > 1 else ""),
        "TYPE": event.get("type", ""),
        "REASON": event.get("reason", ""),
        "MESSAGE": event.get("message", ""),
    }
