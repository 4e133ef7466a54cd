"""The cases of Volcano's end-to-end tests (v1.7) that ask for more than Maar's other tests do."""

import pytest

from maar.api import kinds
from maar.api.policy import default_policy
from tests.support import live_settings
from tests.support.actions import remove_work
from tests.support.admission import warnings_of
from tests.support.objects import job, task, template
from tests.support.queues import Queues
from tests.support.waiting import wait_for_value, wait_until

NODES = 4
"""A pod of these Jobs takes all the GPUs of one."""


def submit(kube, namespace, name, pods, *, within=None, **spec):
    body = job(name, namespace, tasks=[task("w", pods, template(gpu=4, cpu=1))], **spec)
    body["metadata"]["annotations"] = {"sla-waiting-time": within} if within else {}
    kube.create(kinds.JOB, body)
    return lambda: kube.get(kinds.JOB, f"{namespace}/{name}").get("status", {})


@pytest.fixture
def sla(cluster):
    tiers = default_policy().model_dump(exclude_none=True)["tiers"]
    tiers[0]["plugins"].append({"name": "sla"})
    live_settings.change(cluster.kube, tiers=tiers)
    yield
    live_settings.change(cluster.kube, tiers=None)


def test_a_retired_flag_draws_a_warning_and_the_job_runs(cluster, namespace):
    body = job("old", namespace, plugins={"ssh": ["--no-root"], "env": []})
    [warning] = warnings_of(cluster, kinds.JOB, body)
    assert "spec.plugins.ssh[0]: --no-root is retired" in warning
    wait_until(lambda: cluster.kube.get(kinds.JOB, f"{namespace}/old")["status"]["running"])


def test_a_queues_first_waiting_job_counts_as_inqueue_and_the_next_as_pending(cluster, namespace):
    kube = cluster.kube
    with Queues(kube, prefix=f"{namespace}-") as queues:
        queue = queues.add("q")

        def counts():
            status = kube.get(kinds.QUEUE, queue)["status"]
            return status["running"], status["inqueue"], status["pending"]

        for name, expected in {"a": (1, 0, 0), "b": (1, 1, 0), "c": (1, 1, 1)}.items():
            submit(kube, namespace, name, NODES, queue=queue)
            wait_for_value(counts, expected)
        remove_work(kube, namespace)


def test_an_overdue_job_that_can_never_fit_gets_its_pods_and_keeps_no_room(cluster, namespace, sla):
    large = submit(cluster.kube, namespace, "large", 2 * NODES, within="1s")
    wait_until(lambda: large()["pending"] == 2 * NODES, describe=large)
    slow = submit(cluster.kube, namespace, "slow", NODES, within="1h")
    wait_until(lambda: slow()["running"] == NODES, describe=slow)


def test_the_earlier_deadline_starts_first_when_room_frees(cluster, namespace, sla):
    kube = cluster.kube
    first = submit(kube, namespace, "first", NODES)
    wait_until(lambda: first()["running"] == NODES, describe=first)
    slow = submit(kube, namespace, "slow", NODES, within="1h")
    wait_until(lambda: slow()["pending"] == NODES, describe=slow)
    fast = submit(kube, namespace, "fast", NODES, within="30m")
    wait_until(lambda: fast()["pending"] == NODES, describe=fast)
    kube.delete(kinds.JOB, f"{namespace}/first", propagationPolicy="Background")
    wait_until(lambda: fast()["running"] == NODES, describe=fast)
    assert "running" not in slow()
