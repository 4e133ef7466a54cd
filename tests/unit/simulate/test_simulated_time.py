"""Time limits and NodeReservations in `simulate` and `snapshot`."""

import json

import pytest

from maar.api import keys, kinds
from maar.api.times import parse_time
from maar.simulate.export import manifests_of
from tests.support import objects
from tests.support.gang_apis import job_set, leader_worker_set, replicated
from tests.support.simulating import NOW, job, maar, node, running, simulate, snapshot_of, typed
from tests.support.time_world import HOUR, limited_queue, node_reservation

BEGINNING = parse_time("2000-01-01T00:00:00Z")
DAY = 24 * HOUR


def limited(body, text):
    body["metadata"].setdefault("annotations", {})[keys.TIME_LIMIT] = text
    return body


def window(start, end, **spec):
    body = node_reservation("work", BEGINNING + start, BEGINNING + end, **spec)
    return typed(kinds.NODE_RESERVATION, body)


def test_a_job_fails_at_its_limit_and_the_next_starts_after_its_grace_period():
    restarts = {"policies": [{"event": "*", "action": "RestartJob"}]}
    first = limited(job("first", run_time="5h", spec=restarts), "1h")
    jobs = simulate(node(), first, job("next", at=1))["jobs"]
    assert (jobs["first"]["state"], jobs["first"]["ended"]) == ("Failed", HOUR)
    assert "time limit of 1h" in jobs["first"]["message"]
    assert jobs["next"]["started"] == HOUR + 30


def test_each_attempt_gets_the_whole_limit():
    restarts = {"policies": [{"event": "PodFailed", "action": "RestartJob"}], "maxRetry": 3}
    failing = limited(job("j", run_time="50m", exit_code=1, spec=restarts), "1h")
    result = simulate(node(), failing)["jobs"]["j"]
    assert (result["ended"], "Used all 3 attempts" in result["message"]) == (150 * 60, True)


@pytest.mark.parametrize("run_time", ["1h", None])
def test_a_job_that_ends_just_at_its_limit_or_states_no_run_time_completes(run_time):
    body = limited(job("j", run_time=run_time), "1h" if run_time else "10s")
    assert simulate(node(), body)["jobs"]["j"]["state"] == "Completed"


def test_a_step_of_a_flow_has_its_templates_limit():
    step = limited(job("step", run_time="5h"), "1h")
    step["metadata"]["annotations"].pop(keys.SIMULATED_ARRIVAL)
    flow = {"metadata": {"name": "f"}, "spec": {"flows": [{"name": "step"}]}}
    template = step | typed(kinds.JOB_TEMPLATE, {})
    result = simulate(node(), template, typed(kinds.JOB_FLOW, flow))["jobs"]["f-step"]
    assert (result["state"], result["ended"]) == ("Failed", HOUR)


def test_work_in_a_namespace_queue_has_the_limits_of_the_queue_above():
    lab = typed(kinds.QUEUE, limited_queue("lab", most="1h", allowedNamespaces=["*"]))
    own = typed(kinds.NAMESPACE_QUEUE, objects.namespace_queue("x", parent="cluster/lab"))
    plain, long = (job(name, run_time="5h", spec={"queue": "namespace/x"}) for name in "ab")
    jobs = simulate(node(), lab, own, plain, limited(long, "2h"))["jobs"]
    assert (jobs["a"]["state"], jobs["a"]["ended"]) == ("Failed", HOUR)
    assert (jobs["b"]["state"], 'maximum of queue "lab"' in jobs["b"]["message"]) == (
        "Refused",
        True,
    )


def test_sets_in_a_namespace_queue_have_the_limit_and_the_budget_of_the_queue_above():
    lab = limited_queue("lab", most="1h", allowedNamespaces=["*"])
    lab["metadata"]["annotations"] |= {keys.BUDGET: "cpu=1", keys.BUDGET_PERIOD: "day"}
    own = typed(kinds.NAMESPACE_QUEUE, objects.namespace_queue("x", parent="cluster/lab"))
    entry = {keys.QUEUE_NAME: "namespace/x"}
    first = job_set("set", replicated("w", size=2, run_time="5h"), annotations=entry)
    later = leader_worker_set("lws", 1, 2, annotations=entry | {keys.SIMULATED_ARRIVAL: "2h"})
    jobs = simulate(node(), typed(kinds.QUEUE, lab), own, first, later)["jobs"].values()
    runs = sorted((each["started"], each["ended"], each["state"]) for each in jobs)
    assert runs == [(0, HOUR + 30, "Failed"), (DAY, DAY + HOUR + 30, "Failed")]


def test_a_queue_refuses_too_long_a_job_and_ends_a_plain_pod_days_later():
    queue = typed(kinds.QUEUE, limited_queue("default", most="72h"))
    pod = typed(kinds.POD, objects.pod("p", group="g", run_time="100h"))
    group = typed(kinds.POD_GROUP, objects.pod_group("g"))
    jobs = simulate(node(), queue, limited(job("j"), "73h"), group, pod)["jobs"]
    assert (jobs["j"]["state"], jobs["g"]["state"]) == ("Refused", "Failed")
    assert 3 * DAY <= jobs["g"]["ended"] <= 3 * DAY + 30


def test_short_work_fills_the_drain_and_the_rest_waits_even_for_days():
    short = job("short", at=1, spec={"runningEstimate": "100s"})
    jobs = simulate(node(), window(HOUR, 5 * DAY), job("unknown"), short)["jobs"]
    assert (jobs["short"]["started"], jobs["unknown"]["started"]) == (1, 5 * DAY)


def test_an_evicted_job_runs_again_after_the_window():
    reservation = window(HOUR, 2 * HOUR, leadTime="0s", evict=True)
    report = simulate(node(), reservation, job("j", run_time="3h"))
    assert (report["jobs"]["j"]["state"], report["jobs"]["j"]["ended"]) == ("Completed", 5 * HOUR)
    assert len(report["evictions"]) == 1


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (window(HOUR, 0), "spec.end"),
        (window(0, HOUR, leadTime="1d"), "spec.leadTime"),
        (window(0, HOUR, queue=["a"]), "spec.queue"),
        (limited(job("j"), "soon"), "maar.dev/time-limit"),
        (typed(kinds.QUEUE, limited_queue("q", most="0")), "maar.dev/max-time-limit"),
    ],
)
def test_bad_input_is_refused_with_its_field(body, field):
    result = maar("simulate", "-", stdin=json.dumps([node(), body]))
    assert (result.exit_code != 0, field in result.stderr) == (True, True)


def test_a_snapshot_keeps_deadlines_and_node_reservations():
    record = {"uid": "old", "podGroup": "old", "queue": "default"}
    record["timeLimit"] = {"seconds": HOUR, "deadline": NOW + 600}
    old = running("old", run_time="9h", annotations={keys.ADMISSION: json.dumps(record)})
    reservation = kinds.NODE_RESERVATION, node_reservation("work", NOW + HOUR, NOW + 2 * HOUR)
    saved = manifests_of(snapshot_of(node(), *old, reservation), now=NOW)
    jobs = simulate(*saved, job("new"))["jobs"]
    assert (jobs["old"]["ended"], jobs["new"]["started"]) == (630, 2 * HOUR)
