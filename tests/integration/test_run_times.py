"""Run times are learned, stored and used on a real API server."""

from maar.api import keys, kinds
from maar.api.times import parse_time
from tests.support import objects
from tests.support.actions import create_open_queue, end_pod
from tests.support.jobs import SubmittedJob
from tests.support.lone_scheduler import Scene, start_scheduler
from tests.support.waiting import wait_until


def stored_runs(kube, namespace):
    return (kube.get(kinds.RUN_TIME_HISTORY, namespace) or {}).get("spec", {}).get("runs")


def test_the_next_scheduler_lends_on_what_the_last_one_learned(control_plane):
    kube, short = control_plane.kube, "train --token=hush"
    create_open_queue(kube)
    with Scene(kube) as scene:
        scene.nodes("n", cpu=4)
        scheduler = start_scheduler(control_plane)
        for name in "ab":
            scene.gang(name, command=short)
        scene.wait_for({"a": 1, "b": 1})
        for name in "ab":
            wait_until(lambda name=name: scene.status(name).get("phase") == "Running")
            end_pod(kube, scene.key(f"{name}-0"))
        wait_until(lambda: stored_runs(kube, scene.namespace) == 2)
        scheduler.stop()
        stored = kube.get(kinds.RUN_TIME_HISTORY, scene.namespace)
        assert stored["metadata"]["ownerReferences"][0]["kind"] == "Namespace"
        assert "hush" not in str(stored) + scheduler.log()

        scheduler = start_scheduler(control_plane)
        hour = {"annotations": {keys.RUNNING_ESTIMATE: "1h"}}
        scene.gang("running", 2, group=hour)
        scene.wait_for({"running": 2})
        scene.gang("large", 4, group=hour | {"priority": 9})
        scene.wait_for_reason("large", "its predicted start is")
        scene.gang("new", command="other")
        scene.wait_for_reason("new", "Its predicted start is")
        metadata = kube.get(kinds.POD_GROUP, scene.key("new"))["metadata"]
        at = parse_time(metadata["annotations"][keys.PREDICTED_START])
        assert 6900 < at - parse_time(metadata["creationTimestamp"]) < 7300
        scene.gang("short", command=short)
        scene.wait_for({"running": 2, "short": 1})
        scheduler.stop()
        assert "Traceback" not in scheduler.log()


def test_a_job_teaches_the_scheduler_under_the_charts_roles(cluster, namespace):
    task = objects.task("w", 2, objects.template(cpu=1, run_time="1s", command="train"))
    SubmittedJob(cluster.kube, namespace, task).wait_for("Completed")
    wait_until(lambda: stored_runs(cluster.kube, namespace) == 1)
