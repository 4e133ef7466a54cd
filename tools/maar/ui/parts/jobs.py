"""The list of Jobs. It is searched, sorted and paged here, so a page gets only what it shows."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from maar.api import keys
from maar.api.kinds import Object, key_of
from maar.api.times import parse_time
from maar.frontend import job_rows
from maar.frontend.job_rows import phase_of, queue_of
from maar.kube.client import Client
from maar.ui.parts.visible import Work, read_work
from maar.ui.request import Request

_PAGE_SIZE = 50
_NEXT_STARTS = 5
_STATES = {
    "Pending": "waiting", "Restarting": "waiting", "Running": "running", "Completing": "running",
    "Aborting": "suspended", "Aborted": "suspended", "Completed": "completed",
}  # fmt: skip
_GROUP_STATES = {"Pending": "waiting", "Inqueue": "waiting", "Running": "running"}
_STATE_ORDER = ("waiting", "running", "failed", "suspended", "completed")


def state_of(job: Object) -> str:
    """Its phase, among fewer."""
    return _STATES.get(phase_of(job), "failed")


def gpu_count(job: Object) -> int:
    count = job_rows.gpus_of(job).partition("+")[0]
    return int(count) if count.isdecimal() else 0


def predicted_start(group: Object | None) -> Object | None:
    if not (group and job_rows.start_of(group)):
        return None
    annotations = group["metadata"]["annotations"]
    is_guess = annotations.get(keys.PREDICTED_START_BASIS) != keys.BY_ESTIMATES
    return {"at": parse_time(annotations[keys.PREDICTED_START]), "isGuess": is_guess}


def row_of(job: Object, group: Object | None) -> Object:
    """The cells of `maar job list`, with times that the page can count from."""
    cells = job_rows.row(job, namespace=True, wide=False)
    return {
        **{name.lower(): cell for name, cell in cells.items() if name != "AGE"},
        "uid": job["metadata"]["uid"],
        "state": state_of(job),
        "created": parse_time(job["metadata"]["creationTimestamp"]),
        "start": predicted_start(group) if phase_of(job) == "Pending" else None,
    }


async def listed(client: Client, request: Request) -> Object:
    work = await read_work(client, request.namespace)
    jobs, words = work.jobs, request["search"].lower().split()
    jobs = job_rows.chosen(jobs, queue=request["queue"], user=None)
    if words:
        jobs = [job for job in jobs if all(map(_searched(job).__contains__, words))]
    counts = Counter(map(state_of, jobs))
    jobs = [job for job in jobs if request["state"] in ("", state_of(job))]
    orders = {
        sign + name: (key, bool(sign)) for name, key in _orders(work).items() for sign in ("", "-")
    }
    key, is_reversed = request.choice("sort", orders, "status")
    jobs.sort(key=lambda job: (job["metadata"]["creationTimestamp"], key_of(job)), reverse=True)
    jobs.sort(key=key, reverse=is_reversed)
    pages = max(math.ceil(len(jobs) / _PAGE_SIZE), 1)
    asked = request["page"][:9]
    page = min(max(int(asked) if asked.isdecimal() else 1, 1), pages)
    shown = jobs[(page - 1) * _PAGE_SIZE : page * _PAGE_SIZE]
    return {
        "rows": [row_of(job, work.group_of(job)) for job in shown],
        "counts": {state: counts[state] for state in _STATE_ORDER},
        "queues": sorted(set(map(queue_of, work.jobs))),
        "total": len(work.jobs),
        "page": page,
        "pages": pages,
        "tenant": work.namespace,
    }


async def summary(client: Client, request: Request) -> Object:
    work = await read_work(client, request.namespace)
    waiting = [job for job in work.jobs if phase_of(job) == "Pending"]
    waiting.sort(key=lambda job: (_start_time(work, job), key_of(job)))
    return {
        "counts": Counter(map(state_of, work.jobs)) + _other_gangs(work),
        "waitingJobs": len(waiting),
        "next": [row_of(job, work.group_of(job)) for job in waiting[:_NEXT_STARTS]],
        "tenant": work.namespace,
    }


def _other_gangs(work: Work) -> Counter[str]:
    """Those that are no Job's, such as a JobSet's."""
    others = work.groups.keys() - set(map(job_rows.group_key, work.jobs))
    phases = (work.groups[key].get("status", {}).get("phase", "Pending") for key in others)
    return Counter(_GROUP_STATES[each] for each in phases if each in _GROUP_STATES)


def _searched(job: Object) -> str:
    labels = (f"{key}={value}" for key, value in job["metadata"].get("labels", {}).items())
    fields = key_of(job), queue_of(job), job_rows.submitter_of(job), job_rows.reason_of(job)
    return " ".join((*fields, phase_of(job), *labels)).lower()


def _start_time(work: Work, job: Object) -> float:
    start = predicted_start(work.group_of(job)) if phase_of(job) == "Pending" else None
    return float(start["at"]) if start else math.inf


def _orders(work: Work) -> dict[str, Callable[[Object], Any]]:
    return {
        "name": lambda job: job["metadata"]["name"],
        "status": lambda job: (_STATE_ORDER.index(state_of(job)), _start_time(work, job)),
        "queue": queue_of,
        "gpus": gpu_count,
        "submitter": job_rows.submitter_of,
        "created": lambda job: job["metadata"]["creationTimestamp"],
        "start": lambda job: _start_time(work, job),
    }
