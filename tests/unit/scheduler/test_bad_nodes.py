"""Whom a failure blames, when a node is suspect, and how gangs then avoid it."""

import asyncio
import random

import pytest

from maar.api import keys, kinds
from maar.api.node_failure_history import MOST_FAILURES
from maar.api.times import parse_time
from maar.kube.metrics import Page
from maar.scheduler.cache import suspicion
from maar.scheduler.cache.suspicion import Failure
from maar.scheduler.metrics.nodes import collect_nodes
from maar.scheduler.placement import avoidance
from maar.scheduler.placement.placer import USUAL
from tests.support.bad_nodes import REJECTED, FailingWorld, failed, replace_pod
from tests.support.histories import EVICTIONS, History, works
from tests.support.pod_statuses import LOST
from tests.support.scrapes import Scrape
from tests.support.seeds import seeds
from tests.support.world import policy

TIMEOUT = 7200


def avoiding(*nodes, **annotations):
    return {"annotations": {keys.FAILED_NODES: ",".join(nodes), **annotations}}


@pytest.mark.parametrize(
    ("namespaces", "suspect_for"),
    [
        pytest.param("aa", None, id="two jobs are too few"),
        pytest.param("ab", None, id="also of two tenants"),
        pytest.param("aaa", "a", id="three of one tenant move that tenant"),
        pytest.param("a" * 30, "a", id="thirty move no other"),
        pytest.param("b" + "a" * 30, "a", id="nor with one stray failure of another"),
        pytest.param("abc", "", id="three tenants move everybody"),
        pytest.param("abab", "", id="so do two jobs each of two"),
    ],
)
def test_who_uses_a_node_last(namespaces, suspect_for):
    world = FailingWorld()
    for number, namespace in enumerate(namespaces):
        world.fail_once(f"{namespace}/j{number}")
    for _ in range(2):
        assert world.suspect() == ({} if suspect_for is None else {"n0": [suspect_for]})
        assert (world.first_choice("a") != "n0") == (suspect_for is not None)
        assert (world.first_choice("z") != "n0") == (suspect_for == "")
        world.restart()


@pytest.mark.parametrize("retry", [None, "Failed"])
def test_jobs_that_do_no_better_elsewhere_make_no_node_suspect(retry):
    world = FailingWorld()
    for namespace in "abcde":
        world.fail_once(f"{namespace}/j", retry=retry)
    assert (world.suspect(), world.first_choice()) == ({}, "n0")


def test_jobs_that_never_retry_try_another_node_and_then_bear_the_failures_out():
    world = FailingWorld()
    for number in range(3):
        world.fail_once(f"a/j{number}", retry=None)
    assert (world.suspect(), world.first_choice("z")) == ({}, "n0")
    for number in range(3):
        world.gang(f"a/later{number}")
        assert world.running(f"a/later{number}") != ["n0"]
        world.end(f"a/later{number}")
    assert world.suspect() == {"n0": ["a"]}


def test_a_program_that_fails_everywhere_avoids_nothing():
    world = FailingWorld()
    for number in range(9):
        world.fail_once(f"a/j{number}", retry=None, node=f"n{number % 3}")
    assert world.cache.node_failures.doubtful_nodes("a") == set()


def test_a_success_on_the_node_answers_only_for_its_own_tenant():
    world = FailingWorld()
    world.make_suspect()
    for key, expected in (("z/fine", {"n0": [""]}), ("a/fine", {})):
        world.gang(key, nodeName="n0")
        world.end(key)
        assert world.suspect() == expected


def test_suspicion_ends_in_time_and_one_tenant_cannot_prolong_it():
    world = FailingWorld()
    world.make_suspect()
    world.advance(TIMEOUT - 100)
    for number in range(5):
        world.fail_once(f"a/more{number}")
    world.restart()
    assert world.first_choice() != "n0"
    world.advance(100)
    assert (world.first_choice(), world.suspect()) == ("n0", {"n0": ["a"]})
    world.advance(TIMEOUT)
    assert world.blamed() == {}
    assert world.cache.node_failures.timers.next == float("inf")


@pytest.mark.parametrize("kind", [kinds.NODE, kinds.NODE_FAILURE_HISTORY])
def test_deleting_the_node_or_its_history_clears_it(kind):
    world = FailingWorld()
    world.make_suspect()
    world.restart()
    world.delete(kind, "n0")
    world.node("n0", cpu=4)
    assert (world.first_choice(), world.cache.node_failures.by_node) == ("n0", {})


@pytest.mark.parametrize(("status", "seconds"), [(None, 600), (REJECTED, 1)])
def test_a_retry_that_keeps_running_elsewhere_counts_as_doing_well(status, seconds):
    world = FailingWorld()
    for namespace in "abc":
        world.gang(f"{namespace}/j", cpu=0, nodeName="n0")
        world.report(f"{namespace}/j-0", status or failed(world.now))
        replace_pod(world, f"{namespace}/j-0")
        assert world.running(f"{namespace}/j") != ["n0"]
    world.restart()
    world.advance(seconds - 1)
    assert status or world.suspect() == {}
    world.advance(31 + seconds / 4)
    assert world.suspect() == {"n0": [""]}


@pytest.mark.parametrize(
    ("ends", "blamed"),
    [
        pytest.param([(1, 0), (0, 0), (2, 5)], ["n1"], id="peers blame no node"),
        pytest.param([(0, 5), (1, 0)], ["n1"], id="the first is reported late"),
        pytest.param([(1, "deleted"), (0, 0)], [], id="peers of a deleted pod"),
        pytest.param([(1, "lost"), (0, 0)], [], id="peers of a lost pod"),
        pytest.param([(1, "oom"), (0, 0)], [], id="over its own limit"),
        pytest.param([(1, "rejected"), (0, 0), (2, "rejected")], ["n1", "n2"], id="rejections"),
    ],
)
def test_only_the_first_pod_blames_its_node(ends, blamed):
    world = FailingWorld(3)
    world.gang("g", 3, cpu=4)
    world.advance(10)
    on = {pod["spec"]["nodeName"]: kinds.key_of(pod) for pod in world.members("g")}
    oom = failed(world.now, 137, "OOMKilled")
    statuses = {"lost": LOST[min(LOST)], "oom": oom, "rejected": REJECTED}
    for node, how in ends:
        if how == "deleted":
            world.delete(kinds.POD, on[f"n{node}"])
        else:
            world.report(on[f"n{node}"], statuses.get(how) or failed(world.now + how))
        world.settle()
    assert sorted(world.blamed()) == blamed


def test_a_rejected_member_is_replaced_elsewhere_though_its_room_was_kept():
    world = FailingWorld()
    world.gang("g", 2, cpu=4)
    assert world.running("g") == ["n0", "n1"]
    world.report("g-0", REJECTED)
    world.settle()
    replace_pod(world, "default/g-0")
    assert world.running("g") == ["n1", "n2"]


@pytest.mark.parametrize(
    ("size", "minimum", "cpu", "on_avoided"),
    [(3, 3, 4, 0), (4, 4, 4, 1), (12, 12, 1, 0), (13, 13, 1, 1), (12, 1, 1, 0), (13, 1, 1, 1)],
)
def test_it_takes_no_more_of_an_avoided_node_than_it_must(size, minimum, cpu, on_avoided):
    world = FailingWorld()
    world.gang("g", size, minimum=minimum, cpu=cpu, group=avoiding("n0", "gone"))
    assert (len(world.running("g")), world.running("g").count("n0")) == (size, on_avoided)


def test_a_suspect_node_comes_before_the_one_where_the_gang_itself_failed():
    world = FailingWorld(2)
    world.make_suspect()
    world.gang("g", cpu=4, group=avoiding("n1"))
    assert world.running("g") == ["n0"]


@pytest.mark.parametrize(("racks", "nodes"), [("aabb", ["n2", "n3"]), ("aabc", ["n0", "n1"])])
@pytest.mark.parametrize("has_subgroups", [False, True])
def test_it_takes_another_domain_but_never_breaks_a_hard_rule(racks, nodes, has_subgroups):
    world = FailingWorld(0, policy=policy(tiers=["rack"]))
    for number, rack in enumerate(racks):
        world.node(f"n{number}", cpu=4, labels={"rack": rack})
    rule = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}
    subgroups = {"name": "p", "subGroupSize": 2, "labelSelector": {"matchLabels": {"p": "x"}}}
    spec = {"subGroupPolicy": [subgroups | rule]} if has_subgroups else rule
    world.gang("g", 2, cpu=4, labels={"p": "x"}, group=spec | avoiding("n0"))
    assert world.running("g") == nodes


def test_nobody_is_evicted_to_avoid_a_node():
    world = FailingWorld(2, policy=policy(EVICTIONS))
    world.make_suspect()
    world.gang("low", cpu=4, group={"priority": 1})
    assert world.running("low") == ["n1"]
    world.gang("high", cpu=4, group={"priority": 9} | avoiding("n0"))
    assert (world.running("high"), world.evicted()) == (["n0"], [])


def test_a_gang_that_reserved_an_avoided_node_leaves_it_out_if_it_can():
    world = FailingWorld(3)
    for name in "xy":
        world.gang(name, cpu=4, nodeName={"x": "n1", "y": "n2"}[name], group={"estimate": 500})
    world.gang("g", 2, cpu=4, group=avoiding("n0"))
    world.advance(100)
    assert world.cache.reservations.by_gang
    world.end("x")
    world.end("y")
    assert world.running("g") == ["n1", "n2"]


def test_it_can_be_turned_off():
    world = FailingWorld(policy=policy(allocate={"badNodes.enable": False}))
    world.make_suspect()
    world.gang("g", group=avoiding("n0"))
    assert (world.running("g"), world.blamed()) == (["n0"], {})


def test_without_failures_nothing_is_kept_or_searched_twice():
    world = FailingWorld()
    world.gang("g", 3, group={"runs": 5})
    world.advance(10)
    assert avoidance.searches(world.cache, world.cache.gangs["default/g"], USUAL) == []
    assert not (world.cache.node_failures.by_node or world.cache.node_failures.ends.new)


@pytest.mark.parametrize("seed", range(20))
def test_a_history_is_bounded_and_suspicion_rests_on_two_jobs_besides_any_tenants(seed):
    choose, failures = random.Random(seed), []
    tenants = [f"t{number}" for number in range(choose.choice([1, 2, 3, 40]))]
    for at in range(200):
        name, is_counted = choose.choice(tenants), choose.random() < 0.3
        new = Failure(at, name, f"{name}/{choose.randrange(9)}", "", 0, False, is_counted)
        failures = suspicion.with_failure(failures, new)
        assert len(failures) <= min(MOST_FAILURES, 4 * len(tenants))
        for each in suspicion.suspicions(failures, TIMEOUT):
            since = parse_time(each.until) - TIMEOUT
            last = [f.namespace for f in failures if f.succeeded_elsewhere and f.at >= since]
            assert each.namespace or all(len(last) - last.count(t) >= 2 for t in set(last))


class HistoryWithFailures(History):
    """Node w starts suspect, and pods fail or are rejected and come again."""

    def __init__(self, seed):
        super().__init__(seed)
        now = int(self.world.now)
        failures = [Failure(now, each, f"{each}/j", "", 0, False, True).stored for each in "abc"]
        spec = {"failures": [each.model_dump() for each in failures]}
        self.world.put(kinds.NODE_FAILURE_HISTORY, {"metadata": {"name": "w"}, "spec": spec})

    def wait(self):
        if pod := self._any_pod(works):
            key = kinds.key_of(pod)
            self.world.report(key, self.random.choice([REJECTED, failed(self.world.now)]))
            self.world.delete(kinds.POD, key)
            self._replace(pod, pod["metadata"]["name"])
        super().wait()


@pytest.mark.parametrize("seed", seeds(1, 18, start=2))
def test_every_promise_holds_while_nodes_are_avoided(seed):
    history = HistoryWithFailures(seed)
    history.play()
    history.world.advance(TIMEOUT)
    assert not any(each.failures for each in history.world.cache.node_failures.by_node.values())


def test_the_metric_lists_suspect_nodes_with_their_scope():
    world, page = FailingWorld(), Page()
    world.make_suspect()
    for number in range(3):
        world.fail_once(f"d/j{number}", node="n1")
    collect_nodes(page, world.cache)
    assert Scrape(asyncio.run(page.encode(full=True)))("maar_node_suspect") == {
        "n0 cluster": 1,
        "n1 namespace": 1,
    }
