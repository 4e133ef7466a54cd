"""The default scores keep scarce devices usable."""

import random
from collections import Counter

import pytest

from maar.api import cards, kinds
from maar.scheduler.plugins.gpupack.size_counts import SizeCounts, size_counts_of
from tests.support import devices
from tests.support.objects import GPU, node, pod
from tests.support.world import World, policy


def gpu_nodes(count):
    return [node(f"gpu{index}", cpu=64, memory="512Gi", gpu=8) for index in range(count)]


@pytest.mark.parametrize("size", [{}, {"cpu": 8, "memory": "64Gi"}, {"cpu": None, "memory": "1Gi"}])
def test_small_jobs_share_a_node_and_leave_the_others_whole(size):
    world = World(*gpu_nodes(8))
    for index in range(8):
        world.job(f"small{index}", gpu=1, **size)
        world.settle()
    world.job("large", 7, gpu=8)
    assert len(world.running("large")) == 7


def test_one_gang_takes_the_fewest_nodes():
    world = World(*gpu_nodes(4))
    world.job("g", 10, gpu=1, memory="1Gi")
    assert len(set(world.running("g"))) == 2


def test_any_vendors_device_is_packed():
    world = World()
    for body in gpu_nodes(2):
        body["status"]["allocatable"]["example.com/accelerator"] = "8"
        del body["status"]["allocatable"][GPU]
        world.put(kinds.NODE, body)
    world.gang("g", 0, minimum=4)
    for index in range(4):
        body = pod(f"p{index}", group="g", memory="1Gi", cpu=4)
        body["spec"]["containers"][0]["resources"]["requests"]["example.com/accelerator"] = "1"
        world.put(kinds.POD, body)
    assert len(set(world.running("g"))) == 1


def test_work_without_gpus_keeps_off_nodes_with_idle_ones():
    world = World(*gpu_nodes(2), node("plain", cpu=8, memory="32Gi"))
    world.job("g", 8, memory="4Gi")
    assert set(world.running("g")) == {"plain"}


def test_and_else_goes_where_all_gpus_are_taken():
    world = World(*gpu_nodes(3))
    world.job("training", gpu=8, nodeSelector={"kubernetes.io/hostname": "gpu1"})
    world.settle()
    world.job("g", 4, cpu=8, memory="8Gi")
    assert set(world.running("g")) == {"gpu1"}


def test_a_pods_own_preference_comes_first():
    world = World(*gpu_nodes(2))
    world.job("first", 7, gpu=1)
    assert set(world.running("first")) == {"gpu0"}
    term = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["gpu1"]}
    preferred = [{"weight": 1, "preference": {"matchExpressions": [term]}}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    world.job("g", gpu=1, affinity=affinity)
    assert world.running("g") == ["gpu1"]


@pytest.mark.parametrize("gpu", [0, 8])
def test_services_spread_as_they_do_without_it(gpu):
    def nodes_of(settings):
        world = World(*(node(name, cpu=64, gpu=gpu) for name in "abcd"), policy=settings)
        world.gang("training", gpu=min(gpu, 1), cpu=None)
        world.settle()
        world.gang("web", 0, minimum=1)
        for index in range(4):
            body = pod(f"web-{index}", group="web", cpu=1, memory="1Gi", labels={"app": "web"})
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1"}
            body["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            world.put(kinds.POD, body)
        return world.running("web")

    assert nodes_of(policy()) == nodes_of(policy(without=["gpupack"])) == list("abcd")


def test_batch_work_without_gpus_leaves_most_gpu_nodes_whole():
    world = World(*gpu_nodes(8))
    for index in range(8):
        world.job(f"small{index}", cpu=8, memory="16Gi")
        world.settle()
    world.job("large", 6, gpu=8, cpu=60)
    assert len(world.running("large")) == 6


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def waiting(world, name, count, **size):
    """Pods that no node takes, and that only tell of the mix."""
    world.gang(name, count, **on("nowhere"), **size)


def test_a_begun_node_outweighs_an_image():
    has_image = node("a", cpu=64, memory="512Gi", gpu=8)
    has_image["status"]["images"] = [{"names": ["busybox:latest"], "sizeBytes": 2**33}]
    world = World(has_image, *gpu_nodes(1))
    world.job("first", gpu=1, memory="1Gi", **on("gpu0"))
    world.settle()
    world.job("g", gpu=1, memory="1Gi")
    assert world.running("g") == ["gpu0"]


@pytest.mark.parametrize(("weight", "expected"), [(1, 1), (20, 2)])
def test_least_requested_gives_way_unless_its_weight_was_chosen(weight, expected):
    settings = policy(nodeorder={"arguments": {"leastrequested.weight": weight}})
    world = World(*gpu_nodes(2), policy=settings)
    world.job("g", 4, gpu=1, cpu=8, memory="64Gi")
    assert len(set(world.running("g"))) == expected


@pytest.mark.parametrize(("gpus", "expected"), [(2, "gpu1"), (3, "gpu0")])
def test_waiting_pods_decide_which_room_is_worth_keeping(gpus, expected):
    world = World(*gpu_nodes(2))
    world.job("leaves-two", gpu=6, memory="1Gi", **on("gpu0"))
    world.job("leaves-three", gpu=5, memory="1Gi", **on("gpu1"))
    waiting(world, "others", 16, gpu=gpus)
    world.settle()
    world.job("g", gpu=1, memory="1Gi")
    assert world.running("g") == [expected]


@pytest.mark.parametrize(
    ("short", "hungry"), [({"cpu": 32}, {"cpu": 16}), ({"memory": "256Gi"}, {"memory": "128Gi"})]
)
def test_a_hungry_pod_goes_where_the_other_gpus_keep_their_share(short, hungry):
    """It fits on `a`, and so would one more, but the last GPUs there would be stranded."""
    size = {"cpu": 8, "memory": "64Gi"}
    world = World(node("a", **{"cpu": 64, "memory": "512Gi"} | short, gpu=4))
    world.node("b", cpu=64, memory="512Gi", gpu=4)
    waiting(world, "usual", 32, gpu=1, **size)
    world.job("hungry", gpu=1, **size | hungry)
    assert world.running("hungry") == ["b"]


def with_vgpu(world, names):
    for name in names:
        world.put(kinds.NODE, devices.vgpu_node(name, memory=10_000))
    return lambda tenths: devices.limits(devices.vgpu(memory=1000 * tenths))


def with_vgpu_cores(world, names):
    with_vgpu(world, names)
    return lambda tenths: devices.limits(devices.vgpu(memory=1, cores=10 * tenths))


def with_gpu_share(world, names):
    for name in names:
        body = node(name, cpu=64)
        body["status"]["allocatable"] |= {cards.GPU_NUMBER: "2", cards.GPU_MEMORY: "20000"}
        world.put(kinds.NODE, body)
    return lambda tenths: devices.limits({cards.GPU_MEMORY: 1000 * tenths})


def with_consumable_capacity(world, names):
    shared = {"memory": "10Gi", "allowMultipleAllocations": True}
    for name in names:
        world.gpu_node(name, [devices.device(f"gpu-{n}", **shared) for n in range(2)])
    return lambda tenths: world.template(f"t{tenths}", devices.exactly(memory=f"{tenths}Gi"))


SHARED = [with_vgpu, with_vgpu_cores, with_gpu_share, with_consumable_capacity]


@pytest.mark.parametrize("arrange", SHARED)
def test_fractions_fill_each_others_gaps(arrange):
    """They add up to the four cards, so each must find the right node and the right card."""
    world = devices.DeviceWorld()
    share = arrange(world, "ab")
    for index, tenths in enumerate([6, 7, 8, 2, 3, 4, 10]):
        world.gang(f"g{index}", **share(tenths))
        assert world.running(f"g{index}")


@pytest.mark.parametrize("arrange", SHARED)
def test_a_gang_of_fractions_leaves_whole_cards_and_nodes(arrange):
    world = devices.DeviceWorld()
    share = arrange(world, "abc")
    world.gang("small", 9, **share(3))
    assert sorted(Counter(world.running("small")).values()) == [3, 6]
    world.gang("whole", 3, **share(10))
    assert len(world.running("whole")) == 3


def test_claimed_devices_leave_nodes_whole():
    world = devices.DeviceWorld()
    for name in "abcd":
        world.gpu_node(name, 4)
    for index in range(4):
        world.gang(f"small{index}", memory="1Gi", **world.template("one"))
        world.settle()
    world.gang("large", 3, **world.template("four", devices.exactly(4)))
    assert len(world.running("large")) == 3


@pytest.mark.parametrize(("name", "expected"), [("gpu", "b"), ("dra.net", "a")])
def test_work_without_claims_keeps_off_idle_gpus_and_not_off_network_cards(name, expected):
    world = devices.DeviceWorld(node("b", cpu=64))
    world.delete(kinds.DEVICE_CLASS, devices.CLASS)
    world.put(kinds.DEVICE_CLASS, devices.device_class(name))
    world.gpu_node("a")
    world.gang("g", memory="1Gi")
    assert world.running("g") == [expected]


@pytest.mark.parametrize("seed", range(3))
def test_the_mix_follows_from_the_present_pods_alone(seed):
    """There are more sizes than a mix holds."""
    chance, world, names = random.Random(seed), World(*gpu_nodes(4)), []
    for index in range(150):
        if names and chance.random() < 0.25:
            world.remove(names.pop(chance.randrange(len(names))))
        else:
            names.append(f"g{index}")
            size = {"cpu": chance.randint(1, 16), "gpu": chance.randint(1, 8)}
            world.gang(names[-1], chance.randint(1, 3), **size)
        world.settle()
        learned = size_counts_of(world.cache).mix(GPU).pods
        if index % 10 == 0:
            assert learned == SizeCounts(world.cache).mix(GPU).pods
    world.restart()
    world.settle()
    assert list(size_counts_of(world.cache).mix(GPU).pods.items()) == list(learned.items())


def test_more_of_the_same_pods_seldom_change_the_mix():
    world, mixes = World(*gpu_nodes(1)), set()
    for index in range(64):
        world.gang(f"g{index}", gpu=1)
        world.settle()
        mixes.add(size_counts_of(world.cache).mix(GPU))
    assert len(mixes) == 12


def test_a_cluster_without_gpus_keeps_no_mix():
    world = World(node("a"))
    world.gang("g")
    assert world.running("g") == ["a"]
    assert size_counts_of(world.cache) is None
