"""Slices, classes and nodes change under running pods, and what such a change costs."""

import pytest

from maar.api import kinds
from maar.scheduler.devices.cel.selector import Selector
from maar.scheduler.devices.claims.manager import Claims
from maar.scheduler.devices.search import MOST_STEPS, DeviceSearch
from tests.support import devices
from tests.support.devices import DRIVER, GPUS, DeviceWorld, device, exactly, resource_slice
from tests.support.objects import GPU

OF = f'device.attributes["{DRIVER}"]'


def numbered(*numbers):
    return [device(f"gpu-{n}", attributes={"n": n, "uuid": f"GPU-{n}"}) for n in numbers]


def calls_of(monkeypatch, owner, name):
    """The list to which each call adds its first argument."""
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args[0]) or original(*args))
    return calls


WITHDRAWALS = {
    "it leaves its slice": (kinds.RESOURCE_SLICE, resource_slice("n", numbered(1))),
    "it leaves its class": (
        kinds.DEVICE_CLASS,
        devices.device_class(devices.CLASS, f"{OF}.n > 0", extendedResourceName=GPU),
    ),
}


@pytest.mark.parametrize("form", ["claim", "extended resource"])
@pytest.mark.parametrize("withdrawal", WITHDRAWALS.values(), ids=WITHDRAWALS)
def test_a_withdrawn_device_is_charged_and_keeps_no_other_from_use(withdrawal, form):
    world = DeviceWorld()
    world.put(kinds.DEVICE_CLASS, devices.device_class(extendedResourceName=GPU))
    world.gpu_node("n", numbered(0, 1))
    asks = world.template("t") if form == "claim" else {"gpu": 1}
    world.gang("old", **asks)
    assert world.devices("old") == ["n/gpu-0"]
    world.put(*withdrawal)
    world.gang("new", 2, minimum=1, **asks)
    assert world.devices("new") == ["n/gpu-1"]
    assert world.allocated()[GPUS] == 2
    world.remove("old")
    assert world.devices("new") == ["n/gpu-1"]
    assert world.cache.capacity[GPUS] == 1


def test_an_extended_resource_is_charged_as_a_device_after_its_class_has_gone():
    world = DeviceWorld()
    world.put(kinds.DEVICE_CLASS, devices.device_class(extendedResourceName=GPU))
    world.gpu_node("n")
    world.gang("g", gpu=2)
    world.settle()
    world.delete(kinds.DEVICE_CLASS, devices.CLASS)
    assert world.allocated()[GPUS] == 2


@pytest.mark.parametrize("pinned", range(3))
def test_a_gangs_first_pods_leave_the_devices_that_its_later_ones_need(pinned):
    world = DeviceWorld()
    world.gpu_node("n", numbered(0, 1, 2))
    lists = [[pinned, (pinned + 1) % 3], [pinned, (pinned + 2) % 3], [pinned]]
    tasks = {
        f"t{place}": (1, world.template(f"t{place}", exactly(1, f"{OF}.n in {each}")))
        for place, each in enumerate(lists)
    }
    tasks["t2"][1]["cpu"] = "100m"
    world.mixed("g", tasks)
    assert len(world.devices("g")) == 3


def test_a_mixed_gang_fits_where_its_requests_overlap():
    world = DeviceWorld()
    world.gpu_node("n", numbered(*range(6)))
    low = world.template("low", exactly(3, f"{OF}.n in [0, 1, 2, 3]"))
    high = world.template("high", exactly(3, f"{OF}.n in [0, 1, 4, 5]"))
    world.mixed("g", {"low": (1, low), "high": (1, high)})
    assert len(world.devices("g")) == 6


@pytest.mark.parametrize("delay", [1, 30])
def test_a_replacement_gets_the_lost_pods_device_once_its_claim_is_freed(delay):
    world = DeviceWorld()
    world.deallocates = False
    world.gpu_node("n", 2)
    asks = world.template("t")
    world.gang("g", 2, **asks)
    world.settle()
    world.gang("other", group={"priority": 9}, **asks)
    world.delete(kinds.POD, "g-0")
    world.pod("g-0", group="g", cpu=1, **asks)
    world.advance(delay)
    world.deallocate()
    assert world.counts() == {"g": 2}


def test_a_change_of_a_node_keeps_the_table_and_moves_the_devices():
    world = DeviceWorld()
    world.gpu_node("old", 1)
    world.put(kinds.RESOURCE_SLICE, resource_slice("new", 2))
    world.gang("g", **world.template("t", exactly(2)))
    world.settle()
    catalog = world.cache.tracker(Claims).catalog
    table = catalog.table
    world.delete(kinds.NODE, "old")
    world.node("new")
    assert world.devices("g") == ["new/gpu-0", "new/gpu-1"]
    assert catalog.table is table


def test_a_change_of_a_slice_evaluates_no_selector_of_a_running_pod(monkeypatch):
    world = DeviceWorld()
    world.gpu_node("n", numbered(*range(4)))
    for n in range(4):
        world.gang(f"g{n}", **world.claim(f"c{n}", exactly(1, f"{OF}.n >= {n}")))
    assert len(world.counts()) == 4
    calls = calls_of(monkeypatch, Selector, "matches")
    world.gpu_node("other", numbered(7, 8))
    world.settle()
    assert calls == []


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f'{OF}.uuid == "GPU-70"', [70]),
        (f"{OF}.uuid in ['GPU-7', 'GPU-70', 'GPU-700'] && {OF}.uuid != 'GPU-7'", [70]),
        (f'{OF}.uuid == "GPU-3" || device.driver == "{DRIVER}" && {OF}.n == "4"', [3]),
    ],
)
def test_a_selector_by_uuid_is_evaluated_on_few_devices(monkeypatch, expression, expected):
    world = DeviceWorld()
    world.gpu_node(
        "n", [device(f"gpu-{n}", attributes={"uuid": f"GPU-{n}", "n": n % 2}) for n in range(99)]
    )
    calls = calls_of(monkeypatch, Selector, "matches")
    world.gang("g", **world.claim("c", exactly(None, expression)))
    assert world.devices("g") == [f"n/gpu-{n}" for n in expected]
    assert len(calls) < 8


def test_a_device_without_the_uuid_still_fails_such_a_selector():
    world = DeviceWorld()
    world.gpu_node("n", [*numbered(*range(40)), device("bare")])
    world.gang("g", **world.claim("c", exactly(1, f'{OF}.uuid == "GPU-7"')))
    assert "no such key: uuid" in world.diagnosis("g").message


def test_hard_searches_are_bounded_over_all_nodes_together(monkeypatch):
    world = DeviceWorld()
    for number in range(12):
        rows = [device(f"gpu-{n}", attributes={"row": n % 10}) for n in range(20 + number)]
        world.gpu_node(f"n{number}", rows)
    searches = calls_of(monkeypatch, DeviceSearch, "next_pod")
    rules = {"constraints": [{"distinctAttribute": f"{DRIVER}/row"}]}
    world.gang("g", **world.template("t", exactly(6), exactly(5), **rules))
    assert world.running("g") == []
    assert MOST_STEPS < sum(each.wasted for each in set(searches)) < 6 * MOST_STEPS


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ([exactly()] * 3, "over 64 requests and alternatives"),
        (exactly(16, memory="1"), "simplify the claims"),
    ],
)
def test_a_pod_that_asks_for_too_much_searching_is_told_so(request_, words):
    world = DeviceWorld()
    world.gpu_node("n", [device(f"gpu-{n}", allowMultipleAllocations=True) for n in range(16)])
    names = [f"c{n}" for n in range(32)]
    for name in names:
        world.claim(name, request_, request_)
    world.gang("g", **devices.from_claim(*names))
    assert words in world.diagnosis("g").message


def test_a_full_claim_takes_another_pod_once_the_controller_has_dropped_one(monkeypatch):
    monkeypatch.setattr("maar.scheduler.devices.claims.request.MOST_CONSUMERS", 2)
    world = DeviceWorld()
    world.deallocates = False
    world.gpu_node("n")
    world.gang("g", 3, minimum=1, **world.claim("c"))
    assert world.counts() == {"g": 2}
    world.end("g-0")
    assert world.counts() == {"g": 1}
    world.deallocate()
    assert world.counts() == {"g": 2}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_reserved_gang_takes_no_dearer_alternative_than_its_cap_allows(restarts):
    world = DeviceWorld()
    world.gpu_node("n", 2)
    world.queue("capped", capability={GPUS: 1})
    world.gang("old", **world.template("two", exactly(2)))
    world.settle()
    world.gang("g", group={"queue": "capped"}, **world.template("t", [exactly(2), exactly()]))
    world.advance(600)
    assert world.cache.reservations.by_gang
    if restarts:
        world.write_status()
        world.restart()
    world.end("old")
    assert world.devices("g") == ["n/gpu-0"]
