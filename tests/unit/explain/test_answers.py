"""What an explanation holds besides its suggestions, and how far it can be trusted."""

import random
from types import SimpleNamespace

import pytest

from maar.api import kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.api.policy import Policy
from maar.api.schedulerconfig import CONFIG_NAME
from maar.api.times import format_time
from maar.scheduler.actions.shortfall import apart_from_node_counts
from maar.scheduler.cluster.waits import Blocker
from maar.whatif.explain import search
from maar.whatif.explain.answer import explain
from maar.whatif.explain.changes import Lever
from maar.whatif.explain.replay import Replay
from maar.whatif.explain.report import Holder, Place, State
from maar.whatif.explain.text import lines_of
from tests.support import storage
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import GPU, node, task, template
from tests.support.paths import ROOT
from tests.support.world import START, policy

PREEMPTING = policy("enqueue, allocate, preempt, backfill")


def test_the_whole_answer_as_it_is_printed():
    spot = [{"key": "spot", "effect": "NoSchedule"}]
    world = ExplainedWorld(
        node("a", gpu=2),
        node("b", gpu=2),
        node("c", gpu=2, taints=spot),
        node("d", unschedulable=True),
    )
    world.gang("old", 3, gpu=1, group={"estimate": 3600})
    world.advance(600)
    world.submit("j", 3, gpu=1)
    assert "\n".join(lines_of(world.explain("job/j"))) == (
        f"""Job default/j is waiting.

Reason: 3/3 tasks in gang unschedulable: 1 of the 3 pods that must start together fit. For the \
next pod of task "worker": 2 nodes: less than 1 {GPU} free; 1 node: cordoned; 1 node: untolerated \
taint spot. Room is reserved for it as it frees; its predicted start is 2001-09-09T02:46:40Z
Place:  1 of 1 waiting in queue "default"
Start:  2001-09-09T02:46:40Z (in 50m0s), by the running gangs' estimates. Room is reserved for it

Nodes for 3 pods of task "worker" (1 cpu, 1 {GPU} each):
  4 in the cluster
  3 left, after 1: cordoned
  2 left, after 1: untolerated taint spot
  1 left, after 1: less than 1 {GPU} free
  with room for 1 such pod at most

Who holds what it needs:
  default/old  3 {GPU} in queue "default", until 2001-09-09T02:46:40Z

Any one of these would start it now (each checked by running the scheduler's core):
  1. lower minAvailable from 3 to 1
       kubectl patch vcjob j -n default --type=merge -p '{{"spec":{{"minAvailable":1}}}}'
  2. add the toleration {{key: spot, operator: Exists}} (delete it and submit it again)
  3. add 1 node like "a" (4 cpu, 2 {GPU})"""
    )


def test_its_place_follows_priority_and_then_age():
    world = ExplainedWorld(node("a"))
    world.gang("busy", 4)
    for name, priority in (("early", 0), ("j", 0), ("late", 0), ("urgent", 10)):
        world.advance(1)
        world.gang(name, group={"priority": priority})
    ahead = ("default/urgent", "default/early")
    assert world.explain("podgroup/j").place == Place("default", 3, 4, ahead)


def test_the_holders_are_those_on_nodes_that_suit_it_the_largest_first():
    world = ExplainedWorld(node("a", cpu=8, labels={"pool": "x"}), node("b"))
    pool = {"nodeSelector": {"pool": "x"}}
    world.pod("web/server", cpu=2, nodeName="a", schedulerName="default-scheduler")
    world.pod("web/elsewhere", cpu=4, nodeName="b", schedulerName="default-scheduler")
    world.gang("small", 1, **pool)
    world.gang("lab/large", 5, **pool)
    world.advance(1)
    world.gang("j", 2, **pool)
    assert world.explain("podgroup/j").holders == (
        Holder("lab/large", "5 cpu", "default"),
        Holder("other schedulers' pods in web", "2 cpu"),
        Holder("default/small", "1 cpu", "default"),
    )


def test_under_a_cap_the_holders_are_those_below_it():
    world = ExplainedWorld(node("a", cpu=64))
    world.queue("org", capability={"cpu": 7})
    for name in ("default", "sibling"):
        world.queue(name, parent="org")
    world.queue("outside")
    world.gang("far", 8, group={"queue": "outside"})
    for index in range(7):
        world.gang(f"near-{index}", group={"queue": "sibling"})
    world.advance(1)
    world.submit("j")
    answer = world.explain("job/j")
    assert {each.queue for each in answer.holders} == {"sibling"}
    assert (len(answer.holders), answer.more_holders) == (5, 2)


@pytest.mark.parametrize(
    ("estimate", "size", "rival", "says", "time"),
    [
        (100, 4, False, "(in 1m30s), by the running gangs' estimates", START + 100),
        (100, 4, True, "at the earliest: it has no reservation", START + 100),
        (None, 4, False, "unknown: 1 of 1 running gang gave no runningEstimate", None),
        (5, 4, False, "or overran it", None),
        (100, 5, False, "never, unless something changes", None),
    ],
)
def test_the_expected_start_promises_no_more_than_is_known(estimate, size, rival, says, time):
    world = ExplainedWorld(node("a"))
    world.gang("busy", 4, group={"estimate": estimate})
    world.advance(9)
    if rival:
        world.gang("first", 4)
    world.advance(1)
    world.gang("j", size)
    start = world.explain("podgroup/j").start
    assert says in start.summary
    assert start.time == (format_time(time) if time else "")


def test_another_queues_reservation_is_rebuilt_before_its_rivals_take_the_room():
    world = ExplainedWorld(node("a"))
    world.queue("other")
    world.gang("busy", 3, group={"queue": "other"})
    world.advance(1)
    world.gang("large", 4, group={"queue": "other"})
    world.advance(1)
    world.queue("other", priority=1)
    world.gang("j")
    answer = world.explain("podgroup/j")
    assert "held for default/large" in answer.reason
    assert (answer.notes, answer.holders[0]) == (
        (),
        Holder("default/large", "4 cpu, held", "other"),
    )


def test_a_reservation_keeps_its_age():
    world = ExplainedWorld(node("a"))
    world.gang("busy", 3)
    world.advance(1)
    world.gang("large", 4)
    world.advance(120)
    world.gang("j")
    answer = world.explain("podgroup/j")
    assert "held for default/large" in answer.reason
    assert answer.notes == ()


def record(world, message):
    condition = {"type": "Unschedulable", "status": "True", "message": message}
    world.groups["default/j"]["status"] = {"phase": "Inqueue", "conditions": [condition]}


@pytest.mark.parametrize(
    ("reason", "note"),
    [("1 node: refused by an extender", "The recorded reason stands"), ("", "no reason yet")],
)
def test_a_gang_that_the_replay_would_start_still_waits(reason, note):
    world = ExplainedWorld(node("a"))
    world.gang("j")
    record(world, reason)
    answer = world.explain("podgroup/j", record=False)
    assert (answer.state, answer.reason, answer.suggestions) == (State.WAITING, reason, ())
    assert note in answer.notes[0]


def test_both_reasons_are_given_when_they_differ():
    world = ExplainedWorld(node("a"))
    world.gang("j", 5)
    record(world, "1 node: refused by an extender")
    answer = world.explain("podgroup/j", record=False)
    assert answer.reason == "1 node: refused by an extender"
    assert "4 of the 5 pods" in answer.replayed_reason
    assert "go by the recorded one" in answer.notes[0]


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "f"}]}, "the extenders"),
        (policy(add=["python/own"]).model_dump(exclude_none=True), 'the plugin "python/own"'),
    ],
)
def test_it_names_the_settings_that_it_cannot_replay(setting, named):
    world = ExplainedWorld(node("a"))
    world.gang("j", 5)
    world.record()
    snapshot = world.snapshot()
    snapshot.settings.update(setting)
    answer = explain(snapshot, kinds.POD_GROUP, "default/j", world.now)
    assert answer.notes == (f"The replay leaves out {named}, which may refuse what it finds.",)


def test_old_amounts_are_no_disagreement():
    world = ExplainedWorld(node("a"))
    world.gang("j", 20, cpu="700m")
    world.record()
    world.node("b", cpu=7)
    answer = world.explain("podgroup/j", record=False)
    assert "5 of the 20" in answer.reason
    assert (answer.replayed_reason, answer.notes) == ("", ())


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


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param({"spec": {"tolerations": None, "containers": [{"ports": None}]}}, id="nulls"),
        pytest.param({"metadata": {"labels": {"number": 1}}}, id="a label that is no string"),
        pytest.param({"spec": {"containers": 7}}, id="containers that are no list"),
    ],
)
def test_an_odd_template_stops_no_explanation(fault):
    world = ExplainedWorld(node("a", cpu=8))
    world.queue("default", capability={"cpu": 1})
    for name in ("odd", "j"):
        world.submit(name, 2)
        world.advance(1)
    world.jobs["default/odd"]["spec"]["tasks"][0]["template"] |= fault
    assert "capped at 1 cpu" in world.explain("job/odd").reason
    assert "cap" in suggested(world.explain("job/j"))


def test_a_suggestion_says_what_it_evicts():
    world = ExplainedWorld(node("a"), policy=PREEMPTING)
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 5})
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "system-node-critical"}, "value": 2})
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


@pytest.mark.parametrize("guess", [0, 1, 6, 7, 8, 19, 50])
@pytest.mark.parametrize("least", [0, 7, 19])
def test_a_wrong_guess_changes_no_result(guess, least):
    replay = SimpleNamespace(effort=0, attempt=lambda changes: changes[0] >= least)
    lever = Lever(range(20), lambda size: size, guess)
    assert next(search.Search(replay, list).find([lever])) == [least]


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


def test_a_gang_that_a_plugin_rejects_takes_no_room_and_gets_no_suggestion():
    world = ExplainedWorld(node("a"))
    world.gang("rejected", 4)
    (*_, placed) = world.core.step(world.now)
    pods = [pod for pod, _ in placed.placements]
    world.core.plugin_refused(placed.gang, pods, "a plugin rejected it: no", world.now)
    world.advance(1)
    world.gang("j", 5)
    answer = world.explain("podgroup/j")
    assert (answer.holders, answer.notes) == ((), ())
    answer = world.explain("podgroup/rejected")
    assert (answer.suggestions, "recorded reason stands" in answer.notes[0]) == ((), True)


@pytest.mark.parametrize(
    "more", ['ProvisioningRequest "j-1" is accepted', "It has no ProvisioningRequest: refused"]
)
def test_news_of_a_provisioning_request_is_no_disagreement(more):
    world = ExplainedWorld(node("a"))
    world.gang("j", 5)
    record(world, f"5/5 tasks in gang unschedulable: {world.wait('j').message}. {more}")
    answer = world.explain("podgroup/j", record=False)
    assert (answer.replayed_reason, answer.notes, "nodes" in suggested(answer)) == ("", (), True)


def test_a_gang_whose_nodes_are_ordered_is_not_told_that_it_never_starts():
    world = ExplainedWorld(node("a"))
    world.gang("j", cpu=5)
    world.record()
    world.pods["default/j-0"]["status"]["conditions"][0]["reason"] = Blocker.PROVISIONING.value
    assert world.explain("podgroup/j", record=False).start.summary.startswith("once the autoscaler")


def test_without_the_autoscalers_status_it_rules_out_no_gang():
    world = ExplainedWorld(node("a", labels={GROUP_LABEL: "small"}))
    world.gang("j", 5)
    world.record()
    groups = [{"name": "small"}, {"name": "at-zero", "autoscalerNames": ["at-zero"]}]
    config = {CONFIG_NAME: {"status": {"nodeGroups": groups}}}
    snapshot = world.snapshot().with_objects(kinds.SCHEDULER_CONFIG, config)
    snapshot.settings["nodeGroups"] = [{"name": "small", "maxSize": 1}]
    text = "\n".join(lines_of(explain(snapshot, kinds.POD_GROUP, "default/j", world.now)))
    assert "cannot fit" not in text
    assert "you may not read the autoscaler's status" in text


def test_the_manual_has_every_reason():
    text = (ROOT / "docs/waiting.md").read_text()
    assert [each for each in Blocker if f"`{each}`" not in text] == []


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


@pytest.mark.parametrize(
    ("phase", "state", "summary"),
    [
        ("Running", State.RUNNING, "is running"),
        ("Pending", State.RUNNING, "has its nodes, and its pods are starting"),
        ("Aborted", State.SUSPENDED, "`maar job resume`"),
        ("Restarting", State.RESTARTING, "is restarting"),
        ("Completed", State.FINISHED, "has finished: Completed"),
        ("Failed", State.FINISHED, "has finished: Failed"),
    ],
)
def test_a_job_that_does_not_wait(phase, state, summary):
    world = ExplainedWorld(node("a"))
    world.submit("j")
    world.jobs["default/j"]["status"] = {"state": {"phase": phase}}
    answer = world.explain("job/j")
    assert (answer.state, summary in answer.summary, answer.suggestions) == (state, True, ())


@pytest.mark.parametrize(
    ("options", "state", "says"),
    [
        ({"nodeName": "a"}, State.RUNNING, 'has its node, "a"'),
        ({"schedulerName": "default-scheduler"}, State.FOREIGN, '"default-scheduler"'),
        ({}, State.WAITING, "It has no PodGroup yet"),
    ],
)
def test_a_pod_outside_any_gang(options, state, says):
    world = ExplainedWorld(node("a"))
    world.pod("p", **options)
    answer = world.explain("pod/p")
    assert (answer.state, says in "\n".join(lines_of(answer))) == (state, True)


@pytest.mark.parametrize("cap", [{}, {GPU: 1}], ids=["with its pods", "before admission"])
@pytest.mark.parametrize(("size", "is_beyond"), [(6, False), (7, True)])
def test_it_says_when_a_gang_exceeds_the_node_groups_maximum(cap, size, is_beyond):
    groups = {"nodeGroups": [{"name": "gpu", "maxSize": 3}]}
    sized = Policy.model_validate(policy().model_dump(exclude_none=True) | groups)
    world = ExplainedWorld(node("a", gpu=2, labels={GROUP_LABEL: "gpu"}), policy=sized)
    world.queue("default", capability=cap)
    world.submit("j", size, gpu=1)
    answer = world.explain("job/j")
    lack = "cannot fit even with the node groups at their maximum size (gpu: 3): at most 6 of the 7"
    assert (lack in answer.start.summary, answer.notes) == (is_beyond, ())
    more = suggested(answer)["cap+nodes" if cap else "nodes"].changes[-1].summary
    assert more.endswith('past the maximum of 3 for node group "gpu"') == is_beyond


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


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("0 of 2 fit. For the next pod: 3 nodes: full; 2 nodes: cordoned", True),
        ("0 of 2 fit. For the next pod: 2 nodes: cordoned; 1 node: full", True),
        ("1 of 2 fit. For the next pod: 2 nodes: full; 1 node: cordoned", False),
        ("0 of 2 fit. For the next pod: 2 nodes: full; 1 node: tainted", False),
    ],
)
def test_counts_of_nodes_alone_make_no_new_reason(other, is_same):
    first = "0 of 2 fit. For the next pod: 2 nodes: full; 1 node: cordoned"
    assert (apart_from_node_counts(first) == apart_from_node_counts(other)) == is_same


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


def crowded(seed):
    dice = random.Random(seed)
    nodes = [node(f"n{i}", cpu=dice.choice([4, 8]), unschedulable=i == 3) for i in range(4)]
    world = ExplainedWorld(*nodes, policy=dice.choice([PREEMPTING, policy()]))
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 5})
    world.queue("capped", capability={"cpu": dice.randint(4, 12)})
    for index in range(10):
        spec = {"queue": dice.choice(["default", "capped"])}
        world.submit(f"j{index}", dice.randint(1, 4), cpu=dice.randint(1, 3), spec=spec)
        world.advance(dice.choice([1, 100]))
    return world, dice.choice([f"j{i}" for i in range(10) if not world.running(f"j{i}")])


@pytest.mark.parametrize("seed", range(4))
def test_each_printed_command_starts_the_job_under_a_scheduler_with_a_history(seed):
    world, name = crowded(seed)
    answer = world.explain(f"job/{name}")
    assert answer.suggestions
    assert answer.notes == ()
    for suggestion in answer.suggestions:
        world, _ = crowded(seed)
        if suggestion.resubmit:
            continue
        for change in suggestion.changes:
            for command in change.commands:
                world.run(command)
            if change.kind == "nodes":
                _, count, _, _, _, cpu, _ = change.summary.replace("(", "").split()
                for index in range(int(count)):
                    world.node(f"new-{index}", cpu=cpu)
        assert world.running(name), suggestion


@pytest.mark.parametrize("seed", range(2))
def test_a_rewound_core_answers_as_a_new_one_does(seed, monkeypatch):
    world, name = crowded(seed)
    world.record()
    snapshot, attempt, pairs = world.snapshot(), Replay.attempt, []

    def twice(replay, edits):
        fresh = Replay(snapshot, replay._subject, world.now)
        pairs.append((attempt(fresh, edits), attempt(replay, edits)))
        return pairs[-1][1]

    monkeypatch.setattr(Replay, "attempt", twice)
    explain(snapshot, kinds.JOB, f"default/{name}", world.now)
    assert len(pairs) > 5
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
    assert snapshot.objects == world.snapshot().objects
