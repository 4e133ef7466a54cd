"""How many writes the status updater asks for, and when, in virtual time."""

import asyncio
import math
import selectors
from collections import Counter
from types import SimpleNamespace

import pytest

from maar.api import keys, kinds
from maar.api.times import format_time
from maar.kube import ratelimit
from maar.scheduler.runtime import status_updater
from maar.snapshot.bodies import merged
from tests.support.objects import node, pod, pod_group
from tests.support.world import World


class Bench(selectors.DefaultSelector):
    """A StatusUpdater whose writes are noted. As a loop's selector, it skips each wait."""

    def __init__(self):
        super().__init__()
        self.world = World(node("a"), node("b"))
        self.now = self.latency = 0.0
        self.writes = []
        self.is_quiet = asyncio.Event()
        self.is_quiet.set()

    def select(self, timeout=None):
        self.now += timeout + 1e-6
        return []

    def loop(self):
        loop = asyncio.SelectorEventLoop(self)
        loop.time = lambda: self.now
        return loop

    def add_unschedulable_gangs(self, size=1):
        for index in range(400):
            self.world.gang(f"g{index}", size, nodeSelector={"pool": "none"})

    def start(self):
        self.world.settle()
        context = SimpleNamespace(
            scheduler=self.world.scheduler,
            client=self,
            while_leading=lambda: asyncio.sleep(0),
            learn=lambda *_: None,
            routine_events=SimpleNamespace(record=lambda *_, **__: None),
        )
        reasons = SimpleNamespace(
            refresh=list, of_gang=lambda _, wait: wait, of_pod=lambda _, gang: gang.diagnosis
        )
        self.status_updater = status_updater.StatusUpdater(
            context, reasons, lull=self.is_quiet.wait
        )
        self.task = asyncio.create_task(self.status_updater.run())

    async def patch(self, kind, key, patch, **_):
        self.writes.append((kind, key, self.now))
        if self.latency:
            await asyncio.sleep(self.latency)
        if kind is kinds.POD_GROUP:
            self.world.put(kind, merged(self.world.groups[key], patch))
        return patch

    async def written(self, seconds):
        """Has every gang looked at again, and returns the writes of the time that follows."""
        self.world.settle(most_stale=math.inf)
        self.writes = []
        for key in self.world.groups:
            self.status_updater.changed(key)
        await asyncio.sleep(seconds)
        return [each for each in self.writes if each[0] is not kinds.QUEUE]


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    clock = SimpleNamespace(monotonic=lambda: bench.now, time=lambda: bench.world.now + bench.now)
    for module in (ratelimit, status_updater):
        monkeypatch.setattr(module, "time", clock)
    return bench


def in_virtual_time(script):
    """Makes a test of a coroutine function that takes the bench."""

    def test(bench):
        with asyncio.Runner(loop_factory=bench.loop) as runner:
            runner.run(script(bench))

    return test


def assert_paced(writes, kind, count):
    """After a burst of 200, a hundred a second."""
    times = [at for each, _, at in writes if each is kind]
    assert len(times) == count
    assert all(index < 201 + 100 * (at - times[0]) for index, at in enumerate(times))


@in_virtual_time
async def test_a_new_node_rewrites_none_of_8000_waiting_pods(bench):
    bench.add_unschedulable_gangs(size=20)
    bench.start()
    assert_paced(await bench.written(100), kinds.POD, 8000)
    bench.world.node("c")
    assert await bench.written(100) == []
    assert "3 nodes: no label" in bench.world.diagnosis("g0").message


@in_virtual_time
async def test_a_new_cause_reaches_each_group_once_at_a_bounded_rate(bench):
    bench.add_unschedulable_gangs()
    bench.start()
    await bench.written(10)
    bench.world.node("a", unschedulable=True)
    writes = await bench.written(10)
    assert_paced(writes, kinds.POD_GROUP, 400)
    assert set(Counter(key for _, key, _ in writes).values()) == {1}


@in_virtual_time
async def test_new_amounts_reach_the_group_after_15_seconds_and_no_pod(bench):
    bench.world.gang("g", 20)
    bench.start()
    await bench.written(1)
    bench.world.node("c")
    ((kind, _, at),) = await bench.written(60)
    assert (kind, round(at)) == (kinds.POD_GROUP, 15)
    assert "12 of the 20" in str(bench.world.groups["default/g"]["status"])


@in_virtual_time
async def test_a_slow_admission_is_not_raced_by_another_write_to_its_group(bench):
    bench.world.job("j")
    bench.world.settle()
    bench.latency = 1
    bench.world.put(kinds.POD_GROUP, bench.world.groups["default/j"] | {"status": {}})
    bench.start()
    bench.status_updater.admitted(bench.world.cache.gangs["default/j"])
    await asyncio.sleep(0.9)
    assert [key for kind, key, _ in bench.writes if kind is kinds.POD_GROUP] == ["default/j"]


@in_virtual_time
async def test_a_burst_of_binds_interrupts_the_writes_under_way_but_no_admission(bench):
    bench.add_unschedulable_gangs()
    bench.start()
    await bench.written(10)
    bench.world.node("a", unschedulable=True)
    begun = await bench.written(0.5)
    bench.is_quiet.clear()
    bench.world.job("new")
    bench.world.settle()
    bench.status_updater.admitted(bench.world.cache.gangs["default/new"])
    assert [key for _, key, _ in await bench.written(10)] == ["default/new"]
    bench.is_quiet.set()
    assert 0 < len(begun) < len(begun + await bench.written(10)) == 800


@in_virtual_time
async def test_a_reason_that_returns_before_the_watch_shows_the_last_is_written_again(bench):
    world = bench.world

    def show(version, fingerprint):
        metadata = {"resourceVersion": version, "annotations": {keys.DIAGNOSIS: fingerprint}}
        status = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
        body = merged(world.pods["default/g-0"], {"metadata": metadata, "status": status})
        world.put(kinds.POD, body)

    async def pods_written():
        return [key for kind, key, _ in await bench.written(5) if kind is kinds.POD]

    world.gang("g", cpu=5)
    show("1", world.diagnosis("g").fingerprint)
    bench.start()
    world.queue("default", capability={"cpu": 1})
    assert await pods_written() == ["default/g-0"]
    passing = world.diagnosis("g").fingerprint
    world.queue("default")
    assert await pods_written() == []
    show("2", passing)
    assert await pods_written() == ["default/g-0"]


@in_virtual_time
async def test_a_gang_is_told_of_missing_members_only_once_they_stop_coming(bench):
    world, began = bench.world, bench.world.now
    world.put(kinds.POD_GROUP, pod_group("g", min_member=20))
    bench.start()
    await bench.written(8)
    for number in range(10):
        body = pod(f"g-{number}", group="g")
        body["metadata"]["creationTimestamp"] = format_time(began + bench.now)
        world.put(kinds.POD, body)
        assert kinds.POD not in [kind for kind, _, _ in await bench.written(1)]
        assert keys.DIAGNOSIS not in world.groups["default/g"]["metadata"].get("annotations", {})
    told = Counter(kind for kind, _, _ in await bench.written(5))
    assert told == {kinds.POD: 10, kinds.POD_GROUP: 1}
