"""Moving running pods: for a waiting gang, and off overloaded nodes."""

import math
import random
from collections import Counter
from functools import cache
from itertools import pairwise

import pytest

from maar.api import keys, kinds
from maar.scheduler import decisions
from maar.scheduler.actions.shuffle.rebind import call_off
from maar.scheduler.plugin_loader import PluginLoader
from tests.support.audited_world import is_live
from tests.support.evicting import budget
from tests.support.load import JOB, ControlledWorld, measure, shuffling
from tests.support.plugins import NAME, ForgivingWorld, source
from tests.support.seeds import seeds
from tests.support.world import policy

LEVELS = {"thresholds": {"cpu": 30}, "targetThresholds": {"cpu": 60}}
RELIEF = {"name": "lowNodeUtilization", "params": LEVELS}
MAKE_ROOM = {"name": "makeRoom"}


def fragmented(settings=None, *, large=None, make=ControlledWorld, **options):
    """Half of each of two nodes is free, and `large` needs a whole one."""
    world = make(settings or shuffling(), a=4, b=4)
    world.queue("other", reclaimable=False)
    if options.get("group") == {"queue": "sure"}:
        world.queue("sure", guarantee={"resource": {"cpu": 4}})
    for name in "ab":
        world.run(f"on-{name}", name, cpu=2, **options)
    world.gang("large", cpu=4, **large or {})
    return world


def test_a_small_gang_moves_aside_and_nobody_else_gets_either_room():
    world = fragmented()
    world.delay = 20
    world.advance(59)
    assert world.evicted() == []
    world.advance(2)
    assert world.evicted() == ["on-a-0"]
    assert "being moved" in world.diagnosis("large").message
    world.gang("thief", cpu=1, group={"priority": 9})
    world.advance(40)
    assert world.counts() == {"on-a": 1, "on-b": 1, "large": 1}
    assert (world.running("large"), world.running("on-a")) == (["a"], ["b"])
    assert not [h for h in world.cache.reservations.by_gang if h.key != "default/thief"]


def test_nothing_moves_for_a_gang_that_an_early_end_lets_start_soon():
    world = ControlledWorld(shuffling(), a=4, b=4)
    world.run("early", "a", cpu="500m", group={"estimate": 1000})
    world.run("soon", "a", cpu=1, group={"estimate": 100})
    world.run("long", "b", cpu=2, group={"estimate": 2000})
    world.gang("large", cpu=4)
    world.advance(10)
    world.remove("early")
    for seconds in (0, 50):
        world.now += seconds
        world.settle(most_stale=0)
    assert world.evicted() == []


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: fragmented(policy()), id="off by default"),
        pytest.param(lambda: fragmented(policy(add=["rescheduling"])), id="without the action"),
        pytest.param(lambda: fragmented(owner=None), id="no controller"),
        pytest.param(lambda: fragmented(owner=JOB | {"apiVersion": "batch/v1"}), id="batch Job"),
        pytest.param(lambda: fragmented(annotations={keys.PREEMPTABLE: "false"}), id="marked"),
        pytest.param(lambda: fragmented(annotations={keys.COOLDOWN_TIME: "1h"}), id="cooldown"),
        pytest.param(lambda: fragmented(priorityClassName="system-node-critical"), id="critical"),
        pytest.param(lambda: fragmented(group={"priority": 5}), id="higher priority"),
        pytest.param(lambda: fragmented(group={"queue": "other"}), id="not reclaimable"),
        pytest.param(lambda: fragmented(group={"queue": "sure"}), id="guarantee"),
        pytest.param(lambda: fragmented(large={"preemptionPolicy": "Never"}), id="never preempts"),
        pytest.param(lambda: fragmented(shuffling(queueSelector=["x"])), id="queueSelector"),
        pytest.param(lambda: fragmented(shuffling(labelSelector={"x": "y"})), id="labelSelector"),
        pytest.param(
            lambda: fragmented(shuffling(strategies=[MAKE_ROOM, {"name": "offlineOnly"}])),
            id="offlineOnly",
        ),
        pytest.param(lambda: fragmented(memory="10Gi"), id="nowhere to go"),
    ],
)
def test_nothing_moves(make):
    world = make()
    world.advance(400)
    assert world.evicted() == []


def test_no_gang_is_moved_to_a_node_that_it_avoids():
    world = ControlledWorld(shuffling(), a=4, b=4)
    world.run("on-a", "a", cpu=2, group={"annotations": {keys.FAILED_NODES: "b"}})
    world.run("on-b", "b", cpu=2)
    world.gang("large", cpu=4)
    world.advance(80)
    assert (world.evicted(), world.running("large")) == (["on-b-0"], ["b"])


def test_a_disruption_budget_is_honoured():
    world = fragmented(labels={"app": "x"})
    budget(world, 0, {"app": "x"})
    world.advance(130)
    assert world.evicted() == []
    budget(world, 1, {"app": "x"})
    world.advance(80)
    assert "large" in world.counts()


def test_a_gang_that_has_nowhere_to_go_is_passed_over_for_one_that_has():
    world = ControlledWorld(shuffling(), a=4, b=4)
    world.run("tied", "a", cpu=2, nodeSelector={"kubernetes.io/hostname": "a"})
    world.run("untied", "b", cpu=2)
    world.gang("large", cpu=4)
    world.advance(80)
    assert (world.evicted(), world.running("large")) == (["untied-0"], ["b"])


def test_a_gang_moves_whole_under_a_full_cap_and_through_a_long_grace_period():
    world = ControlledWorld(shuffling(), a=4, b=4)
    world.queue("default", capability={"cpu": 6})
    world.grace_seconds = 900
    world.run("pair", "a", "b")
    world.gang("large", cpu=4)
    world.advance(100)
    world.gang("thief", cpu=1)
    world.advance(900)
    assert (world.evicted(), world.counts()) == (["pair-0", "pair-1"], {"pair": 2, "large": 1})


def test_a_dry_run_reports_the_move_and_changes_nothing():
    world = fragmented(shuffling(dryRun=True))
    world.advance(61)
    [finding] = [each for each in world.decisions if isinstance(each, decisions.WouldMove)]
    assert list(finding.move.victims.values()) == [
        "Would be moved from a to b, to make room for default/large."
    ]
    assert (world.evicted(), world.counts()) == ([], {"on-a": 1, "on-b": 1})
    world.configure(shuffling())
    world.advance(75)
    assert world.moves()[0].destinations == finding.move.destinations


def test_a_move_that_is_called_off_holds_nothing():
    world = fragmented()
    world.advance(59)
    world.now += 1
    [move] = world.scheduler.step(world.now)
    call_off(world.cache, move.gang, move.victims)
    world.configure(policy(allocate={"reservation.enable": False}))
    world.gang("next", 2, cpu=2)
    assert world.counts() == {"on-a": 1, "on-b": 1, "next": 2}


def test_a_gang_whose_new_node_goes_is_placed_like_any_other():
    world = fragmented()
    world.advance(61)
    world.node("b", unschedulable=True)
    world.node("c")
    world.advance(10)
    assert (world.running("on-a"), world.running("large")) == (["c"], ["a"])


def test_a_place_is_not_kept_for_the_rest_of_a_grace_period_that_nobody_uses():
    world = fragmented()
    world.grace_seconds, world.delay = 86_400, math.inf
    world.advance(70)
    world.delete(kinds.POD, "default/on-a-0")
    world.gang("next", cpu=2)
    world.advance(120)
    assert world.counts() == {"on-b": 1, "large": 1}
    world.advance(240)
    assert world.running("next") == ["b"]


class ForgivingControlledWorld(ForgivingWorld, ControlledWorld):
    pass


def test_a_plugin_that_fails_on_one_gang_does_not_stop_the_others_from_moving(tmp_path):
    body = "def filter(self, pod, nodes): assert pod.gang.name != 'on-a'"
    (tmp_path / "mine.py").write_text(source(body))
    world = fragmented(make=ForgivingControlledWorld)
    world.plugins = PluginLoader(tmp_path)
    world.configure(shuffling(add=[NAME]))
    world.advance(80)
    assert (world.evicted(), world.running("large")) == (["on-b-0"], ["b"])
    faults = [each for each in world.decisions if isinstance(each, decisions.Faulted)]
    assert [each.gang.key for each in faults] == ["default/on-a"]
    assert "failed in filter" in str(faults[0].error)


def watch(world, seconds, cpu):
    for _ in range(seconds // 10):
        measure(world, cpu() if callable(cpu) else cpu)
        world.advance(10)


def overloaded(**arguments):
    world = ControlledWorld(shuffling(strategies=[RELIEF], **arguments), a=10, b=10, c=10)
    for index in range(4):
        world.run(f"g{index}", "a", cpu=2, group={"priority": 1 + index})
    return world


def test_an_overloaded_node_sheds_just_enough_of_its_least_important_pods():
    world = overloaded()
    watch(world, 90, {"a": 90, "b": 25, "c": 10})
    watch(world, 90, {"a": 50, "b": 45, "c": 30})
    assert world.evicted() == ["g0-0", "g1-0"]
    assert (world.running("g0"), world.running("g1")) == (["c"], ["b"])
    assert "from a to c, to relieve a: cpu at 90%" in next(iter(world.moves()[0].victims.values()))


@pytest.mark.parametrize(
    "cpu",
    [
        pytest.param({"a": 90, "b": 30, "c": 50}, id="no node is idle"),
        pytest.param({"a": 90}, id="the others are not measured"),
        pytest.param({"b": 0, "c": 0}, id="it is not measured"),
        pytest.param({"a": 60, "b": 0, "c": 0}, id="it is not overloaded"),
    ],
)
def test_no_node_is_relieved(cpu):
    world = overloaded()
    watch(world, 200, cpu)
    assert world.evicted() == []


def test_no_pod_goes_where_it_would_be_an_overload():
    world = ControlledWorld(shuffling(strategies=[RELIEF]), a=10, b=10)
    world.run("g", "a", cpu=5)
    watch(world, 200, {"a": 90, "b": 20})
    assert world.evicted() == []


def test_evictions_keep_to_the_rate_limit():
    world = overloaded(maxEvictions=1)
    watch(world, 110, {"a": 100, "b": 0, "c": 0})
    assert len(world.evicted()) == 1
    watch(world, 60, {"a": 100, "b": 0, "c": 0})
    assert len(world.evicted()) == 2


def test_a_pod_that_overloads_every_node_is_not_sent_back_and_forth():
    world = ControlledWorld(shuffling(strategies=[RELIEF], cooldown="0s"), a=10, b=10)
    world.run("hog", "a")
    watch(world, 900, lambda: {name: 95 * (name in world.running("hog")) for name in "ab"})
    assert (world.evicted(), world.running("hog")) == (["hog-0"], ["b"])


class Referee(ControlledWorld):
    """Holds each move to its promises, by the objects alone."""

    def __init__(self, settings, **cpus):
        self.promised, self.evicted_at, self.paths = {}, [], {}
        super().__init__(settings, **cpus)

    def apply(self, decision):
        if isinstance(decision, decisions.Moved):
            assert not self.promised, "one move at a time"
            places = {p.key: n.name for p, n, *_ in (*decision.placements, *decision.destinations)}
            staying = [pod for key, pod in self.pods.items() if is_live(pod) and key not in places]
            incoming = [
                self.pods[key] | {"spec": self.pods[key]["spec"] | {"nodeName": name}}
                for key, name in places.items()
            ]
            assert self.fits(incoming, staying)
            for pod in decision.victims:
                metadata = self.pods[pod.key]["metadata"]
                assert metadata["ownerReferences"]
                assert keys.PREEMPTABLE not in metadata["annotations"]
                self.evicted_at.append(self.now)
            for gang in {pod.gang for pod in decision.victims}:
                self.paths.setdefault(gang.key, []).append(self.now)
                moved = [(p.node, n) for p, n, *_ in decision.destinations if p.gang is gang]
                assert Counter(old for old, _ in moved) != Counter(new for _, new in moved)
            self.promised = places
        elif isinstance(decision, decisions.Placed):
            for pod, node, *_ in decision.placements:
                assert self.promised.pop(pod.key, node.name) == node.name
        super().apply(decision)


@cache
def play(seed, **arguments):
    chance = random.Random(seed)
    settings = shuffling(
        add=["usage"] * (seed % 2),
        strategies=[MAKE_ROOM, RELIEF],
        maxEvictions=4,
        cooldown="5m",
        **arguments,
    )
    world = Referee(settings, **dict.fromkeys("abcd", 8))
    world.delay, world.grace_seconds = chance.choice([0, 15]), chance.choice([1, 30])
    world.queue("capped", capability={"cpu": 14})
    free = dict.fromkeys("abcd", 8)
    for index in range(chance.randint(4, 8)):
        cpu, nodes = chance.randint(1, 2), chance.choices("aaabbcd", k=chance.randint(1, 3))
        if all(free[name] >= cpu * nodes.count(name) for name in nodes):
            free = {name: left - cpu * nodes.count(name) for name, left in free.items()}
            minimum = chance.randint(1, len(nodes))
            group = {"queue": "capped"} if index < 2 else {}
            if chance.random() < 0.5:
                group["minResources"] = {"cpu": str(cpu * chance.randint(minimum, len(nodes)))}
            world.run(
                f"g{index}",
                *nodes,
                cpu=cpu,
                minimum=minimum,
                group=group,
                owner=JOB if chance.random() < 0.9 else None,
                annotations={keys.PREEMPTABLE: "false"} if chance.random() < 0.1 else {},
            )
    heat = chance.choice([5, 10, 12])

    def load():
        use = world.use(filter(is_live, world.pods.values()))
        return {name: heat * use.get(name, {}).get("cpu", 0) / 1000 for name in "abcd"}

    watch(world, 60, load)
    for index in range(4):
        group = {"queue": chance.choice(["default", "default", "capped"])}
        world.gang(f"w{index}", chance.randint(1, 2), cpu=chance.choice([1, 7, 8]), group=group)
        watch(world, 70, load)
    watch(world, 100, load)
    world.configure(policy())
    world.advance(60)
    return world


@pytest.mark.parametrize("seed", seeds(5, 10))
def test_every_move_comes_true_and_keeps_within_its_limits(seed):
    world = play(seed)
    assert not world.promised
    assert all(world.is_whole(key) for key in world.groups)
    times = world.evicted_at
    assert all(later - at >= 60 for at, later in zip(times, times[4:], strict=False))
    for moments in world.paths.values():
        assert all(later - at >= 300 for at, later in pairwise(moments))


def test_the_histories_have_both_kinds_of_move_and_a_dry_run_of_them_has_none():
    worlds = {seed: play(seed) for seed in range(10)}
    moves = [(seed, move) for seed, world in worlds.items() for move in world.moves()]
    assert {bool(move.placements) for _, move in moves} == {False, True}
    dry = play(moves[0][0], dryRun=True)
    assert dry.evicted() == []
    assert any(isinstance(each, decisions.WouldMove) for each in dry.decisions)
    assert not any("deletionTimestamp" in pod["metadata"] for pod in dry.pods.values())


def test_a_new_leader_keeps_the_places_of_a_move_that_is_under_way():
    steady, restarted = fragmented(), fragmented()
    for world in (steady, restarted):
        world.advance(61)
        world.write_status()
    assert restarted.cache.leaving
    restarted.restart()
    assert restarted.write_status() == []
    for world in (steady, restarted):
        world.gang("next", 2, cpu=2)
        world.advance(60)
    assert restarted.log == steady.log
