"""What a JobFlow needs next."""

import random
from collections import Counter

import pytest

from maar.api import keys
from maar.api.jobflow import JobFlow, JobTemplate
from maar.operator.job.planning.phases import FINAL
from maar.operator.workflow.planning import jobflow, records
from maar.operator.workflow.planning.writes import Observed
from tests.support.workflows import flow, in_phase, step, stored_job, template

NOW = 1_800_000_000
DIAMOND = (step("a"), step("b", "a"), step("c", "a"), step("d", "b", "c"))


class World:
    def __init__(self, *steps, missing="", **spec):
        self.flow, self.jobs, self.templates = (
            JobFlow.model_validate(flow("f", *steps, **spec)),
            {},
            {},
        )
        for name in {each["name"] for each in steps} - set(missing):
            self.add_template(name)

    def add_template(self, name):
        self.templates[f"default/{name}"] = JobTemplate.model_validate(template(name))

    def plan(self):
        return jobflow.plan(self.flow, Observed(self.jobs), NOW, templates=self.templates)

    def writes(self):
        """Makes one pass, and pauses after each write."""
        plan = self.plan()
        self.flow = self.flow.model_copy(update={"status": plan.status or self.flow.status})
        yield
        for job in plan.delete_jobs:
            del self.jobs[job.metadata.name]
            yield
        self.flow.metadata.annotations.pop(plan.remove_annotation, None)
        for body in plan.create_jobs.values():
            yield
            self.jobs[body["metadata"]["name"]] = stored_job(body, NOW)

    def settle(self):
        """Returns the steps that have Jobs."""
        while (plan := self.plan()).status or plan.acts:
            list(self.writes())
        return "".join(sorted(name.removeprefix("f-") for name in self.jobs))

    def move(self, steps, phase="Completed", **status):
        for name in steps:
            self.settle()
            self.jobs[f"f-{name}"] = in_phase(self.jobs[f"f-{name}"], phase, NOW, **status)
        return self.settle()

    def ask_for_retry(self):
        self.flow.metadata.annotations[keys.RETRY] = ""

    @property
    def state(self):
        return self.flow.status.state.phase, self.flow.status.state.reason


def test_steps_start_as_their_targets_complete():
    world = World(*DIAMOND)
    assert (world.settle(), world.state) == ("a", ("Pending", ""))
    assert (world.move("a", "Running"), world.state) == ("a", ("Running", ""))
    assert [world.move(each) for each in "abcd"] == ["abc", "abc", "abcd", "abcd"]
    assert world.state == ("Succeed", "")
    assert world.flow.status.completed_jobs == ["f-a", "f-b", "f-c", "f-d"]


@pytest.mark.parametrize(("policy", "left"), [("retain", "abcd"), ("delete", "")])
def test_a_flow_that_has_succeeded_makes_nothing_again(policy, left):
    world = World(*DIAMOND, jobRetainPolicy=policy)
    assert world.move("abcd") == left
    world.jobs.clear()
    assert (world.settle(), world.state) == ("", ("Succeed", ""))


def test_a_step_that_completed_and_was_deleted_still_counts():
    world = World(*DIAMOND)
    world.move("ab")
    del world.jobs["f-a"], world.jobs["f-b"]
    assert world.move("c") == "cd"


def test_a_job_may_start_only_while_its_step_is_on_record_as_unfinished():
    world = World(step("a"))
    job = stored_job(world.plan().create_jobs["a"], NOW)
    answers = [records.has_recorded_start(world.flow, job)]
    for phase in (None, "Completed"):
        world.move("a", phase)
        answers.append(records.has_recorded_start(world.flow, job))
    assert answers == [False, True, False]


@pytest.mark.parametrize("end", ["Failed", "Terminated", "deleted"])
def test_a_retry_runs_only_what_failed_and_what_had_not_started(end):
    world = World(*DIAMOND, step("e", "c"))
    world.move("a")
    world.jobs.pop("f-b") if end == "deleted" else world.move("b", end)
    assert "e" not in world.move("c")
    assert world.state == ("Failed", "StepFailed")
    assert world.flow.status.completed_jobs == ["f-a", "f-c"]
    del world.jobs["f-a"]
    world.ask_for_retry()
    assert (world.settle(), world.flow.metadata.annotations) == ("bce", {})
    world.move("bde")
    assert world.state == ("Succeed", "")


def test_a_retry_with_nothing_failed_is_dropped_and_not_kept_for_later():
    world = World(step("a"))
    world.ask_for_retry()
    assert [each.reason for each in world.plan().notices] == ["RetryIgnored"]
    world.move("a", "Failed")
    assert world.state == ("Failed", "StepFailed")


def test_a_missing_template_stops_only_its_dependants():
    world = World(step("a"), step("b", "a"), step("c"), step("d", "c"), missing="a")
    assert (world.move("cd"), world.state) == ("cd", ("Running", "TemplateNotFound"))
    world.add_template("a")
    assert (world.move("ab"), world.state) == ("abcd", ("Succeed", ""))


def test_an_aborted_step_holds_its_dependants_until_it_is_resumed():
    world = World(step("a"), step("b", "a"))
    assert (world.move("a", "Aborted"), world.state) == ("a", ("Running", "StepAborted"))
    assert world.move("a") == "ab"


@pytest.mark.parametrize(
    ("task", "wanted", "pods", "started", "reason"),
    [
        ("w", "Running", "Pending", "a", ""),
        ("w", "Running", "Running", "ab", ""),
        ("w", "Running", "Succeeded", "ab", ""),
        ("w", "Succeeded", "Running", "a", ""),
        ("other", "Running", "Running", "a", "TaskNotFound"),
    ],
)
def test_a_probe_starts_a_step_beside_its_target(task, wanted, pods, started, reason):
    probe = {"taskStatusList": [{"taskName": task, "phase": wanted}]}
    world = World(step("a"), step("b", "a", probe=probe))
    assert world.move("a", "Running", taskStatusCount={"w": {"phase": {pods: 1}}}) == started
    assert world.state == ("Running", reason)


def test_a_stored_flow_with_a_cycle_starts_nothing_and_says_so():
    world = World(step("a", "b"), step("b", "a"), step("c"))
    assert (world.settle(), world.state) == ("", ("Pending", "InvalidJobFlow"))


@pytest.mark.parametrize("seed", range(40))
def test_no_step_runs_again_unasked_whatever_is_deleted_or_cut_short(seed):
    dice, names = random.Random(seed), "abcde"
    targets = {
        name: dice.sample(names[:n], dice.randint(0, min(n, 2))) for n, name in enumerate(names)
    }
    world = World(*(step(name, *each) for name, each in targets.items()))
    runs, completed, may_run_again = Counter(), set(), set()

    def move_a_job(*, is_calm):
        """As the Job controller would."""
        job = world.jobs[key := dice.choice(sorted(world.jobs))]
        name, phase = key.removeprefix("f-"), job.status.state.phase
        if phase is None and records.has_recorded_start(world.flow, job):
            assert not runs[name] or name in may_run_again
            assert completed.issuperset(targets[name])
            may_run_again.discard(name)
            runs[name] += 1
            world.jobs[key] = in_phase(job, "Running", NOW)
        elif phase == "Running":
            is_good = is_calm or dice.random() < 0.7
            completed.update(name if is_good else "")
            world.jobs[key] = in_phase(job, "Completed" if is_good else "Failed", NOW)
        elif phase in FINAL and records.has_recorded_end(world.flow, job):
            del world.jobs[key]

    for turn in range(500):
        is_calm, status = turn > 80, world.flow.status
        if world.state[0] == "Succeed":
            break
        if world.state[0] == "Failed" and dice.random() < 0.3:
            world.ask_for_retry()
        if keys.RETRY in world.flow.metadata.annotations:
            may_run_again.update(each[2:] for each in status.failed_jobs + status.terminated_jobs)
        list(zip(range(dice.randrange(5)), world.writes(), strict=False))
        assert set(status.completed_jobs) <= set(world.flow.status.completed_jobs)
        if world.jobs and not is_calm and dice.random() < 0.1:
            del world.jobs[dice.choice(sorted(world.jobs))]
        elif world.jobs:
            move_a_job(is_calm=is_calm)
    assert (world.state[0], completed) == ("Succeed", set(names))
