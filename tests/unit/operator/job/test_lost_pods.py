"""Whatever a node did to a pod is neither a success nor a failure."""

import pytest

from maar.api.times import format_time
from tests.support.job_world import START, World, policy
from tests.support.objects import task
from tests.support.pod_statuses import LOST, OWN_FAILURES, REJECTED, STOPPED, disruption, exited


def running(*policies, **options):
    return World(task("a", 2), policies=list(policies), **options).start()


@pytest.mark.parametrize("how", LOST)
def test_a_lost_pod_is_made_again_without_a_policy(how):
    world = running().lose("a-0", "a-1", how=how).settle().wait(2).start()
    assert (world.phase, world.creations) == ("Running", {"a-0": 2, "a-1": 2})
    assert (world.status.succeeded, world.status.failed, world.status.retry_count) == (0, 0, 0)
    [warning] = [notice for notice in world.notices if notice.warning]
    assert "pod j-a-0 was" in warning.message
    assert 'node "n"' in warning.message


@pytest.mark.parametrize("how", LOST)
def test_a_lost_pod_raises_pod_evicted(how):
    world = running(policy("PodFailed", "TerminateJob"), policy("PodEvicted", "RestartJob"))
    state = world.lose("a-0", how=how).plan().status.state
    assert (state.phase, state.reason) == ("Restarting", "PodEvicted")
    assert 'node "n"' in state.message
    assert (world.start().replaced(), world.status.retry_count) == ({"a-0", "a-1"}, 1)


@pytest.mark.parametrize(
    ("action", "replaced"),
    [("RestartJob", {"a-0", "a-1"}), ("TerminateJob", {"a-0"}), ("CompleteJob", {"a-0"})],
)
def test_a_policy_for_failures_answers_a_loss_only_with_a_restart(action, replaced):
    world = running(policy("PodFailed", action)).lose("a-0", how="shutdown, exit 0").start()
    assert (world.phase, world.replaced()) == ("Running", replaced)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("action", "peers"), [("RestartJob", 7), ("RestartTask", 7), ("RestartPod", 1)]
)
def test_rejections_spend_no_retry_under_a_policy_for_failures(action, peers, restarts):
    world, pauses = running(policy("PodFailed", action), maxRetry=2), []
    for _ in range(6):
        world.lose("a-0", how="bad device").settle()
        if restarts:
            world.restart_controller()
        pauses.append(world.plan().wake_at - world.now)
        assert world.wait(pauses[-1] - 1).pod_phase("a-0") == "Failed"
        world.wait(1).start()
    assert (world.phase, world.status.retry_count) == ("Running", 0)
    assert (pauses, world.creations) == ([2, 4, 8, 16, 32, 64], {"a-0": 7, "a-1": peers})


@pytest.mark.parametrize("writes", range(4))
@pytest.mark.parametrize("action", ["RestartJob", "RestartPod", None])
@pytest.mark.parametrize("how", ["shutdown, exit 0", "no gpu"])
def test_a_loss_acts_once_wherever_the_controller_stops(how, action, writes):
    world = running(*[policy("PodEvicted", action)] * bool(action)).lose("a-0", how=how)
    world.restart_controller()
    for _ in range(6):
        world.step(crash_after=writes)
        world.now += 1
    world.settle().wait(2).start()
    assert (world.phase, world.creations["a-0"]) == ("Running", 2)
    assert world.status.retry_count == bool(action)


@pytest.mark.parametrize("how", OWN_FAILURES)
def test_a_workloads_own_failure_stays_a_failure(how):
    world = running(policy("PodEvicted", "RestartJob")).report("a-0", **OWN_FAILURES[how]).wait(60)
    assert (world.status.failed, world.replaced(), len(world.pods)) == (1, set(), 2)


def test_a_failed_init_containers_exit_code_is_not_hidden_by_a_killed_sidecar():
    world = running({"exitCode": 7, "action": "AbortJob"})
    world.pods["a-0"]["spec"]["initContainers"] = [{"name": "proxy", "restartPolicy": "Always"}]
    world.report(
        "a-0",
        phase="Failed",
        containerStatuses=[exited(137, "ContainerStatusUnknown")],
        initContainerStatuses=[exited(143, name="proxy"), exited(7, name="init")],
    )
    assert world.settle().phase == "Aborted"


@pytest.mark.parametrize(("ended", "succeeded"), [(-300, 1), (-5, 0), (5, 0)])
def test_an_evicted_pod_keeps_only_a_result_that_it_clearly_had_before(ended, succeeded):
    world = running(reaps=False).delete("a-0")
    world.report(
        "a-0",
        phase="Succeeded",
        containerStatuses=[exited(0, finishedAt=format_time(START + ended))],
        conditions=disruption("DeletionByTaintManager", lastTransitionTime=format_time(START)),
    )
    world.restart_controller()
    assert world.settle().reap().settle().status.succeeded == succeeded
    assert world.creations["a-0"] == 2 - succeeded


def test_a_pod_that_is_deleted_before_it_starts_has_not_failed():
    world = World(task("a", 2), policies=[policy("PodFailed", "AbortJob")], reaps=False).settle()
    world.delete("a-0").report("a-0", **LOST["reboot"]).settle().reap()
    assert (world.start().phase, world.replaced()) == ("Running", {"a-0"})


def test_a_result_stands_when_the_node_shuts_down_afterwards():
    world = running().end("a-0").lose("a-0", how="shutdown, exit 0").settle()
    assert (world.status.succeeded, world.replaced()) == (1, set())


@pytest.mark.parametrize("restarts", [False, True])
def test_a_node_that_rejects_every_replacement_gets_ever_fewer(restarts):
    world, pauses = running(), []
    for _ in range(11):
        world.lose("a-0", how="bad device").settle()
        if restarts:
            world.restart_controller()
        assert world.status.state.reason == "PodRejected"
        assert "UnexpectedAdmissionError" in world.status.state.message
        pauses.append(world.plan().wake_at - world.now)
        assert world.wait(pauses[-1] - 1).pod_phase("a-0") == "Failed"
        assert world.wait(1).pod_phase("a-0") == "Pending"
    assert pauses == [2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]
    world.start().wait(601).lose("a-0", how=next(iter(REJECTED))).settle()
    assert world.plan().wake_at == world.now + 2


@pytest.mark.parametrize("how", [next(iter(STOPPED)), next(iter(REJECTED))])
def test_a_stopped_job_keeps_its_lost_pod_and_replaces_it_on_resuming(how):
    world = running(policy("PodEvicted", "AbortJob")).lose("a-0", how=how).settle()
    assert (world.phase, list(world.pods), world.status.terminating) == ("Aborted", ["a-0"], 0)
    assert world.command("ResumeJob").start().status.running == 2
