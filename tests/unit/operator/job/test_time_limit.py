"""A Job that the scheduler stops at its limit fails, whatever its policies."""

import pytest

from maar.api import keys
from maar.pods.evictions import Eviction, EvictionReason
from tests.support.job_world import World, policy
from tests.support.objects import task


@pytest.mark.parametrize("action", ["RestartJob", "RestartPod", "CompleteJob", "AbortJob"])
@pytest.mark.parametrize("seen_on", ["a pod", "the group, once the pods have gone"])
def test_no_policy_runs(action, seen_on):
    world = World(task("w", 2), policies=[policy("*", action)]).start()
    mark = Eviction(world.now, EvictionReason.TIME_LIMIT, "Reached its time limit").encode()
    if seen_on == "a pod":
        world.pods["w-0"]["metadata"]["annotations"][keys.EVICTED] = mark
        world.run("w-0")
    else:
        world.group.metadata.annotations[keys.EVICTED] = mark
        world.pods.clear()
        world.restart_controller()
    world.settle()
    state = world.status.state
    assert (state.phase, state.reason, world.status.retry_count) == ("Failed", "TimeLimit", 0)
    assert not world.pods


def test_one_whose_pods_all_succeeded_in_the_last_moment_completes():
    world = World(task("w", 2)).start()
    mark = Eviction(world.now, EvictionReason.TIME_LIMIT, "Reached its time limit").encode()
    world.group.metadata.annotations[keys.EVICTED] = mark
    world.end("w-0", "w-1")
    world.settle()
    assert world.phase == "Completed"


@pytest.mark.parametrize("event", ["PodPending", "PodFailed"])
def test_a_clock_that_jumps_ahead_cuts_no_policys_timeout_short(event):
    world = World(task("a", 2), policies=[policy(event, "TerminateJob", timeout="1h")]).settle()
    if event == "PodFailed":
        world.start().end("a-0", code=1).settle()
    assert world.wait(1000).jump(86_400).wait(2590).phase in ("Pending", "Running")
    assert world.plan().wake_at == pytest.approx(world.now + 10, abs=1)
    assert world.wait(11).phase == "Terminated"
