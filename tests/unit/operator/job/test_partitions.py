"""A task's partitions, in its pods, its PodGroup and its restarts."""

import pytest

from maar.api import keys
from maar.api.times import format_time
from maar.pods.evictions import Eviction, EvictionReason
from tests.support.job_world import World, policy
from tests.support.networks import hard
from tests.support.objects import task, template

RESTART = policy("PodFailed", "RestartPartition")


def workers(least=0, **fields):
    own = {"totalPartitions": 3, "partitionSize": 2, "minPartitions": least}
    own["networkTopology"] = hard(1)
    return task("w", 6, template(cpu=1), partitionPolicy=own, **fields)


def subgroups(world):
    return [
        (each.sub_group_size, each.min_sub_groups) for each in world.group.spec.sub_group_policy
    ]


def test_pods_and_the_group_describe_the_partitions():
    world = World(workers(2), task("other")).start()
    labels = [pod["metadata"]["labels"] for _, pod in sorted(world.pods.items())]
    assert [each.get(keys.PARTITION_ID) for each in labels] == [None, *"001122"]
    spec = world.group.spec
    assert (spec.min_member, spec.min_resources["cpu"], subgroups(world)) == (5, "4", [(2, 2)])
    [own] = spec.sub_group_policy
    assert own.label_selector == {"matchLabels": {keys.TASK_NAME: "w"}}
    assert (own.match_label_keys, own.network_topology.highest_tier_allowed) == (
        [keys.PARTITION_ID],
        1,
    )


@pytest.mark.parametrize(
    ("least", "minimum", "cpus"),
    [
        pytest.param(0, 3, "4", id="a partition starts whole"),
        pytest.param(2, 1, "4", id="minPartitions holds under a lower minimum"),
    ],
)
def test_min_resources_covers_whole_partitions(least, minimum, cpus):
    world = World(workers(least), minAvailable=minimum).settle()
    assert world.group.spec.min_resources["cpu"] == cpus


def test_a_withheld_tasks_partitions_are_not_required_yet():
    world = World(task("first"), workers(3, dependsOn={"name": ["first"]})).settle()
    assert (subgroups(world), world.group.spec.min_resources["cpu"]) == ([(2, 0)], "6")
    assert subgroups(world.start()) == [(2, 3)]


def test_a_replacement_does_not_wait_for_a_peer_that_has_failed():
    world = World(workers(3)).start().fail("w-2").settle().delete("w-3").settle()
    assert subgroups(world) == [(1, 0), (2, 2)]
    assert world.group.spec.sub_group_policy[0].label_selector["matchExpressions"] == [
        {"key": keys.PARTITION_ID, "operator": "In", "values": ["1"]}
    ]


def test_restart_partition_keeps_the_version_the_group_and_the_other_pods():
    world = World(workers(policies=[RESTART])).start()
    group = world.group.metadata.uid
    world.end("w-2").fail("w-3").start()
    assert world.replaced() == {"w-2", "w-3"}
    assert (world.status.retry_count, world.status.version) == (1, 0)
    assert (world.group.metadata.uid, "Restarting" in world.phases) == (group, True)


def test_a_delayed_restart_cancels_only_its_own_partitions_timers():
    world = World(workers(policies=[RESTART | {"timeout": "60s"}]), maxRetry=9).start()
    world.fail("w-0").settle().wait(30).fail("w-1", "w-4").settle()
    assert world.wait(30).start().replaced() == {"w-0", "w-1"}
    assert world.wait(30).start().replaced() == {"w-0", "w-1", "w-4", "w-5"}
    assert (world.creations["w-1"], world.status.retry_count) == (2, 2)


def test_a_released_partition_runs_no_policy():
    world = World(workers(), policies=[policy("*", "RestartJob")]).start()
    world.release("w-2", "w-3").start()
    assert (world.replaced(), world.status.retry_count) == ({"w-2", "w-3"}, 0)


@pytest.mark.parametrize("policies", [[], [policy("PodEvicted", "RestartPartition")]])
def test_a_preempted_spare_partition_is_made_again_for_free(policies):
    world = World(workers(1, policies=policies)).start()
    mark = Eviction(world.now, EvictionReason.PREEMPTED, format_time(world.now)).encode()
    for name in ("w-4", "w-5"):
        annotations = world.pods[name]["metadata"]["annotations"]
        assert keys.RESTARTS_GANG not in annotations
        annotations[keys.EVICTED] = mark
    world.run("w-4", "w-5").delete("w-4", "w-5").start()
    assert (world.replaced(), world.status.retry_count) == ({"w-4", "w-5"}, 0)
    assert (world.phase, world.status.version) == ("Running", 0)
