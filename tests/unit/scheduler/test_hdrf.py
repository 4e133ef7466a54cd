"""Hierarchical DRF: the shares that the annotations give, and order and reclaim by them."""

import os
import random

import pytest

from maar.api import keys, kinds
from tests.support import eviction_histories, objects, simulating
from tests.support.evicting import ACTIONS, WHOLE
from tests.support.explaining import ExplainedWorld
from tests.support.objects import node
from tests.support.world import World, policy

SEEDS = int(os.environ.get("MAAR_HISTORIES", "8"))
TREE = {"without": ["proportion"], "drf": {"enableHierarchy": True, "enablePreemptable": False}}
ORDERING, RECLAIMING = policy(**TREE), policy(ACTIONS, gang=WHOLE, **TREE)
CPU, MEMORY = {"cpu": 1}, {"cpu": None, "memory": "1G"}


def queue(name, path, weights, **spec):
    body = objects.queue(name, **spec)
    body["metadata"]["annotations"] = {keys.HIERARCHY: path, keys.HIERARCHY_WEIGHTS: weights}
    return body


def world_of(places, settings=ORDERING, make=World, **sizes):
    """`places` has a path and its weights for each queue, or else its spec."""
    world = make(node("n", pods=500, **sizes), policy=settings)
    for name, place in places.items():
        is_spec = isinstance(place, dict)
        body = objects.queue(name, **place) if is_spec else queue(name, *place.split())
        world.put(kinds.QUEUE, body)
    return world


def demand(world, name, size, options=CPU):
    world.gang(name, size, minimum=1, group={"queue": name}, **options)


CASES = {
    "weights multiply down the tree": (
        {"cpu": 50},
        {
            "eng-prod": ("root/eng/prod 1/2/8", 50, CPU, 8),
            "eng-dev": ("root/eng/dev 1/2/2", 50, CPU, 2),
            "sci-prod": ("root/sci/prod 1/8/8", 50, CPU, 32),
            "sci-dev": ("root/sci/dev 1/8/2", 50, CPU, 8),
        },
    ),
    "what a queue leaves goes to its sibling": (
        {"cpu": 12},
        {
            "a": ("root/eng/a 1/1/1", 1, CPU, 1),
            "b": ("root/eng/b 1/1/1", 12, CPU, 5),
            "c": ("root/sci 1/1", 12, CPU, 6),
        },
    ),
    "dominant shares are made equal": (
        {"cpu": 9, "memory": "18G"},
        {
            "a": ("root/a 1/1", 9, {"cpu": 1, "memory": "4G"}, 3),
            "b": ("root/b 1/1", 9, {"cpu": 3, "memory": "1G"}, 2),
        },
    ),
    "siblings that want different resources do not starve each other": (
        {"cpu": 10, "memory": "10G"},
        {
            "sci": ("root/sci 100/50", 10, {"cpu": 1, "memory": "1G"}, 5),
            "dev": ("root/eng/dev 100/50/50", 10, CPU, 5),
            "prod": ("root/eng/prod 100/50/50", 10, MEMORY, 5),
        },
    ),
    "a resource that runs out stops only those that want it": (
        {"cpu": 30, "memory": "30G"},
        {
            "a": ("root/a 100/25", 30, CPU, 10),
            "b": ("root/b 100/25", 30, CPU, 10),
            "c1": ("root/c/1 100/25/50", 30, CPU, 10),
            "c2": ("root/c/2 100/25/50", 30, MEMORY, 15),
            "d": ("root/d 100/25", 30, MEMORY, 15),
        },
    ),
    "a queue without annotations lies below its parent": (
        {"cpu": 12},
        {"a": ("root/a 1/0.5", 12, CPU, 4), "b": ({"weight": 1}, 12, CPU, 8)},
    ),
    "annotations that cannot be read count as none": (
        {"cpu": 12},
        {"a": ("root/a 1/nan", 12, CPU, 6), "b": ("root/b 1", 12, CPU, 6)},
    ),
    "the oldest queue gives a shared step its weight": (
        {"cpu": 12},
        {
            "a": ("root/eng/a 1/2/1", 12, CPU, 4),
            "b": ("root/eng/b 1/100/1", 12, CPU, 4),
            "c": ("root/sci 1/1", 12, CPU, 4),
        },
    ),
    "a cap leaves the rest to others": (
        {"cpu": 12},
        {
            "a": ({"weight": 9, "capability": {"cpu": "2"}}, 12, CPU, 2),
            "b": ("root/b 1/1", 12, CPU, 2),
            "c": ("root/c 1/4", 12, CPU, 8),
        },
    ),
    "a guarantee comes first": (
        {"cpu": 12},
        {
            "a": ({"guarantee": {"resource": {"cpu": "8"}}}, 12, CPU, 8),
            "b": ("root/b 1/1", 12, CPU, 1),
            "c": ("root/c 1/3", 12, CPU, 3),
        },
    ),
}


@pytest.mark.parametrize(("sizes", "queues"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("is_staggered", [False, True], ids=["by order", "by reclaim"])
def test_each_queue_gets_its_share(sizes, queues, is_staggered):
    places = {name: each[0] for name, each in queues.items()}
    world = world_of(places, RECLAIMING if is_staggered else ORDERING, **sizes)
    for name, (_, size, options, _) in queues.items():
        demand(world, name, size, options)
        if is_staggered:
            world.advance(10)
    assert world.counts() == {name: each[-1] for name, each in queues.items()}


def test_a_whole_gang_is_reclaimed_and_a_plentiful_resource_is_no_obstacle():
    world = world_of({"a": "root/a 1/1", "b": "root/b 1/1"}, RECLAIMING, cpu=64, gpu=4)
    world.gang("old", 4, group={"queue": "a"}, gpu=1)
    world.settle()
    world.gang("new", 2, group={"queue": "b"}, gpu=1, cpu=10)
    world.gang("later", 4, group={"queue": "b"}, gpu=1)
    assert world.counts() == {"new": 2}
    assert len(world.evicted()) == 4


def test_nodes_that_a_queue_cannot_use_are_no_part_of_its_share():
    world = world_of({"a": "root/a 1/9", "b": "root/b 1/1"}, RECLAIMING, cpu=8)
    world.node("small", cpu=2, labels={"size": "small"})
    demand(world, "b", 10)
    world.settle()
    demand(world, "a", 10, {"nodeSelector": {"size": "small"}})
    world.advance(10)
    assert world.counts() == {"a": 2, "b": 8}


def test_new_weights_and_new_settings_apply_at_once():
    flat = policy(ACTIONS, gang=WHOLE)
    world = world_of({"a": "root/a 1/3", "b": "root/b 1/1"}, flat, cpu=8)
    for name in "ab":
        demand(world, name, 16)
    assert world.counts() == {"a": 4, "b": 4}
    world.configure(RECLAIMING)
    assert world.counts() == {"a": 6, "b": 2}
    world.put(kinds.QUEUE, queue("b", "root/b", "1/21"))
    world.advance(10)
    assert world.counts()["a"] == 1


def test_explain_replays_it():
    world = world_of({"a": "root/a 1/1"}, make=ExplainedWorld, cpu=4)
    world.submit("first", 4, spec={"queue": "a"})
    world.settle()
    world.submit("second", 4, spec={"queue": "a"})
    answer = world.explain("job/second")
    assert answer.waits
    assert not (answer.left_out or answer.replayed_reason)


def test_simulate_divides_by_it():
    config = {"metadata": {"name": "default"}, "spec": ORDERING.model_dump(exclude_none=True)}
    jobs = [simulating.job(f"{q}{i}", cpu=1, spec={"queue": q}) for q in "ab" for i in range(4)]
    report = simulating.simulate(
        simulating.typed(kinds.SCHEDULER_CONFIG, config),
        simulating.typed(kinds.QUEUE, queue("a", "root/a", "1/1")),
        simulating.typed(kinds.QUEUE, queue("b", "root/b", "1/3")),
        simulating.node(),
        *jobs,
    )
    first = [name[0] for name, job in report["jobs"].items() if job["started"] == 0]
    assert sorted(first) == ["a", "b", "b", "b"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_in_any_history_evictions_are_sound_and_come_to_an_end(seed):
    chance = random.Random(seed)
    world = eviction_histories.random_world(chance, ORDERING.with_preemption())
    for name in chance.sample("abc", 2):
        path = f"root/{chance.choice(['eng', 'sci'])}/{name}"
        weights = f"1/{chance.randint(1, 3)}/{chance.randint(1, 3)}"
        world.put(kinds.QUEUE, queue(name, path, weights, **world.queues[name]))
    for index in range(12):
        eviction_histories.submit(world, chance, f"g{index}")
        world.advance(chance.randint(0, 20))
        if chance.random() < 0.15:
            world.write_status()
            world.restart()
    world.advance(600)
    evicted = world.evicted()
    world.write_status()
    world.restart()
    world.advance(600)
    assert world.evicted() == evicted


@pytest.mark.parametrize("seed", range(SEEDS))
def test_with_one_resource_the_shares_are_those_of_proportion_on_the_same_tree(seed):
    chance = random.Random(seed)
    places = {"q0": {}}
    for index in range(1, 12):
        parent = chance.choice(["root", *places])
        places[f"q{index}"] = {"parent": parent, "weight": chance.randint(1, 9)}
    asks = {name: chance.randint(0, 40) for name in places}

    def shares(settings):
        world = world_of(places, settings, cpu=100)
        for name, cpu in asks.items():
            world.job(name, group={"queue": name, "minResources": {"cpu": str(cpu)}})
        world.scheduler._sync.run(None)
        deserved = world.scheduler.framework.order_shares.deserved_by_own_gangs
        return [deserved(world.cache.queues.named(name))["cpu"] for name in places]

    # Each level of `proportion` rounds down to a thousandth.
    assert shares(ORDERING) == pytest.approx(shares(policy()), abs=12)
