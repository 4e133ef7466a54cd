"""Quotas, reservation, preemption, reclaim and restarts, with devices."""

import pytest

from maar.api import cards, kinds
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.devices.claims.manager import Claims
from tests.support.devices import (
    CLASS,
    DRIVER,
    GPUS,
    DeviceWorld,
    device,
    device_class,
    exactly,
    from_claim,
    from_template,
    limits,
    resource_slice,
    vgpu,
    vgpu_node,
)
from tests.support.world import policy

EVICTING = policy("enqueue, allocate, backfill, gangpreempt, gangreclaim")
MEMORY = f"memory.{GPUS}"
LARGE = f'device.capacity["{DRIVER}"].memory.isGreaterThan(quantity("40Gi"))'
MIXED = [device("small-0", memory="40Gi"), device("large"), device("small-1", memory="40Gi")]


def start(world, name, size=1, **options):
    group = {
        key: options.pop(key) for key in ("priority", "queue", "runs", "estimate") if key in options
    }
    world.gang(name, size, group=group, **options)
    assert len(world.running(name)) == size


FORMS = {
    "a count": lambda world: world.template("t", exactly(3)),
    "all": lambda world: world.template("t", exactly(None)),
    "alternatives": lambda world: world.template("t", [exactly(4), exactly(3)]),
    "alternatives of two classes": lambda world: world.template(
        "t", [exactly(of="tpu"), exactly(3)]
    ),
    "a named claim": lambda world: world.claim("c", exactly(3)),
    "an extended resource": lambda _: {"gpu": 3},
    "the class's own resource": lambda _: limits(
        {f"deviceclass.resource.kubernetes.io/{CLASS}": 3}
    ),
}


@pytest.mark.parametrize("key", [GPUS, MEMORY, "nvidia.com/gpu"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_no_way_of_asking_gets_around_a_cap(form, key):
    world = DeviceWorld()
    world.put(kinds.DEVICE_CLASS, device_class(extendedResourceName="nvidia.com/gpu"))
    world.put(kinds.DEVICE_CLASS, device_class("tpu", "false"))
    world.gpu_node("n", 4)
    world.queue("default", capability={key: "160Gi" if key == MEMORY else "2"})
    world.gang("g", **form(world))
    diagnosis = world.diagnosis("g")
    assert diagnosis.reason is Reason.QUOTA
    assert key in diagnosis.message
    world.queue("default")
    assert world.allocated()[GPUS] == len(world.devices("g")) >= 3


def test_an_alternative_is_taken_that_the_cap_allows():
    world = DeviceWorld()
    world.gpu_node("n", 4)
    world.queue("default", capability={GPUS: "3"})
    world.gang("g", **world.template("t", [exactly(4), exactly(2)]))
    assert [each["request"] for each in world.results("g")] == ["a/a1"] * 2


def test_a_shared_claim_needs_quota_once():
    world = DeviceWorld()
    world.gpu_node("n", 4)
    world.queue("default", capability={GPUS: "2"})
    start(world, "g", 3, **world.claim("c", exactly(2)))
    world.gang("more", 2, **world.claim("d"))
    assert world.diagnosis("more").reason is Reason.QUOTA


def test_another_queue_needs_quota_to_join_a_claim():
    world = DeviceWorld()
    world.gpu_node("n", 4)
    world.queue("poor", capability={GPUS: "0"})
    start(world, "g", **world.claim("c"))
    world.gang("joiner", group={"queue": "poor"}, **from_claim("c"))
    assert world.diagnosis("joiner").reason is Reason.QUOTA


@pytest.mark.parametrize("shares", ["proportion", "capacity"])
@pytest.mark.parametrize("form", ["template", "named", "shared"])
def test_a_queue_reclaims_its_share_of_devices(shares, form):
    world = DeviceWorld(policy=policy(EVICTING.actions, swap={"proportion": shares}))
    world.gpu_node("n", 4)
    for name in "ab":
        world.queue(name, deserved={GPUS: "2"})
    world.template("one")
    for number in range(4):
        start(world, f"a{number}", queue="a", **from_template("one"))
    asks = (world.template if form == "template" else world.claim)("two", exactly(2))
    start(world, "b", 2 if form == "shared" else 1, queue="b", **asks)
    assert len(world.evicted()) == 2
    world.gang("greedy", group={"queue": "b"}, **from_template("one"))
    assert len(world.evicted()) == 2


def test_only_the_holder_of_the_wanted_device_is_preempted():
    world = DeviceWorld(policy=EVICTING)
    world.gpu_node("n", MIXED)
    for name in ("first", "second", "third"):
        start(world, name, **world.template("any"))
        world.advance(1)
    start(world, "urgent", priority=9, **world.template("large", exactly(1, LARGE)))
    assert world.evicted() == ["second-0"]


def test_a_shared_claim_is_freed_only_by_all_of_its_pods():
    world = DeviceWorld(policy=EVICTING)
    world.gpu_node("n", 1)
    start(world, "low", **world.claim("c"))
    start(world, "high", priority=5, **from_claim("c"))
    world.gang("middle", group={"priority": 3}, **world.template("t"))
    assert world.evicted() == []
    start(world, "top", priority=9, **from_template("t"))
    assert world.evicted() == ["high-0", "low-0"]


def test_a_network_device_is_taken_from_a_pod_on_another_node():
    world = DeviceWorld(policy=EVICTING)
    for name in "ab":
        world.node(name, labels={"name": name})
    world.put(kinds.RESOURCE_SLICE, resource_slice(None, 1, pool="far", allNodes=True))
    start(world, "idle", nodeSelector={"name": "b"})
    start(world, "low", nodeSelector={"name": "a"}, **world.template("t"))
    start(world, "high", priority=9, nodeSelector={"name": "b"}, **from_template("t"))
    assert world.evicted() == ["low-0"]


@pytest.mark.parametrize("restarts", [False, True])
def test_no_second_victim_goes_while_the_controller_frees_the_first_claim(restarts):
    world = DeviceWorld(policy=EVICTING)
    world.deallocates = False
    world.gpu_node("n", 2)
    for name in "ab":
        start(world, name, **world.template("t"))
    world.gang("high", group={"priority": 9}, **from_template("t"))
    world.gang("thief", **from_template("t"))
    world.write_status()
    if restarts:
        world.restart()
    world.advance(70)
    assert world.diagnosis("high").reason is Reason.EVICTIONS
    world.deallocate()
    assert (len(world.evicted()), world.running("high"), world.running("thief")) == (1, ["n"], [])


def test_the_victims_for_a_fraction_are_on_one_card():
    world = DeviceWorld(vgpu_node("n"), policy=EVICTING)
    for number in range(8):
        on_card = {cards.USE_UUID: f"n-{number % 2}"}
        start(world, f"low{number}", annotations=on_card, **limits(vgpu(memory=4000)))
        world.advance(1)
    start(world, "high", priority=9, **limits(vgpu(memory=8000)))
    assert world.evicted() == ["low5-0", "low7-0"]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("kind", ["claims", "cards"])
def test_a_large_gang_is_not_starved_by_small_ones(kind, restarts):
    world = DeviceWorld()
    if kind == "claims":
        world.gpu_node("n", 4)
        small, large = world.template("one"), world.template("all", exactly(4))
    else:
        world.put(kinds.NODE, vgpu_node("n", 1))
        small, large = limits(vgpu(memory=4000)), limits(vgpu())
    for number in range(40):
        world.gang(f"small{number}", group={"runs": 100}, **small)
        if number == 4:
            world.gang("large", **large)
        world.advance(25)
        if restarts:
            world.write_status()
            world.restart()
    assert world.running("large") == ["n"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_reservation_keeps_the_very_devices_and_lends_the_others(restarts):
    world = DeviceWorld()
    world.gpu_node("n", [*MIXED, device("large-1")])
    start(world, "old", estimate=1000, **world.template("large", exactly(1, LARGE)))
    world.gang("both", **world.template("two", exactly(2, LARGE)))
    world.advance(100)
    assert "predicted start" in world.diagnosis("both").message
    world.write_status()
    if restarts:
        world.restart()
    world.gang("young", **from_template("large"))
    world.gang("small", **world.template("any"))
    assert world.counts() == {"old": 1, "small": 1}
    start(world, "short", estimate=60, **from_template("large"))


class CrashingWorld(DeviceWorld):
    """It writes so many pods' claims, and then the scheduler is killed."""

    writes = None

    def bind(self, decision):
        if self.writes is None:
            return super().bind(decision)
        for placement in decision.placements[: self.writes]:
            self.write_claims(placement)
        self.writes = None
        return self.restart()


def test_a_gang_starts_with_the_devices_that_it_had_before_a_crash():
    world = CrashingWorld()
    world.gpu_node("a", 2)
    world.gpu_node("b", 2)
    world.writes = 2
    world.gang("g", 4, **world.template("t"))
    assert len(world.devices("g")) == 4
    assert world.allocated()[GPUS] == 4
    assert world.cache.tracker(Claims).unattached.abandoned() == {}


def test_a_gang_that_cannot_start_after_a_crash_is_to_give_its_devices_up():
    world = CrashingWorld()
    world.gpu_node("a", 2)
    world.gpu_node("b", 2)
    world.writes = 2
    world.gang("g", 4, **world.template("t"))
    while world.writes:
        world.step(world.now)
    world.node("b", unschedulable=True)
    world.node("a", unschedulable=True)
    assert world.running("g") == []
    assert len(world.cache.tracker(Claims).unattached.abandoned()) == 2
