"""The causes of idle GPUs, and what `explain` says of fragmentation and reclaim."""

from collections import Counter

import pytest

from maar.api import kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.explain import reclaim
from maar.explain.idle import idle_gpus
from maar.explain.idle_text import lines_of
from maar.explain.report import Fragmentation
from tests.support.bad_nodes import FailingWorld
from tests.support.capped_histories import with_group_caps
from tests.support.devices import DeviceWorld, device, exactly
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.fair_share import put_queue, use
from tests.support.objects import GPU, namespace_queue, node, queue
from tests.support.tenants import OWN, add_queue, scene
from tests.support.time_world import reserve
from tests.support.world import policy

NO_RESERVATIONS = policy(allocate={"reservation.enable": False})


def two_nodes(policy=None):
    nodes = (node(name, cpu=8, gpu=4, labels={"name": name}) for name in "ab")
    return ExplainedWorld(*nodes, policy=policy)


def on(name):
    return {"nodeSelector": {"name": name}}


def report(world, **options):
    world.write_status()
    return idle_gpus(world.snapshot(), world.now, **options)


def causes(world, **options):
    (found,) = report(world, **options).resources
    return {part.cause: part.amount for part in found.causes}


def test_with_nothing_waiting_they_are_only_idle():
    world = two_nodes()
    world.gang("busy", gpu=3)
    assert causes(world) == {"idle": 5}


def test_nodes_that_take_no_pods():
    world = two_nodes()
    world.patch(kinds.NODE, "a", {"spec": {"unschedulable": True}})
    world.patch(kinds.NODE, "b", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    assert causes(world) == {"cordoned": 4, "down": 4}


@pytest.mark.parametrize("submit", ["gang", "job", "submit"])
def test_a_cap_answers_for_no_more_than_its_gangs_want(submit):
    world = two_nodes()
    world.queue("default", capability={GPU: 1})
    getattr(world, submit)("g", 3, gpu=1)
    assert causes(world) == {"quota": 3, "idle": 5}


def test_a_guarantee():
    world = two_nodes()
    world.queue("rich", guarantee={"resource": {GPU: 8}})
    world.gang("g", gpu=2)
    assert causes(world) == {"guaranteed": 2, "idle": 6}


def test_a_queue_that_takes_nothing_and_one_that_is_first_in_first_out():
    world = two_nodes()
    add_queue(world, "default", ["elsewhere"])
    world.queue("line", dequeueStrategy="fifo", capability={GPU: 2})
    world.gang("shut-out", gpu=1)
    for name, gpus in (("runs", 1), ("first", 2), ("second", 1)):
        world.gang(name, gpu=gpus, group={"queue": "line"})
        world.advance(1)
    found = causes(world)
    assert (found["blocked"], found["turn"], found["idle"]) == (1, 1, 3)


def test_pieces_and_what_is_held():
    world = two_nodes()
    world.gang("x", gpu=1, **on("a"))
    world.gang("y", gpu=2, **on("b"))
    world.advance(1)
    world.gang("large", gpu=4)
    assert list(lines_of(report(world))) == [
        f"5 of 8 {GPU} are idle, and 1 gang waits for 4.",
        "  3  reserved    held for a gang until the rest of its room is free",
        "                 for default/large; on a",
        "  2  fragmented  in pieces that are smaller than any waiting pod",
        "                 for default/large; on b",
    ]


def test_a_node_without_cpu_strands_its_gpus_and_a_selector_rules_out_the_rest():
    world = two_nodes(NO_RESERVATIONS)
    world.gang("hog", cpu=8, **on("a"))
    world.advance(1)
    world.gang("g", gpu=1, **on("a"))
    (found,) = report(world).resources
    assert {n.name: n.causes for n in found.nodes} == {"a": {"stranded": 4}, "b": {"unsuitable": 4}}


def test_room_for_a_part_of_a_gang():
    world = two_nodes(NO_RESERVATIONS)
    world.gang("busy", gpu=3)
    world.advance(1)
    world.gang("g", 3, gpu=2)
    assert causes(world) == {"gang": 4, "fragmented": 1}


@pytest.mark.parametrize(
    ("start", "queues", "waits", "expected"),
    [
        pytest.param(0, ["other"], False, {"booked": 4}, id="a booking that has begun"),
        pytest.param(0, [], False, {"maintenance": 4}, id="maintenance that has begun"),
        pytest.param(60, [], True, {"maintenance": 4}, id="draining keeps a pod off"),
        pytest.param(60, [], False, {"idle": 4}, id="draining keeps nobody off"),
    ],
)
def test_node_reservations(start, queues, waits, expected):
    world = two_nodes(NO_RESERVATIONS)
    world.gang("busy", gpu=4, **on("b"))
    reserve(world, start, 3600, {"name": "a"}, queues=queues)
    world.advance(1)
    if waits:
        world.gang("g", gpu=1)
    assert causes(world) == expected


def test_the_caps_of_a_node_group_and_of_a_namespace_queue():
    world = ExplainedWorld(node("h", gpu=8, labels={GROUP_LABEL: "h100"}))
    world.put(kinds.QUEUE, with_group_caps(queue("grouped"), {"h100": {GPU: "1"}}))
    world.queue("default", allowedNamespaces=["*"])
    world.put(kinds.NAMESPACE_QUEUE, namespace_queue("x", capability={GPU: 1}))
    world.gang("by-group", gpu=2, group={"queue": "grouped"})
    world.gang("by-own", gpu=3, group={"queue": "namespace/x"})
    assert causes(world) == {"quota": 5, "idle": 3}


def test_a_spent_budget():
    world = two_nodes()
    put_queue(world, "default", budget=f"{GPU}=1", period="day")
    use(world, 3600, gpu=2)
    world.gang("g", gpu=3)
    assert causes(world) == {"budget": 3, "idle": 5}


def test_a_suspect_node():
    world = type("World", (ExplainedWorld, FailingWorld), {})()
    world.make_suspect()
    (found,) = report(world, resource="cpu").resources
    assert [each.name for each in found.nodes if each.causes == {"suspect": 4000}] == ["n0"]


def test_a_gang_that_the_scheduler_has_not_seen_yet():
    world = two_nodes()
    world.submit("g", 2, gpu=3)
    (found,) = idle_gpus(world.snapshot(), world.now).resources
    assert {part.cause: part.amount for part in found.causes} == {"starting": 6, "idle": 2}


def test_another_resource_and_one_that_no_node_has():
    world = two_nodes()
    world.gang("busy", cpu=3)
    assert causes(world, resource="cpu") == {"idle": 13_000}
    assert list(lines_of(report(world, resource="a/b"))) == ["No node has any a/b."]


def test_claimed_devices_count_under_their_class():
    world = type("World", (ExplainedWorld, DeviceWorld), {})()
    world.gpu_node("a", [device(f"gpu-{n}") for n in range(4)])
    world.queue("default", capability={"cpu": 1})
    world.template("one", exactly(1))
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    world.submit("j", 2, resourceClaims=claims)
    (found,) = report(world).resources
    assert found.resource.startswith("deviceclass/")
    assert {part.cause: part.amount for part in found.causes} == {"quota": 2, "idle": 2}


@pytest.mark.parametrize("seed", range(12))
def test_the_parts_add_up_to_what_the_pods_leave(seed):
    world = scene(seed)
    (found,), (told,) = report(world).resources, report(world, tenant=OWN).resources
    used = Counter()
    for spec in (pod["spec"] for pod in world.pods.values()):
        used[spec.get("nodeName")] += int(spec["containers"][0]["resources"]["limits"].get(GPU, 0))
    by_cause = Counter()
    for each in found.nodes:
        assert sum(each.causes.values()) == each.idle == 4 - used[each.name]
        by_cause.update(each.causes)
    assert by_cause.total() == found.idle
    assert "starting" not in by_cause
    for answer in (found, told):
        assert {part.cause: part.amount for part in answer.causes} == by_cause
    assert not told.nodes


def test_fragmentation_is_named_only_when_the_pieces_would_do():
    world = two_nodes()
    world.gang("x", gpu=1, **on("a"))
    world.gang("y", gpu=2, **on("b"))
    world.advance(1)
    world.submit("j", gpu=4)
    assert world.explain("job/j").fragmentation == Fragmentation(GPU, "5", 2, "3", "4", 1, 0)
    world.submit("j", 2, gpu=4)
    assert world.explain("job/j").fragmentation is None


@pytest.mark.parametrize(("queue", "helps"), [("other", True), ("default", False)])
def test_reclaim_is_suggested_if_it_would_start_the_job(queue, helps):
    world = two_nodes()
    world.queue("other")
    world.gang("borrower", 8, minimum=1, gpu=1, group={"queue": queue})
    world.advance(1)
    world.submit("j", gpu=2)
    found = suggested(world.explain("job/j")).get("reclaim")
    assert bool(found) == helps
    if found:
        assert found.evicts == 2
        world.run(*found.changes[0].commands)
        world.advance(1)
        assert world.running("j")


def test_reclaim_is_suggested_for_a_resource_that_min_resources_leaves_out():
    world = two_nodes()
    world.configure(policy(swap={"proportion": "capacity"}))
    world.queue("default", deserved={GPU: 4})
    world.queue("other", deserved={GPU: 4})
    world.gang("borrower", 8, minimum=1, gpu=1, group={"queue": "other"})
    world.advance(1)
    world.gang("j", gpu=2, group={"minResources": {"cpu": 1}})
    world.run(*suggested(world.explain("podgroup/j"))["reclaim"].changes[0].commands)
    world.advance(1)
    assert world.running("j")


def test_with_too_many_rivals_reclaim_is_only_a_note(monkeypatch):
    monkeypatch.setattr(reclaim, "_MOST_PODS_SEARCHED", 0)
    world = two_nodes()
    world.queue("other")
    world.gang("borrower", 8, minimum=1, gpu=1, group={"queue": "other"})
    for name in ("rival", "j"):
        world.advance(1)
        world.submit(name, gpu=4)
    answer = world.explain("job/j")
    assert "reclaim" not in suggested(answer)
    assert answer.notes[0].startswith("Reclaim is off")
