"""Which changes are suggested, and how the search for them behaves."""

from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from maar.api import kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.explain import search
from maar.explain.answer import explain
from maar.explain.changes import Edits, Remedy
from maar.explain.replay import Outcome, Replay
from maar.explain.report import State
from maar.explain.subject import Subject
from tests.support import storage
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import node, task, template
from tests.support.world import policy

PREEMPTING = policy("enqueue, allocate, preempt, backfill")


def test_a_job_whose_pods_are_refused_is_not_told_to_submit_again():
    world = ExplainedWorld(node("a"))
    world.submit("j", nodeSelector={"a": "b"})
    world.settle()
    world.delete(kinds.POD, "j-worker-0")
    world.jobs["default/j"]["status"] = {"state": {"message": "Cannot create pod: denied"}}
    answer = world.explain("job/j")
    assert (answer.reason, answer.suggestions) == ("Cannot create pod: denied", ())


def test_a_job_that_is_submitted_again_goes_to_the_back_of_the_line():
    world = ExplainedWorld(node("a"))
    world.queue("default", dequeueStrategy="fifo")
    world.submit("j", cpu=5)
    world.advance(1)
    world.submit("behind", 4)
    assert "request" not in suggested(world.explain("job/j"))


def test_a_suggestion_says_what_it_evicts():
    world = ExplainedWorld(node("a"), policy=PREEMPTING)
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 5})
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "system-node-critical"}, "value": 2})
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "maar-critical"}, "value": 2})
    world.gang("busy", 4, minimum=1)
    world.advance(1)
    world.submit("j", 2)
    suggestion = suggested(world.explain("job/j"))["priority"]
    assert (suggestion.evicts, '"high"' in suggestion.changes[0].summary) == (2, True)


def test_new_nodes_come_with_their_daemons():
    world = ExplainedWorld(node("a"))
    daemon = world.pod("agent", cpu=2, nodeName="a", schedulerName="default-scheduler")
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    world.gang("j", 8)
    (change,) = suggested(world.explain("podgroup/j"))["nodes"].changes
    assert change.summary == 'add 3 nodes like "a" (4 cpu)'


def test_the_fewest_nodes_behind_a_long_line_take_few_tries(monkeypatch):
    monkeypatch.setattr(search, "_MOST_RUNS", 3)
    world = ExplainedWorld(node("a"))
    world.gang("busy", 4)
    for name in (*(f"ahead-{index}" for index in range(20)), "j"):
        world.advance(1)
        world.submit(name, cpu=4 if name != "j" else 1)
    answer = world.explain("job/j")
    assert suggested(answer)["nodes"].changes[0].summary == 'add 21 nodes like "a" (4 cpu)'


class Sized(NamedTuple):
    """Stands for a Change."""

    remedy: str
    size: int
    respec = None


def answers(remedies, starts, *, is_behind_many=False, starts_with_slow_pods=None):
    def probe(changes, on_start):
        on_start()
        return Outcome() if starts(changes) else None

    def attempt(changes):
        is_slow_enough = (starts_with_slow_pods or starts)(changes)
        return Outcome() if starts(changes) and is_slow_enough else None

    replay = SimpleNamespace(
        effort=0, probe=probe, attempt=attempt, is_behind_many=is_behind_many, has_raced=True
    )
    found = search.RemedySearch(replay, list).find(remedies, most=len(remedies))
    return (changes for changes, _ in found)


def test_a_further_answer_is_given_only_at_its_smallest(monkeypatch):
    monkeypatch.setattr(search, "_MOST_RUNS", 2)
    remedies = [Remedy([1], lambda size: size), Remedy(range(2, 20), lambda size: size)]
    assert list(answers(remedies, lambda changes: True)) == [[1]]


@pytest.mark.parametrize("guess", [0, 1, 6, 7, 8, 19, 50])
@pytest.mark.parametrize("least", [0, 7, 19])
def test_a_wrong_guess_changes_no_result(guess, least):
    remedy = Remedy(range(20), lambda size: size, lambda: guess)
    assert next(answers([remedy], lambda changes: changes[0] >= least)) == [least]


@pytest.mark.parametrize(("least", "advised"), [(0, 171), (172, 201), (202, 299), (300, None)])
def test_behind_many_gangs_the_sizes_to_prove_grow_from_what_was_in_use(least, advised):
    remedy = Remedy(range(300), partial(Sized, "a"), lambda: 160)
    found = answers(
        [remedy],
        lambda changes: True,
        is_behind_many=True,
        starts_with_slow_pods=lambda changes: changes[0].size >= least,
    )
    assert dict(next(found, ())).get("a") == advised


@pytest.mark.parametrize(
    ("prompt", "slow", "advised"),
    [
        pytest.param({"a": 3}, {"a": 7}, {"a": 7}, id="a larger size"),
        pytest.param({"a": 3}, {"a": 3, "b": 2}, {"a": 3, "b": 2}, id="a second change"),
        pytest.param(
            {"a": 3, "b": 2},
            {"a": 3, "b": 2, "c": 5},
            {"a": 3, "b": 2, "c": 5},
            id="a third change",
        ),
    ],
)
def test_behind_many_gangs_an_answer_is_found_where_slow_pods_need_more(prompt, slow, advised):
    def meets(least, changes):
        return all(dict(changes).get(name, -1) >= size for name, size in least.items())

    found = answers(
        [Remedy(range(10), partial(Sized, name)) for name in "abc"],
        partial(meets, prompt),
        is_behind_many=True,
        starts_with_slow_pods=partial(meets, slow),
    )
    assert [dict(changes) for changes in found] == [advised]


def test_a_combination_is_still_tried_when_every_estimated_size_fails_its_proof():
    found = answers(
        [Remedy(range(10), partial(Sized, "a"), lambda: 3), Remedy(range(10), partial(Sized, "b"))],
        lambda changes: "a" in dict(changes),
        is_behind_many=True,
        starts_with_slow_pods=lambda changes: dict(changes).get("b", 0) >= 2,
    )
    assert [dict(changes) for changes in found] == [{"a": 4, "b": 2}]


@pytest.mark.parametrize(
    ("cpu", "most"),
    [pytest.param(4, 44, id="pods fill nodes"), pytest.param(3, 64, id="pods waste room")],
)
def test_behind_many_gangs_the_count_of_nodes_is_near_the_fewest_and_works(cpu, most):
    world = ExplainedWorld(node("a"))
    world.gang("busy", 4)
    for name in (*(f"ahead-{index}" for index in range(40)), "j"):
        world.advance(1)
        world.gang(name, cpu=cpu)
    answer = world.explain("podgroup/j")
    count = int(suggested(answer)["nodes"].changes[0].summary.split()[1])
    assert 41 <= count <= most
    assert "sizes are estimates" in answer.notes[0]
    for index in range(count):
        world.node(f"new-{index}")
    assert world.running("j")


def test_behind_many_gangs_a_cap_leaves_out_those_further_back():
    world = ExplainedWorld(node("a", cpu=100))
    world.queue("default", capability={"cpu": 1})
    for name in (*(f"ahead-{n}" for n in range(40)), "j", *(f"behind-{n}" for n in range(20))):
        world.advance(1)
        world.gang(name)
    (change,) = suggested(world.explain("podgroup/j"))["cap"].changes
    assert change.summary == 'raise the cap of queue "default" from 1 to 44 cpu'
    world.run(*change.commands)
    assert world.running("j")


def test_more_nodes_for_a_gang_over_its_cap_are_given_up_before_others_take_them():
    world = ExplainedWorld(node("a"))
    world.queue("capped", capability={"cpu": 1})
    world.gang("j", 2, group={"queue": "capped"})
    for index in range(50):
        world.gang(f"other-{index}", cpu=4)
    world.write_status()
    snapshot = world.snapshot()
    replay = Replay(snapshot, Subject.of(snapshot, kinds.POD_GROUP, "default/j"), world.now)
    nodes = {(kinds.NODE, f"new-{index}"): node(f"new-{index}") for index in range(50)}
    assert (replay.attempt(Edits(nodes)), replay.is_behind_many) == (None, False)


@pytest.mark.parametrize(("default", "helps"), [("4Gi", True), ("32Gi", False)])
def test_a_job_without_pods_is_checked_with_its_namespaces_defaults(default, helps):
    world = ExplainedWorld(node("a", memory="16Gi"))
    world.queue("default", capability={"cpu": 1})
    world.submit("j", 2)
    world.write_status()
    limits = {
        "metadata": {"namespace": "default", "name": "l"},
        "spec": {"limits": [{"type": "Container", "default": {"memory": default}}]},
    }
    snapshot = world.snapshot().with_objects(kinds.LIMIT_RANGE, {"default/l": limits})
    assert ("cap" in suggested(explain(snapshot, kinds.JOB, "default/j", world.now))) == helps


@pytest.mark.parametrize(
    ("named", "waits", "helps"),
    [("fast", True, True), ("fast", False, True), (None, True, True), ("absent", True, False)],
)
def test_a_job_without_pods_is_checked_with_its_ephemeral_claims(named, waits, helps):
    world = ExplainedWorld(node("a"))
    kind, fast = storage.storage_class(waits=waits)
    fast["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    world.put(kind, fast)
    world.queue("default", capability={"cpu": 1})
    world.submit("odd", 2, volumes=[{"name": "v", "ephemeral": {}}], spec={"queue": "none"})
    world.submit("j", 2, volumes=[storage.ephemeral(class_name=named)])
    assert ("cap" in suggested(world.explain("job/j"))) == helps


def test_each_task_gets_nodes_of_its_own_kind():
    world = ExplainedWorld(node("cpu", labels={"pool": "cpu"}), node("gpu", cpu=1, gpu=1))
    driver = task("driver", 2, template(cpu=4, nodeSelector={"pool": "cpu"}))
    world.submit("j", tasks=[driver, task("worker", 3, template(gpu=1))])
    changes = suggested(world.explain("job/j"))["nodes+nodes"].changes
    assert sorted(each.summary.partition(" (")[0] for each in changes) == [
        'add 1 node like "cpu"',
        'add 2 nodes like "gpu"',
    ]


def test_a_group_without_pods_is_checked_only_as_far_as_admission():
    world = ExplainedWorld(node("a"))
    world.queue("default", capability={"cpu": 1})
    world.job("j", 6)
    found = suggested(world.explain("podgroup/j"))
    assert "cap" not in found
    assert found["cap+nodes"].admits_only


def test_a_pod_above_the_minimum_waits_for_those_before_it():
    world = ExplainedWorld(node("a"))
    world.gang("j", 12, minimum=2)
    for subject, more in (("podgroup/j", "1 node"), ("pod/j-11", "2 nodes")):
        answer = world.explain(subject)
        assert (answer.state, "no further pod fits" in answer.reason) == (State.GROWING, True)
        assert suggested(answer)["nodes"].changes[0].summary.startswith(f"add {more} ")


def test_new_nodes_are_of_a_group_that_its_queue_may_use():
    world = ExplainedWorld(
        node("large", cpu=64, labels={GROUP_LABEL: "theirs"}),
        node("small", labels={GROUP_LABEL: "ours"}),
        policy=policy(add=["nodegroup"]),
    )
    ours = {"requiredDuringSchedulingIgnoredDuringExecution": ["ours"]}
    world.queue("default", affinity={"nodeGroupAffinity": ours})
    world.submit("j", 5)
    (change,) = suggested(world.explain("job/j"))["nodes"].changes
    assert change.summary == 'add 1 node like "small" (4 cpu)'


def test_a_cluster_without_nodes_gets_no_suggestion():
    world = ExplainedWorld()
    world.submit("j")
    answer = world.explain("job/j")
    assert "the cluster has no nodes" in answer.reason
    assert answer.notes == ("None of the changes that were tried would start it now.",)


def test_a_search_that_reaches_its_limit_says_so_and_offers_only_what_worked(monkeypatch):
    monkeypatch.setattr(search, "_MOST_RUNS", 2)
    world = ExplainedWorld(node("a"))
    world.submit("j", 40)
    answer = world.explain("job/j")
    assert "The search reached its limit" in answer.notes[0]
    (suggestion,) = answer.suggestions
    world.run(*suggestion.changes[0].commands)
    assert world.running("j")
