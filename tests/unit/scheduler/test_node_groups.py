"""Node groups, their sizes, and a queue's affinity to them."""

import math

import pytest

from maar.api import kinds
from maar.api.autoscaler_status import LAST_UPDATED, AutoscaledGroup, abandoned_at, read_status
from maar.api.autoscaling import GROUP_LABEL
from maar.api.policy import Policy
from maar.api.times import parse_time
from maar.config.validation import spec_faults
from maar.scheduler.cache.diagnosis import Reason
from maar.scheduler.plugins.group_sizes import STARTUP_SECONDS
from tests.support.objects import node
from tests.support.world import World, policy

UUID = "2c1f9d3b-a8e2-4f11-9c3e-8b7a6d5e4f30"
MIGS = "https://www.googleapis.com/compute/v1/projects/p/zones/z/instanceGroups"
EKS, GKE = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

YAML = """\
time: 2030-01-31 18:00:00.1 +0000 UTC
autoscalerStatus: Running
clusterWide:
  health: {status: Healthy, nodeCounts: {registered: {total: 9}}}
nodeGroups:
- name: gpu
  health:
    nodeCounts: {registered: {total: 2, ready: 2}, longUnregistered: 7}
    cloudProviderTarget: 3
    minSize: 1
    maxSize: 4
- name: spot
  health: {maxSize: 9}
"""
TEXT = """\
Cluster-autoscaler status at 2030-01-31 18:00:00.1 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=9 unready=0 notStarted=0 registered=9 longUnregistered=0)

NodeGroups:
  Name:        gpu
  Health:      Healthy (ready=2 registered=2 longUnregistered=7 cloudProviderTarget=3 (minSize=1, maxSize=4))
               LastProbeTime:      2030-01-31 18:00:00.1 +0000 UTC m=+1.5
  ScaleUp:     InProgress (ready=2 cloudProviderTarget=3)

  Name:        spot
  Health:      Healthy (ready=0 registered=0 cloudProviderTarget=0 (minSize=0, maxSize=9))
"""  # noqa: E501


def with_settings(base=None, **spec):
    return Policy.model_validate((base or policy()).model_dump(exclude_none=True) | spec)


def sizes(world):
    groups = world.scheduler.framework.node_groups.all()
    return {each.name: (each.count, each.min_size, each.max_size, each.source) for each in groups}


def member(name, group, **options):
    return node(name, labels={GROUP_LABEL: group}, **options)


@pytest.mark.parametrize(
    "text", [YAML, TEXT, TEXT.replace("\n", "\r\n")], ids=["yaml", "text", "crlf"]
)
def test_both_forms_of_the_autoscalers_status_are_read(text):
    assert read_status({"data": {"status": text}}) == (("gpu", 2, 1, 4), ("spot", 0, 0, 9))


@pytest.mark.parametrize(
    "text", ["autoscalerStatus: Initializing", "Cluster-autoscaler status at 2030:\nInitializing"]
)
def test_an_autoscaler_that_is_starting_lists_no_groups(text):
    assert read_status({"data": {"status": text}}) == ()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2030-01-31 18:00:00.661669494 +0000 UTC", parse_time("2030-01-31T18:15:00Z")),
        ("2030-01-31 18:00:00 +0200 EET m=+1.5", parse_time("2030-01-31T16:15:00Z")),
        ("2030-13-31 18:00:00 +0000 UTC", math.inf),
        ("", math.inf),
    ],
)
def test_a_status_is_abandoned_a_quarter_of_an_hour_after_its_date(written, expected):
    assert abandoned_at({"metadata": {"annotations": {LAST_UPDATED: written}}}) == expected


@pytest.mark.parametrize("data", [{}, {"status": "a: ["}, {"status": "nodeGroups: 3"}])
def test_an_unreadable_status_is_refused(data):
    with pytest.raises(ValueError, match=r"\w"):
        read_status({"data": data})


@pytest.mark.parametrize(
    ("name", "labels", "cloud_names"),
    [
        ("a", {GROUP_LABEL: "gpu"}, ["gpu"]),
        ("a", {GROUP_LABEL: "gpu"}, ["MachineDeployment/default/gpu"]),
        ("a", {EKS: "gpu"}, [f"eks-gpu-{UUID}"]),
        ("a", {GROUP_LABEL: "gpu", EKS: "ng-7"}, [f"eks-ng-7-{UUID}"]),
        ("a", {"alpha.eksctl.io/nodegroup-name": "gpu"}, ["eksctl-c-nodegroup-gpu-NodeGroup-1AB"]),
        ("a", {"kubernetes.azure.com/agentpool": "gpu"}, ["aks-gpu-40896687-vmss"]),
        ("gke-long-name-g-9a8b7c6d-x1z2", {GKE: "gpu"}, [f"{MIGS}/gke-long-name-g-9a8b7c6d-grp"]),
    ],
)
def test_a_group_is_found_under_its_clouds_name(name, labels, cloud_names):
    world = World(node(name, labels=labels))
    world.cache.put_autoscaler_groups(tuple(AutoscaledGroup(n, 1, 1, 5) for n in cloud_names))
    assert sizes(world) == {"gpu": (1, 1, 5, "autoscaler")}


def test_a_pools_zones_add_up_and_a_similar_name_is_another_group():
    world = World(*(node(f"gke-c-gpu-{zone}-abcd", labels={GKE: "gpu"}) for zone in "12"))
    names = (f"{MIGS}/gke-c-gpu-1-grp", f"{MIGS}/gke-c-gpu-2-grp", f"eks-gpu-large-{UUID}")
    world.cache.put_autoscaler_groups(tuple(AutoscaledGroup(n, 0, 0, 3) for n in names))
    assert sizes(world) == {"gpu": (2, 0, 6, "autoscaler"), "gpu-large": (0, 0, 3, "autoscaler")}


def test_groups_follow_the_labels_and_the_settings_override_the_autoscaler():
    world = World(node("a", labels={"pool": "x"}), member("b", "gpu"), member("c", "fixed"))
    assert sizes(world) == dict.fromkeys(("fixed", "gpu"), (1, None, None, "unknown"))
    world.cache.put_autoscaler_groups((AutoscaledGroup("asg-17", 1, 1, 5),))
    declared = [{"name": "gpu", "maxSize": 3, "autoscalerNames": ["asg-17"]}]
    world.configure(with_settings(nodeGroups=declared, autoscaler={"groupLabel": "pool"}))
    world.delete(kinds.NODE, "c")
    assert sizes(world) == {"gpu": (1, 1, 3, "settings"), "x": (1, 1, 1, "autoscaler")}


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"nodeGroups": [{"name": "a", "minSize": 3, "maxSize": 2}]}, "[0].minSize: is above"),
        ({"nodeGroups": [{"name": "a", "maxsize": 2}]}, 'did you mean "maxSize"'),
        ({"nodeGroups": [{"name": "a", "maxSize": -1}]}, "nodeGroups[0].maxSize"),
        ({"nodeGroups": [{"name": "a"}, {"name": "a"}]}, "listed twice"),
        ({"autoscaler": {"statusConfigMap": "status"}}, "a namespace and a name"),
        ({"autoscaler": {"groupLabel": "pool=a"}}, "key alone"),
        ({"autoscaler": {"provisioningClass": "Atomic!"}}, "a class's name"),
    ],
)
def test_bad_settings_name_the_field_and_the_fix(spec, fault):
    assert [fault in str(each) for each in spec_faults(spec)] == [True]


def gpu_world(*groups, nodes=(), base=None):
    declared = [{"name": "gpu", "maxSize": 3}, *groups]
    return World(member("a", "gpu", gpu=4), *nodes, policy=with_settings(base, nodeGroups=declared))


@pytest.mark.parametrize(
    ("size", "options", "lack"),
    [
        (3, {"gpu": 4}, None),
        (4, {"gpu": 3}, "at most 3 of the 4 pods would fit"),
        (1, {"gpu": 5}, "none of their nodes"),
        (1, {"nodeSelector": {"disk": "ssd"}}, "none of their nodes"),
    ],
)
def test_a_gang_is_unschedulable_only_if_it_could_fit_at_the_maximum(size, options, lack):
    world = gpu_world()
    world.advance(STARTUP_SECONDS)
    world.gang("g", size, **options)
    wait = world.diagnosis("g")
    assert wait.reason is (Reason.MAXIMUM if lack else Reason.NODES)
    assert not lack or f"at their maximum size (gpu: 3): {lack}" in wait.message


def test_tasks_that_fit_apart_may_not_fit_together():
    world = gpu_world()
    world.mixed("g", {"a": (3, {"gpu": 3}), "b": (2, {"gpu": 2})})
    assert "it needs 13 nvidia.com/gpu, and they would offer 12" in world.diagnosis("g").message


@pytest.mark.parametrize(
    ("groups", "nodes"),
    [
        pytest.param([{"name": "big", "maxSize": 1}], [], id="a group at zero"),
        pytest.param([{"name": "any"}], [], id="a group without a size"),
        pytest.param([], [member("b", "other", gpu=4)], id="a group that is only discovered"),
        pytest.param([], [node("b", labels={"karpenter.sh/nodepool": "k"})], id="Karpenter"),
        pytest.param(
            [{"name": "new", "maxSize": 1}],
            [member("b", "new", taints=[{"key": "node.kubernetes.io/not-ready"}])],
            id="a node that is starting",
        ),
    ],
)
def test_what_is_unknown_could_make_a_gang_fit(groups, nodes):
    world = gpu_world(*groups, nodes=nodes)
    world.gang("g", 9, gpu=4)
    assert world.diagnosis("g").reason is Reason.NODES


def test_a_group_at_zero_does_not_help_a_gang_that_selects_another():
    world = gpu_world({"name": "cpu", "maxSize": 9})
    world.gang("g", 4, gpu=4, nodeSelector={GROUP_LABEL: "gpu"})
    assert world.diagnosis("g").reason is Reason.MAXIMUM


def test_a_new_maximum_changes_the_reason():
    world = World(member("a", "gpu", gpu=4))
    world.gang("g", 4, gpu=4)
    for most, reason in ((3, Reason.MAXIMUM), (4, Reason.NODES), (2, Reason.MAXIMUM)):
        world.cache.put_autoscaler_groups((AutoscaledGroup("gpu", 1, 0, most),))
        assert world.diagnosis("g").reason is reason


def test_a_gang_that_was_too_large_does_not_ask_again_when_the_group_has_shrunk_to_zero():
    world = gpu_world()
    world.gang("old", 4, gpu=4)
    world.settle()
    world.delete(kinds.NODE, "a")
    assert world.diagnosis("old").reason is Reason.MAXIMUM
    world.put(kinds.NODE, member("b", "gpu", gpu=6, taints=[{"key": "node.kubernetes.io/x"}]))
    assert world.diagnosis("old").reason is Reason.NODES


def test_a_job_beyond_the_maximum_does_not_hide_the_next_from_the_autoscaler():
    world = gpu_world()
    world.queue("default", capability={"nvidia.com/gpu": 16})
    world.job("first", 4, gpu=4)
    world.advance(1)
    world.job("second", 3, gpu=4)
    assert world.diagnosis("first").reason is Reason.MAXIMUM
    assert (world.is_admitted("second"), world.diagnosis("second").reason) == (True, Reason.NODES)


def affine_world(**option):
    nodes = [member(name, name, cpu=1) for name in "abc"] + [node("plain", cpu=1)]
    return World(*nodes, policy=policy(add=["nodegroup"], nodegroup=option))


@pytest.mark.parametrize(
    ("towards", "away", "arguments", "order"),
    [
        ({REQUIRED: ["b"]}, {}, {}, ["b"]),
        ({REQUIRED: ["c"], PREFERRED: ["b"]}, {PREFERRED: ["a"]}, {}, ["c", "b", "a"]),
        ({REQUIRED: ["a", "b"]}, {REQUIRED: ["a"]}, {}, ["b"]),
        ({PREFERRED: ["c", "b", "a"]}, {}, {}, ["a", "b", "c"]),
        ({PREFERRED: ["c", "b", "a"]}, {}, {"enablePreferredOrder": True}, ["c", "b", "a"]),
        ({REQUIRED: ["b"]}, {}, {"strict": False}, ["b"]),
        ({}, {}, {"strict": False}, ["plain"]),
        ({}, {}, {}, []),
    ],
)
def test_a_queue_fills_its_groups_in_order_and_no_others(towards, away, arguments, order):
    world = affine_world(arguments=arguments)
    world.queue("default", affinity={"nodeGroupAffinity": towards, "nodeGroupAntiAffinity": away})
    taken = []
    for name in "wxyz":
        world.gang(name)
        taken += world.running(name)
    assert taken == order


@pytest.mark.parametrize("inherits", [True, False])
def test_a_queue_inherits_an_affinity_only_with_the_hierarchy_on(inherits):
    world = affine_world(enableHierarchy=inherits)
    world.queue("team", affinity={"nodeGroupAffinity": {REQUIRED: ["c"]}})
    world.queue("default", parent="team")
    world.gang("g")
    assert world.running("g") == (["c"] if inherits else [])
    if not inherits:
        assert world.diagnosis("g").reason is Reason.QUEUE
        world.queue("default", parent="team", affinity={"nodeGroupAffinity": {REQUIRED: ["a"]}})
        assert world.running("g") == ["a"]


def test_preemption_stays_within_the_queues_groups():
    rules = policy("enqueue, allocate, gangpreempt", add=["nodegroup"])
    world = World(member("a", "a", cpu=1), member("b", "b", cpu=1), policy=rules)
    world.queue("default", affinity={"nodeGroupAffinity": {REQUIRED: ["a", "b"]}})
    for name in "ab":
        world.gang(f"on-{name}", nodeSelector={GROUP_LABEL: name})
    world.advance(1)
    world.queue("default", affinity={"nodeGroupAffinity": {REQUIRED: ["a"]}})
    world.gang("urgent", group={"priority": 9})
    assert (world.evicted(), world.running("urgent")) == (["on-a-0"], ["a"])


def test_the_maximum_counts_only_the_queues_groups():
    base = policy(add=["nodegroup"])
    others = ({"name": "other", "maxSize": 9}, {"name": "empty", "maxSize": 9})
    world = gpu_world(*others, nodes=[member("b", "other", gpu=4)], base=base)
    world.queue("default", affinity={"nodeGroupAffinity": {REQUIRED: ["gpu"]}})
    world.gang("g", 4, gpu=4)
    assert world.diagnosis("g").reason is Reason.MAXIMUM
