"""Jobs in the states that Volcano leaves them in."""

import pytest

from maar.api import keys
from maar.api.job import JobCondition, JobPhase
from tests.support.job_world import World, policy
from tests.support.objects import task


def left_by_volcano(*policies, version=0, record=None, **spec):
    """Three running pods of version 0, under a group that names no version."""
    world = World(task("w", 3), policies=list(policies), **spec).start()
    del world.group.metadata.annotations[keys.JOB_VERSION]
    world.status.version = version
    world.status.controlled_resources = record or {}
    return world


def aborted_by_volcano():
    world = left_by_volcano(version=4).end("w-0").delete("w-1", "w-2")
    world.group = None
    world.status.state.phase = JobPhase.ABORTED
    world.status.conditions.append(JobCondition(status="Aborted"))
    world.restart_controller()
    return world


@pytest.mark.parametrize("crash_after", [None, 0, 1, 2])
@pytest.mark.parametrize("version", [0, 3])
def test_every_pod_that_volcano_counted_still_counts(version, crash_after):
    world = left_by_volcano(policy("PodEvicted", "RestartJob"), version=version).end("w-0")
    world.step(crash_after=crash_after)
    world.settle()
    assert (world.phase, world.status.running, world.status.succeeded) == ("Running", 2, 1)
    assert world.end("w-1", "w-2").settle().phase == "Completed"
    assert (world.status.succeeded, world.status.retry_count, world.replaced()) == (3, 0, set())


@pytest.mark.parametrize(
    ("version", "retries"),
    [
        pytest.param(1, 0, id="kept from an earlier attempt"),
        pytest.param(0, 1, id="failed while nobody watched"),
    ],
)
def test_a_failure_runs_its_policy_only_if_volcano_has_not(version, retries):
    world = left_by_volcano(policy("PodFailed", "RestartJob"), version=version).fail("w-0")
    assert world.settle().status.retry_count == retries


@pytest.mark.parametrize("harm", [World.fail, World.delete])
def test_a_later_restart_replaces_the_adopted_pods(harm):
    world = left_by_volcano(policy("*", "RestartJob"), version=2).settle()
    harm(world, "w-1").start()
    assert (world.phase, world.status.retry_count) == ("Running", 1)
    assert world.replaced() == {"w-0", "w-1", "w-2"}


def test_pods_that_volcano_is_still_deleting_are_not_evictions():
    world = left_by_volcano(policy("PodEvicted", "RestartJob"), version=1, reaps=False)
    world.delete("w-0", "w-1", "w-2").settle().reap().start()
    assert (world.phase, world.status.running, world.status.retry_count) == ("Running", 3, 0)


def test_a_record_from_before_volcano_restarted_the_job_is_dropped():
    stale = {"succeeded-w": "0", "failed-w": "1", "adopted-at-version": "0", "plugin-env": "env"}
    world = left_by_volcano(version=1, record=stale).settle()
    assert (world.status.running, len(world.pods), world.replaced()) == (3, 3, set())
    assert world.status.controlled_resources == {"adopted-at-version": "1", "plugin-env": "env"}


def test_resuming_what_volcano_aborted_keeps_what_succeeded():
    world = aborted_by_volcano().settle().command("ResumeJob").start()
    assert (world.status.running, world.status.succeeded) == (2, 1)
    assert world.replaced() == {"w-1", "w-2"}


def test_a_task_without_a_limit_on_restarts_never_fails():
    world = World(task("w", 1, maxRetry=-1), policies=[policy("TaskFailed", "AbortJob")]).start()
    assert world.run("w-0", restarts=100).settle().phase == "Running"
