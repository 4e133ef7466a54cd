"""Hard rules about a pod and a node alone: requests, cordons, taints, affinity and gates."""

import pytest

from maar.api import kinds
from maar.scheduler.cache.diagnosis import Reason
from tests.support.objects import GPU, node
from tests.support.world import World, policy

HUGE = "hugepages-2Mi"


def container(name, sidecar=False, **requests):
    body = {"name": name, "image": "busybox", "resources": {"requests": requests}}
    return body | ({"restartPolicy": "Always"} if sidecar else {})


def node_with(name, **allocatable):
    body = node(name)
    body["status"]["allocatable"] |= allocatable
    return body


def test_a_running_pod_still_counts_at_the_size_of_its_init_container():
    world = World(node("n", cpu=8))
    world.gang("first", initContainers=[container("init", cpu=6)])
    assert world.running("first") == ["n"]
    world.gang("second", cpu=4)
    assert "less than 4 cpu free" in world.diagnosis("second").message
    world.gang("third", cpu=2)
    assert world.counts() == {"first": 1, "third": 1}


@pytest.mark.parametrize(("cpus", "running"), [("4100m", []), ("4250m", ["n"])])
def test_a_sidecar_adds_to_the_main_container(cpus, running):
    world = World(node("n", cpu=cpus))
    world.gang("a", cpu=4, initContainers=[container("proxy", sidecar=True, cpu="250m")])
    assert world.running("a") == running


@pytest.mark.parametrize("cap", ["100P", "8E", "1e30"])
def test_a_huge_cap_leaves_room_for_a_small_pod(cap):
    world = World(node_with("n", **{"ephemeral-storage": "100Gi"}))
    world.queue("default", capability={"ephemeral-storage": cap})
    world.job("a", containers=[container("main", **{"ephemeral-storage": "1Gi"})])
    assert world.running("a") == ["n"]


@pytest.mark.parametrize(
    ("spec", "fitting"),
    [
        pytest.param({"cpu": 1, "overhead": {"cpu": "1"}}, 2, id="overhead"),
        pytest.param({"cpu": 1, "resources": {"requests": {"cpu": 3}}}, 1, id="pod-level request"),
        pytest.param({"cpu": None}, 5, id="pod count"),
        pytest.param({"containers": [container("a", **{HUGE: "2Mi"})]}, 3, id="huge pages"),
        pytest.param({"containers": [container("a", **{"x.io/y": 1})]}, 0, id="absent resource"),
        pytest.param({"containers": [container("a", **{"x.io/y": 0})]}, 5, id="a request of 0"),
    ],
)
def test_as_many_pods_fit_as_the_kubelet_would_admit(spec, fitting):
    world = World(node_with("n", pods="5", **{HUGE: "6Mi"}))
    world.gang("a", 8, minimum=1, **spec)
    assert len(world.running("a")) == fitting


def test_a_pod_that_shrinks_frees_room_once_the_kubelet_has_shrunk_it():
    def resize(actual):
        status = {"name": "main", "resources": {"requests": {"cpu": actual}}}
        world.put(kinds.POD, body | {"status": {"phase": "Running", "containerStatuses": [status]}})

    world = World(node("n", cpu=4))
    body = world.pod("shrinking", cpu=1, nodeName="n")
    resize(actual=3)
    world.gang("a", cpu=2)
    assert world.running("a") == []
    resize(actual=1)
    assert world.running("a") == ["n"]


def test_a_pod_level_resize_frees_room_and_quota_once_the_kubelet_has_done_it():
    def resize(actual):
        status = {"phase": "Running", "resources": {"requests": {"cpu": actual}}}
        world.put(kinds.POD, body | {"status": status})

    world = World(node("n", cpu=4))
    world.gang("shrinking", cpu=None, resources={"requests": {"cpu": 1}})
    world.settle()
    (body,) = world.members("shrinking")
    resize(actual=3)
    world.gang("a", cpu=2)
    assert "less than 2 cpu free (1 at most)" in world.diagnosis("a").message
    world.queue("default", capability={"cpu": 4})
    world.node("spare")
    assert (world.running("a"), world.diagnosis("a").reason) == ([], Reason.QUOTA)
    resize(actual=1)
    assert "a" in world.counts()


def test_an_overfull_node_takes_pods_that_do_not_ask_for_what_it_lacks():
    world = World(node("n", gpu=2), node("spare", gpu=8, unschedulable=True))
    world.pod("by-hand", gpu=2, nodeName="n")
    world.node("n", gpu=1)
    world.gang("plain")
    world.gang("hungry", gpu=1)
    assert world.counts() == {"plain": 1}
    assert f"less than 1 {GPU} free" in world.diagnosis("hungry").message


def test_a_pod_bound_by_hand_takes_room_until_it_ends_even_if_its_node_comes_later():
    world = World()
    world.pod("by-hand", cpu=3, nodeName="n", schedulerName="other")
    world.node("n", cpu=4)
    world.gang("a", cpu=2)
    assert world.running("a") == []
    world.end("by-hand")
    assert world.running("a") == ["n"]


def test_a_member_bound_by_hand_counts_toward_the_minimum():
    world = World(node("cordoned", unschedulable=True), node("n", cpu=1))
    world.gang("a", 2)
    assert world.running("a") == []
    body = world.pods["default/a-0"]
    world.put(kinds.POD, body | {"spec": body["spec"] | {"nodeName": "cordoned"}})
    assert world.running("a") == ["cordoned", "n"]


def test_a_gang_waits_until_its_last_gate_is_lifted():
    world = World(node("n"))
    world.gang("a", 2, schedulingGates=[{"name": "later"}])
    for name in ("default/a-0", "default/a-1"):
        assert world.running("a") == []
        assert "scheduling gates" in world.diagnosis("a").message
        body = world.pods[name]
        world.put(kinds.POD, body | {"spec": body["spec"] | {"schedulingGates": []}})
    assert world.running("a") == ["n", "n"]


def test_a_cordon_stops_all_but_those_who_tolerate_it_until_it_is_lifted():
    world = World(node("n", unschedulable=True))
    world.gang("plain")
    cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    world.gang("daemon", tolerations=[cordon])
    assert world.counts() == {"daemon": 1}
    assert "1 node: cordoned" in world.diagnosis("plain").message
    world.node("n")
    assert world.running("plain") == ["n"]


@pytest.mark.parametrize(
    ("effect", "toleration", "runs"),
    [
        ("NoSchedule", None, False),
        ("NoExecute", None, False),
        ("PreferNoSchedule", None, True),
        ("NoSchedule", {"key": "k", "value": "v"}, True),
        ("NoSchedule", {"key": "k", "value": "other"}, False),
        ("NoSchedule", {"key": "k", "operator": "Exists", "effect": "NoExecute"}, False),
        ("NoExecute", {"operator": "Exists"}, True),
    ],
)
def test_a_taint_keeps_off_pods_that_do_not_tolerate_it(effect, toleration, runs):
    world = World(node("n", taints=[{"key": "k", "value": "v", "effect": effect}]))
    world.gang("a", tolerations=[toleration] if toleration else [])
    assert bool(world.running("a")) == runs


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute", "PreferNoSchedule"])
@pytest.mark.parametrize(("operator", "chosen"), [("Gt", "high"), ("Lt", "low")])
def test_a_toleration_can_compare_numbers(effect, operator, chosen):
    levels = {"equal": "950", "high": "1000", "low": "99"}
    taints = {name: {"key": "sla", "value": n, "effect": effect} for name, n in levels.items()}
    world = World(*(node(name, taints=[taint]) for name, taint in taints.items()))
    world.gang("a", tolerations=[{"key": "sla", "operator": operator, "value": "950"}])
    assert world.running("a") == [chosen]


def label(operator, *values, key="size"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def name(operator, value):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [value]}]}


@pytest.mark.parametrize(
    ("terms", "chosen"),
    [
        pytest.param([label("In", "2", "big")], ["two", "word"], id="In"),
        pytest.param([label("NotIn", "2", "big")], ["bare", "ten"], id="NotIn"),
        pytest.param([label("Exists")], ["ten", "two", "word"], id="Exists"),
        pytest.param([label("DoesNotExist")], ["bare"], id="DoesNotExist"),
        pytest.param([label("Gt", "2")], ["ten"], id="Gt compares numbers"),
        pytest.param([label("Lt", "10")], ["two"], id="Lt"),
        pytest.param([name("In", "ten"), label("In", "2")], ["ten", "two"], id="any term"),
        pytest.param([name("NotIn", "ten") | label("Gt", "0")], ["two"], id="all of one term"),
        pytest.param([name("In", "absent")], [], id="a name that no node has"),
        pytest.param([{}], [], id="an empty term"),
    ],
)
def test_required_node_affinity(terms, chosen):
    sizes = {"two": "2", "ten": "10", "word": "big"}
    labelled = (node(each, cpu=1, labels={"size": size}) for each, size in sizes.items())
    world = World(node("bare", cpu=1), *labelled)
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    world.gang("a", 4, minimum=1, affinity={"nodeAffinity": required})
    assert world.running("a") == chosen


def test_a_node_selector_waits_for_the_label():
    world = World(node("n"))
    world.gang("a", nodeSelector={"disk": "ssd"})
    assert "no label disk=ssd for the nodeSelector" in world.diagnosis("a").message
    world.node("n", labels={"disk": "ssd"})
    assert world.running("a") == ["n"]


@pytest.mark.parametrize(
    ("switch", "options"),
    [
        (
            "NodeAffinity",
            {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}]},
        ),
        ("TaintToleration", {}),
    ],
)
def test_a_switch_turns_its_rule_off(switch, options):
    world = World(node("n", taints=[{"key": "k", "effect": "NoSchedule"}]))
    world.gang("a", **options)
    assert world.running("a") == []
    world.configure(policy(predicates={"arguments": {f"predicate.{switch}Enable": False}}))
    assert world.running("a") == ["n"]


@pytest.mark.parametrize(
    ("options", "feature"),
    [
        ({"group": {"networkTopology": {"mode": "hard"}}}, "networkTopology"),
    ],
)
def test_a_hard_rule_that_maar_cannot_check_keeps_the_gang_waiting(options, feature):
    world = World(node("n"))
    world.gang("a", **options)
    assert (world.running("a"), world.diagnosis("a").reason) == ([], Reason.UNSUPPORTED)
    assert feature in world.diagnosis("a").message
