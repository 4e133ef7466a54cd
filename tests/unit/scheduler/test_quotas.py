"""Caps, guarantees, admission and the order of queues."""

import pytest

from maar.api import keys, kinds
from maar.scheduler import decisions
from maar.scheduler.cluster.waits import Blocker
from tests.support import objects
from tests.support.objects import GPU, node
from tests.support.world import World, policy

CAPACITY = policy(swap={"proportion": "capacity"}, capacity={"enableHierarchy": True})
either_plugin = pytest.mark.parametrize("shares", [policy(), CAPACITY], ids=["weights", "tree"])
either_kind = pytest.mark.parametrize("submit", [World.gang, World.job], ids=["pods", "job"])


def warnings(world):
    world.settle()
    warned = (each for each in world.decisions if isinstance(each, decisions.Warned))
    return [(each.resource.metadata.name, each.message) for each in warned]


def by_queue(world):
    totals = {}
    for name, count in world.counts().items():
        totals[name.split("-")[0]] = totals.get(name.split("-")[0], 0) + count
    return totals


@either_plugin
@either_kind
def test_when_one_job_stops_at_the_cap_exactly_one_starts(shares, submit):
    world = World(node("n", cpu=16, gpu=8), policy=shares)
    world.queue("default", capability={GPU: 2})
    for name in "abcd":
        submit(world, name, gpu=1)
    assert world.counts() == {"a": 1, "b": 1}
    assert world.wait("d").message == (
        f'queue "default" is capped at 2 {GPU}; the gang needs 1 {GPU}, and 0 is left'
    )
    world.remove("a")
    assert world.counts() == {"b": 1, "c": 1}


@either_plugin
def test_pods_of_a_deleted_group_hold_their_quota_until_they_are_gone(shares):
    world = World(node("n"), policy=shares)
    world.queue("team", capability={"cpu": 1})
    world.gang("a", group={"queue": "team"})
    world.gang("b", group={"queue": "team"})
    world.settle()
    world.delete(kinds.POD_GROUP, "a")
    assert world.counts() == {"a": 1}
    world.delete(kinds.POD, "a-0")
    assert world.counts() == {"b": 1}


@either_plugin
def test_a_cap_holds_whatever_min_resources_claims(shares):
    world = World(node("n", cpu=16), policy=shares)
    world.queue("default", capability={"cpu": 4})
    world.job("liar", 6, group={"minResources": {"cpu": "1"}})
    world.job("elastic", 6, minimum=1)
    assert world.counts() == {"elastic": 4}


@either_plugin
def test_an_enormous_cap_is_no_obstacle(shares):
    world = World(policy=shares)
    big = node("n")
    big["status"]["allocatable"]["ephemeral-storage"] = "100Gi"
    world.put(kinds.NODE, big)
    world.queue("default", capability={"ephemeral-storage": "100P", "memory": "9000E"})
    resources = {"requests": {"ephemeral-storage": "1Gi"}}
    world.job("a", containers=[{"name": "main", "resources": resources}])
    assert world.counts() == {"a": 1}


@either_plugin
def test_a_driver_keeps_the_quota_of_its_executors(shares):
    world = World(node("n", cpu=8), policy=shares)
    world.queue("default", capability={"cpu": 2})
    for app in ("a", "b"):
        world.gang(app, group={"minResources": {"cpu": "2"}}, minimum=1)
    world.advance(600)
    assert world.counts() == {"a": 1}
    world.pod("a-executor", group="a", cpu=1)
    assert world.counts() == {"a": 2}
    world.end("a")
    assert world.counts() == {"b": 1}


@either_plugin
@either_kind
def test_impossible_jobs_hold_no_quota_and_say_why(shares, submit):
    world = World(*(node(name, cpu=8) for name in "xyz"), policy=shares)
    world.queue("default", capability={"cpu": 20})
    for name, cpu in (("a", 9), ("b", 9), ("c", 4)):
        submit(world, name, cpu=cpu)
    assert world.counts() == {"c": 1}
    for name in "ab":
        assert "no node is large enough for 9 cpu (the largest has 8)" in world.wait(name).message


def test_a_group_whose_pods_never_come_holds_its_claim_for_a_bounded_time():
    world = World(node("n", cpu=8))
    world.queue("default", capability={"cpu": 4})
    world.gang("absent", 0, minimum=4, group={"minResources": {"cpu": "4"}})
    assert world.is_admitted("absent")
    world.job("later", 4)
    world.advance(59)
    assert world.counts() == {}
    world.advance(2)
    assert world.counts() == {"later": 4}


def test_a_group_whose_pods_came_and_went_holds_nothing():
    world = World(node("n", cpu=64))
    world.queue("default", capability={"cpu": 31})
    world.job("first", 31)
    world.job("second", 31)
    world.settle()
    world.end("first-0")
    for index in range(1, 31):
        world.delete(kinds.POD, f"first-{index}")
    assert world.counts() == {"second": 31}


def test_members_that_succeeded_give_their_quota_back():
    world = World(node("n", cpu=8))
    world.queue("default", capability={"cpu": 3})
    world.job("first", 3)
    world.job("second", 2)
    world.settle()
    world.end("first-0")
    world.end("first-1")
    assert world.counts() == {"first": 1, "second": 2}


def test_only_a_queues_first_waiting_job_gets_pods_for_an_autoscaler_to_see():
    world = World(node("n"))
    world.job("a", 2, gpu=1)
    world.job("b", 2, gpu=1)
    assert world.wait("a").blocker is Blocker.NODES
    assert not world.is_admitted("b")
    world.node("gpus", gpu=4)
    assert world.counts() == {"a": 2, "b": 2}


def test_a_stuck_backlog_keeps_no_work_off_idle_nodes():
    world = World(node("n", cpu=8))
    world.queue("other", weight=100)
    for index in range(40):
        world.job(f"stuck-{index}", 4, nodeSelector={"pool": "none"}, group={"queue": "other"})
    world.job("a", 8)
    assert world.counts() == {"a": 8}


@pytest.mark.parametrize(("factor", "admitted"), [(1, 1), (2, 2), (3, 4)])
def test_overcommit_bounds_what_is_admitted_to_a_full_cluster(factor, admitted):
    settings = policy(overcommit={"arguments": {"overcommit-factor": factor}})
    world = World(node("n", cpu=4), policy=settings)
    world.job("running", 4)
    world.settle()
    for name in "wxyz":
        world.job(name, 2)
    assert sum(map(world.is_admitted, "wxyz")) == admitted


def test_an_overdue_job_is_admitted_and_goes_first():
    world = World(node("n", cpu=2), policy=policy(add=["sla"], without=["priority", "drf"]))
    world.job("running", 2)
    world.job("w", 2)
    world.advance(1)
    hurry = {"annotations": {keys.SLA_WAITING_TIME: "30s"}}
    world.job("x", 2, group=hurry)
    world.job("y", 2, group=hurry)
    world.advance(29)
    assert not world.is_admitted("y")
    world.advance(2)
    assert world.is_admitted("y")
    world.end("running")
    assert world.counts() == {"x": 2}


def test_a_namespaces_quota_keeps_a_gang_from_getting_only_some_of_its_pods():
    world = World(node("n", cpu=16), policy=policy(add=["resourcequota"]))

    def quota(used):
        status = {"hard": {"requests.cpu": "4"}, "used": {"requests.cpu": used}}
        metadata = {"name": "team", "namespace": "default"}
        world.put(kinds.RESOURCE_QUOTA, {"metadata": metadata, "status": status})

    quota("2")
    world.job("a", 3)
    assert world.wait("a").message == (
        'ResourceQuota "team" has 2 requests.cpu left, and the gang needs 3'
    )
    quota("0")
    assert world.counts() == {"a": 3}


@either_kind
def test_queues_get_the_cluster_by_weight(submit):
    world = World(node("n", cpu=12))
    for name, weight in (("a", 1), ("b", 2), ("c", 3)):
        world.queue(name, weight=weight)
        for index in range(12):
            submit(world, f"{name}-{index}", group={"queue": name})
    assert by_queue(world) == {"a": 2, "b": 4, "c": 6}


def test_what_one_queue_does_not_want_is_split_among_the_others():
    world = World(node("n", cpu=12))
    for name, weight, size in (("a", 10, 3), ("b", 2, 20), ("c", 1, 20)):
        world.queue(name, weight=weight)
        world.gang(name, size, minimum=1, group={"queue": name})
    assert world.counts() == {"a": 3, "b": 6, "c": 3}


def test_gangs_larger_than_their_queues_shares_take_turns():
    world = World(node("n", cpu=8))
    for name in "ab":
        world.queue(name)
        world.job(name, 6, group={"queue": name})
    assert world.counts() == {"a": 6}
    world.end("a")
    assert world.counts() == {"b": 6}


def test_queues_get_what_they_deserve_before_any_borrows():
    world = World(node("n", cpu=10), policy=CAPACITY)
    for name, cpu in (("a", 2), ("b", 8)):
        world.queue(name, deserved={"cpu": cpu})
        world.gang(name, 10, minimum=1, group={"queue": name})
    assert world.counts() == {"a": 2, "b": 8}


@either_plugin
def test_a_queue_of_higher_priority_is_served_first(shares):
    world = World(node("n", cpu=2), policy=shares)
    for name, priority in (("a", 0), ("b", 5)):
        world.queue(name, priority=priority)
        world.gang(name, 2, group={"queue": name})
    assert world.counts() == {"b": 2}


def test_higher_priority_goes_first_and_then_the_older():
    world = World()
    for name, priority in (("z-old", 1), ("a-new", 1), ("urgent", 9)):
        world.gang(name, group={"priority": priority})
        world.advance(1)
    world.node("n", cpu=2)
    assert world.counts() == {"urgent": 1, "z-old": 1}


@either_kind
@pytest.mark.parametrize(
    ("strategy", "running"), [("traverse", {"a": 2, "c": 1}), ("fifo", {"a": 2})]
)
def test_whether_later_jobs_pass_a_blocked_one(submit, strategy, running):
    world = World(node("n", cpu=4))
    world.queue("default", dequeueStrategy=strategy)
    for name, size in (("a", 2), ("b", 3), ("c", 1)):
        submit(world, name, size)
    assert world.counts() == running
    world.end("a")
    assert world.counts() == {"b": 3, "c": 1}


@either_plugin
def test_a_guarantee_stays_free_however_many_other_queues_want_it(shares):
    world = World(node("n", cpu=8), policy=shares)
    world.queue("vip", guarantee={"resource": {"cpu": 3}})
    for name in "ab":
        world.queue(name)
        world.gang(name, 8, minimum=1, group={"queue": name})
    assert sum(world.counts().values()) == 5
    assert "guaranteed" in world.wait("a").message
    world.gang("vip", 3, group={"queue": "vip"})
    assert world.running("vip") == ["n"] * 3


@either_plugin
def test_every_ancestors_cap_is_enforced(shares):
    world = World(node("n", cpu=32), policy=shares)
    world.queue("org", capability={"cpu": 5})
    world.queue("team", parent="org", capability={"cpu": 3})
    for name, parent in (("a", "team"), ("b", "team"), ("c", "org")):
        world.queue(name, parent=parent)
        world.gang(name, 8, minimum=1, group={"queue": name})
    counts = world.counts()
    assert sum(counts.values()) == 5
    assert counts["a"] + counts["b"] <= 3
    world.queue("c")
    counts = world.counts()
    assert (counts["a"] + counts["b"], counts["c"]) == (3, 8)


def test_a_guarantee_inside_a_capped_parent_is_kept_from_its_siblings():
    world = World(node("n", cpu=32), policy=CAPACITY)
    world.queue("org", capability={"cpu": 8})
    world.queue("vip", parent="org", guarantee={"resource": {"cpu": 3}})
    world.queue("a", parent="org")
    world.gang("a", 8, minimum=1, group={"queue": "a"})
    assert world.counts() == {"a": 5}


def test_scheduling_goes_on_when_the_cluster_shrinks_below_a_cap():
    world = World(*(node(name, cpu=32, gpu=8) for name in "wxyz"), policy=CAPACITY)
    for name, cap in (("a", 32), ("b", 10)):
        world.queue(name, capability={GPU: cap})
    world.settle()
    world.node("z", cpu=32, gpu=7)
    for name in "ab":
        world.gang(name, 32, minimum=1, gpu=1, group={"queue": name})
    assert sum(world.counts().values()) == 31


@either_plugin
def test_an_impossible_guarantee_gets_one_warning_and_stops_nobody(shares):
    world = World(node("n", cpu=8), policy=shares)
    world.queue("greedy", guarantee={"resource": {"cpu": 10_000}})
    world.job("a", 8)
    assert world.counts() == {"a": 8}
    world.node("m")
    [(queue, message)] = warnings(world)
    assert queue == "greedy"
    assert message.startswith("spec.guarantee: 10000 cpu does not fit in the cluster")


@pytest.mark.parametrize("parents", [{"a": "gone"}, {"a": "b", "b": "a"}, {"a": "a"}])
def test_a_broken_tree_gets_a_warning_and_stops_nobody(parents):
    world = World(node("n", cpu=8), policy=CAPACITY)
    for name, parent in parents.items():
        world.queue(name, parent=parent, guarantee={"resource": {"cpu": 1}})
    world.gang("a", group={"queue": "a"})
    world.gang("other")
    assert world.counts() == {"a": 1, "other": 1}
    assert all(message.startswith("spec.parent") for _, message in warnings(world))
    assert warnings(world)


def test_an_unreadable_annotation_gets_a_warning_and_is_ignored():
    world = World(node("n"))
    world.gang("a", group={"annotations": {keys.RUNNING_ESTIMATE: "2 hours"}})
    assert world.counts() == {"a": 1}
    [(_, message)] = warnings(world)
    assert keys.RUNNING_ESTIMATE in message
    assert "1h30m" in message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": {"state": "Closed"}}, "is Closed"),
        (
            {"metadata": {"name": "team", "annotations": {keys.ALLOWED_NAMESPACES: "x, y"}}},
            'does not list namespace "default"',
        ),
    ],
)
def test_a_queue_that_cannot_be_used_is_named(change, message):
    world = World(node("n"))
    world.gang("a", group={"queue": "team"})
    assert world.wait("a").message.startswith('queue "team" does not exist')
    world.put(kinds.QUEUE, objects.queue("team") | change)
    assert message in world.wait("a").message
    world.queue("team")
    assert world.counts() == {"a": 1}


def test_a_group_that_ran_and_lost_its_pods_claims_nothing_after_a_restart():
    world = World(node("n", cpu=8))
    world.queue("default", capability={"cpu": 4})
    world.gang("over", 0, minimum=4, group={"minResources": {"cpu": "4"}})
    status = {"phase": "Inqueue", "conditions": [{"type": "Scheduled", "status": "False"}]}
    world.put(kinds.POD_GROUP, world.groups["default/over"] | {"status": status})
    world.restart()
    world.job("next", 4)
    assert world.counts() == {"next": 4}


@either_plugin
def test_a_claim_within_a_guarantee_is_not_set_aside_twice(shares):
    world = World(node("n", cpu=8), policy=shares)
    world.queue("vip", guarantee={"resource": {"cpu": 4}})
    world.gang("driver", group={"queue": "vip", "minResources": {"cpu": "4"}})
    world.settle()
    world.gang("other", 8, minimum=1)
    assert world.counts() == {"driver": 1, "other": 4}


@either_kind
def test_a_gang_that_may_not_use_a_fifo_queue_does_not_block_it(submit):
    world = World(node("n", cpu=4))
    queue = objects.queue("default", dequeueStrategy="fifo")
    queue["metadata"]["annotations"] = {keys.ALLOWED_NAMESPACES: "default"}
    world.put(kinds.QUEUE, queue)
    submit(world, "elsewhere/stranger")
    world.advance(1)
    submit(world, "member")
    assert world.counts() == {"member": 1}


def test_a_gang_that_is_not_shown_to_autoscalers_says_which_quota_is_the_cause():
    world = World(node("n", cpu=1))
    world.queue("default", capability={"cpu": 4})
    for name in "ab":
        world.gang(name, 3, group={"minResources": {"cpu": "3"}})
    assert world.wait("a").blocker is Blocker.NODES
    assert world.wait("b").blocker is Blocker.QUOTA
    assert 'queue "default" is capped at 4 cpu' in world.wait("b").message


def test_members_that_succeeded_hold_no_quota_once_their_pods_are_gone():
    world = World(node("n", cpu=8))
    world.queue("default", capability={"cpu": 4})
    annotations = {keys.SUCCEEDED_MEMBERS: '{"": 3}'}
    world.gang("last", minimum=4, group={"minResources": {"cpu": "4"}, "annotations": annotations})
    world.settle()
    world.job("next", 3)
    assert world.counts() == {"last": 1, "next": 3}


def test_a_parent_that_only_a_gang_names_does_not_exist():
    world = World(node("n"))
    world.gang("lost", group={"queue": "ghost"})
    world.queue("child", parent="ghost")
    assert warnings(world) == [
        ("child", 'spec.parent: "ghost" does not exist; name another parent')
    ]


def test_a_tree_too_deep_to_walk_gets_warnings_and_stops_nobody():
    world = World(node("n"))
    for level in range(600):
        world.queue(f"q{level}", parent=f"q{level - 1}" if level else "root")
    world.queue("leaf", parent="q599", guarantee={"resource": {"cpu": 1}})
    world.gang("plain")
    assert world.counts() == {"plain": 1}
    assert "over 32 levels" in warnings(world)[0][1]
