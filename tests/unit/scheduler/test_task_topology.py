"""Tasks that prefer to share a node, or not to."""

from collections import Counter

import pytest

from maar.api import keys, kinds
from maar.scheduler.cache.nodes import Assignment
from maar.scheduler.decisions import Warned
from maar.scheduler.framework.statement import Statement
from maar.scheduler.plugins.task_topology import TaskTopology
from tests.support.objects import node
from tests.support.world import World, policy

NEAR, APART = keys.TASK_AFFINITY, keys.TASK_ANTI_AFFINITY


def started(annotations, *, cpus=(4, 4, 4, 4), settings=None, minimum=None, **tasks):
    # Without the annotations, pods that should part would be packed, and the others spread.
    settings = settings or policy(without=[] if NEAR in annotations else ["nodeorder"])
    world = World(*(node(f"n{n}", cpu=cpu) for n, cpu in enumerate(cpus)), policy=settings)
    sizes = {task: (size, {}) for task, size in tasks.items()}
    world.mixed("g", sizes, minimum=minimum, annotations=annotations)
    return world


def layout(world):
    """The tasks' initials on each node that has any."""
    world.settle()
    by_node = Counter()
    for pod in sorted(world.cache.gangs["default/g"].placed.values(), key=lambda pod: pod.task):
        by_node[pod.node.name] = (by_node[pod.node.name] or "") + pod.task[0]
    return sorted(by_node.values())


@pytest.mark.parametrize(
    ("annotations", "tasks", "expected"),
    [
        ({NEAR: "ps,worker", APART: "ps"}, {"ps": 2, "worker": 4}, ["pww", "pww"]),
        ({NEAR: "worker,ps", APART: "ps"}, {"worker": 4, "ps": 2}, ["pww", "pww"]),
        ({APART: "worker"}, {"worker": 3}, ["w", "w", "w"]),
        ({APART: "ps,worker"}, {"ps": 1, "worker": 2}, ["p", "ww"]),
        ({NEAR: "ps,worker;worker,later"}, {"ps": 1, "worker": 2}, ["pww"]),
    ],
)
def test_buckets_go_to_one_node_each(annotations, tasks, expected):
    assert layout(started(annotations, **tasks)) == expected


def test_a_bucket_begins_where_all_of_it_fits():
    assert layout(started({NEAR: "worker"}, cpus=(2, 2, 4), worker=4)) == ["wwww"]


def test_it_only_scores():
    assert layout(started({APART: "worker"}, cpus=(4,), worker=2)) == ["ww"]


def test_a_weight_of_zero_turns_it_off():
    options = {"task-topology": {"arguments": {"task-topology.weight": 0}}}
    settings = policy(add=["task-topology"], **options)
    assert layout(started({NEAR: "worker"}, settings=settings, worker=2)) == ["w", "w"]


def test_a_later_pod_joins_its_friends():
    world = started({NEAR: "ps,worker"}, cpus=(1, 4, 4), worker=0)
    world.pod("ps", group="g", task="ps", cpu=1, nodeName="n2")
    world.settle()
    world.pod("worker", group="g", task="worker", cpu=1)
    assert layout(world) == ["pw"]


def test_the_order_says_who_is_placed_first():
    world = started({keys.TASK_ORDER: "z,a"}, cpus=(2,), minimum=1, a=2, z=2)
    assert layout(world) == ["zz"]


def warnings(world):
    world.settle()
    return [each.message for each in world.decisions if isinstance(each, Warned)]


@pytest.mark.parametrize(
    ("entry", "words"), [("a,a", "names 'a' twice"), ("a,,b", "'' is no task"), ("a b", "no task")]
)
def test_a_bad_entry_is_reported_and_the_others_hold(entry, words):
    world = started({APART: f"{entry};worker"}, worker=2)
    assert layout(world) == ["w", "w"]
    (warning,) = warnings(world)
    assert APART in warning
    assert words in warning


def test_a_name_that_its_job_lacks_is_reported():
    world = started({APART: "wroker,ps;worker"}, worker=2)
    body = world.groups["default/g"]
    owner = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": "g", "uid": "u"}
    body["metadata"]["ownerReferences"] = [owner]
    body["spec"]["minTaskMember"] = {"worker": 2, "ps": 0}
    world.put(kinds.POD_GROUP, body)
    assert layout(world) == ["w", "w"]
    (warning,) = warnings(world)
    assert "the Job has no task 'wroker'" in warning


def test_a_placement_that_is_undone_does_not_count():
    world = started({APART: "worker"}, worker=2)
    cache, (plugin,) = world.cache, world.scheduler.framework._all(TaskTopology)
    first, second = cache.gangs["default/g"].waiting.values()
    before = plugin.score(second, cache.nodes.present).tolist()
    with Statement(cache) as statement:
        statement.place(Assignment.of(first, cache.nodes.by_name["n0"]))
        assert plugin.score(second, cache.nodes.present).tolist() != before
    assert plugin.score(second, cache.nodes.present).tolist() == before
