"""A Job's way from Pending to its end, when no policy interferes."""

import pytest

from maar.api.job import JobPhase
from maar.operator.job.planning.phases import Cause, Obstacle
from maar.operator.job.planning.plan import Prerequisites
from tests.support.job_world import START, World, policy
from tests.support.objects import task


def test_pods_are_made_only_once_the_group_is_admitted():
    world = World(task("w", 2), admits=False).settle()
    assert (world.phase, world.pods) == ("Pending", {})
    assert not world.judge_group("Pending").settle().pods
    assert world.judge_group("Inqueue").settle().pods.keys() == {"w-0", "w-1"}


def test_a_job_runs_once_its_minimum_has_started():
    world = World(task("w", 3), minAvailable=2).settle()
    assert world.run("w-0").settle().phase == "Pending"
    assert world.end("w-1").settle().phase == "Running"
    counts = world.status.task_status_count["w"].phase
    assert counts == {"Running": 1, "Succeeded": 1, "Pending": 1}


def test_a_job_below_its_minimum_is_pending_again_and_lists_each_phase_once():
    world = World(task("w", 2)).start().delete("w-0").start()
    assert world.phases == ["Pending", "Running", "Pending", "Running"]
    assert [each.status for each in world.status.conditions] == ["Pending", "Running"]
    assert (world.replaced(), world.status.retry_count) == ({"w-0"}, 0)


def test_a_pod_on_a_silent_node_keeps_the_job_running():
    world = World(task("w", 2)).start().report("w-0", phase="Unknown").settle()
    assert (world.phase, world.status.unknown) == ("Running", 1)


@pytest.mark.parametrize(
    ("minimums", "spec", "failing", "outcome"),
    [
        pytest.param((2, 2), {}, [], "Completed", id="all succeed"),
        pytest.param((2, 2), {}, ["b-0"], "task b needs 2", id="one of a full gang fails"),
        pytest.param((1, 1), {}, ["a-0", "b-0"], "Completed", id="each task has its minimum"),
        pytest.param((1, 1), {}, ["a-0", "a-1"], "task a needs 1", id="a task has none"),
        pytest.param(
            (2, 2), {"minAvailable": 2}, ["a-0", "a-1"], "Completed", id="task minimums are off"
        ),
        pytest.param(
            (1, 1), {"minAvailable": 3}, ["a-0", "b-0"], "minAvailable is 3", id="too few in all"
        ),
        pytest.param((1, 1), {"minSuccess": 4}, ["a-0"], "minSuccess is 4", id="minSuccess unmet"),
    ],
)
def test_the_outcome_once_all_pods_have_finished(minimums, spec, failing, outcome):
    a, b = minimums
    world = World(task("a", 2, minAvailable=a), task("b", 2, minAvailable=b), **spec).start()
    world.fail(*failing).end(*world.pods.keys() - failing).settle()
    if outcome == "Completed":
        assert world.phase == "Completed"
    else:
        assert world.phase == "Failed"
        assert outcome in world.status.state.message
    assert (world.status.succeeded, world.status.failed) == (4 - len(failing), len(failing))
    assert (len(world.pods), world.group) == (4, None)


def test_enough_successes_complete_the_job_and_remove_the_other_pods():
    world = World(task("w", 3), minSuccess=1).start().end("w-1").settle()
    assert (world.phase, list(world.pods)) == ("Completed", ["w-1"])
    assert (world.status.succeeded, world.status.running) == (1, 0)


def test_finished_pods_that_are_deleted_still_count_and_do_not_run_again():
    world = World(task("w", 3), minAvailable=1).start().end("w-0").fail("w-1").settle()
    world.delete("w-0", "w-1").restart_controller()
    assert world.settle().replaced() == set()
    assert (world.status.succeeded, world.status.failed, world.status.running) == (1, 1, 1)


@pytest.mark.parametrize("code", [0, 143])
def test_how_a_deleted_pod_takes_the_signal_is_no_outcome(code):
    world = World(task("w", 1), reaps=False).start().delete("w-0").end("w-0", code=code).settle()
    assert (world.phase, world.status.terminating) == ("Pending", 1)
    assert world.reap().settle().replaced() == {"w-0"}


def test_a_finished_job_keeps_its_counters_and_duration():
    world = World(task("w", 2)).start().wait(70).end("w-0", "w-1").settle()
    finished = world.status
    assert finished.running_duration == "1m10s"
    world.delete("w-0", "w-1").restart_controller()
    assert world.wait(3600).status == finished


def test_scaling_adds_and_removes_the_highest_indexes_without_an_eviction():
    world = World(task("w", 2), policies=[policy("PodEvicted", "RestartJob")]).start()
    assert world.scale("w", 4).start().group.spec.min_member == 4
    assert list(world.scale("w", 1).settle().pods) == ["w-0"]
    assert (world.phase, world.status.retry_count, world.replaced()) == ("Running", 0, set())


def test_growing_again_before_the_surplus_has_gone_is_no_eviction():
    world = World(task("w", 2), policies=[policy("PodEvicted", "RestartJob")], reaps=False).start()
    world.scale("w", 1).settle().scale("w", 2).settle().reap().start()
    assert (world.status.retry_count, world.replaced()) == (0, {"w-1"})


def test_a_stop_does_not_wait_for_a_finished_pod_beyond_the_replicas():
    world = World(task("w", 2)).start().end("w-1").scale("w", 1).command("AbortJob").settle()
    assert (world.phase, list(world.pods)) == ("Aborted", ["w-1"])


def test_a_job_scaled_to_nothing_waits_to_grow_again():
    world = World(task("w", 2)).start().scale("w", 0).settle()
    assert (world.phase, world.pods, world.status.task_status_count) == ("Running", {}, {})
    assert world.scale("w", 1).start().status.running == 1


@pytest.mark.parametrize(
    ("action", "expires"), [("CompleteJob", True), ("TerminateJob", True), ("AbortJob", False)]
)
def test_the_time_to_live_runs_from_a_final_phase(action, expires):
    world = World(task(), ttlSecondsAfterFinished=5).start().wait(100).command(action).settle()
    early = world.wait(4).plan()
    assert (early.delete_job, early.wake_at) == (False, START + 105 if expires else None)
    assert world.wait(1).plan().delete_job is expires


def test_a_phase_written_by_a_client_stops_the_job():
    world = World(task("w", 2)).start()
    world.status.state.phase = JobPhase.ABORTED
    assert (world.settle().phase, world.pods, world.group) == ("Aborted", {}, None)
    assert world.command("ResumeJob").start().phase == "Running"


def test_a_waiting_job_repeats_its_groups_reason_while_it_holds():
    world = World(task()).settle().judge_group("Inqueue", unschedulable="no GPUs").settle()
    assert (world.status.state.reason, world.status.state.message) == (
        "NotEnoughResources",
        "no GPUs",
    )
    world.judge_group("Inqueue", unschedulable="still no GPUs").settle()
    assert world.status.state.message == "still no GPUs"
    assert [notice.reason for notice in world.notices] == ["PodGroupPending"]
    assert world.judge_group("Running").settle().status.state.message == ""


def test_an_obstacle_shows_in_the_status_and_is_retried_when_due():
    world = World(task(), admits=False).settle().judge_group("Inqueue")
    world.obstacle = Obstacle(Cause("FailedCreate", "over quota"), attempts=1, retry_at=START + 2)
    assert (world.settle().status.state.message, world.pods) == ("over quota", {})
    assert world.wait(2).pods


def test_every_minimum_is_made_before_any_spare_pod():
    world = World(task("a", 3, minAvailable=1), task("b", 1)).settle()
    assert list(world.pods) == ["a-0", "b-0", "a-1", "a-2"]


def test_a_large_job_is_made_in_a_few_plans():
    world = World(task("w", 20_000), admits=False).settle().judge_group("Inqueue")
    assert len(world.plan().create_pods) == 2000


def test_counters_may_wait_but_a_success_is_written_at_once():
    world = World(task("w", 3)).settle()
    counters = world.run("w-0").plan()
    assert (counters.status.running, counters.urgent) == (1, False)
    assert world.end("w-0").plan().urgent


def test_plugin_objects_last_as_long_as_the_job_wants_pods():
    world = World(task(), plugins={"svc": []}).start()
    assert world.status.controlled_resources == {"plugin-svc": "svc"}
    world.command("AbortJob").settle()
    assert (world.prerequisites, world.status.controlled_resources) == (Prerequisites.REMOVED, {})
    assert world.command("ResumeJob").settle().prerequisites is Prerequisites.READY


@pytest.mark.parametrize(
    ("tasks", "spec", "field"),
    [
        ([], {}, "spec.tasks: add"),
        ([task("a"), task("a")], {}, "spec.tasks[1].name"),
        ([task("a", 2**31 - 1)], {}, "use at most 100000"),
        ([task("a")], {"minAvailable": 2}, "spec.minAvailable"),
        ([task("a", minAvailable=2)], {"minAvailable": 1}, "spec.tasks[0].minAvailable"),
        ([task("a", dependsOn={"name": ["b"]})], {}, "spec.tasks[0].dependsOn.name"),
        ([task("a", dependsOn={"name": ["a"]})], {}, "cycle a -> a"),
        ([task("a", 1, {"spec": {"containers": "x"}})], {}, "spec.tasks[0].template"),
        ([task()], {"policies": [policy("PodFailed", "Restart")]}, "spec.policies[0].action"),
        ([task()], {"policies": [policy("Failed", "AbortJob")]}, "spec.policies[0].event"),
        ([task()], {"policies": [policy("*", "AbortJob", timeout="5")]}, "policies[0].timeout"),
        ([task()], {"plugins": {"shh": []}}, "spec.plugins.shh"),
    ],
)
def test_a_job_that_slipped_past_admission_names_its_fault_and_can_be_stopped(tasks, spec, field):
    world = World(*tasks, **spec).settle()
    assert (world.phase, world.status.state.reason, world.group) == ("Pending", "InvalidJob", None)
    assert field in world.status.state.message
    assert world.command("TerminateJob").settle().phase == "Terminated"
