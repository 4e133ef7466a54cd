"""The gangs of other APIs, through their adapters and the scheduler's core."""

import json
import os
import random
from pathlib import Path

import pytest
import yaml

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.operator.podgroup.adapters import jobset, lws, native
from maar.operator.podgroup.adapters.registry import membership_of
from maar.snapshot.snapshot import parse
from tests.support import objects
from tests.support.gang_apis import (
    coscheduled_group,
    job_set,
    leader_worker_set,
    native_group,
    replicated,
    source,
    template,
)
from tests.support.simulating import NOW, job, maar, node, priority_class, simulate, typed

SAMPLES = os.environ.get("MAAR_GANG_SAMPLES", "")
"""A folder whose `jobset` and `lws` hold those projects' sample manifests."""
RACK = "example.com/rack"
LATER = {keys.SIMULATED_ARRIVAL: "10s"}
IN_NATIVE = {"schedulingGroup": {"podGroupName": "g"}}


def run(*bodies, options=()):
    """The jobs, by the names of their groups without the prefix and the hash."""
    jobs = simulate(*bodies, options=options)["jobs"]
    return {"-".join(name.split("-")[1:-1]) or name: each for name, each in jobs.items()}


def pods(count, prefix="p", **options):
    options = {"cpu": 2, "run_time": "100s"} | options
    return [typed(kinds.POD, objects.pod(f"{prefix}{n}", **options)) for n in range(count)]


def config(**spec):
    return typed(kinds.SCHEDULER_CONFIG, {"metadata": {"name": "default"}, "spec": spec})


def times(each):
    return each["started"], each["ended"]


def workload(minimum):
    entry = {"name": "w", "policy": {"gang": {"minCount": minimum}}}
    return source(native.WORKLOAD, "g", {"podGroups": [entry]})


@pytest.mark.parametrize(
    "bodies",
    [
        *(
            pytest.param([native_group("g", 2, kind=kind), *pods(2, **IN_NATIVE)], id=kind.version)
            for kind in native.POD_GROUPS
        ),
        pytest.param(
            [workload(2), *pods(2, workloadRef={"name": "g", "podGroup": "w"})], id="Workload"
        ),
        pytest.param(
            [coscheduled_group("g", 2), *pods(2, labels={keys.COSCHEDULING_GROUP: "g"})],
            id="coscheduling",
        ),
        pytest.param(
            [job_set("g", *(replicated(name, cpu=2, run_time="100s") for name in "ab"))],
            id="JobSet",
        ),
        pytest.param(
            [leader_worker_set("g", 1, 2, pod=template(cpu=2, run_time="100s"))],
            id="LeaderWorkerSet",
        ),
    ],
)
def test_no_member_starts_while_there_is_room_for_only_one(bodies):
    for each in bodies:
        each["metadata"]["annotations"] |= LATER
    jobs = run(node(), job("first", cpu=2), *bodies)
    del jobs["first"]
    assert [times(each) for each in jobs.values()] == [(100, 200)]


def test_each_replica_key_of_a_workload_is_a_gang():
    refs = ({"name": "g", "podGroup": "w", "podGroupReplicaKey": key} for key in "ab")
    members = [pod for ref in refs for pod in pods(2, ref["podGroupReplicaKey"], workloadRef=ref)]
    jobs = simulate(node(cpu=6), workload(2), *members)["jobs"]
    assert sorted(map(times, jobs.values())) == [(0, 100), (100, 200)]


def test_pods_wait_for_their_group_and_stop_nothing_else():
    group = native_group("g", 1)
    group["metadata"]["annotations"] = {keys.SIMULATED_ARRIVAL: "500s"}
    jobs = run(node(), group, *pods(1, **IN_NATIVE), job("other", at=10))
    assert (times(jobs["other"]), times(jobs["g"])) == ((10, 110), (500, 600))


@pytest.mark.parametrize(
    ("groups", "reason", "words"),
    [
        ([], "NoPodGroup", 'PodGroup "g" (scheduling.k8s.io) does not exist'),
        ([native_group("g", 1, resourceClaims=[{"name": "c"}])], "Unsupported", "resourceClaims"),
        ([native_group("g", 1, parentCompositePodGroupName="c")], "Unsupported", "CompositePod"),
    ],
)
def test_what_cannot_be_honoured_is_named(groups, reason, words):
    waiting = run(node(), *groups, *pods(1, **IN_NATIVE))["g"]
    assert waiting["started"] is None
    assert reason in json.dumps(waiting)
    assert json.dumps(words)[1:-1] in json.dumps(waiting)


def test_a_native_group_has_its_priority_and_its_topology():
    nodes = [node(name, cpu=2, labels={RACK: name}) for name in "ab"]
    within = {"schedulingConstraints": {"topology": [{"key": RACK}]}}
    assert (
        run(*nodes, native_group("g", 2, **within), *pods(2, **IN_NATIVE))["g"]["started"] is None
    )
    urgent = [native_group("g", 2, priorityClassName="high"), *pods(2, **IN_NATIVE)]
    jobs = run(*nodes, priority_class("high", 9), job("a", 2, cpu=2), *urgent)
    assert (jobs["g"]["started"], jobs["a"]["started"]) == (0, 100)


@pytest.mark.parametrize(("mode", "victims"), [("single", 1), ("all", 2)])
def test_the_disruption_mode_decides_how_many_are_preempted(mode, victims):
    group = native_group("g", 1, disruptionMode={mode: {}})
    urgent = job("urgent", cpu=2, at=10, spec={"priorityClassName": "high"})
    settings = config(preemption=True)
    bodies = settings, node(), priority_class("high", 9), group, *pods(2, **IN_NATIVE), urgent
    assert [len(each["pods"]) for each in simulate(*bodies)["evictions"]] == [victims]


def ordered_sets(kind):
    """Four whose first pods alone would fill a node of 4 CPUs."""
    head = replicated("head", run_time="100s")
    for name in "abcd":
        if kind == "LeaderReady":
            yield leader_worker_set(name, 1, 4, policy=kind, pod=template(run_time="100s"))
        else:
            after = {"head": "Ready"} if kind == "dependsOn" else None
            workers = replicated("workers", size=3, after=after, run_time="100s")
            yield job_set(name, head, workers, in_order=not after)


@pytest.mark.parametrize("limit", ["nodes", "queue"])
@pytest.mark.parametrize("kind", ["dependsOn", "InOrder", "LeaderReady"])
def test_ordered_starts_take_turns_and_do_not_deadlock(kind, limit):
    capped = typed(kinds.QUEUE, objects.queue("default", capability={"cpu": "4"}))
    ground = [node()] if limit == "nodes" else [node(cpu=64), capped]
    jobs = run(*ground, *ordered_sets(kind))
    assert sorted(map(times, jobs.values())) == [(n, n + 100) for n in (0, 100, 200, 300)]


@pytest.mark.parametrize("has_service", [False, True])
def test_a_stage_may_need_the_room_of_one_that_completes_before_it(has_service):
    first = replicated("first", size=3, run_time="100s")
    second = replicated("second", size=3, after={"first": "Complete"}, run_time="100s")
    service = [replicated("service", run_time="200s")] * has_service
    assert times(run(node(), job_set("s", *service, first, second))["s-0"]) == (0, 200)


def test_a_set_that_runs_on_between_its_stages_keeps_room_for_the_next():
    def staged(name):
        second = replicated("second", size=3, after={"first": "Complete"}, run_time="20s")
        service, first = replicated("service", run_time="40s"), replicated("first", run_time="20s")
        return job_set(name, service, first, second)

    jobs = run(node(), staged("a"), staged("b"))
    assert sorted(map(times, jobs.values())) == [(0, 40), (40, 80)]


def test_room_is_kept_for_all_jobs_of_the_next_stage():
    def staged(name):
        later = (
            replicated(each, size=2, after={"first": "Complete"}, run_time="20s") for each in "xy"
        )
        service, first = replicated("service", run_time="40s"), replicated("first", run_time="20s")
        return job_set(name, service, first, *later)

    jobs = run(node(cpu=6), staged("a"), staged("b"))
    assert sorted(map(times, jobs.values())) == [(0, 40), (40, 80)]


def random_set(rng, name):
    """At most 8 pods of 1 CPU in each gang."""
    marks = {keys.SIMULATED_ARRIVAL: f"{rng.randrange(60)}s"}
    shared = {"priorityClassName": "high"} if rng.random() < 0.3 else {}
    if rng.random() < 0.3:
        policy = rng.choice(["LeaderReady", "LeaderCreated"])
        pod, size = template(run_time="50s", **shared), rng.randint(1, 8)
        return leader_worker_set(
            name, rng.randint(1, 2), size, policy=policy, pod=pod, annotations=marks
        )
    jobs, in_order = [], rng.random() < 0.3
    for replicas, size in rng.sample([(1, 1), (1, 1), (1, 2), (2, 2)], rng.randint(1, 4)):
        earlier = [] if in_order else rng.sample(jobs, rng.randint(0, len(jobs)))
        after = {each["name"]: rng.choice(["Ready", "Complete"]) for each in earlier}
        options = shared | {"after": after, "run_time": f"{rng.choice([20, 50])}s"}
        jobs.append(replicated(f"j{len(jobs)}", replicas, size, **options))
    return job_set(name, *jobs, in_order=in_order, annotations=marks)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MAAR_HISTORIES", 8))))
def test_any_mix_of_sets_completes_under_caps_and_preemption(seed):
    rng = random.Random(seed)
    cap = typed(kinds.QUEUE, objects.queue("default", capability={"cpu": str(rng.choice([8, 99]))}))
    settings = config(preemption=rng.random() < 0.5)
    nodes = [node(f"n{n}") for n in range(rng.randint(2, 3))]
    sets = [random_set(rng, name) for name in "abcdef"]
    jobs = run(settings, cap, priority_class("high", 9), *nodes, *sets)
    assert len(jobs) == sum(each["spec"].get("replicas", 1) for each in sets)
    assert {name: each["state"] for name, each in jobs.items()} == dict.fromkeys(jobs, "Completed")


def racks(*sizes):
    return [
        node(f"r{rack}n{n}", cpu=1, labels={RACK: f"r{rack}"})
        for rack, size in enumerate(sizes)
        for n in range(size)
    ]


@pytest.mark.parametrize("where", ["of_job", "annotations"])
@pytest.mark.parametrize(("sizes", "started"), [((1, 2, 2), 0), ((1, 3), None)])
def test_a_templates_required_topology_is_for_each_job(where, sizes, started):
    workers = replicated("w", 2, 2, run_time="100s", **{where: {keys.REQUIRED_TOPOLOGY: RACK}})
    assert run(*racks(*sizes), job_set("s", workers))["s-0"]["started"] == started


@pytest.mark.parametrize(("sizes", "started"), [((2, 2), None), ((1, 4), 0)])
def test_the_sets_required_topology_is_for_all_of_it(sizes, started):
    marks = {keys.REQUIRED_TOPOLOGY: RACK}
    body = job_set("s", replicated("w", 2, 2, run_time="100s"), annotations=marks)
    assert run(*racks(*sizes), body)["s-0"]["started"] == started


@pytest.mark.parametrize(
    ("size", "kind", "sizes", "started"),
    [
        (4, "LeaderWorker", (1, 2, 2), 0),
        (4, "LeaderWorker", (4,), None),
        (5, "LeaderWorker", (2, 1, 3), 0),
        (5, "LeaderWorker", (2, 1, 2), None),
        (5, "LeaderExcluded", (2, 1, 2), 0),
    ],
)
def test_each_exclusive_subgroup_of_a_replica_gets_a_rack(size, kind, sizes, started):
    marks = {lws.SUBGROUP_EXCLUSIVE: RACK}
    body = leader_worker_set("s", 1, size, pod=template(run_time="100s"), annotations=marks)
    policy = {"subGroupSize": 2, "subGroupPolicyType": kind}
    body["spec"]["leaderWorkerTemplate"]["subGroupPolicy"] = policy
    assert run(*racks(*sizes), body)["s-0"]["started"] == started


def test_a_job_with_more_completions_than_pods_goes_on():
    jobs = run(node(), job_set("s", replicated("w", 2, 2, completions=5, run_time="100s")))
    assert (times(jobs["s-0"]), jobs["s-0"]["state"]) == ((0, 300), "Completed")


def test_each_job_of_an_exclusive_set_gets_a_rack():
    nodes = [node(f"{rack}{n}", cpu=1, labels={RACK: rack}) for rack in "ab" for n in range(2)]
    marks = {jobset.EXCLUSIVE: RACK}
    sets = (job_set(n, replicated("w", 2, 2, run_time="100s"), annotations=marks) for n in "st")
    assert sorted(map(times, run(*nodes, *sets).values())) == [(0, 100), (100, 200)]


def test_an_exclusive_leader_takes_a_rack_that_holds_its_workers():
    racks = {"a0": "a", "b0": "b", "b1": "b", "b2": "b"}
    nodes = [node(name, cpu=1, labels={RACK: rack}) for name, rack in racks.items()]
    body = leader_worker_set(
        "s", 1, 3, pod=template(run_time="100s"), annotations={lws.EXCLUSIVE: RACK}
    )
    assert times(run(*nodes, body)["s-0"]) == (0, 100)


def test_a_snapshots_group_stays_though_a_pod_has_yet_to_join_it():
    first, second = pods(2, labels={keys.COSCHEDULING_GROUP: "g"})
    name = membership_of(parse(kinds.POD, first)).group_name
    first["metadata"]["annotations"][keys.GROUP_NAME] = name
    group = typed(kinds.POD_GROUP, objects.pod_group(name, minMember=2))
    for each in (group, first, second):
        each["metadata"] |= {"uid": each["metadata"]["name"], "creationTimestamp": format_time(NOW)}
    assert run(node(), group, first, second)["g"]["state"] == "Completed"


def test_a_faulty_set_is_refused_with_its_field():
    body = job_set("s", replicated("w"))
    body["spec"]["replicatedJobs"][0]["replicas"] = "two"
    result = maar("simulate", "-", stdin=json.dumps([node(), body]))
    assert result.exit_code != 0
    assert "spec.replicatedJobs[0].replicas" in result.stderr


@pytest.mark.skipif(not SAMPLES, reason="MAAR_GANG_SAMPLES is not set")
def test_the_projects_own_samples_complete():
    def for_maar(value):
        if isinstance(value, dict) and "containers" in value:
            value["schedulerName"] = keys.SCHEDULER_NAME
        for each in value.values() if isinstance(value, dict) else value:
            if isinstance(each, dict | list):
                for_maar(each)

    pools = [node(f"n{n}", labels={"cloud.google.com/gke-nodepool": f"p{n}"}) for n in range(3)]
    paths = [*Path(SAMPLES).glob("jobset/*.yaml"), *Path(SAMPLES).glob("lws/leaderworkerset*")]
    assert paths
    for path in paths:
        for_maar(body := yaml.safe_load(path.read_text()))
        body["metadata"].setdefault("annotations", {})[keys.SIMULATED_RUN_TIME] = "60s"
        outcomes = [each["state"] for each in run(*pools, body).values()]
        assert outcomes == ["Completed"] * body["spec"].get("replicas", 1), path.name
