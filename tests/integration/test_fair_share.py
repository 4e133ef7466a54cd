"""Use over time and budgets, with the real scheduler, API server and webhook."""

import json
import time

import pytest

from maar.api import keys, kinds
from maar.kube.errors import ApiError
from tests.support.actions import end_pod
from tests.support.fair_share import annotated_queue, stored_usage
from tests.support.lone_scheduler import Scene, start_scheduler
from tests.support.objects import job, task, template
from tests.support.proxy import FaultProxy
from tests.support.queues import Queues
from tests.support.simulating import maar
from tests.support.waiting import stays, wait_until


def test_use_is_stored_rests_and_decides_the_order_after_a_restart(control_plane):
    kube = control_plane.kube

    def usage():
        return stored_usage(kube.get(kinds.QUEUE, "heavy"), time.time())

    def version():
        return kube.get(kinds.QUEUE, "heavy")["metadata"]["resourceVersion"]

    with Scene(kube) as scene:
        scene.nodes("n", cpu=1)
        scene.queue("heavy")
        scene.queue("light")
        scheduler = start_scheduler(control_plane)
        scene.gang("first", group={"queue": "heavy"})
        wait_until(lambda: (found := usage()) and found.holding.get("cpu") == 1)
        end_pod(kube, scene.key("first-0"))
        wait_until(lambda: not usage().holding)
        wait_until(lambda: not kube.get(kinds.QUEUE, "heavy")["status"].get("allocated"))
        assert usage().namespaces[scene.namespace].recent_hours["cpu"] > 0
        rested = version()
        stays(lambda: version() == rested, seconds=2)
        scheduler.kill()
        scene.gang("a-older", group={"queue": "heavy"})
        scene.gang("b-newer", group={"queue": "light"})
        scheduler.start()
        scene.wait_for({"b-newer": 1})
        scene.wait_for_reason("a-older")
        assert version() == rested
        scheduler.stop()


@pytest.mark.extended
def test_a_record_of_use_yields_to_a_newer_record_and_to_no_other_write(control_plane):
    kube = control_plane.kube
    notes = {"bare": {}, "noted": {"a": "b"}, "garbled": {keys.USAGE: "<é>"}, "taken": {}}

    def holding(name):
        found = stored_usage(kube.get(kinds.QUEUE, name), time.time())
        return found and found.holding.get("cpu")

    def text(name):
        return kube.get(kinds.QUEUE, name)["metadata"]["annotations"][keys.USAGE]

    def annotate(name, annotations):
        kube.patch(kinds.QUEUE, name, {"metadata": {"annotations": annotations}})

    with Scene(kube) as scene, FaultProxy(control_plane) as proxy:
        scene.nodes("n", cpu=8)
        for name, annotations in notes.items():
            scene.queue(name)
            annotate(name, annotations)
        scheduler = start_scheduler(control_plane, kubeconfig=proxy.kubeconfig)
        wait_until(lambda: text("garbled").startswith("{"))

        # On a busy queue, the scheduler's copy is often behind. Here it always is.
        proxy.stall("watch", "queues")
        for name in ("bare", "noted"):
            kube.patch(kinds.QUEUE, name, {"status": {"pending": 1}}, subresource="status")
        annotate("taken", {keys.USAGE: "a successor's"})
        for name in ("taken", "bare", "noted"):
            scene.gang(name, group={"queue": name})
        wait_until(lambda: holding("bare") == holding("noted") == 1)
        stays(lambda: text("taken") == "a successor's", seconds=1)
        scheduler.stop()


def test_a_budget_is_checked_spent_shown_and_raised(cluster, namespace):
    kube = cluster.kube

    def annotate(key, text):
        kube.patch(kinds.QUEUE, name, {"metadata": {"annotations": {key: text}}})

    def submit(job_name):
        tasks = [task("w", 1, template(cpu=4))]
        kube.create(kinds.JOB, job(job_name, namespace, tasks=tasks, queue=name))

    def printed(*words):
        return maar("queue", *words, f"--kubeconfig={cluster.kubeconfig}").stdout

    def usage():
        return json.loads(printed("usage", name, "-o", "json"))["items"][0]

    with Queues(kube, prefix=f"{namespace}-") as queues:
        annotations = annotated_queue("", budget="cpu=1m")["metadata"]["annotations"]
        name = queues.add("q", annotations=annotations)
        for key in (keys.BUDGET, keys.BUDGET_PERIOD, keys.MIN_RUN_TIME):
            with pytest.raises(ApiError, match=rf"metadata.annotations\[{key}\]"):
                annotate(key, "soon")
        submit("spends")
        wait_until(lambda: usage().get("period", {}).get("hours", {}).get("cpu", 0) > 0.002)
        submit("waits")
        until = usage()["period"]["end"]
        wait_until(lambda: f"waits until {until}" in str(kube.list(kinds.POD_GROUP, namespace)))
        (row,) = (line for line in printed("list").splitlines() if line.startswith(name))
        assert row.split()[-2].endswith("/0.001")
        assert row.split()[-1] == until
        assert len(kube.list(kinds.POD, namespace)) == 1
        annotate(keys.BUDGET, "cpu=1k")
        wait_until(lambda: usage()["holding"]["cpu"] == 8)
