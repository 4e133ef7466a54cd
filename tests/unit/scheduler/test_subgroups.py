"""Gangs within a gang."""

import pytest

from maar.api import kinds
from maar.scheduler.cache.diagnosis import Reason
from tests.support.networks import PART, SOFT, TIERS, RackWorld, hard, subgroups
from tests.support.world import policy

EVICTING = "enqueue, allocate, backfill, gangpreempt"


def remake(world, part, *indexes):
    for index in indexes:
        name = f"g-p{part}-{index}"
        world.pod(name, group="g", task=f"p{part}", cpu=1, labels={PART: str(part)})


def lose(world, part):
    world.settle()
    world.delete(kinds.NODE, world.pods[f"default/g-p{part}-0"]["spec"]["nodeName"])
    world.delete(kinds.POD, f"g-p{part}-0")
    remake(world, part, 0)


def test_each_subgroup_gets_one_domain_and_two_may_share_it():
    world = RackWorld(a1=5, a2=3, b1=1)
    world.parts("g", 3, 2, hard(1))
    assert world.racks() == "a1:4 a2:2"


def test_the_gang_takes_the_spine_whose_racks_hold_its_subgroups():
    world = RackWorld(a1=3, a2=3, a3=3, b1=4, b2=4, b3=4)
    world.parts("g", 2, 4, hard(1), group={"networkTopology": hard(2)})
    assert world.racks() == "b1:4 b2:4"


def test_a_soft_subgroup_spans_racks_only_if_it_must():
    world = RackWorld(a1=2, a2=2, b1=3)
    world.parts("g", 2, 3, SOFT)
    assert world.racks() == "b1:3 a1:2 a2:1"


def test_the_reason_counts_subgroups_and_names_the_roomiest_domain():
    world = RackWorld(a1=3, a2=3, a3=3)
    world.occupy("a2", 1)
    world.occupy("a3", 2)
    world.parts("g", 2, 3, hard("rack"))
    diagnosis = world.diagnosis("g")
    assert diagnosis.message.startswith(
        "1 of the 2 subgroups that must start together fit; no single rack has room for subgroup 1"
        ' of "p"; the roomiest, a/a2, has 2 of the 3 nodes'
    )
    assert not diagnosis.unresolvable


def test_subgroups_that_no_racks_could_hold_are_unresolvable():
    world = RackWorld(a1=3, a2=1)
    world.parts("g", 2, 2, hard(1))
    assert world.diagnosis("g").unresolvable


@pytest.mark.parametrize("topology", [None, hard(1)])
def test_further_subgroups_start_whole(topology):
    world = RackWorld(a1=5)
    world.parts("g", 4, 2, topology, needed=1)
    assert world.racks() == "a1:4"
    world.node("a1-05", cpu=1, labels={"spine": "a", "rack": "a1"})
    assert world.racks() == "a1:6"


def test_a_minimum_that_ends_within_a_subgroup_takes_all_of_it():
    world = RackWorld(a1=3)
    tasks = {f"p{n}": (2, {"labels": {PART: str(n)}}) for n in range(2)}
    world.mixed("g", tasks, minimum=3, subGroupPolicy=[subgroups(2)])
    assert world.racks() == ""


def test_a_quota_leaves_no_subgroup_in_part():
    world = RackWorld(a1=8)
    world.queue("default", capability={"cpu": 5})
    world.parts("g", 4, 2, needed=1)
    assert world.racks() == "a1:4"
    assert world.diagnosis("g").reason is Reason.QUOTA


def test_a_subgroup_waits_for_all_of_its_pods():
    world = RackWorld(a1=8)
    world.parts("g", 2, 2)
    world.delete(kinds.POD, "g-p1-1")
    assert (
        'subGroupPolicy "p" needs 2 subgroups of 2 pods, and has 1' in world.diagnosis("g").message
    )
    remake(world, 1, 1)
    remake(world, 2, 0)
    assert world.racks() == "a1:4"
    assert "its subgroup lacks pods" in world.diagnosis("g").message


def test_a_policy_without_label_keys_makes_one_subgroup_of_what_it_selects():
    world = RackWorld(a1=1, a2=2, b1=1)
    only = subgroups(2, 1, hard(1), matchLabelKeys=[], labelSelector={"matchLabels": {"role": "w"}})
    tasks = {"l": (2, {}), "w": (2, {"labels": {"role": "w"}})}
    world.mixed("g", tasks, subGroupPolicy=[only])
    assert world.racks() == "a1:1 b1:1 a2:2"


def test_values_that_would_join_to_the_same_text_are_two_subgroups():
    world = RackWorld(a1=4)
    tasks = {
        "x": (1, {"labels": {"k": "a-b", "l": "c"}}),
        "y": (1, {"labels": {"k": "a", "l": "b-c"}}),
    }
    world.mixed("g", tasks, subGroupPolicy=[subgroups(2, 1, matchLabelKeys=["k", "l"])])
    assert world.diagnosis("g").reason is Reason.MEMBERS


def test_subgroups_of_two_sizes_are_packed_together():
    world = RackWorld(a1=3, a2=4)
    policies, tasks = [], {}
    for name, size, count in (("large", 3, 1), ("small", 2, 2)):
        selector = {"matchLabels": {"role": name}}
        policies.append(subgroups(size, count, hard(1), name=name, labelSelector=selector))
        tasks |= {
            f"{name}{n}": (size, {"labels": {"role": name, PART: str(n)}}) for n in range(count)
        }
    world.mixed("g", tasks, subGroupPolicy=policies)
    assert world.racks() == "a1:3 a2:4"


def test_a_reservation_keeps_a_domain_for_each_subgroup():
    world = RackWorld(allocate={"runTimes.learn": False}, a1=2, a2=2, a3=2)
    world.occupy("a1", 1, runs=100)
    world.occupy("a2", 2)
    world.occupy("a3", 1, runs=200)
    world.parts("g", 2, 2, hard(1), group={"priority": 5})
    world.settle()
    world.gang("small", 2, minimum=1)
    world.advance(150)
    assert world.racks("small") == ""
    world.advance(100)
    assert world.racks() == "a1:2 a3:2"


def test_preemption_clears_the_cheapest_domain_for_each_subgroup():
    world = RackWorld(EVICTING, a1=2, a2=2, a3=2, a4=2)
    for rack, count, priority in (("a1", 2, 5), ("a2", 2, 1), ("a3", 1, 5), ("a4", 1, 1)):
        world.occupy(rack, count, priority=priority)
    world.parts("g", 2, 2, hard(1), group={"priority": 9})
    assert sorted(world.racks().split()) == ["a2:2", "a4:2"]
    assert len(world.evicted()) == 3


@pytest.mark.parametrize(("needed", "left"), [(1, "a1:4"), (3, "")])
def test_a_subgroup_is_evicted_whole(needed, left):
    world = RackWorld(EVICTING, a1=6)
    world.parts("g", 3, 2, needed=needed, group={"priority": 1})
    world.settle()
    world.gang("high", group={"priority": 9})
    assert world.racks() == left


@pytest.mark.parametrize("restarts", [False, True])
def test_a_replacement_stays_in_the_domain_of_its_subgroup(restarts):
    world = RackWorld(a1=3, a2=3, a3=1)
    world.parts("g", 2, 2, hard(1))
    lose(world, 1)
    if restarts:
        world.restart()
    assert world.racks() == "a1:2 a2:2"


@pytest.mark.parametrize("needed", [1, 2])
def test_a_subgroup_moves_as_a_whole_and_the_others_stay(needed):
    world = RackWorld(a1=2, a2=2, a3=3)
    world.parts("g", 2, 2, hard(1), needed=needed)
    lose(world, 1)
    assert 'subgroup 1 of "p" must stay within rack=a/a2' in world.diagnosis("g").message
    world.advance(31)
    assert [line.split()[1:] for line in world.log if "release" in line] == [
        ["release", "default/g-p1-1"]
    ]
    remake(world, 1, 1)
    assert world.racks() == "a1:2 a3:2"
    world.advance(1000)
    assert world.racks() == "a1:2 a3:2"


def test_a_spare_subgroup_that_cannot_be_repaired_gives_its_nodes_back():
    world = RackWorld(a1=2, a2=2)
    world.parts("g", 2, 2, hard(1), needed=1)
    lose(world, 1)
    world.advance(299)
    assert world.racks() == "a1:2 a2:1"
    world.advance(2)
    assert world.racks() == "a1:2"


def test_a_gang_chooses_its_domain_with_its_spare_subgroups_in_mind():
    world = RackWorld(a1=2, b1=2, b2=2, b3=2)
    world.parts("g", 3, 2, hard(1), needed=1, group={"networkTopology": hard(2)})
    assert world.racks() == "b1:2 b2:2 b3:2"


def test_a_running_gang_whose_minimum_of_subgroups_rises_keeps_its_pods():
    world = RackWorld(a1=4)
    world.parts("g", 3, 2, hard(1), needed=2)
    world.write_status()
    group = world.groups["default/g"]
    spec = group["spec"] | {"subGroupPolicy": [subgroups(2, 3, hard(1))]}
    world.put(kinds.POD_GROUP, group | {"spec": spec})
    world.advance(3600)
    assert world.racks() == "a1:4"


def test_a_spare_subgroup_evicts_for_all_of_its_pods_or_for_none():
    world = RackWorld(a1=2, a2=2, a3=2)
    world.configure(policy(EVICTING, tiers=TIERS, gang={"enableJobStarving": False}))
    world.occupy("a2", 1, priority=1)
    world.occupy("a2", 1, name="firm", priority=9)
    world.occupy("a3", 2, priority=2)
    world.parts("g", 3, 2, hard(1), needed=1, group={"priority": 5})
    assert world.racks() == "a1:2 a3:2"
    assert world.evicted() == ["in-a3-0-0", "in-a3-1-0"]


@pytest.mark.parametrize(
    ("cpu", "verdict"), [(2, "a/a1, is too full:"), (1, "a/a1, is too small:")]
)
def test_the_reason_tells_a_full_domain_from_a_small_one(cpu, verdict):
    world = RackWorld(cpu=2, a1=cpu)
    world.occupy("a1", 1)
    world.parts("g", 1, 4, hard(1))
    assert verdict in world.diagnosis("g").message
