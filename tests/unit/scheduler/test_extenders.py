"""The core's side of extenders: what it asks, and what it does with the answers."""

import random

import numpy as np
import pytest

from maar.api import kinds
from maar.api.extenders import Extender
from maar.scheduler import decisions
from maar.scheduler.cache import lifecycle
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.plugins.extenders import Answer
from tests.support.evicting import EVICTING, HIGH, LOW
from tests.support.load import JOB, shuffling
from tests.support.objects import GPU, node
from tests.support.world import World, policy

NEEDS = {"gpu": 1}
MANAGED = {"managedResources": [{"name": GPU, "ignoredByScheduler": True}]}


class Consulting(World):
    """Plays the shell too. `judge(pod's name, node's name)` gives a score, or None to refuse."""

    def __init__(self, *nodes, settings=None, judge=lambda *_: 0, **extender):
        self.judge, self.failing, self.is_silent = judge, (), False
        self.unanswered, self.asked = [], []
        given = {"urlPrefix": "http://judge", "filterVerb": "filter"} | MANAGED | extender
        extenders = [Extender.model_validate(given)]
        settings = (settings or policy()).model_copy(update={"extenders": extenders})
        super().__init__(*nodes, policy=settings)
        self.cache.reaches_extenders = True
        self.configure(settings)

    def answer(self):
        while self.unanswered:
            question = self.unanswered.pop(0)
            pods = [(pod, nodes) for pods, nodes in question.parts for pod in pods]
            answers = {pod.view.metadata.uid: self._answer(pod, nodes) for pod, nodes in pods}
            self.scheduler.answered(question, answers, self.now)

    def _answer(self, pod, nodes):
        name = pod.view.metadata.name
        if name in self.failing:
            return Answer(nodes, failure="it is down")
        scores = [self.judge(name, each) for each in nodes.names]
        points = np.array([score or 0 for score in scores], float).tobytes()
        return Answer(nodes, bytes(score is None for score in scores), ("too hot",), points)

    def ask_extenders(self, decision):
        for pods, nodes in decision.parts:
            self.asked += [(pod.view.metadata.name, nodes.names) for pod in pods]
        self.unanswered.append(decision)
        if not self.is_silent:
            self.answer()


def only(*names):
    return lambda _, name: 0 if name in names else None


def test_each_member_is_asked_about_the_nodes_where_it_fits():
    world = Consulting(node("a"), node("b"), node("small", cpu=1), node("off", unschedulable=True))
    world.judge = lambda pod, name: 0 if (pod, name) in [("x-0", "b"), ("x-1", "a")] else None
    world.gang("x", 2, cpu=2, **NEEDS)
    world.settle()
    assert world.asked == [("x-0", ["a", "b"]), ("x-1", ["a", "b"])]
    assert world.running("x") == ["a", "b"]
    assert world.pods["default/x-0"]["spec"]["nodeName"] == "b"


def test_scores_add_to_the_schedulers_own():
    world = Consulting(node("a"), node("b"), node("c"), judge=lambda _, name: 100 * (name == "c"))
    world.gang("x", 3, **NEEDS)
    assert world.running("x") == ["c"] * 3


def test_gangs_that_do_not_need_it_or_do_not_fit_cost_no_call():
    world = Consulting(node("a"))
    world.gang("plain", 3)
    world.settle()
    world.gang("large", 2, **NEEDS)
    world.advance(600)
    assert (world.counts(), world.asked) == ({"plain": 3}, [])


def test_a_silent_extender_keeps_no_room_from_a_gang_that_does_not_need_it():
    world = Consulting(node("a"))
    world.is_silent = True
    world.gang("x", 4, **NEEDS)
    assert world.diagnosis("x").reason is Reason.EXTENDER
    world.gang("plain", 4)
    assert world.counts() == {"plain": 4}
    world.answer()
    assert world.counts() == {"plain": 4}
    world.end("plain")
    world.settle()
    world.answer()
    assert world.counts() == {"x": 4}


def test_gangs_that_want_the_same_room_ask_in_their_order():
    world = Consulting(node("a", cpu=2))
    world.is_silent = True
    for index in range(40):
        world.gang(f"low-{index}", group=LOW, **NEEDS)
    world.gang("high", group=HIGH, **NEEDS)
    world.settle()
    assert [name for name, _ in world.asked] == ["high-0", "low-0-0"]
    world.unanswered.reverse()
    world.answer()
    assert world.counts() == {"high": 1, "low-0": 1}
    assert len(world.asked) == 2


def test_a_burst_of_gangs_is_asked_about_a_few_at_a_time_and_once_each():
    world = Consulting(node("a", cpu=100))
    world.is_silent = True
    for index in range(50):
        world.gang(f"x{index}", **NEEDS)
    world.settle()
    assert len(world.unanswered) == 16
    world.is_silent = False
    world.answer()
    assert (len(world.counts()), len(world.asked)) == (50, 50)


def test_a_refused_gang_says_why_and_is_asked_again_ever_more_slowly():
    world = Consulting(node("a"), node("b"), judge=only())
    world.gang("x", **NEEDS)
    assert world.diagnosis("x").message.endswith("2 nodes: too hot")
    said = len(world.decisions)
    world.advance(2 + 4 + 8 + 16 + 30 + 30)
    assert len(world.asked) == 7
    assert not any(isinstance(each, decisions.Waiting) for each in world.decisions[said:])
    world.judge = only("b")
    world.advance(30)
    assert world.running("x") == ["b"]


def test_a_new_node_is_asked_about_within_a_second():
    world = Consulting(node("a"), judge=only("b"))
    world.gang("x", **NEEDS)
    world.advance(100)
    world.node("b")
    world.advance(1)
    assert world.running("x") == ["b"]


def test_a_refused_gang_does_not_speak_for_one_that_looks_like_it():
    world = Consulting(node("a"), judge=lambda pod, _: None if pod == "first-0" else 0)
    world.gang("first", **NEEDS)
    world.gang("second", **NEEDS)
    assert world.counts() == {"second": 1}


@pytest.mark.parametrize(("minimum", "running"), [(3, 0), (2, 2)])
def test_a_gang_stays_whole_when_one_call_fails(minimum, running):
    world = Consulting(node("a"))
    world.failing = ["x-0"]
    world.gang("x", 3, minimum=minimum, **NEEDS)
    assert len(world.running("x")) == running
    assert world.diagnosis("x").reason is Reason.ERROR
    assert "it is down" in world.diagnosis("x").message
    world.failing = []
    world.advance(2)
    assert len(world.running("x")) == 3


def test_a_members_place_may_open_a_node_to_another():
    host = "kubernetes.io/hostname"
    term = {"labelSelector": {"matchLabels": {"role": "lead"}}, "topologyKey": host}
    beside = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    world = Consulting(*(node(name, labels={host: name}) for name in "abc"), judge=only("c"))
    tasks = {"lead": {"labels": {"role": "lead"}}, "rest": {"affinity": beside}}
    world.mixed("x", {task: (1, options | NEEDS) for task, options in tasks.items()})
    assert world.running("x") == ["c", "c"]


@pytest.mark.parametrize(("passed", "evicted"), [("", []), ("a", ["a-0"]), ("b", ["b-0"])])
def test_nobody_is_evicted_for_a_node_that_is_refused(passed, evicted):
    world = Consulting(node("a"), node("b"), settings=EVICTING, judge=only(passed))
    for name in "ab":
        world.gang(name, cpu=4, group=LOW)
    assert (world.running("a"), world.running("b")) == (["a"], ["b"])
    world.is_silent, world.grace_seconds = True, 45
    world.gang("high", cpu=4, group=HIGH, **NEEDS)
    assert world.evicted() == []
    world.is_silent = False
    world.answer()
    world.advance(120)
    assert (world.evicted(), world.running("high")) == (evicted, list(passed))


def test_a_large_gang_keeps_its_reservation_while_it_is_asked_about():
    world = Consulting(node("a"))
    world.gang("old", 2, group=LOW)
    world.settle()
    world.is_silent = True
    world.gang("large", 4, group=HIGH, **NEEDS)
    world.gang("small", group=LOW)
    world.settle()
    world.end("old")
    assert world.counts() == {}
    world.answer()
    assert world.counts() == {"large": 4}


@pytest.mark.parametrize(("passed", "small"), [("", 1), ("a", 0)])
def test_a_gang_that_was_refused_reserves_only_what_is_approved(passed, small):
    world = Consulting(node("a"), judge=only())
    world.gang("large", 4, group=HIGH, **NEEDS)
    world.gang("old", 2, group=LOW)
    assert world.counts() == {"old": 2}
    world.judge = only(passed)
    world.advance(100)
    world.gang("small", group=LOW)
    assert len(world.running("small")) == small


def test_gangs_stuck_at_one_extender_hold_up_none_that_needs_only_another():
    world = Consulting(node("a", cpu=20))
    for_all = Extender(url_prefix="http://quick", filter_verb="filter")
    world.configure(policy().model_copy(update={"extenders": [*world._policy.extenders, for_all]}))
    world.is_silent = True
    for index in range(20):
        world.gang(f"stuck-{index}", **NEEDS)
    world.settle()
    world.unanswered.clear()
    world.is_silent = False
    world.gang("plain", 20)
    assert world.counts() == {"plain": 20}


def test_an_ignored_resource_needs_no_node_to_have_it_but_counts_against_a_cap():
    world = Consulting(node("a"))
    world.queue("default", capability={GPU: 2})
    world.job("x", 2, **NEEDS)
    world.job("y", **NEEDS)
    assert world.counts() == {"x": 2}
    assert world.diagnosis("y").reason is Reason.QUOTA
    world.configure(policy())
    assert GPU not in {name for name, total in world.cache.nodes.total.items() if total}


def test_a_resource_that_is_only_managed_must_be_on_the_node():
    world = Consulting(node("a"), node("b", gpu=1), managedResources=[{"name": GPU}])
    world.gang("x", **NEEDS)
    assert (world.running("x"), world.asked) == (["b"], [("x-0", ["b"])])


def test_answers_to_an_earlier_policy_are_dropped():
    world = Consulting(node("a"))
    world.is_silent = True
    world.gang("x", **NEEDS)
    world.settle()
    stale = world.unanswered
    world.unanswered = []
    world.configure(world._policy)
    world.settle()
    fresh, world.unanswered = world.unanswered, stale
    world.answer()
    assert (world.counts(), len(fresh)) == ({}, 1)


def test_members_keep_apart_after_a_binding_extender_refused_them():
    world = Consulting(node("a"), node("b"), judge=lambda _, n: 100 * (n == "a"), bindVerb="bind")
    world.gang("x", 2, **NEEDS)
    gang = world.cache.gangs["default/x"]
    lifecycle.recover(world.cache, gang)
    world.scheduler.start_failed(gang, [], Reason.ERROR, "the GPU is full", world.now)
    world.advance(2)
    assert world.running("x") == ["a", "b"]


@pytest.mark.parametrize("seed", range(5))
def test_no_pod_runs_on_a_refused_node_and_no_gang_in_part(seed):
    dice = random.Random(seed)

    def judge(pod, name):
        verdict = random.Random(f"{seed} {pod} {name}")
        return None if verdict.random() < 0.4 else verdict.randrange(100)

    world = Consulting(*(node(f"n{i}", cpu=2) for i in range(4)), settings=EVICTING, judge=judge)
    world.is_silent, minimums = True, {}
    for step in range(14):
        size = dice.randint(1, 3)
        minimums[f"g{step}"] = dice.randint(1, size)
        group = {"priority": dice.randint(1, 3), "runs": dice.randint(1, 20)}
        world.gang(f"g{step}", size, minimum=minimums[f"g{step}"], group=group, **NEEDS)
        if dice.random() < 0.2:
            name = f"n{dice.randrange(4)}"
            if not world.cache.nodes.by_name[name].pods:
                world.delete(kinds.NODE, name)
                world.node(f"m{step}")
                world.node(name)
        world.advance(dice.random() * 3)
        if dice.random() < 0.7:
            world.answer()
    started = {}
    for made in world.decisions:
        if isinstance(made, decisions.Placed | decisions.Evicted):
            assert all(
                judge(p.view.metadata.name, n.name) is not None for p, n, *_ in made.placements
            )
        if isinstance(made, decisions.Placed):
            started.setdefault(kinds.split_key(made.gang.key)[1], len(made.placements))
    assert started
    assert all(count >= minimums[name] for name, count in started.items())


def test_nothing_is_moved_on_the_strength_of_an_answer_that_would_be_old_at_the_landing():
    nodes = node("a"), node("b"), node("refused")
    world = Consulting(*nodes, settings=shuffling(), judge=only("a", "b"))
    for name in "ab":
        world.gang(f"on-{name}", cpu=2)
        (pod,) = world.members(f"on-{name}")
        pod["metadata"]["ownerReferences"] = [JOB]
        world._bind(pod, name)
    world.gang("large", cpu=4, **NEEDS)
    world.advance(200)
    assert world.evicted() == []


def test_a_short_gang_behind_a_long_twin_asks_the_extender_when_its_turn_comes():
    world = Consulting(node("a", cpu=3), settings=policy("allocate, backfill"))
    world.judge = lambda pod, _: None if pod == "short1-0" else 0
    world.gang("running", cpu=2, group={"estimate": 1000})
    world.settle()
    world.gang("holder", cpu=3, group={"priority": 9})
    world.settle()
    world.job("long", **NEEDS)
    world.settle()
    world.is_silent = True
    for name in ("short1", "short2"):
        world.job(name, group={"estimate": 10}, **NEEDS)
    world.settle()
    world.is_silent = False
    world.answer()
    assert world.counts() == {"running": 1, "short2": 1}
