"""The PodGroup that a Job asks for, and dependsOn."""

import pytest

from maar.api import keys
from tests.support.job_world import World, policy
from tests.support.objects import GPU, task, template


def after(*names, **fields):
    return {"name": list(names), **fields}


def minimums(world):
    return world.group.spec.min_member, world.group.spec.min_task_member


@pytest.mark.parametrize(
    ("task_minimums", "job_minimum", "gpus"),
    [
        pytest.param((1, 2), 3, "4", id="every pod"),
        pytest.param((1, 2), 2, "2", id="the cheapest pods, when task minimums are off"),
        pytest.param((1, 0), 1, "2", id="a task's minimum, however dear"),
        pytest.param((1, 0), 2, "3", id="and then the cheapest spare pods"),
    ],
)
def test_min_resources_is_the_least_that_meets_the_minimums(task_minimums, job_minimum, gpus):
    large = task("large", 1, template(gpu=2), minAvailable=task_minimums[0])
    small = task("small", 2, template(gpu=1), minAvailable=task_minimums[1])
    resources = World(large, small, minAvailable=job_minimum).settle().group.spec.min_resources
    assert (resources[GPU], resources["pods"]) == (gpus, str(job_minimum))


def test_the_group_follows_the_jobs_metadata_estimate_and_priority():
    world = World(task(), runningEstimate="1h", priorityClassName="low", queue="q")
    world.job.metadata.labels["team"] = "vision"
    group = world.settle().group
    assert (group.metadata.name, group.spec.queue) == ("j-uid", "q")
    assert group.metadata.labels == {"team": "vision"}
    assert group.metadata.annotations[keys.RUNNING_ESTIMATE] == "1h"
    world.job.spec.priority_class_name = "high"
    assert world.settle().group.spec.priority_class_name == "high"


@pytest.mark.parametrize("key", keys.PLACEMENT)
def test_a_placement_annotation_that_leaves_the_job_leaves_its_group(key):
    world = World(task())
    world.job.metadata.annotations[key] = "30m"
    assert key in world.settle().group.metadata.annotations
    del world.job.metadata.annotations[key]
    assert key not in world.settle().group.metadata.annotations


def test_the_group_counts_successes_whose_pods_are_gone():
    world = World(task("w", 3)).start().end("w-0", "w-1").settle()
    assert keys.SUCCEEDED_MEMBERS not in world.group.metadata.annotations
    world.delete("w-0").settle()
    assert world.group.metadata.annotations[keys.SUCCEEDED_MEMBERS] == '{"w":1}'


def test_the_group_counts_successes_that_name_an_earlier_group():
    world = World(task("w", 2))
    world.step()
    world.group.metadata.name = "j"
    world.start().end("w-0").command("AbortJob", "ResumeJob").settle()
    assert world.group.metadata.annotations[keys.SUCCEEDED_MEMBERS] == '{"w":1}'


def test_a_resumed_job_asks_only_for_what_is_left_to_run():
    world = World(task("w", 3, template(cpu=1))).start().end("w-0")
    assert world.command("AbortJob", "ResumeJob").settle().group.spec.min_resources["cpu"] == "2"


def test_a_replacement_does_not_wait_for_a_pod_that_has_failed():
    world = World(task("w", 3)).start().fail("w-0").settle()
    assert minimums(world) == (3, {"w": 3})
    assert minimums(world.delete("w-1").settle()) == (2, {"w": 2})


def test_a_deleted_group_is_made_again():
    world = World(task()).start()
    world.group = None
    assert (world.settle().group.spec.min_member, world.replaced()) == (1, set())


def test_a_dependent_task_joins_the_gang_when_its_dependency_is_ready():
    world = World(task("w", 2), task("launcher", 1, dependsOn=after("w"))).settle()
    assert minimums(world) == (2, {"w": 2, "launcher": 0})
    assert world.status.state.reason == "WaitingForTasks"
    assert "launcher-0" not in world.run("w-0").run("w-1", ready=False).settle().pods
    assert "launcher-0" in world.run("w-1").settle().pods
    assert minimums(world) == (3, {"w": 2, "launcher": 1})


@pytest.mark.parametrize(("iteration", "starts"), [("any", True), ("all", False), ("", False)])
def test_iteration_says_how_many_dependencies_must_be_ready(iteration, starts):
    world = World(task("a"), task("b"), task("c", dependsOn=after("a", "b", iteration=iteration)))
    assert ("c-0" in world.settle().end("a-0").settle().pods) is starts


def test_a_job_fails_when_a_dependency_can_never_be_ready():
    world = World(task("a"), task("b", dependsOn=after("a"))).settle().fail("a-0").settle()
    assert (world.phase, world.status.state.reason) == ("Failed", "DependencyFailed")


RETRY_LATER = [policy("PodFailed", "RestartPod", timeout="1m")]


@pytest.mark.parametrize(
    ("minimum", "needs", "spec", "fails"),
    [
        pytest.param(2, after("w"), {}, True, id="too few are left"),
        pytest.param(2, after("w", "spare"), {}, True, id="all are needed"),
        pytest.param(1, after("w"), {}, False, id="enough are left"),
        pytest.param(2, after("w", "spare", iteration="any"), {}, False, id="another will do"),
        pytest.param(2, after("w"), {"policies": RETRY_LATER}, False, id="a restart is owed"),
        pytest.param(2, after("w"), {"minSuccess": 1}, False, id="others may complete the Job"),
    ],
)
def test_workers_do_not_wait_for_a_launcher_that_can_never_start(minimum, needs, spec, fails):
    tasks = task("w", 2, minAvailable=minimum), task("spare"), task("launcher", dependsOn=needs)
    world = World(*tasks, **spec).settle().run("w-1").fail("w-0").settle()
    assert (world.status.state.reason == "DependencyFailed") is fails
    assert ("w-1" not in world.pods) is fails


def test_a_task_that_has_started_outlives_its_dependency():
    world = World(task("a"), task("b", 2, dependsOn=after("a")), minAvailable=1).start()
    assert world.fail("a-0").delete("b-0").settle().phase == "Running"
