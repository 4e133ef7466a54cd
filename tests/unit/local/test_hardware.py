"""The simulated nodes' racks and GPUs, and how the autoscaler counts them."""

import pytest

from maar.api import cards
from maar.local.claims import ClaimedGpus
from maar.local.gpus import DRIVER, GPU
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import RACK, SPINE, simulated_node
from maar.local.scaling import Layout
from maar.pods.requests import template_spec
from tests.support import objects

ZONE = "topology.kubernetes.io/zone"


def test_nodes_fill_racks_and_a_spine_stays_in_one_zone():
    hardware = Hardware(nodes_per_rack=2)
    labels = [simulated_node(index, hardware)["metadata"]["labels"] for index in range(5)]
    assert [(each[ZONE], each[SPINE], each[RACK]) for each in labels] == [
        *[("zone-a", "spine-0", "rack-0")] * 2,
        *[("zone-a", "spine-0", "rack-1")] * 2,
        ("zone-b", "spine-1", "rack-2"),
    ]


def test_the_group_reaches_the_other_zone_in_racks_of_its_own():
    layout = Layout.of([], [], most=1, hardware=Hardware(nodes_per_rack=4))
    node = layout.place(template_spec(objects.template(nodeSelector={ZONE: "zone-b"})))
    assert node.metadata.labels[RACK] == "elastic-rack-2"


@pytest.mark.parametrize(
    ("mode", "limits", "nodes"),
    [
        (GpuMode.EXTENDED, {GPU: 2}, 2),
        (GpuMode.DRA, {GPU: 2}, 2),
        (GpuMode.VGPU, {cards.VGPU_NUMBER: 4}, 4),
        (GpuMode.VGPU, {cards.VGPU_NUMBER: 4, cards.VGPU_MEMORY_PERCENTAGE: 50}, 2),
        (GpuMode.VGPU, {cards.VGPU_NUMBER: 4, cards.VGPU_MEMORY: 1000}, 1),
        (GpuMode.GPU_SHARE, {cards.GPU_NUMBER: 2}, 2),
    ],
)
def test_the_group_grows_by_what_four_pods_need(mode, limits, nodes):
    spec = template_spec({"spec": {"containers": [{"resources": {"limits": limits}}]}})
    assert Layout.of([], [], most=9, hardware=Hardware(mode)).with_all([spec] * 4).size == nodes


@pytest.mark.parametrize(
    ("source", "counts"), [("resourceClaimTemplateName", [3, 3]), ("resourceClaimName", [3, 0])]
)
def test_a_shared_claim_counts_once(source, counts):
    exactly = {"deviceClassName": DRIVER, "allocationMode": "ExactCount", "count": 3}
    specs = {"team/gpus": {"devices": {"requests": [{"exactly": exactly}]}}}
    gpus = ClaimedGpus(specs, specs, per_node=4)
    spec = template_spec(objects.template(resourceClaims=[{"name": "a", source: "gpus"}]))
    assert [(gpus.added_to(spec, "team").overhead or {}).get(GPU, 0) for _ in counts] == counts
