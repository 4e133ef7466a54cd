"""Random gangs preempt each other for devices. Each eviction is enough, and none is needless."""

import os
import random
from collections import Counter

import pytest

from maar.api import cards, kinds
from maar.scheduler import decisions
from tests.support import devices
from tests.support.audited_world import is_live
from tests.support.device_histories import CARD_MIB, TEMPLATES, AuditedDeviceWorld
from tests.support.world import policy

HISTORIES = int(os.environ.get("MAAR_HISTORIES", 6))
NODES, SIZE = "xy", 4
COPIES = {
    "one": len,
    "two": lambda free: len(free) // 2,
    "large": lambda free: sum(each % 2 for each in free),
    "pair": lambda free: sum(n // 2 for n in Counter(each // 2 for each in free).values()),
}
"""By template, how many pods fit on the free devices of these numbers."""


class PreemptingWorld(AuditedDeviceWorld):
    def __init__(self):
        super().__init__(policy=policy().with_preemption())
        self.asks = {}
        """By gang, a template's name or an amount of a card's memory."""

    def apply(self, decision):
        if isinstance(decision, decisions.Evicted) and decision.gang.key in self.asks:
            ask, needed = self.asks[decision.gang.key], len(decision.placements)
            going = {pod.key for pod in decision.victims}
            assert self.places(ask, going) >= needed, "evicted in vain"
            for gang in {pod.gang for pod in decision.victims}:
                assert self.places(ask, going - gang.pods.keys()) < needed, "evicted needlessly"
        super().apply(decision)

    def places(self, ask, going):
        staying = [pod for key, pod in self.pods.items() if is_live(pod) and key not in going]
        if ask not in COPIES:
            free = {f"{node}-{n}": CARD_MIB for node in NODES for n in range(SIZE // 2)}
            for pod in staying:
                ((share,),) = cards.parse_shares(pod["metadata"]["annotations"][cards.IDS])
                free[share.uuid] -= share.memory_mib
            return sum(each // ask for each in free.values())
        uids, free = (
            {pod["metadata"]["uid"] for pod in staying},
            {n: set(range(SIZE)) for n in NODES},
        )
        for status in (
            each.get("status", {}) for each in self.stored(kinds.RESOURCE_CLAIM).values()
        ):
            if any(each["uid"] in uids for each in status.get("reservedFor", ())):
                for each in status["allocation"]["devices"]["results"]:
                    free[each["pool"]].remove(int(each["device"][-1]))
        return sum(map(COPIES[ask], free.values()))


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_every_gang_that_evicts_starts_and_spares_whom_it_can(seed):
    rng, world, has_cards = random.Random(seed), PreemptingWorld(), seed % 3 == 0
    world.grace_seconds, world.deallocates = rng.choice([0, 5]), rng.random() < 0.5
    own = [
        devices.device(f"gpu-{n}", attributes={"large": bool(n % 2), "root": n // 2})
        for n in range(SIZE)
    ]
    for name in NODES:
        if has_cards:
            world.put(kinds.NODE, devices.vgpu_node(name, SIZE // 2, memory=CARD_MIB))
        else:
            world.gpu_node(name, own)
    for index in range(10):
        name, before = f"g{index}", len(world.decisions)
        if has_cards:
            ask = world.asks[f"default/{name}"] = rng.choice([4000, 6000, 9000, CARD_MIB])
            options = devices.limits(devices.vgpu(memory=ask))
        elif rng.random() < 0.15:
            options = world.claim(name)
        else:
            ask = world.asks[f"default/{name}"] = rng.choice(list(COPIES))
            options = world.template(ask, *TEMPLATES[ask][0], **TEMPLATES[ask][1])
        group = {"queue": "default", "priority": 1 + index // 2 + rng.randrange(3)}
        world.gang(name, rng.randint(1, 3), group=group, **options)
        for _ in range(3):
            world.advance(8)
            world.deallocate()
        world.settle()
        owed = set()
        for decision in world.decisions[before:]:
            if isinstance(decision, decisions.Evicted):
                assert decision.gang.key not in owed, "its first victims were not enough"
                owed.add(decision.gang.key)
            elif isinstance(decision, decisions.Placed):
                owed.discard(decision.gang.key)
        assert not owed
        # Or its reservation would keep devices that `places` counts as free.
        if not world.running(name):
            world.remove(name)
    assert world.evicted()
