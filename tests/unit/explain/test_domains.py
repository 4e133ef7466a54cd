"""Gangs and subgroups that wait for a domain of the network."""

import pytest

from maar.api import keys, kinds
from maar.api.job import Job
from maar.api.times import format_time
from maar.explain.text import lines_of
from maar.webhooks.rules.job import job_faults
from maar.webhooks.rules.job_update import update_faults
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.networks import SOFT, RackWorld, hard, hypernode
from tests.support.objects import task, template
from tests.support.world import policy

either_way = pytest.mark.parametrize("by_hypernodes", [False, True])


class World(ExplainedWorld, RackWorld):
    def __init__(self, actions=None, **racks):
        self.jobs = {}
        RackWorld.__init__(self, actions, **racks)

    def follow(self, answer, kind):
        """Runs the suggestion's commands, and returns its words."""
        assert (answer.replayed_reason, answer.notes, self.running("g")) == ("", (), [])
        changes = suggested(answer)[kind].changes
        for command in (command for change in changes for command in change.commands):
            self.run(command)
        return " and ".join(change.summary for change in changes)


def partitioned(total, size, least, topology):
    own = {"totalPartitions": total, "partitionSize": size, "minPartitions": least}
    own["networkTopology"] = topology
    return [task("w", total * size, template(cpu=1)) | {"partitionPolicy": own}]


def text_of(answer):
    return "\n".join(lines_of(answer))


def test_it_shows_the_roomiest_racks_and_who_holds_the_rest_of_each():
    world = World(a1=4, a2=4, b1=2)
    world.occupy("a1", 2)
    world.occupy("a2", 1, annotations={keys.RUNNING_ESTIMATE: "1h"})
    world.gang("g", 4, group={"networkTopology": hard("rack")})
    assert (
        "The gang must lie in one rack. The roomiest that is large enough has 3 of the 4 nodes:\n"
        "  a/a2  3 now, 4 if all others ended\n"
        f'    default/in-a2-0  1 cpu in queue "default", until {format_time(world.now + 3600)}\n'
        "  a/a1  2 now, 4 if all others ended\n"
        '    default/in-a1-0  1 cpu in queue "default"\n'
        '    default/in-a1-1  1 cpu in queue "default"\n\n'
    ) in text_of(world.explain("podgroup/g"))


def test_pods_that_share_nodes_are_counted_as_pods():
    world = World(cpu=2, a1=2, a2=1)
    world.gang("g", 5, group={"networkTopology": hard("rack")})
    answer = world.explain("podgroup/g")
    assert "None is large enough, and the roomiest has 4 of the 5 pods:" in text_of(answer)
    (tier,) = answer.document()["tiers"]
    assert (tier["largeEnough"], tier["roomiest"][0]["whenEmpty"]) == (0, 4)


def test_a_preference_alone_has_no_domains_to_show():
    world = World(a1=2, a2=2)
    world.gang("g", 5, group={"networkTopology": SOFT})
    assert world.explain("podgroup/g").tiers == ()


@either_way
@pytest.mark.parametrize(
    ("rule", "size", "kind", "words"),
    [
        (hard("rack"), 3, "tier", 'allow highestTierName "spine" in spec.networkTopology'),
        (hard(1), 3, "tier", "allow highestTierAllowed 2 (spine) in spec.networkTopology"),
        (hard("rack"), 5, "soft", "set spec.networkTopology.mode to soft"),
        (hard("spin"), 2, "tierName", 'use highestTierName "spine" in spec.networkTopology'),
        (hard("row"), 2, "tierName", 'use highestTierName "rack" in spec.networkTopology'),
        (hard("row"), 5, "soft", "set spec.networkTopology.mode to soft, and drop its tier"),
        ({"mode": "hard"}, 3, "tierName", 'use highestTierName "spine" in spec.networkTopology'),
    ],
)
def test_a_changed_rule_starts_the_gang(by_hypernodes, rule, size, kind, words):
    world = World(by_hypernodes=by_hypernodes, a1=2, a2=2, b1=2)
    world.gang("g", size, group={"networkTopology": rule})
    answer = world.explain("podgroup/g")
    assert ("tier" in suggested(answer)) == (kind == "tier")
    assert world.follow(answer, kind) == words
    assert len(world.running("g")) == size


def test_a_job_with_another_rule_must_be_submitted_again():
    world = World(a1=2, a2=2)
    world.submit("g", tasks=partitioned(1, 3, 1, hard("rack")))
    wider = suggested(world.explain("job/g"))["tier"]
    (change,) = wider.changes
    assert (wider.resubmit, change.commands) == (True, ())
    assert change.summary.endswith('"spine" in spec.tasks[0].partitionPolicy.networkTopology')
    world.submit("g", tasks=partitioned(1, 3, 1, hard("spine")))
    assert len(world.running("g")) == 3


def test_tiers_can_be_defined_from_the_nodes_labels():
    world = World(a1=2, a2=2)
    world.node("b", cpu=1, labels={"spine": "b", "rack": "b1", "owner": "lab"})
    world.configure(policy())
    world.gang("g", 2, group={"networkTopology": hard(1)})
    answer = world.explain("podgroup/g")
    # Trying it leaves no tiers behind for the other remedies.
    assert set(suggested(answer)) == {"tiers", "soft"}
    assert world.follow(answer, "tiers") == "define the tiers by the node labels spine, rack"
    assert world.racks() == "a1:2"


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("job", f"shorten {keys.TOPOLOGY_WAIT} to 10m0s, which it has waited"),
        ("podgroup", f"drop {keys.TOPOLOGY_WAIT}"),
    ],
)
def test_a_wait_for_a_rack_has_an_end_and_can_be_cut_short(kind, words):
    world, wait = World(a1=2, a2=2), {keys.TOPOLOGY_WAIT: "30m"}
    world.occupy("a1", 1)
    world.occupy("a2", 1)
    if kind == "job":
        world.submit("g", 2, spec={"networkTopology": SOFT}, annotations=wait)
    else:
        world.gang("g", 2, group={"networkTopology": SOFT, "annotations": wait})
    world.advance(600)
    answer = world.explain(f"{kind}/g")
    assert answer.start.time == format_time(world.now + 1200)
    assert (answer.tiers[0].tier, answer.tiers[0].roomiest[0].has) == ("rack", 1)
    assert world.follow(answer, "topologyWait") == words
    assert len(world.running("g")) == 2


def test_a_wait_for_a_rack_that_cannot_exist_is_not_for_ever():
    world = World(a1=2, a2=2)
    world.occupy("a1", 2)
    wishes = {keys.TOPOLOGY_WAIT: "30m", keys.PREFERRED_TOPOLOGY: "rack"}
    world.gang("g", 3, group={"annotations": wishes})
    assert world.explain("podgroup/g").start.summary.startswith("unknown, but not before")


@either_way
def test_new_nodes_go_to_the_rack_that_lacks_the_fewest(by_hypernodes):
    world = World(by_hypernodes=by_hypernodes, a1=1, a2=3, b1=2)
    world.gang("g", 5, group={"networkTopology": hard("rack")})
    where = '"a2", selected by HyperNode "a2"' if by_hypernodes else '"a/a2"'
    words = world.follow(world.explain("podgroup/g"), "nodes")
    assert words == f'add 2 nodes like "a2-00" (1 cpu) to rack {where}'
    names = [f"a2-0{index}" for index in range(5)]
    for name in names[3:]:
        world.node(name, cpu=1, labels={"spine": "a", "rack": "a2"})
    world.put(kinds.HYPER_NODE, hypernode("a2", 1, nodes=names, tier_name="rack"))
    assert world.racks() == "a2:5"


def test_a_higher_priority_clears_one_rack():
    world = World("enqueue, allocate, preempt", a1=3, a2=3)
    world.put(kinds.PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 9})
    world.occupy("a1", 2)
    world.occupy("a2", 1)
    world.gang("g", 3, group={"networkTopology": hard("rack")})
    answer = world.explain("podgroup/g")
    assert suggested(answer)["priority"].evicts == 1
    world.follow(answer, "priority")
    world.advance(60)
    assert world.racks() == "a2:3"


def test_subgroups_count_the_room_for_one_more():
    world = World(a1=4, a2=4, b1=5)
    world.occupy("a2", 1)
    world.parts("g", 3, 4, hard("rack"))
    answer = world.explain("podgroup/g")
    assert (
        'Each subgroup of "p" must lie in one rack, and 2 of the 3 fit. The roomiest that is large'
        " enough has 3 of the 4 nodes for one more:\n"
        "  a/a2  3 now, 4 if all others ended\n"
        "    default/in-a2-0  "
    ) in text_of(answer)
    assert "minimum" not in suggested(answer)
    assert world.follow(answer, "nodes") == 'add 1 node like "a2-00" (1 cpu) to rack "a/a2"'
    words = world.follow(answer, "subgroups")
    assert words == 'lower minSubGroups of "p" from 3 to 2, and minMember in step'
    assert len(world.running("g")) == 8


def test_subgroups_are_measured_within_the_domain_of_their_gang():
    world = World(a1=3, a2=1, b1=2)
    world.parts("g", 2, 2, hard("rack"), group={"networkTopology": hard("spine")})
    own, parts = world.explain("podgroup/g").tiers
    assert (own.tier, own.roomiest[0].name, own.roomiest[0].has) == ("spine", "a", 4)
    assert (parts.fitting, [each.name for each in parts.roomiest]) == (1, ["a/a1", "a/a2"])


@pytest.mark.parametrize("minimum", [{}, {"minAvailable": 1}])
def test_fewer_partitions_are_an_update_that_admission_takes(minimum):
    world = World(a1=3, a2=3)
    world.submit("g", tasks=partitioned(3, 2, 3, hard("rack")), spec=minimum)
    old = Job.model_validate(world.jobs["default/g"])
    words = world.follow(world.explain("job/g"), "subgroups")
    assert words == 'lower minPartitions of task "w" from 3 to 2, and minAvailable in step'
    new = Job.model_validate(world.jobs["default/g"])
    assert [*job_faults(new), *update_faults(new, old)] == []
    assert len(world.running("g")) == 4


def test_a_lower_minimum_is_one_of_whole_partitions():
    world = World(a1=3, a2=3)
    world.submit("g", tasks=partitioned(3, 2, 0, hard("rack")))
    assert world.follow(world.explain("job/g"), "minimum") == "lower minAvailable from 6 to 4"
    assert len(world.running("g")) == 4


def test_a_further_subgroup_needs_room_for_all_of_its_pods():
    world = World(a1=3, a2=1)
    world.parts("g", 2, 3, hard("rack"), needed=1)
    answer = world.explain("podgroup/g")
    (tier,) = answer.tiers
    assert (tier.who, tier.wanted, tier.roomiest[0].has) == ('subgroup 1 of "p"', 3, 1)
    (change,) = suggested(answer)["nodes"].changes
    assert change.summary == 'add 2 nodes like "a2-00" (1 cpu) to rack "a/a2"'


def test_no_other_racks_pattern_takes_the_new_nodes():
    world = World(by_hypernodes=True)
    for name, pattern in (("even", "[02468]$"), ("odd", "[13579]$")):
        member = {"type": "Node", "selector": {"regexMatch": {"pattern": pattern}}}
        world.put(kinds.HYPER_NODE, hypernode(name, 1, members=[member]))
    for number in (1, 2, 3):
        world.node(f"n{number}", cpu=1)
    world.gang("g", 3, group={"networkTopology": hard(1)})
    words = world.follow(world.explain("podgroup/g"), "nodes")
    assert words.startswith('add 1 node like "n1" (1 cpu) to tier-1 domain "odd"')
