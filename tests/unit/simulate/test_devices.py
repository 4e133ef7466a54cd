"""Claims and shared cards in a simulation, and in a saved cluster."""

import json

import pytest

from maar.api import cards, kinds
from maar.local import gpus
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import simulated_node
from maar.scheduler.devices.claims import TAINT_RULES
from maar.simulate.export import manifests_of
from tests.support import devices
from tests.support.devices import DRIVER, GPUS, exactly, from_claim, from_template, limits, vgpu
from tests.support.numa import guaranteed, numatopology
from tests.support.simulating import (
    NOW,
    job,
    maar,
    node,
    priority_class,
    running,
    simulate,
    snapshot_of,
    typed,
)

CLASS = typed(kinds.DEVICE_CLASS, devices.device_class())
OWN = from_template("t") | {"cpu": 1}


def gpu_node(name="a", offered=4, **spec):
    listed = devices.resource_slice(name, offered, **spec)
    return node(name, cpu=64), typed(kinds.RESOURCE_SLICE, listed)


def template(*requests, **options):
    return typed(kinds.RESOURCE_CLAIM_TEMPLATE, devices.claim_template("t", *requests, **options))


def starts(report):
    return {name: each["started"] for name, each in report["jobs"].items()}


def test_gangs_take_turns_on_the_devices():
    jobs = job("first", 2, **OWN), job("second", 2, at=1, **OWN)
    report = simulate(CLASS, *gpu_node(), template(exactly(2)), *jobs)
    assert starts(report) == {"first": 0, "second": 100}
    assert report["utilisation"][GPUS] == 1


def test_a_shared_claim_counts_once_and_is_freed_with_its_last_pod():
    claim = typed(kinds.RESOURCE_CLAIM, devices.claim("c", exactly(4)))
    jobs = job("sharing", 3, cpu=1, **from_claim("c")), job("next", at=1, **OWN)
    report = simulate(CLASS, *gpu_node(), claim, template(exactly(2)), *jobs)
    assert starts(report) == {"sharing": 0, "next": 100}
    assert report["utilisation"][GPUS] == 0.75


def test_a_share_of_a_device_counts_as_that_part_of_it():
    shareable = [devices.device("gpu-0", allowMultipleAllocations=True)]
    claims = template(exactly(memory="20Gi"))
    report = simulate(CLASS, *gpu_node("a", shareable), claims, job("j", 3, **OWN))
    assert report["utilisation"][GPUS] == 0.75


def test_partitions_count_as_parts_of_their_card():
    def partition(name, amount):
        consumed = [{"counterSet": "card", "counters": {"memory": {"value": amount}}}]
        return devices.device(name, memory=amount, consumesCounters=consumed)

    parts = [partition("half-0", "40Gi"), partition("half-1", "40Gi"), partition("all", "80Gi")]
    counters = [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]
    cluster = gpu_node("a", parts, sharedCounters=counters)
    assert simulate(CLASS, *cluster, template(), job("j", **OWN))["utilisation"][GPUS] == 0.5


def test_extended_resources_come_from_devices():
    cluster = (
        typed(kinds.NODE, simulated_node(0, Hardware(GpuMode.DRA))),
        typed(kinds.DEVICE_CLASS, gpus.device_class()),
        typed(kinds.RESOURCE_SLICE, gpus.resource_slice("node-0", 4)),
    )
    report = simulate(*cluster, job("first", gpu=3), job("second", at=1, gpu=3))
    assert starts(report) == {"first": 0, "second": 100}
    assert report["utilisation"][f"deviceclass/{gpus.DRIVER}"] == 0.75


def test_devices_arrive_with_their_node():
    late, listed = gpu_node("b")
    late["metadata"]["annotations"] = {"maar.dev/simulated-arrival": "100s"}
    cluster = (CLASS, *gpu_node(), late, listed, template(exactly(4)))
    report = simulate(*cluster, job("j", 2, **OWN))
    assert starts(report) == {"j": 100}
    assert report["utilisation"][GPUS] == round(800 / 1200, 4)


def test_pods_share_cards_but_no_pod_spans_two():
    jobs = [job(f"j{n}", at=n, **limits(vgpu(memory=10000))) for n in range(3)]
    report = simulate(typed(kinds.NODE, devices.vgpu_node("a")), *jobs)
    assert starts(report) == {"j0": 0, "j1": 1, "j2": 100}
    assert report["utilisation"][cards.VGPU_NUMBER] == round(3 * 10000 / 64000, 4)


@pytest.mark.parametrize("kind", TAINT_RULES, ids=lambda kind: kind.api_version)
def test_a_taint_rule_of_any_version_applies(kind):
    taint = {"key": "broken", "effect": "NoSchedule"}
    rule = {"metadata": {"name": "r"}, "spec": {"deviceSelector": {"pool": "a"}, "taint": taint}}
    report = simulate(CLASS, *gpu_node(), typed(kind, rule), template(), job("j", **OWN))
    assert "taint" in report["jobs"]["j"]["message"]


def test_a_missing_template_is_named():
    report = simulate(CLASS, *gpu_node(), job("j", **OWN))
    assert 'ResourceClaimTemplate "t" does not exist' in report["jobs"]["j"]["message"]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (template({"count": 1}), "requests[0].exactly: Object missing required field"),
        (template(exactly(memory="lots")), "requests[0].exactly.capacity: "),
        (template([]), "requests[0]: put its deviceClassName under"),
        (gpu_node("b", [devices.device("d", memory="big")])[1], "spec.devices[0].capacity"),
        (gpu_node("b", allNodes=True)[1], "spec: set one of nodeName"),
        (job("j", resourceClaims=[{"name": "c"}]), "resourceClaims[0]: set one of"),
    ],
)
def test_a_faulty_manifest_is_refused_by_its_field(body, complaint):
    result = maar("simulate", "-", stdin=json.dumps([CLASS, *gpu_node(), body]))
    assert result.exit_code == 1
    assert complaint in result.stderr


def held_claim(consumer, config=()):
    results = [
        {"request": "a", "driver": DRIVER, "pool": "a", "device": f"gpu-{n}"} for n in range(4)
    ]
    status = {
        "allocation": {"devices": {"results": results, "config": list(config)}},
        "reservedFor": [{"resource": "pods", "name": consumer, "uid": consumer}],
        "devices": [{"data": each} for each in config],
    }
    body = devices.claim("held", exactly(4), config=list(config))
    body["metadata"]["ownerReferences"] = [
        {"kind": "Pod", "name": consumer, "uid": consumer, "controller": True}
    ]
    return kinds.RESOURCE_CLAIM, body | {"status": status}


def holder(**options):
    group, (_, pod) = running("old", run_time="50s", **OWN | options)
    pod["status"]["resourceClaimStatuses"] = [{"name": "t", "resourceClaimName": "held"}]
    return group, (kinds.POD, pod)


def saved(*bodies):
    return list(manifests_of(snapshot_of(*bodies), now=NOW))


@pytest.mark.parametrize(
    ("pods", "started"),
    [
        pytest.param(holder(), 50, id="until its pod ends"),
        pytest.param((), 0, id="not for a pod that is gone"),
        pytest.param(holder(nodeSelector={"no": "node"}, node_name=""), 0, id="nor an unbound one"),
    ],
)
def test_a_saved_claim_holds_its_devices(pods, started):
    cluster = saved(CLASS, *gpu_node(), template(), held_claim("old"), *pods)
    assert simulate(*cluster, job("new", **OWN))["jobs"]["new"]["started"] == started


def test_saved_pods_keep_their_cards_and_their_filters():
    group, (_, pod) = running("old", run_time="50s", **limits(vgpu(memory=16000)))
    pod["metadata"]["annotations"] |= {cards.IDS: "a-0,NVIDIA,16000,0:"}
    picky = job("new", **limits(vgpu(memory=1000)))
    picky["spec"]["tasks"][0]["template"]["metadata"]["annotations"][cards.NO_USE_TYPE] = "A10"
    machine = kinds.NODE, devices.vgpu_node("a", changes={1: {"type": "NVIDIA-A10"}})
    report = simulate(*saved(machine, group, (kinds.POD, pod), picky))
    assert report["jobs"]["new"]["started"] == 50


def test_no_driver_parameters_are_saved():
    config = [{"opaque": {"driver": DRIVER, "parameters": {"token": "hunter2"}}}]
    secretive = kinds.DEVICE_CLASS, devices.device_class(config=config)
    claims = template(config=config), held_claim("old", config)
    text = json.dumps(saved(secretive, *gpu_node(), *claims, *holder()))
    assert "gpu-3" in text
    assert "hunter2" not in text


def test_a_snapshot_from_before_devices_were_saved_still_opens():
    old = saved(node(cpu=64), *holder())
    for each in old:
        each.get("status", {}).pop("resourceClaimStatuses", None)
    assert simulate(*old, job("new"))["states"] == {"Completed": 2}


def test_a_preempted_job_gives_up_its_devices_and_gets_new_claims():
    jobs = job("low", **OWN), job("high", at=10, spec={"priorityClassName": "high"}, **OWN)
    cluster = CLASS, *gpu_node(), template(exactly(4)), priority_class("high", 9)
    report = simulate({"preemption": True}, *cluster, *jobs)
    assert starts(report) == {"low": 0, "high": 40}
    assert (report["jobs"]["low"]["ended"], report["utilisation"][GPUS]) == (240, 1)


def test_a_saved_numa_cell_is_free_once_its_pod_ends():
    report = kinds.NUMA_TOPOLOGY, numatopology("a", taken=[15], pods={"old": range(6)})
    cluster = saved(node(cpu=64), report, *running("old", run_time="50s", **guaranteed(6)))
    assert simulate(*cluster, job("new", **guaranteed(8)))["jobs"]["new"]["started"] == 50


@pytest.mark.parametrize(("size", "fewest"), [(2, 1), (3, 2)])
def test_the_fewest_domains_follow_from_the_devices(size, fewest):
    tiers = {"topologyLabels": ["kubernetes.io/hostname"]}
    cluster = CLASS, *gpu_node("a"), *gpu_node("b"), template(exactly(2))
    (found,) = simulate(tiers, *cluster, job("g", size, **OWN))["domains"].values()
    assert found["fewest"] == found["spanned"] == fewest
