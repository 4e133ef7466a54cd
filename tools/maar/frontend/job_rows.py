"""A Job as a row of a table. It reads plain JSON, so no Job is too odd to show."""

import time
from collections.abc import Iterable
from contextlib import suppress

from maar.api import cards, keys
from maar.api.kinds import Object, key_of
from maar.api.quantity import amount_of
from maar.api.times import parse_time
from maar.frontend.text import NONE, age, span

ENDED = ("Completed", "Failed", "Terminated", "Aborted")
_GPUS = (cards.VGPU_NUMBER, cards.GPU_NUMBER, "gpu.intel.com/i915", "gpu.intel.com/xe")


def state_of(job: Object) -> Object:
    return job.get("status", {}).get("state") or {}


def phase_of(job: Object) -> str:
    return str(state_of(job).get("phase") or "Pending")


def reason_of(job: Object) -> str:
    return str(state_of(job).get("message") or state_of(job).get("reason") or "")


def is_out_of_attempts(job: Object) -> bool:
    retries = job.get("status", {}).get("retryCount", 0)
    is_spent = retries >= job.get("spec", {}).get("maxRetry", retries + 1)
    return is_spent and phase_of(job) in ("Failed", "Restarting")


def last_retry(job: Object) -> int:
    """The number of its latest attempt, from 0. The restart that found none left began none."""
    return int(max(job.get("status", {}).get("retryCount", 0) - is_out_of_attempts(job), 0))


def queue_of(job: Object) -> str:
    return str(job.get("spec", {}).get("queue") or keys.DEFAULT_QUEUE)


def size_of(job: Object) -> int:
    return sum(task.get("replicas", 0) for task in job.get("spec", {}).get("tasks", ()))


def submitter_of(body: Object) -> str:
    return str(body["metadata"].get("annotations", {}).get(keys.SUBMITTER, ""))


def group_key(job: Object) -> str:
    return f"{key_of(job)}-{job['metadata'].get('uid')}"


def gpus_of(job: Object) -> str:
    """Of all its pods. What a claim holds is not in the Job."""
    total, has_claims = 0, False
    for task in job.get("spec", {}).get("tasks", ()):
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            pod = task["template"]["spec"]
            has_claims = has_claims or bool(pod.get("resourceClaims"))
            total += task.get("replicas", 0) * sum(map(_gpus, pod["containers"]))
    return (f"{total}+claims" if total else "claims") if has_claims else str(total)


def _gpus(container: Object) -> int:
    resources = container.get("resources") or {}
    asked = (resources.get("requests") or {}) | (resources.get("limits") or {})
    return sum(
        amount_of(name, amount)
        for name, amount in asked.items()
        if name in _GPUS or name.endswith("/gpu") or name.startswith("nvidia.com/mig-")
    )


def duration_of(job: Object) -> str:
    """How long its latest run has lasted."""
    run = latest_run(job)
    return span((run[1] or time.time()) - run[0]) if run else NONE


def latest_run(job: Object) -> tuple[float, float | None] | None:
    """Its start, and its end if it has one."""
    entered = {
        each["status"]: parse_time(each["lastTransitionTime"])
        for each in job.get("status", {}).get("conditions", ())
        if each.get("lastTransitionTime")
    }
    if phase_of(job) == "Pending" or (start := entered.pop("Running", None)) is None:
        return None
    phases = [each["status"] for each in job["status"]["conditions"]]
    later = phases[len(phases) - phases[::-1].index("Running") :]
    return start, min((entered[each] for each in later if each in entered), default=None)


def start_of(group: Object | None) -> str:
    """The wait until the predicted start. A tilde marks a guess."""
    annotations = group["metadata"].get("annotations", {}) if group else {}
    try:
        wait = parse_time(annotations[keys.PREDICTED_START]) - time.time()
    except (KeyError, ValueError, OverflowError):
        return ""
    is_guess = annotations.get(keys.PREDICTED_START_BASIS) != keys.BY_ESTIMATES
    return "due" if wait < 1 else f"{'~' * is_guess}{span(wait)}"


def predicted_start(group: Object | None) -> str:
    if not (group and (wait := start_of(group))):
        return ""
    moment = group["metadata"]["annotations"][keys.PREDICTED_START]
    return f"{moment} ({wait if wait == 'due' else f'in {wait}'})"


def chosen(jobs: Iterable[Object], *, queue: str, user: str | None) -> list[Object]:
    return [
        job for job in jobs if queue in ("", queue_of(job)) and user in (None, submitter_of(job))
    ]


def any_waits(jobs: Iterable[Object]) -> bool:
    """If not, their PodGroups would add nothing to the table."""
    return any(phase_of(job) == "Pending" for job in jobs)


def rows(
    jobs: Iterable[Object], groups: Iterable[Object], *, namespace: bool, wide: bool
) -> list[Object]:
    by_key = {key_of(group): group for group in groups}
    return [row(job, by_key.get(group_key(job)), namespace=namespace, wide=wide) for job in jobs]


def row(job: Object, group: Object | None = None, *, namespace: bool, wide: bool) -> Object:
    metadata, spec, status = job["metadata"], job.get("spec", {}), job.get("status", {})
    cells = {"NAMESPACE": metadata["namespace"]} if namespace else {}
    cells |= {
        "NAME": metadata["name"],
        "QUEUE": queue_of(job),
        "STATUS": phase_of(job),
        "RUNNING": f"{status.get('running', 0)}/{size_of(job)}",
        "AGE": age(metadata.get("creationTimestamp")),
    }
    if wide:
        cells |= {
            "MIN": spec.get("minAvailable", size_of(job)),
            "PENDING": status.get("pending", 0),
            "SUCCEEDED": status.get("succeeded", 0),
            "FAILED": status.get("failed", 0),
            "RETRIES": status.get("retryCount", 0),
            "PRIORITY": spec.get("priorityClassName") or NONE,
        }
    return cells | {
        "GPUS": gpus_of(job),
        "SUBMITTER": submitter_of(job) or NONE,
        "DURATION": duration_of(job),
        "START": (start_of(group) if phase_of(job) == "Pending" else "") or NONE,
        "REASON": reason_of(job),
    }


def none_found(namespace: str) -> str:
    return f'No jobs found in namespace "{namespace}".' if namespace else "No jobs found."
