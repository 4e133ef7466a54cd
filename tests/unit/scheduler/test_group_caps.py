"""A queue's cap for each node group."""

from collections import Counter

import pytest

from maar.api import keys, kinds
from maar.api.autoscaling import GROUP_LABEL
from maar.scheduler.cache.diagnosis import Reason
from tests.support.capped_histories import with_group_caps
from tests.support.devices import GPUS, DeviceWorld, exactly
from tests.support.objects import GPU, namespace_queue, node, queue
from tests.support.world import START, World, policy
from tests.unit.scheduler.test_restart import restart
from tests.unit.scheduler.test_scale_up_signals import reasons

A100, H100 = ({GROUP_LABEL: name} for name in ("a100", "h100"))
NODES = {"a1": A100, "a2": A100, "h1": H100, "h2": H100}


def cap(world, name="default", resource=GPU, spec=None, **amounts):
    caps = {group: {resource: str(amount)} for group, amount in amounts.items()}
    world.put(kinds.QUEUE, with_group_caps(queue(name, **spec or {}), caps))


def capped(rules=None, **amounts):
    """Two nodes of 4 GPUs in each group, and one without GPUs in none."""
    nodes = (node(name, cpu=32, gpu=4, labels=labels) for name, labels in NODES.items())
    world = World(*nodes, node("cpu"), policy=rules)
    cap(world, **amounts)
    return world


def groups(world, gang):
    return dict(Counter(name[0] for name in world.running(gang)))


@pytest.mark.parametrize(
    ("caps", "size", "minimum", "placed"),
    [
        pytest.param({"a100": 2, "h100": 3}, 5, 5, {"a": 2, "h": 3}, id="a gang spans two groups"),
        pytest.param({"a100": 2, "h100": 3}, 6, 6, {}, id="one too many binds nothing"),
        pytest.param(
            {"a100": 2, "h100": 3}, 9, 1, {"a": 2, "h": 3}, id="surplus stops at the caps"
        ),
        pytest.param({"h100": 0}, 12, 1, {"a": 8}, id="an unlisted group has no cap"),
        pytest.param({"gone": 0}, 16, 16, {"a": 8, "h": 8}, id="a group without nodes"),
    ],
)
def test_a_gang_gets_what_the_caps_allow(caps, size, minimum, placed):
    world = capped(**caps)
    world.gang("g", size, minimum=minimum, gpu=1)
    assert groups(world, "g") == placed


def test_volcanos_example_overflows_from_the_preferred_group():
    world = capped(policy(add=["nodegroup"]))
    rule = {
        "requiredDuringSchedulingIgnoredDuringExecution": ["a100", "h100"],
        "preferredDuringSchedulingIgnoredDuringExecution": ["h100"],
    }
    cap(world, resource="cpu", spec={"affinity": {"nodeGroupAffinity": rule}}, h100=3, a100=2)
    world.gang("g", 4)
    assert groups(world, "g") == {"h": 3, "a": 1}
    world.gang("more", 6)
    assert world.diagnosis("more").unresolvable


def test_a_gang_waits_with_the_cap_as_its_reason_and_starts_when_there_is_room():
    world = capped(h100=4)
    world.gang("first", 3, gpu=1, nodeSelector=H100)
    world.settle()
    world.gang("second", 2, gpu=1, nodeSelector=H100)
    diagnosis = world.diagnosis("second")
    assert (diagnosis.reason, diagnosis.unresolvable) == (Reason.QUOTA, False)
    rule = f'queue "default" is capped at 4 {GPU} in node group "h100"'
    assert f"{rule}; the gang needs 2 {GPU}, and 1 is left" in diagnosis.message
    restart(world)
    world.end("first")
    assert groups(world, "second") == {"h": 2}


def test_a_gang_beyond_the_caps_holds_up_nobody_and_starts_when_they_rise():
    world = capped()
    cap(world, spec={"dequeueStrategy": "fifo"}, a100=2, h100=2)
    world.gang("large", 5, gpu=1)
    world.advance(1)
    world.gang("small", gpu=1)
    assert (world.diagnosis("large").unresolvable, world.counts()) == (True, {"small": 1})
    cap(world, a100=2, h100=4)
    assert world.counts() == {"small": 1, "large": 5}


def test_a_cap_binds_only_its_own_queue_with_its_namespace_queues():
    world = capped()
    cap(world, spec={"allowedNamespaces": ["*"]}, a100=0, h100=2)
    world.queue("other")
    for name in "xy":
        world.put(kinds.NAMESPACE_QUEUE, namespace_queue(name))
        world.gang(name, 4, minimum=1, gpu=1, group={"queue": f"namespace/{name}"})
    world.gang("other", 14, gpu=1, group={"queue": "other"})
    assert world.counts() == {"x": 1, "y": 1, "other": 14}


def test_a_tenant_cannot_free_the_cap_by_moving_or_deleting_its_podgroup():
    world = capped(a100=0, h100=2)
    world.queue("other")
    world.gang("first", 2, gpu=1)
    world.settle()
    world.gang("second", gpu=1)
    group = world.groups["default/first"]
    world.put(kinds.POD_GROUP, group | {"spec": group["spec"] | {"queue": "other"}})
    assert world.running("second") == []
    world.delete(kinds.POD_GROUP, "first")
    assert world.running("second") == []
    world.restart()
    assert world.running("second") == []


def test_pods_count_in_the_group_that_their_node_is_in_now():
    world = capped(a100=0, h100=2)
    world.gang("first", 2, gpu=1, nodeSelector=H100)
    (name,) = set(world.running("first"))
    world.gang("second", 2, gpu=1, nodeSelector=H100)
    assert world.running("second") == []
    world.node(name, cpu=32, gpu=4, labels=A100)
    assert groups(world, "second") == {"h": 2}


def test_small_gangs_do_not_starve_a_large_one_of_the_cap_and_other_queues_go_on():
    world = capped(a100=0, h100=4)
    world.queue("other")
    for index in range(40):
        world.gang(f"s{index}", gpu=1, group={"runs": 100})
        if index == 4:
            world.gang("large", 4, gpu=1)
        world.advance(30)
        if index == 7:
            world.gang("other", 12, gpu=1, group={"queue": "other", "runs": 1})
            assert len(world.running("other")) == 12
        if world.running("large"):
            break
    assert world.now < START + 400


def test_preemption_frees_the_cap_although_nodes_are_idle():
    world = capped(policy().with_preemption(), a100=0, h100=4)
    for name in ("h1", "h2"):
        host = {"kubernetes.io/hostname": name}
        world.gang(name, 2, gpu=1, nodeSelector=host, group={"priority": 1})
    world.settle()
    world.gang("high", gpu=4, group={"priority": 2})
    assert world.counts() == {"high": 1}


@pytest.mark.parametrize("has_nodes", [True, False])
def test_only_pods_within_the_cap_ask_for_nodes(has_nodes):
    world = World(*[node("h", gpu=1, labels=H100)] * has_nodes)
    cap(world, h100=4)
    for name, size in (("a", 3), ("b", 2), ("c", 5)):
        world.gang(name, size, gpu=1, nodeSelector=H100)
    asking = {name[0] for name, reason in reasons(world).items() if reason is Reason.NODES}
    assert asking == {"a"}


@pytest.mark.parametrize(
    ("request_", "shared", "running"),
    [
        pytest.param(exactly(1), False, 3, id="a claim for each pod"),
        pytest.param(exactly(None), False, 0, id="all of a node's devices are too many"),
        pytest.param(exactly(3), True, 4, id="a shared claim counts once"),
    ],
)
def test_claims_count(request_, shared, running):
    world = DeviceWorld()
    world.gpu_node("h", 4, labels=H100)
    cap(world, resource=GPUS, h100=3)
    world.gang("g", 4, minimum=1, **(world.claim if shared else world.template)("c", request_))
    assert len(world.running("g")) == running


@pytest.mark.parametrize("text", ["{", "[]", '{"a100": {"cpu": "many"}}', '{"a100": {"cpu": -1}}'])
def test_unreadable_caps_stop_their_queue_alone(text):
    world, body = capped(), queue("faulty")
    body["metadata"]["annotations"] = {keys.NODE_GROUP_LIMITS: text}
    world.put(kinds.QUEUE, body)
    world.gang("g", group={"queue": "faulty"})
    world.gang("other")
    assert world.counts() == {"other": 1}
    assert keys.NODE_GROUP_LIMITS in world.diagnosis("g").message
    cap(world, "faulty")
    assert world.running("g")
