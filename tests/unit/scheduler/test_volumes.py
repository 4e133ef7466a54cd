"""Where claims, volumes and inline disks let a pod go."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maar.api import kinds
from maar.scheduler.cluster.waits import Blocker
from maar.scheduler.plugins.volumes.storage import Storage
from tests.support import objects
from tests.support.storage import (
    DRIVER,
    HOSTNAME,
    NO_PROVISIONER,
    RWO,
    RWOP,
    RWX,
    ZONE,
    allowed_nodes,
    attachment,
    bound,
    capacity,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    put_all,
    storage_class,
    uses,
    volume,
)
from tests.support.world import World, policy

BY_HAND = storage_class("fast", NO_PROVISIONER)
METERED = [csi_driver(), capacity("a", {HOSTNAME: "a"}, "25Gi")]
LOST = claim("x", bound_to="gone")[1] | {"status": {"phase": "Lost"}}
EBS = "ebs.csi.aws.com"


def cluster(*others, **options):
    """Nodes a and b are in zone 1, c is in zone 2, and d is in none. Each has 4 CPUs."""
    zones = {"a": {ZONE: "1"}, "b": {ZONE: "1"}, "c": {ZONE: "2"}, "d": {}}
    world = World(*(objects.node(name, labels=each) for name, each in zones.items()), **options)
    put_all(world, copy.deepcopy([storage_class(), *others]))
    return world


def local(name, node, size="10Gi", **options):
    return volume(name, size=size, on={HOSTNAME: [node]}, **options)


def gang_with_claims(world, name, size, *, claim_size="10Gi", **options):
    """Each pod has a claim of its own, with the pod's name."""
    put_all(world, [claim(f"{name}-{index}", size=claim_size) for index in range(size)])
    tasks = {f"t{i}": (1, {"volumes": uses(f"{name}-{i}"), **options}) for i in range(size)}
    world.mixed(name, tasks)


def chosen(world):
    bindings = world.cluster.tracker(Storage).bindings
    return {
        key.partition("/")[2]: each.volume and each.volume.name for key, each in bindings.items()
    }


@pytest.mark.parametrize(
    ("others", "nodes", "reason"),
    [
        pytest.param(bound("x"), "abcd", "", id="bound, from anywhere"),
        pytest.param(bound("x", on={ZONE: ["1"]}), "ab", "node affinity", id="node affinity"),
        pytest.param(bound("x", labels={ZONE: "2"}), "cd", "zone", id="zone label"),
        pytest.param(bound("x", labels={ZONE: "1__2"}), "abcd", "", id="two zones"),
        pytest.param(
            bound("x", labels={"failure-domain.beta.kubernetes.io/zone": "1"}),
            "abd",
            "zone",
            id="beta zone label",
        ),
        pytest.param([claim("x")], "abcd", "", id="provisioned anywhere"),
        pytest.param(
            [storage_class(within={ZONE: ["2"]}), claim("x")],
            "c",
            "allowedTopologies",
            id="allowed topologies",
        ),
        pytest.param(
            [storage_class(within={ZONE: ["2"]}), claim("x"), local("pv", "a")],
            "ac",
            "allowedTopologies",
            id="an existing volume or a new one",
        ),
        pytest.param([claim("x", selected="b")], "b", "for node b", id="node selected already"),
        pytest.param([*METERED, claim("x", size="25Gi")], "a", "25Gi", id="capacity just enough"),
        pytest.param([*METERED, claim("x", size="26Gi")], "", "26Gi", id="capacity too small"),
        pytest.param(
            [csi_driver(), capacity("all", {}, "1Ti", largest="9Gi"), claim("x")],
            "",
            "10Gi",
            id="above the largest volume",
        ),
        pytest.param(
            [csi_driver(), capacity("none", None, "1Ti"), claim("x")],
            "",
            "10Gi",
            id="capacity without a topology",
        ),
        pytest.param([csi_driver(publishes=False), claim("x")], "abcd", "", id="none published"),
        pytest.param(
            [*METERED, claim("x"), claim("other", size="16Gi", selected="a")],
            "",
            "10Gi",
            id="capacity that another scheduler's claim is about to take",
        ),
        pytest.param(
            [
                BY_HAND,
                claim("x"),
                local("fits", "a", "11Gi", modes=[RWO, RWX]),
                local("small", "b", "9Gi"),
                local("block", "b", volumeMode="Block"),
                local("mode", "c", modes=[RWX]),
                local("class", "c", class_name="other"),
                local("attributes", "c", volumeAttributesClassName="gold"),
                local("released", "d", phase="Released"),
                local("theirs", "d", claimRef={"namespace": "default", "name": "y"}),
            ],
            "a",
            "no available volume",
            id="only a suitable volume",
        ),
        pytest.param(
            [
                BY_HAND,
                claim("x", selector={"matchLabels": {"tier": "hot"}}),
                local("cold", "a"),
                local("hot", "b", labels={"tier": "hot"}),
            ],
            "b",
            "no available volume",
            id="selector",
        ),
        pytest.param(
            [
                BY_HAND,
                claim("x"),
                local("free", "a"),
                local("reserved", "c", claimRef={"namespace": "default", "name": "x"}),
            ],
            "c",
            "no available volume",
            id="a volume that names the claim",
        ),
        pytest.param(
            [BY_HAND, claim("x"), local("pv", "a"), claim("y", bound_to="pv")],
            "",
            "no available volume",
            id="a volume whose watch is behind its claim's",
        ),
        pytest.param(
            [BY_HAND, claim("x"), local("pv", "a"), claim("y", size="1Ti", volumeName="pv")],
            "a",
            "no available volume",
            id="a volume that another claim only asks for",
        ),
    ],
)
def test_a_claim_allows_these_nodes(others, nodes, reason):
    allowed, why = allowed_nodes(cluster(*others), uses("x"))
    assert allowed == nodes
    assert (reason in why and 'claim "x"' in why) if reason else not why


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        ([], "does not exist"),
        ([claim("x", "elsewhere")], "does not exist"),
        ([claim("x", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})], "is being deleted"),
        ([claim("x", bound_to="gone")], 'is bound to the volume "gone", which does not exist'),
        ([(kinds.VOLUME_CLAIM, LOST)], 'has lost its volume "gone"'),
        ([claim("x", volumeName="pv")], 'is not bound to its volume "pv" yet'),
        ([claim("x", class_name="typo")], 'is not bound, and its class "typo" does not exist'),
        ([claim("x", class_name="")], "is not bound yet (it has no class)"),
        ([claim("x"), storage_class(waits=False)], 'is not bound yet (its class "fast" binds'),
    ],
)
def test_an_unusable_claim_is_named_and_asks_for_no_nodes(others, reason):
    world = cluster(*others)
    world.mixed("train", {"plain": (1, {}), "stored": (1, {"volumes": uses("x")})})
    assert world.wait("train").blocker is Blocker.VOLUMES
    assert f'claim "x" {reason}' in world.wait("train").message
    assert world.running("train") == []
    put_all(world, bound("x"))
    assert len(world.running("train")) == 2


def test_an_ephemeral_volume_needs_the_pods_own_claim():
    world = cluster(storage_class(within={ZONE: ["2"]}))
    world.gang("job", volumes=[ephemeral()])
    assert '"job-0-scratch" of an ephemeral volume has not been' in world.wait("job").message
    world.put(*claim("job-0-scratch"))
    assert "is not the pod's own" in world.wait("job").message
    owner = {"uid": world.pods["default/job-0"]["metadata"]["uid"], "controller": True}
    world.put(*claim("job-0-scratch", metadata={"ownerReferences": [owner]}))
    assert world.running("job") == ["c"]


def test_a_read_write_once_pod_claim_has_one_pod_at_a_time():
    world = cluster(*bound("x", mode=RWOP))
    world.gang("pair", 2, volumes=uses("x"))
    assert world.running("pair") == []
    world.remove("pair")
    world.gang("first", volumes=uses("x"))
    world.settle()
    world.gang("second", volumes=uses("x"))
    assert 'claim "x" is ReadWriteOncePod' in world.wait("second").message
    world.end("first")
    assert world.counts() == {"second": 1}


def test_the_user_of_a_read_write_once_pod_claim_can_be_preempted():
    evicting = policy("enqueue, allocate, preempt", gang={"enablePreemptable": False})
    world = cluster(*bound("x", mode=RWOP), policy=evicting)
    world.gang("low", volumes=uses("x"))
    world.gang("bystander", 4)
    world.settle()
    world.gang("high", volumes=uses("x"), group={"priority": 10})
    assert world.evicted() == ["low-0"]
    assert world.counts() == {"high": 1, "bystander": 4}


@pytest.mark.parametrize(
    ("source", "theirs", "ours", "nodes"),
    [
        ("gcePersistentDisk", {"pdName": "d"}, {"readOnly": True}, "bcd"),
        ("gcePersistentDisk", {"pdName": "d", "readOnly": True}, {}, "abcd"),
        ("gcePersistentDisk", {"pdName": "d"}, {"pdName": "other"}, "abcd"),
        ("awsElasticBlockStore", {"volumeID": "d", "readOnly": True}, {}, "bcd"),
        ("iscsi", {"iqn": "d", "readOnly": True}, {"readOnly": False}, "bcd"),
        ("rbd", {"image": "d", "monitors": ["1", "2"]}, {"monitors": ["2", "3"]}, "bcd"),
        ("rbd", {"image": "d", "monitors": ["1"]}, {"monitors": ["2"]}, "abcd"),
    ],
)
def test_pods_on_one_node_share_an_inline_disk_only_to_read(source, theirs, ours, nodes):
    world = cluster()
    world.pod("resident", nodeName="a", volumes=[{"name": "v", source: theirs}])
    assert allowed_nodes(world, [{"name": "v", source: theirs | ours}])[0] == nodes


@pytest.mark.parametrize(
    ("others", "resident", "wanted", "fits"),
    [
        pytest.param([], ["x"], ["y"], True, id="up to the limit"),
        pytest.param([], ["x"], ["y", "z"], False, id="over the limit"),
        pytest.param([], ["x", "y"], ["x", "y"], True, id="shared volumes count once"),
        pytest.param([], ["x", "y", "z"], ["x"], True, id="nothing new on an overfull node"),
        pytest.param([claim("new")], ["x", "y"], ["new"], False, id="a volume to come counts"),
        pytest.param([claim("new")], ["x", "new"], ["y"], False, id="so does a resident's"),
        pytest.param([attachment("pv-z", "a")], ["x"], ["y"], False, id="still attached"),
        pytest.param(
            [*bound("old", source={"cinder": {"volumeID": "1"}}), attachment("pv-old", "a")],
            ["x"],
            ["y"],
            True,
            id="an in-tree volume's attachment does not count",
        ),
        pytest.param([attachment("pv-x", "a")], ["x"], ["y"], True, id="attached for a pod"),
        pytest.param(
            bound("nfs", source={"nfs": {}}), ["x", "y"], ["nfs"], True, id="not a CSI volume"
        ),
        pytest.param(
            bound("ebs", source={"awsElasticBlockStore": {"volumeID": "vol-1"}}),
            [],
            ["ebs"],
            False,
            id="in-tree volumes count against their CSI driver",
        ),
    ],
)
@pytest.mark.parametrize("pod_first", [False, True])
def test_attach_limits(others, resident, wanted, fits, pod_first):
    world = cluster(csi_node("a", {DRIVER: 2, EBS: 0}))
    stored = copy.deepcopy([*bound("x"), *bound("y"), *bound("z"), *others])
    put_all(world, [] if pod_first else stored)
    world.pod("resident", nodeName="a", volumes=uses(*resident))
    put_all(world, stored[::-1] if pod_first else [])
    assert allowed_nodes(world, uses(*wanted))[0] == ("abcd" if fits else "bcd")


def test_attach_limits_hold_among_members():
    world = cluster(*(csi_node(name, {DRIVER: 1}) for name in "abc"), csi_node("d", {DRIVER: 0}))
    gang_with_claims(world, "train", 4)
    assert f"no more volumes of {DRIVER}" in world.wait("train").message
    world.put(*csi_node("a", {DRIVER: 2}))
    assert world.running("train") == ["a", "a", "b", "c"]


@pytest.mark.parametrize(
    ("switch", "others"),
    [
        ("VolumeBinding", bound("x", on={ZONE: ["3"]})),
        ("VolumeBinding", [claim("x", class_name="")]),
        ("VolumeZone", bound("x", labels={ZONE: "3"})),
        ("NodeVolumeLimits", [*bound("x"), csi_node("a", {DRIVER: 0})]),
    ],
)
def test_a_switch_turns_its_rule_off(switch, others):
    world = cluster(*others)
    assert "a" not in allowed_nodes(world, uses("x"))[0]
    world.configure(policy(predicates={"arguments": {f"predicate.{switch}Enable": False}}))
    assert allowed_nodes(world, uses("x"))[0] == "abcd"


def test_each_claim_gets_the_smallest_volume_that_is_left():
    sizes = {"tiny": "1Gi", "small": "5Gi", "medium": "10Gi", "large": "50Gi"}
    world = cluster(BY_HAND, *(local(name, "b", size) for name, size in sizes.items()))
    put_all(world, [claim("x", size="4Gi"), claim("y", size="3Gi"), local("lone", "a")])
    world.gang("job", volumes=uses("x", "y"))
    assert world.running("job") == ["b"]
    assert chosen(world) == {"y": "small", "x": "medium"}


def test_a_gang_takes_existing_volumes_for_all_its_members_or_for_none():
    world = cluster(BY_HAND, local("one", "a"), local("two", "c"))
    gang_with_claims(world, "large", 3)
    assert "2 of the 3 pods" in world.wait("large").message
    assert chosen(world) == {}
    gang_with_claims(world, "small", 2)
    assert world.running("small") == ["a", "c"]
    put_all(world, [local(f"more{index}", "d") for index in range(3)])
    assert world.running("large") == ["d", "d", "d"]
    assert len(set(chosen(world).values())) == 5


def test_published_capacity_is_shared_by_the_nodes_that_reach_it():
    world = cluster(csi_driver(), capacity("zone", {ZONE: "1"}, "25Gi"))
    gang_with_claims(world, "first", 2, cpu=4)
    assert world.running("first") == ["a", "b"]
    world.put(*claim("x", size="6Gi"))
    assert allowed_nodes(world, uses("x"), cpu=0)[0] == ""


def test_absurd_claims_cost_other_nodes_nothing():
    absurd = (claim(f"huge{index}", size="8Ei", selected="b") for index in range(1100))
    assert allowed_nodes(cluster(*METERED, claim("x"), *absurd), uses("x"))[0] == "a"


def test_a_pods_new_volumes_must_fit_together():
    world = cluster(*METERED, claim("x", size="15Gi"), claim("y"), claim("z", size="11Gi"))
    assert allowed_nodes(world, uses("x", "y"))[0] == "a"
    assert allowed_nodes(world, uses("x", "z"))[0] == ""


@pytest.mark.parametrize("ending", ["published after", "published before", "never published"])
def test_a_new_volume_is_counted_until_the_capacity_shows_it(ending):
    world = cluster(*METERED, claim("x", size="20Gi"), claim("y", size="6Gi"))
    world.gang("first", volumes=uses("x"))
    assert world.running("first") == ["a"]
    uid = world.cluster.objects[kinds.VOLUME_CLAIM]["default/x"]["metadata"]["uid"]
    update = capacity("a", {HOSTNAME: "a"}, "7Gi")
    put_all(world, [update] if ending == "published before" else [])
    assert allowed_nodes(world, uses("y"))[0] == ""
    put_all(world, [bound("x")[0], claim("x", bound_to="pv-x", metadata={"uid": uid})])
    world.gang("second", volumes=uses("y"))
    if ending != "published before":
        storage = world.cluster.tracker(Storage)
        assert not storage.expire(world.now)
        assert world.running("second") == []
        world.put(*update) if ending == "published after" else storage.expire(world.now + 60)
    assert world.running("second") == ["a"]


@pytest.mark.parametrize(
    ("others", "size", "nodes"),
    [
        pytest.param([claim("x")], 2, "aa", id="one node's claim keeps them together"),
        pytest.param([claim("x")], 3, "", id="or they wait"),
        pytest.param([claim("x", mode=RWX)], 8, "aabbccdd", id="a driver without topology"),
        pytest.param(
            [claim("x", mode=RWX), *(csi_node(name, keys=[ZONE]) for name in "abc")],
            4,
            "aabb",
            id="a zonal driver",
        ),
        pytest.param(
            [BY_HAND, claim("x", mode=RWX), volume("pv", modes=[RWX], on={ZONE: ["1"]})],
            4,
            "aabb",
            id="one existing volume serves them all",
        ),
        pytest.param([*METERED, claim("x", size="25Gi")], 2, "aa", id="its size counts once"),
    ],
)
def test_members_share_an_unbound_claim(others, size, nodes):
    world = cluster(*others)
    world.gang("train", size, cpu=2, volumes=uses("x"))
    assert "".join(world.running("train")) == nodes


def test_members_that_share_a_claim_go_where_they_all_fit():
    world = cluster(claim("x"))
    world.node("d", cpu=6)
    world.pod("resident", nodeName="d", cpu=1)
    world.gang("train", 5, volumes=uses("x"))
    assert world.running("train") == ["d"] * 5


def test_a_new_scheduler_finishes_the_bindings_that_the_last_one_began():
    reserved = local("pv", "d", claimRef={"namespace": "default", "name": "y"})
    world = cluster(*METERED, claim("x", size="20Gi", selected="a"), claim("y"), reserved)
    world.put(*claim("z"))
    world.gang("rival", volumes=uses("z"))
    world.mixed("train", {name: (1, {"volumes": uses(name)}) for name in "xy"})
    world.restart()
    assert world.running("train") == ["a", "d"]
    assert world.running("rival") == []


def test_a_node_that_comes_back_has_its_volumes_and_limits():
    world = cluster(BY_HAND, claim("x"), local("pv", "a"), csi_node("b", {DRIVER: 0}), *bound("y"))
    assert [allowed_nodes(world, uses(name))[0] for name in "xy"] == ["a", "acd"]
    for name in "ab":
        world.delete(kinds.NODE, name)
    for name in "aeb":
        world.node(name)
    assert [allowed_nodes(world, uses(name))[0] for name in "xy"] == ["a", "acde"]


def test_pods_without_claims_meet_no_volume_rule():
    world = cluster()
    world.gang("plain", volumes=[{"name": "token", "projected": {}}, {"name": "e", "emptyDir": {}}])
    pod = world.cluster.pods["default/plain-0"]
    assert [each for each in world.core.rules.constraints if each.concern(pod) is not None] == []


@settings(max_examples=20)
@given(
    volumes=st.lists(st.sampled_from("abcd"), max_size=6),
    gangs=st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=4),
)
def test_no_volume_capacity_or_attachment_is_given_out_twice(volumes, gangs):
    spare = [local(f"pv{index}", node) for index, node in enumerate(volumes)]
    world = cluster(*METERED, *spare, *(csi_node(name, {DRIVER: 3}) for name in "abcd"))
    storage = world.cluster.tracker(Storage)
    for number, (size, leaves) in enumerate(gangs):
        gang_with_claims(world, f"g{number}", size)
        assert len(world.running(f"g{number}")) in (0, size)
        if leaves:
            world.remove(f"g{number}")
        placed = sum(world.counts().values())
        taken = [each for each in storage.bindings.values() if each.volume]
        new = [each.node for each in storage.bindings.values() if not each.volume]
        assert len({each.volume.name for each in taken}) + len(new) == placed
        assert all(volumes[int(each.volume.name[2:])] == each.node for each in taken)
        assert new in ([], ["a"], ["a", "a"])
        assert all(len(node.pods) <= 3 for node in world.cluster.nodes.by_name.values())
    for number, (_, leaves) in enumerate(gangs):
        if not leaves:
            world.remove(f"g{number}")
    assert (storage.bindings, storage.users, storage.promises.by_claim) == ({}, {}, {})
