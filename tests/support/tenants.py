"""Seeded scenes of two tenants. Every name of the other one has the word `secret` in it."""

import random

from maar.api import keys, kinds
from tests.support import objects
from tests.support.explaining import ExplainedWorld
from tests.support.objects import GPU
from tests.support.time_world import reserve
from tests.support.world import policy

OWN, OTHER, SECRET = "default", "secret-namespace", "secret"
_POLICIES = (
    {},
    {"actions": "enqueue, allocate, backfill, gangreclaim, gangpreempt"},
    {"swap": {"proportion": "capacity"}},
    {"tiers": ["rack"]},
)


def add_queue(world, name, namespaces=None, *, annotations=None, **spec):
    body = objects.queue(name, **spec)
    listed = {keys.ALLOWED_NAMESPACES: ",".join(namespaces)} if namespaces else {}
    body["metadata"]["annotations"] = listed | (annotations or {})
    return world.put(kinds.QUEUE, body)


def scene(seed):
    """Gangs of both share one queue, and each has a queue to itself."""
    chance = random.Random(seed)
    choose, between = chance.choice, chance.randint
    world = ExplainedWorld(policy=policy(**_POLICIES[seed % len(_POLICIES)]))
    for index in range(between(2, 4)):
        labels = {"rack": f"r{index % 2}", "kubernetes.io/hostname": f"n{index}"}
        world.node(f"n{index}", cpu=8, gpu=4, labels=labels, unschedulable=chance.random() < 0.1)
    add_queue(world, "shared", [OWN, OTHER])
    add_queue(world, "mine", [OWN], capability={GPU: choose([2, 4, 16])}, deserved={GPU: 2})
    add_queue(world, "secret-queue", [OTHER], guarantee={"resource": {GPU: choose([0, 0, 6])}})
    if chance.random() < 0.3:
        reserve(world, choose([0, 300]), 9000, {"rack": "r1"}, queues=["secret-queue"])
    world.pod(f"{OTHER}/secret-daemon", cpu=1, schedulerName="another", nodeName="n0")
    for index in range(between(6, 10)):
        is_own = index > 1 and chance.random() < 0.5
        name = f"own{index}" if is_own else f"{OTHER}/secret-job{index}"
        queue = choose(["shared", "mine" if is_own else "secret-queue"])
        group = {"queue": queue, "priority": between(1, 3), "estimate": choose([None, 600])}
        if seed % len(_POLICIES) == 3 and chance.random() < 0.5:
            group["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
        pod = {"gpu": choose([1, 2, 3, 4]), "cpu": choose([1, 1, 6])}
        choose([world.gang, world.gang, world.job])(name, between(1, 3), group=group, **pod)
        world.advance(choose([1, 90]))
    if chance.random() < 0.3:
        add_queue(world, "shared", [OTHER])
    world.write_status()
    return world
