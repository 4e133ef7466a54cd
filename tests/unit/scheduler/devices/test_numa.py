"""Pods go only where the kubelet can align their whole CPUs."""

from itertools import combinations
from random import Random

import pytest

from maar.api import kinds
from maar.scheduler.devices.numa.kubelet import Ask, Layout, admit
from tests.support import objects
from tests.support.numa import SINGLE, guaranteed, numatopology
from tests.support.world import World, policy

RESTRICTED, BEST_EFFORT = "restricted", "best-effort"
EVICTING = policy("enqueue, allocate, gangpreempt, backfill")
FRAGMENTED = "too few whole CPUs are free in the NUMA nodes"


def cluster(*reports, **options):
    """The nodes have `cpu` to spare, so that only their cells limit them."""
    world = World(**options)
    for each in reports or [numatopology("n")]:
        world.node(each["metadata"]["name"], cpu=64)
        world.put(kinds.NUMA_TOPOLOGY, each)
    return world


def start(world, name, *cpus, size=1, policy=SINGLE, **options):
    group = {key: options.pop(key) for key in ("priority", "estimate") if key in options}
    world.gang(name, size, minimum=1, group=group, **guaranteed(*cpus, policy=policy), **options)
    world.settle()


def report(world, **options):
    world.put(kinds.NUMA_TOPOLOGY, numatopology("n", **options))
    world.settle()


def uid(world, pod):
    return world.pods[f"default/{pod}"]["metadata"]["uid"]


def node_of(world, gang):
    world.settle()
    return world.members(gang)[0]["spec"].get("nodeName")


def room(world):
    """How many more pods of two CPUs start."""
    start(world, "probe", 2, size=9)
    return len(world.running("probe"))


@pytest.mark.parametrize(
    ("rule", "asks", "free", "held"),
    [
        pytest.param(SINGLE, [Ask(2)], (8, 2), (2, 0), id="the lowest cell, not the tightest"),
        pytest.param(SINGLE, [Ask(5)], (4, 4), None, id="no cell has enough"),
        pytest.param(SINGLE, [Ask(5), Ask(5)], (8, 8), (5, 5), id="each container by itself"),
        pytest.param(RESTRICTED, [Ask(5)], (4, 4), None, id="one cell could have held it"),
        pytest.param(RESTRICTED, [Ask(10)], (7, 8), (2, 8), id="a whole cell goes first"),
        pytest.param(BEST_EFFORT, [Ask(5)], (4, 3), (2, 3), id="then the fullest"),
        pytest.param(BEST_EFFORT, [Ask(8)], (4, 3), None, id="too few in all"),
        pytest.param(SINGLE, [Ask(6, True), Ask(4)], (6, 0), (6, 0), id="init CPUs are reused"),
        pytest.param(SINGLE, [Ask(2, True), Ask(6)], (4, 8), None, id="they tie it to a cell"),
        pytest.param(SINGLE, [Ask(2, True), Ask(2), Ask(6)], (4, 8), (2, 6), id="until reused"),
    ],
)
def test_what_the_kubelet_gives_a_pod(rule, asks, free, held):
    assert admit(Layout(rule, (8, 8)), tuple(asks), free) == held


def test_the_cells_are_those_of_the_narrowest_and_lowest_mask():
    random = Random(1)
    for _ in range(500):
        free, cpus = tuple(random.randint(0, 7) for _ in range(5)), random.randint(1, 24)
        masks = (each for count in range(1, 6) for each in combinations(range(5), count))
        fitting = [each for each in masks if sum(free[at] for at in each) >= cpus]
        best = min(fitting, key=lambda each: (len(each), each[::-1]), default=())
        held = admit(Layout(BEST_EFFORT, (8,) * 5), (Ask(cpus),), free) or ()
        assert tuple(at for at, n in enumerate(held) if n) == best


@pytest.mark.parametrize(
    ("topology", "options", "pods"),
    [
        pytest.param({}, guaranteed(5), 2, id="one to a cell"),
        pytest.param({}, guaranteed(5, policy=None), 2, id="also without a policy of its own"),
        pytest.param({}, guaranteed(5, policy="none"), 2, id="none asks for nothing"),
        pytest.param({}, guaranteed(5, policy=RESTRICTED), 0, id="another policy"),
        pytest.param({}, guaranteed("5500m"), 4, id="a fraction is not aligned"),
        pytest.param({}, guaranteed("5500m", policy=RESTRICTED), 0, id="but needs its policy"),
        pytest.param({}, {"cpu": 9}, 4, id="not Guaranteed"),
        pytest.param({"resReserved": {"cpu": "500m"}}, guaranteed(8), 1, id="reserved CPUs"),
        pytest.param({"taken": [0, 8]}, guaranteed(4), 2, id="taken by nobody known"),
        pytest.param({"policy": BEST_EFFORT}, guaranteed(5, policy=BEST_EFFORT), 3, id="spanning"),
        pytest.param(
            {"policies": {"TopologyManagerPolicy": SINGLE}}, guaranteed(1), 0, id="shared"
        ),
    ],
)
def test_so_many_pods_fit_on_two_cells_of_eight(topology, options, pods):
    world = cluster(numatopology("n", **topology))
    world.gang("g", 4, minimum=1, **options)
    assert world.counts().get("g", 0) == pods


def test_a_sidecar_keeps_its_cpus():
    world, [first] = cluster(), guaranteed(4)["containers"]
    start(world, "g", 4, initContainers=[first | {"restartPolicy": "Always"}])
    assert room(world) == 4


def test_a_gang_gets_all_its_cells_or_none():
    world = cluster()
    world.gang("g", 3, **guaranteed(5))
    assert world.counts() == {}
    assert FRAGMENTED in world.diagnosis("g").message


def test_without_numatopologies_only_a_pod_with_a_policy_waits():
    world = World(objects.node("n", cpu=16))
    start(world, "plain", 2, policy=None)
    start(world, "aligned", 2)
    start(world, "typo", 2, policy="single")
    assert world.cache.pods["default/plain-0"].shape.devices == ()
    assert "no Numatopology shows the CPU policy static" in world.diagnosis("aligned").message
    assert "is no policy; write one of none, best-effort" in world.diagnosis("typo").message
    report(world)
    assert world.counts() == {"plain": 1, "aligned": 1}
    assert room(world) == 6


def test_a_deleted_numatopology_no_longer_limits_its_node():
    world = cluster()
    start(world, "g", 5, size=3, policy=None)
    assert world.counts() == {"g": 2}
    world.delete(kinds.NUMA_TOPOLOGY, "n")
    assert world.counts() == {"g": 3}


EXPORTERS = {
    "by uid": lambda world, cpus: {"pods": {uid(world, "g-0"): cpus}},
    "by name": lambda _, cpus: {"pods": {"default/g-0": cpus}},
    "without podAllocations": lambda _, cpus: {"taken": cpus},
}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "cpus", [(), range(6), range(8, 14)], ids=["late", "foreseen", "elsewhere"]
)
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_pods_cpus_count_once(exporter, cpus, restarts):
    world = cluster()
    start(world, "g", 6)
    report(world, **EXPORTERS[exporter](world, cpus))
    if restarts:
        world.restart()
    assert room(world) == 5


def test_a_restart_keeps_the_cell_that_was_foreseen():
    world = cluster()
    start(world, "first", 8)
    start(world, "second", 2)
    world.end("first")
    world.restart()
    start(world, "small", 2)
    start(world, "whole", 8)
    assert world.counts() == {"second": 1, "small": 1}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_an_ended_pods_cpus_are_free_before_the_exporter_says_so(exporter):
    world = cluster()
    start(world, "g", 6)
    report(world, **EXPORTERS[exporter](world, range(6)))
    world.remove("g")
    assert room(world) == 8


def test_a_new_pod_is_not_taken_for_the_last_one_of_its_name():
    world = cluster()
    start(world, "g", 2)
    report(world, pods={"default/g-0": range(2)})
    world.remove("g")
    start(world, "g", 8)
    report(world, pods={"default/g-0": range(2), "stranger": range(8, 10)})
    assert room(world) == 3


@pytest.mark.parametrize("taken", [(), range(6)], ids=["pod first", "report first"])
def test_another_schedulers_pod_counts_once(taken):
    world = cluster()
    report(world, taken=taken)
    world.pod("theirs", schedulerName="other", nodeName="n", **guaranteed(6, policy=None))
    assert room(world) == 5


def test_cpus_that_the_exporter_frees_wake_a_gang():
    world = cluster(numatopology("n", taken=[0, 8]))
    start(world, "g", 8)
    assert "7 in one at most" in world.diagnosis("g").message
    report(world, taken=[0])
    assert world.counts() == {"g": 1}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_only_the_victim_that_frees_a_cell_is_preempted(exporter):
    world = cluster(policy=EVICTING)
    start(world, "g", 6)
    report(world, **EXPORTERS[exporter](world, range(6)))
    start(world, "high", 4, priority=9)
    start(world, "low", 3)
    start(world, "urgent", 7, priority=5)
    world.advance(1)
    assert world.evicted() == ["g-0"]
    assert world.counts() == {"high": 1, "low": 1, "urgent": 1}


@pytest.mark.parametrize("restarts", [False, True])
def test_no_pod_starts_that_the_kubelet_would_put_into_a_reserved_cell(restarts):
    world = cluster()
    start(world, "old", 6, estimate=1000)
    start(world, "long", 4, estimate=9000)
    start(world, "whole", 8)
    world.advance(100)
    assert "predicted start" in world.diagnosis("whole").message
    world.write_status()
    if restarts:
        world.restart()
    start(world, "in-the-way", 2)
    start(world, "beside", 3)
    assert world.counts() == {"old": 1, "long": 1, "beside": 1}
    world.end("old")
    assert "whole" in world.counts()


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"numares": {"cpu": {"allocatable": "0-x"}}}, "numares.cpu.allocatable"),
        ({"numares": {"cpu": {"allocatable": "0-99999999999"}}}, "numares.cpu.allocatable"),
        ({"numares": {"cpu": {"allocatable": "99"}}}, "numares.cpu.allocatable"),
        ({"numares": {}}, "numares.cpu"),
        ({"cpuDetail": {}}, "cpuDetail"),
        ({"cpuDetail": {"first": {}}}, "cpuDetail"),
        ({"cpuDetail": 3}, "cpuDetail"),
        ({"resReserved": {"cpu": "some"}}, "resReserved.cpu"),
        ({"pods": {"theirs/secret": [99]}}, "podAllocations"),
    ],
    ids=str,
)
def test_a_malformed_numatopology_affects_only_its_node(spec, field):
    world = cluster(numatopology("bad", **spec), numatopology("good"))
    start(world, "g", 8, size=2)
    start(world, "late", 8)
    world.gang("plain", cpu=60)
    assert (node_of(world, "g"), node_of(world, "plain")) == ("good", "bad")
    message = world.diagnosis("late").message
    assert f"the Numatopology is malformed: spec.{field}" in message
    assert "bad" in message
    assert "secret" not in message


@pytest.mark.parametrize(("plugins", "node"), [((), "a"), (("numa-aware",), "b")])
def test_the_plugin_prefers_fewer_cells(plugins, node):
    reports = numatopology("a", BEST_EFFORT, size=4, cells=4), numatopology("b", BEST_EFFORT)
    world = cluster(*reports, policy=policy(add=plugins))
    start(world, "g", 6, policy=BEST_EFFORT)
    assert node_of(world, "g") == node


@pytest.mark.parametrize("lists_pods", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_a_pod_starts_just_when_a_cell_has_room_however_late_the_exporter_is(seed, lists_pods):
    random, world, held = Random(seed), cluster(), {}
    for number in range(40):
        name, cpus = f"g{number}", random.randint(1, 6)
        free = set(range(16)).difference(*held.values())
        cells = [sorted(free.intersection(cell)) for cell in (range(8), range(8, 16))]
        cell = next((each for each in cells if len(each) >= cpus), None)
        start(world, name, cpus)
        assert bool(world.running(name)) == bool(cell)
        if cell:
            held[name] = cell[:cpus]
        else:
            world.remove(name)
        if random.random() < 0.4:
            pods = {uid(world, f"{each}-0"): held[each] for each in held}
            taken = set().union(*held.values())
            report(world, taken=taken, pods=pods if lists_pods else None)
            if random.random() < 0.5:
                world.restart()
                world.settle()
        if held and random.random() < 0.5:
            world.remove(name := random.choice(sorted(held)))
            del held[name]
