"""How far a replay can be trusted, and what it says when it differs from the record."""

import random

import pytest

from maar.api import keys, kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.api.schedulerconfig import CONFIG_NAME
from maar.explain.answer import explain
from maar.explain.replay import Replay
from maar.explain.report import Holder, State
from maar.explain.text import lines_of
from maar.scheduler.cache.diagnosis import Diagnosis, Reason
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import node
from tests.support.world import policy

PREEMPTING = policy("enqueue, allocate, preempt, backfill")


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


def record(world, why):
    """Text alone stands for a reason that the first release wrote."""
    message = why if isinstance(why, str) else why.message
    if why is not message:
        world.groups["default/j"]["metadata"]["annotations"][keys.DIAGNOSIS] = why.fingerprint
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
    record(world, Diagnosis(Reason.NODES, "1 node: refused by an extender"))
    answer = world.explain("podgroup/j", record=False)
    assert answer.reason == "1 node: refused by an extender"
    assert "4 of the 5 pods" in answer.replayed_reason
    assert "go by the recorded one" in answer.notes[0]


def test_old_amounts_are_no_disagreement():
    world = ExplainedWorld(node("a"))
    world.gang("j", 20, cpu="700m")
    world.write_status()
    world.node("b", cpu=7)
    answer = world.explain("podgroup/j", record=False)
    assert "5 of the 20" in answer.reason
    assert (answer.replayed_reason, answer.notes) == ("", ())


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


def test_a_gang_that_a_plugin_rejects_takes_no_room_and_gets_no_suggestion():
    world = ExplainedWorld(node("a"))
    world.gang("rejected", 4)
    (*_, placed) = world.scheduler.step(world.now)
    pods = [each.pod for each in placed.placements]
    world.scheduler.start_failed(
        placed.gang, pods, Reason.PLUGIN, "a plugin rejected it: no", world.now
    )
    world.advance(1)
    world.gang("j", 5)
    answer = world.explain("podgroup/j")
    assert (answer.holders, answer.notes) == ((), ())
    answer = world.explain("podgroup/rejected")
    assert (answer.suggestions, "recorded reason stands" in answer.notes[0]) == ((), True)


def test_news_of_a_provisioning_request_is_no_disagreement():
    world = ExplainedWorld(node("a"))
    world.gang("j", 5)
    record(world, world.diagnosis("j").noting("Its request is accepted", Reason.PROVISIONING))
    answer = world.explain("podgroup/j", record=False)
    assert (answer.replayed_reason, answer.notes, "nodes" in suggested(answer)) == ("", (), True)


def test_without_the_autoscalers_status_it_rules_out_no_gang():
    world = ExplainedWorld(node("a", labels={GROUP_LABEL: "small"}))
    world.gang("j", 5)
    world.write_status()
    groups = [{"name": "small"}, {"name": "at-zero", "autoscalerNames": ["at-zero"]}]
    config = {CONFIG_NAME: {"status": {"nodeGroups": groups}}}
    snapshot = world.snapshot().with_objects(kinds.SCHEDULER_CONFIG, config)
    snapshot.settings["nodeGroups"] = [{"name": "small", "maxSize": 1}]
    text = "\n".join(lines_of(explain(snapshot, kinds.POD_GROUP, "default/j", world.now)))
    assert "cannot fit" not in text
    assert "you may not read the autoscaler's status" in text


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


def busy(seed, gangs):
    """Jobs and gangs with pods, of two priorities, in queues with caps and shares."""
    dice = random.Random(seed)
    sizes = [{"cpu": dice.choice([4, 8]), "gpu": dice.choice([0, 2])} for _ in range(5)]
    nodes = [node(f"n{i}", unschedulable=i == 4, **size) for i, size in enumerate(sizes)]
    reclaiming = policy("enqueue, allocate, reclaim, backfill")
    world = ExplainedWorld(*nodes, policy=dice.choice([PREEMPTING, reclaiming, policy(), policy()]))
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 5})
    world.queue("capped", capability={"cpu": dice.randint(4, 12)})
    world.queue("strict", dequeueStrategy="fifo", weight=2)
    for index in range(gangs):
        spec = {"queue": dice.choice(["default", "capped", "strict"])}
        spec |= {"priorityClassName": "high"} if dice.random() < 0.2 else {}
        size, asks = dice.randint(1, 4), {"cpu": dice.randint(1, 3), "gpu": dice.choice([0, 0, 1])}
        if dice.random() < 0.5:
            world.submit(f"j{index}", size, spec=spec, **asks)
        else:
            world.gang(f"j{index}", size, group=spec, **asks)
        world.advance(dice.choice([1, 100]))
    return world, dice.choice([f"j{i}" for i in range(gangs) if not world.running(f"j{i}")])


@pytest.mark.parametrize(
    ("seed", "gangs"),
    [
        *((seed, 14) for seed in range(3)),
        *(pytest.param(seed, 14, marks=pytest.mark.extended) for seed in range(3, 15)),
        # In these, an attempt changes which events would wake another gang.
        pytest.param(4, 80, marks=pytest.mark.extended),
        pytest.param(128, 40, marks=pytest.mark.extended),
    ],
)
def test_a_proof_on_the_reused_scheduler_equals_one_on_a_fresh_load(seed, gangs, monkeypatch):
    world, name = busy(seed, gangs)
    world.write_status()
    snapshot, attempt, pairs = world.snapshot(), Replay._attempt, []

    def twice(replay, edits, *, prompt, **options):
        fresh = Replay(snapshot, replay._subject, world.now)
        fresh._is_hopeless = lambda: False  # So giving up early is checked too.
        reused = attempt(replay, edits, prompt=prompt, **options)
        pairs.append((attempt(fresh, edits, prompt=prompt), reused))
        return reused

    monkeypatch.setattr(Replay, "_attempt", twice)
    explain(snapshot, kinds.POD_GROUP, f"default/{name}", world.now)
    assert pairs
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
    assert snapshot.objects == world.snapshot().objects
