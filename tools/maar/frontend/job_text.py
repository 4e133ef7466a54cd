"""A Job in full. It reads plain JSON, so no Job is too odd to show."""

from collections.abc import Mapping, Sequence

from maar.api import keys
from maar.api.kinds import Object
from maar.frontend.job_rows import (
    duration_of,
    gpus_of,
    last_retry,
    phase_of,
    predicted_start,
    queue_of,
    reason_of,
    size_of,
    state_of,
    submitter_of,
)
from maar.frontend.text import NONE, age, aligned, pairs, printable, section

_POD_PHASES = ("Pending", "Running", "Succeeded", "Failed")
_MOST_EVENTS = 15
_MOST_ROWS = 32


def description(
    job: Object,
    events: list[Object] | None,
    tables: Mapping[str, list[Object]] | None = None,
    *,
    group: Object | None = None,
    failure: Sequence[str] = (),
) -> list[str]:
    """`events` is None if the user may not read them. `tables` has more of them, by title."""
    metadata, spec, status = job["metadata"], job.get("spec", {}), job.get("status", {})
    since = state_of(job).get("lastTransitionTime") or metadata.get("creationTimestamp")
    limit = metadata.get("annotations", {}).get(keys.TIME_LIMIT)
    fields = {
        "Name:": metadata["name"],
        "Namespace:": metadata["namespace"],
        "Labels:": pairs(metadata.get("labels")),
        "Queue:": queue_of(job),
        "Priority:": spec.get("priorityClassName") or NONE,
        "Submitter:": submitter_of(job) or NONE,
        "Created:": metadata.get("creationTimestamp"),
        "Status:": f"{phase_of(job)} for {age(since)}",
        "Reason:": reason_of(job) or NONE,
        **_prediction(job, group),
        "Duration:": duration_of(job),
        **({"Time limit:": limit} if limit else {}),
        "GPUs:": gpus_of(job),
        "Minimum:": f"{spec.get('minAvailable', size_of(job))} of {size_of(job)} pods",
        "Retries:": last_retry(job),
    }
    lines = aligned(fields.items())
    lines += ["", *failure] if failure else []
    lines += section("Tasks", [_task(each, status) for each in spec.get("tasks", ())])
    for title, rows in (tables or {}).items():
        lines += section(title, rows[:_MOST_ROWS]) if rows else []
        lines += [f"  and {len(rows) - _MOST_ROWS} more"] if rows[_MOST_ROWS:] else []
    if events is None:
        lines += ["", "Events: you may not list them"]
    else:
        latest = sorted(events, key=last_seen)[-_MOST_EVENTS:]
        lines += section("Events", [_event(each) for each in latest])
    if phase_of(job) == "Pending":
        explain = f"maar explain job/{metadata['name']} -n {metadata['namespace']}"
        lines += ["", printable(f"To see what would start it: {explain}")]
    return lines


def _prediction(job: Object, group: Object | None) -> Object:
    start = predicted_start(group) if phase_of(job) == "Pending" else ""
    return {"Start:": f"predicted for {start}"} if start else {}


def _task(task: Object, status: Object) -> Object:
    counts = status.get("taskStatusCount", {}).get(task.get("name"), {}).get("phase", {})
    return {
        "NAME": task.get("name", ""),
        "REPLICAS": task.get("replicas", 0),
        **{phase.upper(): counts.get(phase, 0) for phase in _POD_PHASES},
    }


def last_seen(event: Object) -> str:
    return str(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])


def _event(event: Object) -> Object:
    count = event.get("count") or 1
    return {
        "AGE": age(last_seen(event)) + (f" (x{count})" if count > 1 else ""),
        "TYPE": event.get("type", ""),
        "REASON": event.get("reason", ""),
        "MESSAGE": event.get("message", ""),
    }
