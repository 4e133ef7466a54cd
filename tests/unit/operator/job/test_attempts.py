"""A Job records the pod that failed first in each attempt, and tells its PodGroup the nodes."""

import pytest

from maar.api import keys
from maar.jobs.attempts import MOST_FAILURES, decode_failures, nodes_in
from maar.operator.job.planning.record import Record
from tests.support.bad_nodes import REJECTED, failed
from tests.support.job_world import World, policy
from tests.support.objects import task


def started(action=None, size=3, **spec):
    policies = [policy("PodFailed", action)] if action else []
    return World(task("w", size), policies=policies, **spec).start().wait(100)


def end(world, index, node, status):
    world.pods[f"w-{index}"]["spec"]["nodeName"] = node
    return world.report(f"w-{index}", **status)


def failures(world):
    return Record.parse(world.settle().status.controlled_resources).failures


def told(world):
    return world.settle().group.metadata.annotations.get(keys.FAILED_NODES)


@pytest.mark.parametrize("action", ["RestartJob", "RestartTask", "RestartPod"])
def test_each_attempt_adds_its_node_before_the_next_has_pods(action):
    world = started(action)
    end(world, 1, "a", failed(world.now, 7))
    assert told(world) == "a"
    world.start().wait(5).restart_controller()
    end(world, 1, "b", failed(world.now, 137, "OOMKilled"))
    assert told(world) == "a,b"
    assert [(f.retry, f.pod, f.node, f.exit_code, f.cause) for f in failures(world)] == [
        (0, "j-w-1", "a", 7, "Failed"),
        (1, "j-w-1", "b", 137, "OOMKilled"),
    ]


@pytest.mark.parametrize("action", [None, "RestartJob", "RestartPod"])
@pytest.mark.parametrize(
    ("reports", "first"),
    [
        pytest.param([(0, 2), (2, 1)], "n2", id="by the time of the end"),
        pytest.param([(2, 1), (0, 1)], "n2", id="within a second, as reported"),
    ],
)
def test_of_pods_that_fail_together_only_the_first_counts(action, reports, first):
    world = started(action)
    for index, seconds in reports:
        end(world, index, f"n{index}", failed(world.now + seconds))
    assert [each.node for each in failures(world)] == [first]


@pytest.mark.parametrize(("seconds", "nodes"), [(20, "a"), (-5, "b"), (3600, "a,b")])
def test_a_peer_that_is_reported_later(seconds, nodes):
    world = started("RestartPod")
    end(world, 0, "a", failed(world.now)).start()
    end(world, 1, "b", failed(world.now + seconds))
    assert told(world) == nodes


def test_the_peer_of_a_deleted_pod_blames_no_node():
    world = started("RestartJob")
    world.pods["w-0"]["spec"]["nodeName"] = "a"
    world.delete("w-0").start().wait(20)
    end(world, 1, "b", failed(world.now))
    assert (told(world), world.status.retry_count) == (None, 1)


def test_every_node_that_rejects_is_listed_up_to_the_bound():
    world = started(size=40)
    for index in range(40):
        end(world, index, f"n{index}", REJECTED)
    assert len(nodes_in(told(world))) == len(failures(world)) == MOST_FAILURES


@pytest.mark.parametrize("text", ["", "{", "[1]", '[{"at": "x"}]'])
def test_a_damaged_record_is_empty(text):
    assert decode_failures(text) == []
