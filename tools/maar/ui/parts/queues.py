"""The tree of queues, as `maar top` and `maar queue list` have it, and who waits in each."""

import time
from contextlib import suppress

from maar.api import keys, kinds
from maar.api.budgets import Budget
from maar.api.kinds import Object, key_of
from maar.api.quantity import CPU, MEMORY, PODS
from maar.explain.findings import name_of
from maar.explain.queues import read_queues
from maar.explain.snapshot_run import SnapshotRun
from maar.frontend import job_rows
from maar.frontend.queue_tree import Branch, branches, state_of, waiting_in
from maar.frontend.queue_usage import usage_of
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError
from maar.scheduler.cache.gangs import Gang
from maar.snapshot.reading import read_snapshot
from maar.ui.parts.jobs import predicted_start
from maar.ui.parts.visible import Work, optional, read_work
from maar.ui.request import Request

_MOST_WAITING = 50


async def session(client: Client, request: Request) -> Object:
    """For every page. A queue's place in the list gives it its colour."""
    queues = await optional(client, kinds.QUEUE)
    parents = {keys.ROOT_QUEUE, *(each.get("spec", {}).get("parent") for each in queues)}
    names = sorted(
        map(key_of, queues), key=lambda name: (name in parents, name == keys.DEFAULT_QUEUE, name)
    )
    return {"namespace": request.namespace, "queues": names}


async def tree(client: Client, request: Request) -> Object:
    view, now = await read_queues(client, request.namespace, with_size=True), time.time()
    queues = [_queue(each, now) for each in branches(view.queues, view.cluster_size)]
    named = {name for each in queues for name in (*each["used"], *each["cap"], *each["deserved"])}
    named |= {CPU, MEMORY, *(name for name in view.cluster_size if "/" in name)}
    resources = sorted(named - {PODS}, key=lambda name: ("gpu" not in name, name != CPU, name))
    return {"queues": queues, "resources": resources, "tenant": view.tenant}


def _queue(branch: Branch, now: float) -> Object:
    queue, usage = branch.queue, usage_of(branch.queue, now)
    budget = Budget.of(queue["metadata"].get("annotations") or {})
    return {
        "path": branch.path,
        "state": state_of(queue),
        "running": queue.get("status", {}).get("running", 0),
        "waiting": waiting_in(queue),
        "used": branch.used,
        "guarantee": branch.quota("guarantee"),
        "deserved": branch.quota("deserved"),
        "cap": branch.quota("capability"),
        "inherited": branch.inherited,
        "recentHours": usage.recent_hours if usage else {},
        "budgetHours": dict(budget.hours),
        "spentHours": usage.period.hours if usage and usage.period else {},
        "renews": budget.period.around(now)[1],
    }


async def lines(client: Client, request: Request) -> Object:
    """By queue: its share, and its waiting gangs in the order in which `maar explain` counts."""
    with suppress(ForbiddenError):
        run = SnapshotRun(await read_snapshot(client, request.scheduler_names), time.time())
        unplaced = [each for each in run.cache.gangs.values() if not each.placed]
        run.settle()
        queues = list(run.cache.queues.by_name.values())
        framework = run.scheduler.framework
        shares = framework.quota_shares or framework.order_shares or framework.reclaim_shares
        work = await read_work(client, request.namespace)
        jobs = {job_rows.group_key(job): job for job in work.jobs}
        ordered = {each.name: sorted(each.pending, key=lambda gang: gang.rank) for each in queues}
        # What the replay has started still waits in the cluster, and goes first.
        for gang in (each for each in reversed(unplaced) if each.placed):
            ordered[gang.queue.name].insert(0, gang)
        return {
            "shares": {each.name: shares.deserved(each) for each in queues} if shares else {},
            "lines": {
                name: [_gang(work, each, jobs.get(each.key)) for each in line[:_MOST_WAITING]]
                for name, line in ordered.items()
            },
            "counts": {name: len(line) for name, line in ordered.items()},
        }
    return _own_lines(await read_work(client, request.namespace))


def _own_lines(work: Work) -> Object:
    """A tenant cannot replay the order. Each Job's page has its place."""
    found: dict[str, list[Object]] = {}
    for job in sorted(work.jobs, key=lambda job: job["metadata"]["creationTimestamp"]):
        if job_rows.phase_of(job) == "Pending":
            found.setdefault(job_rows.queue_of(job), []).append(_job(work, job))
    for line in found.values():
        line.sort(key=lambda each: each["start"]["at"] if each["start"] else float("inf"))
    return {
        "shares": {},
        "lines": {name: line[:_MOST_WAITING] for name, line in found.items()},
        "counts": {name: len(line) for name, line in found.items()},
        "isOwn": True,
    }


def _gang(work: Work, gang: Gang, job: Object | None) -> Object:
    if job:
        return _job(work, job)
    reason = gang.diagnosis.message if gang.diagnosis else ""
    return {
        "name": name_of(gang),
        "reason": reason,
        "start": predicted_start(work.groups.get(gang.key)),
    }


def _job(work: Work, job: Object) -> Object:
    return {
        "name": key_of(job),
        "isJob": True,
        "gpus": job_rows.gpus_of(job),
        "reason": job_rows.reason_of(job),
        "start": predicted_start(work.group_of(job)),
    }
