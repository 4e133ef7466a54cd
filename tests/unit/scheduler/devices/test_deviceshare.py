"""The deviceshare plugin's arguments."""

import pytest

from maar.config.validation import spec_faults
from maar.webhooks.rules.ignored import ignored_in_settings
from tests.support.devices import DeviceWorld, limits, vgpu, vgpu_node
from tests.support.world import policy


def arguments(**given):
    return {"arguments": {f"deviceshare.{name}": value for name, value in given.items()}}


def settings(**given):
    return {"tiers": [{"plugins": [{"name": "deviceshare"} | arguments(**given)]}]}


def cards_of(nodes, sizes, **given):
    world = DeviceWorld(*nodes, policy=policy(add=["deviceshare"], deviceshare=arguments(**given)))
    for number, memory in enumerate(sizes):
        world.gang(f"g{number}", **limits(vgpu(memory=memory)))
        world.settle()
    return [world.cards(f"g{number}")[0].partition(",")[0] for number in range(len(sizes))]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("binpack", ["n-1", "n-0", "n-0", "n-0"]), ("spread", ["n-1", "n-0", "n-1", "n-0"])],
)
def test_the_policy_chooses_among_a_nodes_cards(name, expected):
    assert cards_of([vgpu_node("n")], [9000, 10000, 1000, 1000], SchedulePolicy=name) == expected


@pytest.mark.parametrize(("name", "nodes"), [("binpack", 1), ("spread", 3)])
def test_with_a_weight_it_chooses_among_nodes(name, nodes):
    three = [vgpu_node(each, 1) for each in "abc"]
    assert len(set(cards_of(three, [4000] * 3, SchedulePolicy=name, ScheduleWeight=50))) == nodes


@pytest.mark.parametrize("switch", ["VGPUEnable", "GPUSharingEnable", "GPUNumberEnable"])
def test_a_switch_changes_nothing(switch):
    given = settings(**{switch: True})
    assert [*spec_faults(given), *ignored_in_settings(given)] == []
    assert cards_of([vgpu_node("n", 1)], [1000], **{switch: True}) == ["n-0"]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"VGPUEnable": True, "GPUNumberEnable": True}, "keep one"),
        ({"SchedulePolicy": "pack"}, "'binpack'"),
        ({"AscendHAMiVNPUEnable": True}, "Ascend vNPU is not supported"),
        ({"ScheduleWeight": -1}, "greater than or equal to 0"),
    ],
    ids=str,
)
def test_what_is_refused(given, advice):
    [fault] = spec_faults(settings(**given))
    assert advice in fault.message


def test_arguments_without_an_effect_draw_a_warning():
    given = settings(NodeLockEnable=True, KnownGeometriesCMName="a")
    assert spec_faults(given) == []
    assert ["has no effect" in each for each in ignored_in_settings(given)] == [True] * 2


def exclusive(*rules):
    return policy(add=["deviceshare"], deviceshare=arguments(GPUExclusiveRules=list(rules)))


def start(world, name, size=1, **labels):
    world.gang(name, size, labels=labels, **limits(vgpu(memory=1)))
    world.settle()
    return sorted(each.partition(",")[0] for each in world.cards(name) if each)


def test_pods_of_one_exclusive_rule_share_no_card():
    rules = exclusive({"type": "training"}, {"type": "batch", "priority": "high"}, {})
    world = DeviceWorld(vgpu_node("n"), policy=rules)
    assert start(world, "pair", 2, type="training") == ["n-0", "n-1"]
    assert start(world, "third", type="training") == []
    assert start(world, "of-another-rule", 2, type="batch", priority="high") == ["n-0", "n-1"]
    assert len(start(world, "of-half-a-rule", 3, type="batch")) == 3
    world.restart()
    world.settle()
    assert "third" not in world.counts()
    world.end("pair")
    assert world.counts()["third"] == 1


def test_a_new_exclusive_rule_counts_the_pods_that_run():
    world = DeviceWorld(vgpu_node("n", 1))
    assert start(world, "first", type="training") == ["n-0"]
    world.configure(exclusive({"type": "training"}))
    assert start(world, "second", type="training") == []
    world.configure(exclusive())
    world.settle()
    assert world.counts() == {"first": 1, "second": 1}
