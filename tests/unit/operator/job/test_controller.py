"""Which Jobs the controller looks at, in what order, and when it reads one live."""

import asyncio
from types import SimpleNamespace

import kopf
import pytest

from maar.api.command import Command
from maar.api.job import Job, JobStatus
from maar.api.podgroup import PodGroup
from maar.api.queue import Queue
from maar.kube.store import Store
from maar.kube.workqueue import WorkQueue
from maar.operator.caches import Cache, Caches
from maar.operator.job import handlers
from maar.operator.job.controller import JobController, needs_live_read
from maar.operator.job.expectations import Expectations
from maar.operator.job.planning.plan import Observed, Plan, Prerequisites
from tests.support import objects

BACKLOG = 200


def added(name, phase=None, version="1"):
    body = objects.job(name) | {"status": {"state": {"phase": phase}}}
    body["metadata"] |= {"uid": "uid-" + name, "resourceVersion": version}
    return {"type": "ADDED", "object": body}


def put(caches, name, phase=None, group_phase=None):
    caches.jobs.observe(added(name, phase))
    if group_phase:
        put_group(caches, name, phase=group_phase)


def put_group(caches, name, min_member=1, **status):
    owner = caches.jobs.get(f"default/{name}").as_controller()
    body = objects.pod_group(f"{name}-uid-{name}", min_member=min_member) | {"status": status}
    body["metadata"] |= {"ownerReferences": [owner], "resourceVersion": "1"}
    group = PodGroup.model_validate(body)
    caches.groups.put(group.key, group)


@pytest.fixture
def caches():
    stores = [*(Cache(model, None) for model in (Job, PodGroup, Queue, Command)), Store(), Store()]
    for store in stores:
        store.synced.set()
    return Caches(*stores)


@pytest.fixture
def passes(caches, monkeypatch):
    """Runs the controller for so many passes, and returns whose they were.

    `at_the_tenth` returns events for the handler of Jobs.
    """
    registered, workers = {}, []
    monkeypatch.setattr(
        kopf.on, "event", lambda *_, **__: lambda fn: registered.update({fn.__name__: fn})
    )

    def run(count, *, at_the_tenth):
        order, tasks = [], []

        async def sync(*arguments):
            order.append(arguments[1].metadata.name)
            if len(order) == 10:
                tasks.extend(map(asyncio.create_task, map(registered["on_job"], at_the_tenth())))

        async def lead():
            shared = dict.fromkeys(("client", "events", "registry", "owners"))
            handlers.register(SimpleNamespace(caches=caches, add_workers=workers.append, **shared))
            running = asyncio.create_task(workers[0]())
            while len(order) < count and not running.done():
                await asyncio.sleep(0)
            running.cancel()
            await asyncio.gather(*tasks)

        monkeypatch.setattr(JobController, "_sync", sync)
        asyncio.run(asyncio.wait_for(lead(), 60))
        return order

    return run


def test_after_a_restart_no_job_waits_behind_those_that_need_nothing(caches, passes):
    for number in range(BACKLOG // 2):
        put(caches, f"ended-{number}", "Completed")
        put(caches, f"waiting-{number}", "Pending", "Pending")
    put(caches, "admitted", "Pending", "Inqueue")
    put(caches, "unseen")
    order = passes(BACKLOG + 3, at_the_tenth=lambda: [added("new")])
    assert {"admitted", "unseen", "new"} <= set(order[:20])
    assert sorted(order) == sorted(job.metadata.name for job in caches.jobs.objects.values())


@pytest.mark.parametrize("is_listed", [True, False], ids=["found at the start", "watched"])
def test_an_admitted_job_does_not_wait_behind_a_burst_of_new_ones(caches, passes, is_listed):
    names = [f"new-{number}" for number in range(BACKLOG)]
    listed = BACKLOG if is_listed else 10
    for name in names[:listed]:
        put(caches, name)
    events = [*map(added, names[listed:]), added("admitted", "Pending")]
    order = passes(BACKLOG + 1, at_the_tenth=lambda: events)
    assert order.index("admitted") < BACKLOG / 2
    assert [name for name in order if name != "admitted"] == names


@pytest.mark.parametrize(
    ("new_jobs", "record", "seconds"),
    [
        pytest.param(0, {}, 0.5, id="alone"),
        pytest.param(50, {}, 5.5, id="in a burst"),
        pytest.param(1000, {}, 15, id="in a flood"),
        pytest.param(1000, {"created-main": "0-2"}, 0.5, id="with a record that a restart needs"),
    ],
)
def test_counters_let_new_jobs_go_first_for_a_bounded_time(caches, new_jobs, record, seconds):
    job = Job.model_validate(objects.job("started"))

    async def main():
        controller, expected = JobController(None, caches, None, None), Expectations()
        controller.work.is_running = True
        new = [asyncio.create_task(controller.process_new(str(n))) for n in range(new_jobs)]
        await asyncio.sleep(0)

        async def due(now):
            counters = Plan(status=JobStatus(pending=1, controlled_resources=record))
            assert not await controller._apply(job, expected, Observed(), counters, now)
            return expected.status_due

        assert await due(100) == await due(100.25) == 100 + seconds
        for each in new:
            each.cancel()
        await asyncio.gather(*new, return_exceptions=True)
        assert (job.key in controller.work._wanted) is (seconds > 0.5), "woken as the burst ends"
        assert await due(100.25) <= 100.75

    asyncio.run(main())


def test_a_handler_awaits_its_pass_and_one_that_is_cut_short_is_made_again():
    async def main():
        work, started, may_end = WorkQueue("test"), asyncio.Queue(), asyncio.Event()

        async def reconcile(key):
            started.put_nowait(key)
            await may_end.wait()

        running = asyncio.create_task(work.run(reconcile, workers=1))
        waiting = [asyncio.create_task(work.process(key)) for key in "ab"]
        assert await started.get() == "a"
        assert not any(each.done() for each in waiting)
        running.cancel()
        await asyncio.gather(*waiting)

        may_end.set()
        running = asyncio.create_task(work.run(reconcile, workers=1))
        assert {await started.get(), await started.get()} == {"a", "b"}

    asyncio.run(asyncio.wait_for(main(), 60))


NO_ROOM = [{"type": "Unschedulable", "status": "True", "message": "no room"}]


@pytest.mark.parametrize(
    ("before", "after", "wakes"),
    [
        pytest.param({"phase": "Pending"}, {"phase": "Inqueue"}, True, id="admitted"),
        pytest.param({}, {"conditions": NO_ROOM}, True, id="given a reason"),
        pytest.param({}, {"min_member": 2}, True, id="edited"),
        pytest.param(
            {"phase": "Running", "conditions": NO_ROOM},
            {"phase": "Unknown", "conditions": NO_ROOM},
            True,
            id="below its minimum",
        ),
        pytest.param({"phase": "Inqueue"}, {"phase": "Running", "running": 1}, False, id="counted"),
    ],
)
def test_a_group_wakes_its_job_only_with_what_a_plan_reads(caches, passes, before, after, wakes):
    names = [f"j{number}" for number in range(10)]
    for name in names:
        put(caches, name, "Running")
    put_group(caches, "j0", **before)

    def change():
        put_group(caches, "j0", **after)
        put_group(caches, "j1")
        return []

    assert passes(11 + wakes, at_the_tenth=change)[10:] == ["j0"] * wakes + ["j1"]


POD = [("task", 0)]


@pytest.mark.parametrize(
    ("writes", "age_seconds", "reads"),
    [
        pytest.param(Plan(), 600, False, id="nothing to write"),
        pytest.param(Plan(create_pods=POD), 1, False, id="pods, soon after a status"),
        pytest.param(Plan(create_pods=POD), 600, True, id="pods, long after"),
        pytest.param(Plan(create_pods=POD, delete_pods=POD), 1, True, id="and a deletion"),
        pytest.param(Plan(prerequisites=Prerequisites.READY), 1, True, id="claims"),
        pytest.param(Plan(delete_job=True), 1, True, id="the Job's own deletion"),
    ],
)
def test_only_the_pods_of_a_job_just_written_need_no_live_read(writes, age_seconds, reads):
    assert needs_live_read(writes, age_seconds) is reads
