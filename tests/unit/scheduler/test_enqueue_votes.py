"""The core's side of jobEnqueueableVerb: when it asks, and what it does with the vote."""

import random

import pytest

from maar.api import kinds
from maar.scheduler.cache.diagnosis import Reason
from maar.snapshot.bodies import merged
from tests.support.audited_world import AuditedWorld
from tests.support.evicting import HIGH, LOW, either_kind
from tests.support.explaining import ExplainedWorld
from tests.support.objects import node
from tests.support.world import policy

ARGUMENTS = {"extender.urlPrefix": "http://judge", "extender.jobEnqueueableVerb": "enqueue"}
VOTING = policy(add=["extender"], extender={"arguments": ARGUMENTS})
PLAIN = {"queue": "default"}


class Voting(AuditedWorld):
    def __init__(self, settings=VOTING, refused=()):
        self.refused, self.is_silent = set(refused), False
        self.unanswered, self.asked = [], []
        super().__init__(settings)
        self.node("n")

    def restart(self):
        super().restart()
        self.cache.reaches_extenders = True
        self.configure(self._policy)

    def answer(self):
        while self.unanswered:
            request = self.unanswered.pop(0)
            is_refused = request.gang.key.removeprefix("default/") in self.refused
            self.scheduler.voted(request, "says no" * is_refused, self.now)

    def ask_extenders(self, decision):
        self.asked.append(decision.gang.key.removeprefix("default/"))
        self.unanswered.append(decision)
        if not self.is_silent:
            self.answer()


@either_kind
def test_a_gang_is_admitted_only_once_the_extender_agrees(submit):
    world = Voting(refused=["x"])
    world.is_silent = True
    submit(world, "x", 2, group=PLAIN)
    assert world.diagnosis("x").reason is Reason.EXTENDER
    world.answer()
    diagnosis = world.diagnosis("x")
    assert (diagnosis.reason, diagnosis.message) == (
        Reason.ADMISSION,
        "extender http://judge says no",
    )
    world.refused.clear()
    world.advance(2)
    assert (world.diagnosis("x"), world.is_admitted("x")) == (diagnosis, False)
    world.answer()
    assert world.counts() == {"x": 2}


def test_a_refusal_is_asked_about_again_ever_less_often():
    world = Voting(refused=["x"])
    world.gang("x", group=PLAIN)
    world.advance(120)
    assert len(world.asked) == len([0, 2, 6, 14, 30, 60, 90, 120])


def test_a_refused_gang_evicts_nothing_and_keeps_nothing_from_others():
    world = Voting(VOTING.with_preemption(), refused=["x"])
    world.queue("default", dequeueStrategy="fifo")
    world.gang("low", 2, group=LOW | PLAIN)
    world.settle()
    world.gang("x", 4, group=HIGH | PLAIN)
    world.advance(300)
    world.gang("next", 2, group=LOW | PLAIN)
    assert (world.counts(), world.evicted()) == ({"low": 2, "next": 2}, [])


def test_a_permission_lasts_until_the_spec_changes():
    world = Voting()
    world.queue("default", capability={"cpu": "1"})
    world.job("x", 2, group=PLAIN)
    world.advance(600)
    assert world.asked == ["x"]
    world.refused.add("x")
    world.queue("roomy")
    world.put(kinds.POD_GROUP, merged(world.groups["default/x"], {"spec": {"queue": "roomy"}}))
    assert (world.counts(), world.asked) == ({}, ["x", "x"])


@pytest.mark.parametrize("change", ["spec", "settings"])
def test_an_answer_to_an_earlier_question_does_not_count(change):
    world = Voting()
    world.is_silent = True
    world.gang("x", 2, group=PLAIN)
    world.settle()
    if change == "spec":
        world.put(kinds.POD_GROUP, merged(world.groups["default/x"], {"spec": {"minMember": 1}}))
    else:
        world.configure(VOTING)
    world.settle()
    world.scheduler.voted(world.unanswered.pop(0), "", world.now)
    assert world.counts() == {}
    world.answer()
    assert world.counts() == {"x": 2}


def test_a_switch_takes_it_out():
    off = {"arguments": ARGUMENTS, "enableJobEnqueued": False}
    world = Voting(policy(add=["extender"], extender=off), refused=["x"])
    world.gang("x", group=PLAIN)
    assert (world.counts(), world.asked) == ({"x": 1}, [])


def test_explain_says_that_it_does_not_ask():
    world = ExplainedWorld(node("n"), policy=VOTING)
    world.submit("x", 9)
    assert [each.part for each in world.explain("job/x").left_out] == ["the extenders"]


@pytest.mark.parametrize("seed", range(4))
def test_in_any_history_the_permitted_gangs_finish_and_no_other_starts(seed):
    chance, names = random.Random(seed), [f"g{index}" for index in range(14)]
    world = Voting(refused=chance.sample(names, 4))
    world.is_silent = True
    for name in names:
        group = PLAIN | {"priority": chance.randint(1, 3), "runs": chance.randint(5, 90)}
        chance.choice([world.gang, world.job])(name, chance.randint(1, 4), group=group)
        world.advance(chance.randint(0, 30))
        if chance.random() < 0.5:
            world.answer()
        if chance.random() < 0.2:
            world.write_status()
            world.restart()
    world.is_silent = False
    world.answer()
    world.advance(1500)
    started = {line.split()[2].removeprefix("default/") for line in world.log if " admit " in line}
    assert started == set(names) - world.refused
    assert all(pod["status"]["phase"] == "Succeeded" for n in started for pod in world.members(n))
