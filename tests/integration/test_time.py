"""Time limits and NodeReservations on a real API server, with the chart's roles and policies."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import msgspec
import pytest
import yaml

from maar.api import keys, kinds
from maar.api.crds import definitions
from maar.api.times import format_time, parse_time
from maar.api.views import PodView
from maar.kube.errors import InvalidError, NotFoundError
from maar.scheduler.decisions import Expired
from maar.scheduler.runtime import deadlines
from maar.scheduler.scheduler import Scheduler
from tests.support import objects
from tests.support.actions import bind_pod, create_namespace, create_open_queue
from tests.support.docs import yaml_example
from tests.support.events import wait_for_event
from tests.support.jobs import SubmittedJob
from tests.support.lone_scheduler import start_scheduler
from tests.support.time_world import HOUR, limited_queue, node_reservation
from tests.support.waiting import once_accepted, wait_until

RESTART = [{"event": "*", "action": "RestartJob"}]


@contextmanager
def stored(kube, kind, body):
    kube.create(kind, body)
    try:
        yield kinds.key_of(body)
    finally:
        kube.delete(kind, kinds.key_of(body))


def documented(page, containing, namespace=None):
    body = yaml.safe_load(yaml_example(page, containing=containing))
    body["metadata"] |= {"namespace": namespace} if namespace else {}
    return body


def limit_of(text):
    return {"metadata": {"annotations": {keys.TIME_LIMIT: text}}}


def await_open(kube, name):
    wait_until(lambda: kube.get(kinds.QUEUE, name)["status"]["state"] == "Open")


def test_a_job_fails_at_its_limit_whatever_its_policies_and_its_edits(cluster, namespace):
    kube, key = cluster.kube, f"{namespace}/train"
    body = documented("time-limits.md", "name: train", namespace)
    body["metadata"]["annotations"][keys.TIME_LIMIT] = "6s"
    body["spec"]["policies"] = RESTART
    kube.create(kinds.JOB, body)
    pod = wait_until(
        lambda: (p := kube.get(kinds.POD, f"{key}-worker-0"))["spec"]["nodeName"] and p
    )
    deadline = pod["metadata"]["annotations"][keys.DEADLINE]
    (told,) = yaml.safe_load(yaml_example("time-limits.md", containing="valueFrom"))["env"]
    (env,) = pod["spec"]["containers"][0]["env"]
    assert env["valueFrom"]["fieldRef"].items() >= told["valueFrom"]["fieldRef"].items()
    kube.patch(kinds.JOB, key, limit_of(None))

    def status():
        return kube.get(kinds.JOB, key)["status"]

    wait_until(lambda: status()["state"]["phase"] == "Failed", describe=status)
    state = status()["state"]
    assert (state["reason"], status().get("retryCount", 0)) == ("TimeLimit", 0)
    assert state["message"] == f"Reached its time limit of 6s at {deadline}"
    assert state["lastTransitionTime"] >= deadline
    wait_until(lambda: not kube.list(kinds.POD, namespace))


def test_a_plain_pod_gets_its_queues_default_despite_a_disruption_budget(cluster, namespace):
    kube = cluster.kube
    budget = {"minAvailable": 1, "selector": {}}
    metadata = {"name": "all", "namespace": namespace}
    kube.create(kinds.DISRUPTION_BUDGET, {"metadata": metadata, "spec": budget})
    with stored(kube, kinds.QUEUE, limited_queue(namespace, default="2s")) as queue:
        await_open(kube, queue)
        kube.create(kinds.POD, objects.pod("p", namespace, annotations={keys.QUEUE_NAME: queue}))
        wait_for_event(kube, namespace, "p", "TimeLimit", "of 2s")
        wait_until(lambda: not kube.list(kinds.POD, namespace))


def test_admission_refuses_what_is_malformed_or_too_long(cluster, namespace):
    kube = cluster.kube
    with stored(kube, kinds.QUEUE, documented("time-limits.md", "name: short")) as queue:
        await_open(kube, queue)
        too_long = 'time-limit.*6h is more than the maximum of queue "short", 4h'
        for kind, make in ((kinds.JOB, objects.job), (kinds.POD_GROUP, objects.pod_group)):
            body = make("j", namespace, queue=queue)
            key = kinds.key_of(kube.create(kind, body))
            body["metadata"] |= {"name": "other"}
            for text, words in (("6h", too_long), ("2d", "time-limit.*not a duration")):
                body["metadata"] |= limit_of(text)["metadata"]
                with pytest.raises(InvalidError, match=words):
                    kube.create(kind, body)
                with pytest.raises(InvalidError, match=words):
                    kube.patch(kind, key, limit_of(text))
        for text, words in (("5h", "more than maar.dev/max"), ("-1h", "1s or more")):
            patch = {"metadata": {"annotations": {keys.DEFAULT_TIME_LIMIT: text}}}
            with pytest.raises(InvalidError, match=f"default-time-limit.*{words}"):
                kube.patch(kinds.QUEUE, queue, patch)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"end": "2030-01-31T08:00:00Z"}, "spec.end.*later than spec.start"),
        ({"end": "2030-01-31T09:00:00+02:00"}, "spec.end.*later than spec.start"),
        ({"start": "tomorrow"}, "spec.start"),
        ({"leadTime": "1d"}, "spec.leadTime.*write a duration"),
        ({"leadTime": "-1h"}, "spec.leadTime.*write a duration"),
        ({"nodeSelector": None}, "spec.nodeSelector"),
        ({"queues": ["a b"]}, r"spec.queues\[0\]"),
    ],
)
def test_a_faulty_node_reservation_is_refused_with_its_field(cluster, change, words):
    body = documented("maintenance.md", "name: firmware")
    body["spec"] |= change
    with pytest.raises(InvalidError, match=words):
        cluster.kube.create(kinds.NODE_RESERVATION, body)


def test_the_documented_booking_is_stored_and_told_what_it_lacks(cluster):
    kube, body = cluster.kube, documented("maintenance.md", "name: paper-deadline")
    with stored(kube, kinds.NODE_RESERVATION, body) as name:
        message = wait_until(lambda: kube.get(kinds.NODE_RESERVATION, name)["status"]["message"])
    assert message == 'spec.nodeSelector selects no node; queue "vision" does not exist'


def test_nodes_drain_are_cleared_and_open_again(cluster, namespace):
    kube, now = cluster.kube, time.time()
    selector = {"kubernetes.io/hostname": kinds.key_of(kube.list(kinds.NODE)[0])}
    task = objects.task(pod_template=objects.template(nodeSelector=selector))
    endless = SubmittedJob(kube, namespace, task, name="endless", policies=RESTART)
    endless.wait_for("Running")
    body = node_reservation(namespace, now + HOUR, now + 2 * HOUR, selector, evict=True)
    with stored(kube, kinds.NODE_RESERVATION, body) as name:

        def status():
            return kube.get(kinds.NODE_RESERVATION, name)["status"]

        entry = {"kind": "Job", "namespace": namespace, "name": "endless", "queue": "default"}
        wait_until(lambda: status()["stillRunning"] == [entry | {"pods": 1}])
        assert status()["phase"] == "Draining"
        late = SubmittedJob(kube, namespace, task, name="late")
        late.wait_for("Pending", saying="reserved for maintenance")
        short = SubmittedJob(kube, namespace, task, name="short", runningEstimate="10m")
        short.wait_for("Running")

        kube.patch(kinds.NODE_RESERVATION, name, {"spec": {"start": format_time(now)}})
        for job in (endless, short):
            state = job.wait_for("Pending", saying="Evicted from nodes", retryCount=0)["state"]
            assert state["reason"] == "NodeReservation"
        wait_until(lambda: (status()["phase"], status()["stillRunning"]) == ("Active", []))

        kube.patch(kinds.NODE_RESERVATION, name, {"spec": {"end": format_time(time.time() + 2)}})
        for job in (endless, short, late):
            job.wait_for("Running", retryCount=0)
        wait_until(lambda: status()["phase"] == "Ended")


@pytest.mark.parametrize("jumps", ["every wall clock", "the next leader's clock"])
def test_a_clock_that_jumps_ahead_ends_no_gang_early(control_plane, monkeypatch, jumps):
    kube = control_plane.kube
    key = f"{create_namespace(kube)}/p"
    body = kube.create(kinds.POD, objects.pod("p", kinds.split_key(key)[0], group="g"))
    began = time.time()
    record = {"uid": body["metadata"]["uid"], "podGroup": "g", "queue": "default"}
    record["timeLimit"] = {"seconds": 5, "deadline": began + 5}
    # With no seconds left by its count, the API server's clock is as if it had jumped too.
    record["secondsLeft"] = 0 if jumps == "every wall clock" else 5
    annotations = {keys.ADMISSION: msgspec.json.encode(record).decode()}
    kube.patch(kinds.POD, key, {"metadata": {"annotations": annotations}})
    bind_pod(kube, key, "n")
    view = msgspec.convert(kube.get(kinds.POD, key), PodView)

    scheduler = Scheduler([keys.SCHEDULER_NAME])
    guard = deadlines.Deadlines(kube.client, scheduler.cache)
    ahead = SimpleNamespace(time=lambda: time.time() + HOUR, monotonic=time.monotonic)
    scheduler.cache.put_pod(key, view)
    if jumps == "every wall clock":
        guard.on_pod(None, view)
    monkeypatch.setattr(deadlines, "time", ahead)
    guard.on_pod(None, view)
    (expired,) = (each for each in scheduler.step(ahead.time()) if isinstance(each, Expired))
    assert kube.run(guard.wait_for(expired))
    bound = parse_time(view.status.condition("PodScheduled").last_transition_time)
    assert time.time() >= (began + 5 if jumps == "every wall clock" else bound + 3)


@pytest.mark.extended
def test_the_scheduler_runs_without_the_crd_and_finds_it_later(control_plane):
    kube, name = control_plane.kube, "nodereservations.maar.dev"
    kube.delete(kinds.CRD, name)
    wait_until(lambda: not kube.get(kinds.CRD, name))
    create_open_queue(kube)
    kube.create(kinds.NODE, objects.node("n"))
    namespace = create_namespace(kube)
    try:
        start_scheduler(control_plane)
        kube.create(kinds.POD_GROUP, objects.pod_group("g", namespace))
        kube.create(kinds.POD, objects.pod("p", namespace, group="g"))
        wait_until(lambda: kube.get(kinds.POD, f"{namespace}/p")["spec"]["nodeName"])
    finally:
        kube.apply(kinds.CRD, next(each for each in definitions() if kinds.key_of(each) == name))
    body = node_reservation("r", time.time(), time.time() + HOUR)
    once_accepted(lambda: kube.create(kinds.NODE_RESERVATION, body), NotFoundError)
    wait_until(lambda: kube.get(kinds.NODE_RESERVATION, "r")["status"]["phase"] == "Active")
