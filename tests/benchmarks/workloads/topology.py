"""What a topology costs the core: one gang of many subgroups, on a cluster that is partly busy."""

import gc
import random
import statistics
import time
from dataclasses import dataclass
from math import ceil

from maar.scheduler.decisions import Placed
from tests.support.networks import PART, SOFT, hard, subgroups
from tests.support.world import World, policy

TIERS = ("block", "spine", "rack")
NODES_PER_DOMAIN = (500, 100, 20)
SUBGROUP = 10
BUSY_PART = 0.3
ROUNDS = 7


def world_of(nodes, *, tiers):
    """A node has 8 GPUs. Some have lost a few of them to other pods."""
    world, rng = World(policy=policy(tiers=tiers)), random.Random(0)
    for index in range(nodes):
        labels = {tier: str(index // n) for tier, n in zip(TIERS, NODES_PER_DOMAIN, strict=True)}
        world.node(name := f"n{index:05}", cpu=64, gpu=8, labels=labels)
        if rng.random() < BUSY_PART:
            world.pod(f"on-{name}", gpu=rng.randint(1, 8), nodeName=name, schedulerName="other")
    return world


def seconds_to_place(world, pods, *, with_topology):
    """From when the cache has the gang until the decision. The World's binds do not count."""
    policies = [subgroups(SUBGROUP, pods // SUBGROUP, hard("rack"))]
    spec = {"networkTopology": SOFT, "subGroupPolicy": policies} if with_topology else {}
    world.mixed("g", {}, minimum=pods, **spec)
    for rank in range(pods):
        world.pod(f"g-{rank}", group="g", cpu=4, gpu=4, labels={PART: str(rank // SUBGROUP)})
    gc.collect()
    began = time.process_time()
    made = world.scheduler.step(world.now)
    seconds = time.process_time() - began
    (placed,) = (each for each in made if isinstance(each, Placed))
    assert len(placed.placements) == pods
    for decision in made:
        world.apply(decision)
    world.remove("g")
    world.settle()
    return seconds


@dataclass(frozen=True)
class Comparison:
    nodes: int
    pods: int

    @property
    def title(self):
        return f"the core's CPU time for {self.pods:,} pods in subgroups of {SUBGROUP}"

    def run(self, tools, directory, *, only=None, runs=1):
        cases = {
            f"{self.nodes:,} nodes, no topology": world_of(self.nodes, tiers=()),
            f"{self.nodes:,} nodes, three tiers": world_of(self.nodes, tiers=TIERS),
            f"{self.nodes * 10:,} nodes, three tiers": world_of(self.nodes * 10, tiers=TIERS),
        }
        times = {name: [] for name in cases}
        # They take turns, so that a change in the machine's speed touches them all.
        for _ in range(1 + ROUNDS * runs):
            for name, world in cases.items():
                world.settle()
                is_tiered = world.cache.network.is_defined
                times[name].append(seconds_to_place(world, self.pods, with_topology=is_tiered))
        print(f"  {'':28}  first ms  later ms")
        medians = [statistics.median(later) for _, *later in times.values()]
        for (name, (first, *_)), median in zip(times.items(), medians, strict=True):
            print(f"  {name:28}  {first * 1000:8.1f}  {median * 1000:8.1f}")
        plain, tiered, larger = medians
        print(f"\n  The topology takes {tiered / plain:.2f} times as long; the target is 2.")
        print(f"  Ten times the nodes take {larger / tiered:.2f} times as long; the target is 12.")


def race(scale):
    size = 100 * ceil(10 * scale)
    return Comparison(nodes=size, pods=size)
