"""Users' hooks that block. These tests take real time."""

import asyncio
import sys
import time

import pytest

from maar.scheduler import plugin_loader
from maar.scheduler.framework.interfaces import HookError
from maar.scheduler.plugin_loader import PluginLoader
from maar.scheduler.runtime.binding.plugin_hooks import call
from tests.support.objects import node
from tests.support.plugins import NAME, ForgivingWorld, settings, source

PLUGIN = f'plugin "{NAME}"'
EVICTING = "enqueue, allocate, gangpreempt"
HELPERS = """
import re, socket, threading, time

lock = threading.Lock()

def block(it):
    if "bad" in (it.namespace, it.name.partition("-")[0]):
        time.sleep(600)

def persist(attempt, caught):
    while True:
        try:
            attempt()
        except caught:
            pass

def swallow():
    try:
        time.sleep(600)
    except BaseException:
        return None

def spin():
    while True:
        pass

def wait_for_socket():
    one, other = socket.socketpair()
    with one, other:
        one.recv(1)

def deadlock():
    with lock:
        lock.acquire()
"""


@pytest.fixture
def world_with(tmp_path):
    def make(body, *, actions=None, cpu=8):
        text = source(body) + "\n    blocking_seconds = 0.2\n" + HELPERS
        (tmp_path / "mine.py").write_text(text)
        policy, loader = settings(actions), PluginLoader(tmp_path)
        return ForgivingWorld(node("a", cpu=cpu), policy=policy, plugins=loader)

    return make


@pytest.fixture
def skip_window(monkeypatch):
    skipped = []
    monkeypatch.setattr(plugin_loader, "monotonic", lambda: time.monotonic() + sum(skipped))
    return lambda: skipped.append(31)


@pytest.mark.parametrize(
    "blocks",
    [
        "time.sleep(600)",
        "spin()",
        "wait_for_socket()",
        "deadlock()",
        "re.match('(a+)+$', 'a' * 99 + 'b')",
        "swallow()",
        "persist(spin, Exception)",
        "persist(spin, BaseException)",
        "persist(swallow, BaseException)",
    ],
)
def test_a_hook_that_blocks_is_interrupted_and_costs_only_its_gang(world_with, blocks):
    world = world_with(f"""
        def pre_filter(self, gang):
            assert not lock.locked()
            return {blocks} if gang.name == "bad" else None
    """)
    tracers = sys.gettrace(), sys.getprofile()
    world.gang("bad")
    world.gang("good")
    assert world.counts() == {"good": 1}
    assert world.diagnosis("bad").message == f"{PLUGIN} blocked in pre_filter for more than 200ms"
    assert world.cache.gangs["default/bad"].is_backing_off(world.now)
    assert (sys.gettrace(), sys.getprofile()) == tracers


def test_quick_calls_for_many_pods_have_a_limit_together(world_with):
    body = "def score(self, pod, nodes): time.sleep(0.002 * (pod.gang.name == 'large'))"
    world = world_with(body)
    for index in range(10):
        world.node(f"n{index}", cpu=100)
    world.gang("large", 1000)
    world.gang("small")
    assert world.counts() == {"small": 1}
    said = f"{PLUGIN} used up its 1s for one scheduling cycle, in score"
    assert world.diagnosis("large").message == said


@pytest.mark.parametrize(
    "hook",
    [
        "def sort(self, it): return block(it) or 0",
        "def filter(self, it, nodes): block(it)",
        "def reserve(self, it, node): block(it)",
    ],
)
def test_a_tenant_whose_every_gang_blocks_delays_others_only_briefly(world_with, hook):
    world, began = world_with(hook), time.monotonic()
    for index in range(300):
        world.gang(f"bad/g{index}")
    world.gang("good")
    assert world.counts() == {"good": 1}
    assert time.monotonic() - began < 5
    world.advance(5)
    name = hook[4:].partition("(")[0]
    said = f"{PLUGIN} has used up the 800ms that {name} may block for a namespace in 30s"
    assert world.diagnosis("bad/g299").message == said


def test_the_limit_is_cut_for_a_while_when_many_tenants_block(world_with, skip_window):
    world = world_with("def admit(self, gang): block(gang)")
    for index in range(5):
        world.gang(f"tenant{index}/bad")
    world.settle()
    assert "for more than 20ms, a limit that is cut" in world.diagnosis("tenant4/bad").message
    skip_window()
    world.gang("bad")
    assert world.diagnosis("bad").message.endswith("for more than 200ms")


def test_victims_that_block_may_evict_are_spared_and_others_are_evicted(world_with):
    body = "def may_evict(self, victim, gang): return not block(victim)"
    world = world_with(body, actions=EVICTING, cpu=54)
    for name, size in (("other", 4), ("bad", 50)):
        world.gang(name, size, minimum=1, group={"priority": 1})
        world.advance(5)
    world.gang("greedy", 9, group={"priority": 9})
    assert (
        f"{PLUGIN} has used up the 400ms that may_evict may block"
        in world.diagnosis("greedy").message
    )
    world.gang("urgent", 3, group={"priority": 9})
    assert world.counts() == {"bad": 50, "other": 1, "urgent": 3}


def test_an_evictor_that_blocks_may_evict_leaves_its_victims_to_other_tenants(world_with):
    body = "def may_evict(self, victim, gang): return not block(gang)"
    world = world_with(body, actions=EVICTING)
    world.gang("old", 8, minimum=1, group={"priority": 1})
    world.advance(5)
    world.gang("bad/g", 4, group={"priority": 9})
    world.settle()
    world.gang("urgent", 4, group={"priority": 9})
    assert world.counts() == {"old": 4, "urgent": 4}


def test_an_unreserve_for_which_there_is_no_time_is_made_later(world_with, skip_window):
    world = world_with("""
        told, is_stuck = [], True
        def unreserve(self, pod, node):
            self.told.append(pod.name)
            if self.is_stuck:
                block(pod)
    """)
    world.gang("bad", 7)
    world.gang("good")
    world.settle()
    world.end("bad")
    world.end("good")
    world.settle()
    assert world.plugin.told == ["bad-0", "bad-1", "good-0"]
    world.plugin.is_stuck = False
    skip_window()
    world.advance(1)
    world.node("b")
    world.settle()
    assert sorted(world.plugin.told) == [*(f"bad-{n}" for n in range(7)), "good-0"]


def test_a_new_instance_hears_of_all_running_pods_before_it_reserves_more(world_with):
    body = """
        told = []
        def reserve(self, pod, node):
            self.told.append(pod.name)
            time.sleep(0.005 * ("slow" in self.told and pod.name != "new-0"))
    """
    world = world_with(body, cpu=100)
    for index in range(3):
        world.node(f"n{index}", cpu=100)
    for index in range(250):
        world.gang(f"g{index}")
    world.settle()
    world.plugin.told[:] = ["slow"]
    world.restart()
    world.gang("new")
    world.advance(600)
    assert (len(world.plugin.told), world.plugin.told[-1]) == (252, "new-0")


def test_an_async_hook_that_blocks_for_every_pod_leaves_the_event_loop_running(world_with):
    world = world_with("""
        calls = 0
        async def pre_bind(self, pod, node):
            await asyncio.sleep(0.3)
            self.calls += pod.gang.name == "bad"
            block(pod)
    """)
    world.gang("bad", 7)
    world.gang("good")
    world.settle()
    [hosted], ticks = world.scheduler.framework.hosted, []

    async def attempt(pod):
        try:
            return await call(hosted, "pre_bind", hosted.pod(pod), "a")
        except HookError as error:
            return str(error)

    async def main():
        attempts = asyncio.gather(*map(attempt, world.cache.pods.values()))
        while not attempts.done():
            ticks.append(world.plugin.calls)
            await asyncio.sleep(0.001)
        return await attempts

    *bad, good = asyncio.run(main())
    assert good is None
    assert sorted(bad) == [
        *[f"{PLUGIN} blocked in pre_bind for more than 200ms"] * 2,
        *[f"{PLUGIN} has used up the 400ms that pre_bind may block for a gang in 30s"] * 5,
    ]
    assert set(ticks) == {0, 1, 2}
