"""What a simulation makes of jobs, in virtual time."""

import json
import re

import pytest

from maar.api import keys, kinds
from tests.support import objects, plugins
from tests.support.paths import ROOT
from tests.support.simulating import job, maar, node, priority_class, simulate, typed

PREEMPTING = ({"preemption": True}, priority_class("high", 9))
HIGH = {"priorityClassName": "high"}


def times(report):
    return {name: (each["started"], each["ended"]) for name, each in report["jobs"].items()}


def named(kind, name, **parts):
    return typed(kind, {"metadata": {"name": name}, **parts})


def test_waits_and_utilisation_are_those_of_the_schedule():
    report = simulate(node(), job("a"), job("b", at=10), job("c", at=300, cpu=2))
    assert times(report) == {"a": (0, 100), "b": (100, 200), "c": (300, 400)}
    assert report["waitSeconds"] == {"p50": 0, "p90": 90, "p99": 90, "max": 90, "mean": 30}
    assert report["utilisation"] == report["queues"]["default"]["utilisation"] == {"cpu": 0.625}


def test_a_run_time_comes_from_the_annotation_then_the_estimate_then_the_default():
    estimate = {"runningEstimate": "5m"}
    report = simulate(
        node(cpu=12),
        job("told", spec=estimate),
        job("estimated", run_time=None, spec=estimate),
        job("silent", run_time=None),
        options=["--run-time", "10m"],
    )
    assert times(report) == {"told": (0, 100), "estimated": (0, 300), "silent": (0, 600)}
    assert "10m" in report["notes"][0]


def test_finished_jobs_are_replayed_from_their_creation_times_and_conditions():
    def finished(name, created, ran, ended):
        body = job(name, run_time=None)
        body["metadata"] = {"name": name, "uid": name, "creationTimestamp": at(created)}
        entered = {"Running": ran, "Completed": ended}
        conditions = [{"status": k, "lastTransitionTime": at(v)} for k, v in entered.items()]
        return body | {"status": {"state": {"phase": "Completed"}, "conditions": conditions}}

    def at(minute):
        return f"2030-01-31T18:{minute:02}:00Z"

    report = simulate(node(), finished("a", 0, 7, 9), finished("b", 1, 30, 31))
    assert times(report) == {"a": (0, 120), "b": (120, 180)}


@pytest.mark.parametrize("action", [None, "RestartJob", "AbortJob"])
def test_a_preempted_job_runs_again_whatever_its_policies_say(action):
    spec = {"policies": [{"event": "PodEvicted", "action": action}]} if action else {}
    report = simulate(node(), *PREEMPTING, job("low", spec=spec), job("high", at=10, spec=HIGH))
    assert times(report) == {"low": (0, 240), "high": (40, 140)}
    assert report["jobs"]["low"]["state"] == "Completed"
    assert [(each["at"], each["job"], each["for"]) for each in report["evictions"]] == [
        (10, "default/low", "default/high")
    ]
    assert report["lostPodSeconds"] == 10


def test_a_job_that_keeps_failing_uses_up_its_attempts():
    spec = {"maxRetry": 2, "policies": [{"event": "PodFailed", "action": "RestartJob"}]}
    found = simulate(node(), job("a", exit_code=1, spec=spec))["jobs"]["a"]
    assert (found["state"], found["ended"]) == ("Failed", 200)


def test_endless_restarts_end_the_simulation(monkeypatch):
    monkeypatch.setattr("maar.simulate.workload._SPARE_LOSSES", 10)
    spec = {"maxRetry": 10**9, "policies": [{"event": "PodFailed", "action": "RestartJob"}]}
    assert "Stopped early" in simulate(node(), job("a", exit_code=1, spec=spec))["notes"][0]


@pytest.mark.parametrize(("jobs", "size"), [(20, 1), (1, 20)])
def test_many_failures_are_no_endless_restarts(jobs, size, monkeypatch):
    monkeypatch.setattr("maar.simulate.workload._SPARE_LOSSES", 10)
    spec = {"maxRetry": 2, "policies": [{"event": "PodFailed", "action": "RestartJob"}]}
    work = (job(f"j{index}", size, cpu=1, exit_code=1, spec=spec) for index in range(jobs))
    report = simulate(node(cpu=size), *work)
    assert (report["states"], report["notes"]) == ({"Failed": jobs}, [])


def test_a_disruption_budget_follows_the_pods_that_run():
    def evicted(least):
        spec = {"minAvailable": least, "selector": {"matchLabels": {keys.JOB_NAME: "low"}}}
        budget = named(kinds.DISRUPTION_BUDGET, "b", spec=spec)
        work = job("low"), job("high", at=10, spec=HIGH)
        return simulate(node(), *PREEMPTING, budget, *work)["evictedPods"]

    assert (evicted(0), evicted(1)) == (1, 0)


def test_a_resource_quota_holds_pods_back_until_others_end():
    quota = named(kinds.RESOURCE_QUOTA, "q", spec={"hard": {"requests.cpu": "4"}})
    assert times(simulate(node(cpu=8), quota, job("a"), job("b", at=1)))["b"] == (100, 200)


@pytest.mark.parametrize(("scope", "start"), [("NotTerminating", 100), ("Terminating", 1)])
def test_a_scoped_quota_holds_back_only_the_pods_that_it_covers(scope, start):
    quota = named(kinds.RESOURCE_QUOTA, "q", spec={"hard": {"cpu": "4"}, "scopes": [scope]})
    assert times(simulate(node(cpu=8), quota, job("a"), job("b", at=1)))["b"][0] == start


def test_a_limit_range_gives_pods_their_requests():
    limits = [{"type": "Container", "default": {"cpu": "3"}}]
    work = job("a", cpu=None), job("b", at=1, cpu=None)
    report = simulate(node(), named(kinds.LIMIT_RANGE, "l", spec={"limits": limits}), *work)
    assert times(report)["b"] == (100, 200)


def test_match_label_keys_keep_only_a_jobs_own_pods_apart():
    term = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {},
        "matchLabelKeys": [keys.JOB_NAME],
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    work = (job(name, size, cpu=1, affinity=apart) for name, size in (("a", 2), ("b", 2), ("c", 3)))
    found = times(simulate(node("x"), node("y"), *work))
    assert found == {"a": (0, 100), "b": (0, 100), "c": (None, None)}


def test_a_node_can_arrive_later():
    late = node("late", cpu=8)
    late["metadata"]["annotations"] = {keys.SIMULATED_ARRIVAL: "1h"}
    assert times(simulate(node(), late, job("a", cpu=8))) == {"a": (3600, 3700)}


def test_plain_pods_run_with_or_without_a_group():
    group = typed(kinds.POD_GROUP, objects.pod_group("g", min_member=2))
    members = (("g-0", "g"), ("g-1", "g"), ("alone", None))
    pods = (typed(kinds.POD, objects.pod(n, group=g, cpu=2, run_time="1m")) for n, g in members)
    report = simulate(node(), group, *pods)
    assert (report["states"], report["seconds"]) == ({"Completed": 2}, 120)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (job("j", gpu=1), "nvidia.com/gpu"),
        (job("j", nodeSelector={"disk": "ssd"}), "elector"),
        (job("j", spec={"queue": "absent"}), 'queue "absent" does not exist'),
        (job("j", spec={"priorityClassName": "absent"}), 'PriorityClass "absent" does not exist'),
        (job("j", spec={"schedulerName": "other"}), 'the scheduler "other"'),
    ],
)
def test_a_job_that_never_starts_says_why_and_stops_no_other(body, reason):
    report = simulate(node(), body, job("fine", at=1, cpu=1))
    assert report["neverStarted"] == 1
    assert reason in report["jobs"]["j"]["message"]
    assert report["jobs"]["fine"]["state"] == "Completed"


def test_until_stops_the_clock():
    report = simulate(node(), job("a"), job("b", at=1), options=["--until", "50s"])
    assert (report["seconds"], report["states"]) == (50, {"Running": 1, "Waiting": 1})


def test_until_counts_the_time_of_plain_pods_too():
    pod = typed(kinds.POD, objects.pod("p", cpu=2, run_time="1h"))
    report = simulate(node(), pod, options=["--until", "50s"])
    assert (report["seconds"], report["utilisation"]) == (50, {"cpu": 0.5})


def test_what_cannot_be_simulated_is_named():
    settings = {
        "actions": "enqueue, allocate, shuffle",
        "tiers": [{"plugins": [{"name": "gang"}, {"name": "python/mine"}]}],
        "extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}],
    }
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    report = simulate(node(), settings, named(kinds.BATCH_JOB, "x"), job("a", volumes=[claim]))
    assert report["states"] == {"Completed": 1}
    for word in ("extenders", "shuffle", "python/mine", "claims"):
        assert word in " ".join(each["part"] for each in report["leftOut"])
    assert "1 Job (batch/v1)" in report["notes"][0]


def test_a_users_plugin_takes_part():
    settings = {"tiers": [{"plugins": [{"name": "gang"}, {"name": "python/spot"}]}]}
    bodies = node(labels={"karpenter.sh/capacity-type": "spot"}), settings, job("a")
    options = ["--plugins-dir", ROOT / "examples/plugins", "--until", "1h"]
    assert simulate(*bodies, options=options)["neverStarted"] == 1
    assert simulate(*bodies)["neverStarted"] == 0


def test_a_users_plugin_that_blocks_keeps_only_its_gang_from_starting(tmp_path):
    body = "blocking_seconds = 0.2\ndef admit(self, gang):\n    while gang.name[0] == 'a': pass"
    (tmp_path / "mine.py").write_text(plugins.source(body))
    settings = {"tiers": [{"plugins": [{"name": "gang"}, {"name": plugins.NAME}]}]}
    options = ["--plugins-dir", tmp_path, "--until", "1h"]
    assert simulate(node(), settings, job("a"), job("b"), options=options)["neverStarted"] == 1


def test_the_documented_comparison_is_what_the_command_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs/queues.md").read_text()
    command, shown = re.search(
        r"```console\n\$ maar (simulate .*?)\n(.*?)```", page, re.DOTALL
    ).groups()
    printed = maar(*command.split()).stdout.splitlines()
    assert [line for line in shown.splitlines() if line not in (*printed, "…")] == []


def test_users_text_stays_text_in_the_timeline_and_the_terminal(tmp_path):
    nasty = "</script><img src=x>\x1b[2J$data"
    group = typed(kinds.POD_GROUP, objects.pod_group("g", queue=nasty))
    result = maar("simulate", "-", "--html", tmp_path / "t.html", stdin=json.dumps([node(), group]))
    page = (tmp_path / "t.html").read_text()
    assert "<img" not in page
    assert "\x1b" not in result.stdout
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert data["runs"][0]["jobs"][0]["queue"] == nasty
    assert not re.search(r"https?:|<link", page)
