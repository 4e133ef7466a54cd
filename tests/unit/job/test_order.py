"""The order in which the controller looks at Jobs when there are many."""

import asyncio

import pytest

from maar.api.job import Job
from maar.api.podgroup import PodGroup
from maar.operator.caches import Caches
from maar.operator.job.controller import JobController
from maar.operator.job.reconciler import Reconciler
from maar.runtime.store import Store
from tests.support import objects

BACKLOG = 200


def put(caches, name, phase=None, group_phase=None):
    body = objects.job(name) | {"status": {"state": {"phase": phase}}}
    body["metadata"] |= {"uid": "uid-" + name, "resourceVersion": "1"}
    job = Job.model_validate(body)
    caches.jobs.put(job.key, job)
    if group_phase:
        body = objects.pod_group(f"{name}-uid-{name}") | {"status": {"phase": group_phase}}
        body["metadata"] |= {"ownerReferences": [job.as_controller()], "resourceVersion": "1"}
        group = PodGroup.model_validate(body)
        caches.groups.put(group.key, group)


@pytest.fixture
def caches():
    return Caches(*(Store() for _ in range(5)))


@pytest.fixture
def passes(caches, monkeypatch):
    """Runs the controller for so many passes, and returns whose they were."""

    def run(count, *, at_the_tenth):
        order = []

        async def reconcile(self, job, memory, commands):
            order.append(job.metadata.name)
            if len(order) == 10:
                at_the_tenth()

        async def lead():
            running = asyncio.create_task(JobController(None, caches, None).run())
            while len(order) < count and not running.done():
                await asyncio.sleep(0)
            running.cancel()

        monkeypatch.setattr(Reconciler, "reconcile", reconcile)
        asyncio.run(asyncio.wait_for(lead(), 60))
        return order

    return run


def test_after_a_restart_no_job_waits_behind_those_that_need_nothing(caches, passes):
    for number in range(BACKLOG // 2):
        put(caches, f"ended-{number}", "Completed")
        put(caches, f"waiting-{number}", "Pending", "Pending")
    put(caches, "admitted", "Pending", "Inqueue")
    put(caches, "unseen")
    order = passes(BACKLOG + 3, at_the_tenth=lambda: put(caches, "new"))
    assert {"admitted", "unseen", "new"} <= set(order[:20])
    assert sorted(order) == sorted(job.metadata.name for job in caches.jobs.objects.values())


def test_an_admitted_job_does_not_wait_behind_a_burst_of_new_ones(caches, passes):
    names = [f"new-{number}" for number in range(BACKLOG)]
    for name in names:
        put(caches, name)
    order = passes(BACKLOG + 1, at_the_tenth=lambda: put(caches, "admitted", "Pending", "Inqueue"))
    assert order.index("admitted") < BACKLOG / 2
    assert [name for name in order if name != "admitted"] == names
