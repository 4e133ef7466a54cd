"""The map of `maar ui`, from objects alone."""

import pytest

from maar.api import keys, kinds
from maar.api.kinds import key_of
from maar.api.times import format_time
from maar.local.gpus import device_class, resource_slice
from maar.snapshot.snapshot import Snapshot
from maar.ui.parts.cluster import map_of
from maar.ui.request import Request
from tests.support import objects

NOW = 1000


def drawn(nodes, more=None, *, labels=None):
    lists = {kinds.NODE: nodes} | (more or {})
    for body in (each for found in lists.values() for each in found):
        body["metadata"].setdefault("uid", body["metadata"]["name"])
    found = {kind: {key_of(each): each for each in bodies} for kind, bodies in lists.items()}
    snapshot = Snapshot(found, {"topologyLabels": labels}, scheduler_names=())
    return map_of(snapshot, Request("", ()), NOW)


def only_node(found):
    ((node,),) = (rack["nodes"] for rack in found["racks"])
    return node


@pytest.mark.parametrize(
    ("label", "tiers"),
    [
        pytest.param("a/leaf", ["a/leaf", "kubernetes.io/hostname"], id="a tier above the nodes"),
        pytest.param("a/rack", None, id="a label named rack"),
    ],
)
def test_nodes_are_grouped_and_counted_as_people_count(label, tiers):
    nodes = [objects.node(f"n{n}", gpu=1, labels={label: f"r{9 + n % 2}"}) for n in range(8, 12)]
    found = drawn([objects.node("loose", gpu=1), objects.node("plain"), *nodes], labels=tiers)
    assert [(rack["name"], [n["name"] for n in rack["nodes"]]) for rack in found["racks"]] == [
        ("r9", ["n8", "n10"]),
        ("r10", ["n9", "n11"]),
        ("", ["loose"]),
    ]


def test_without_gpus_it_shows_cpus_and_other_schedulers_pods_too():
    pod = objects.pod("web", cpu=1, nodeName="n", schedulerName="default-scheduler")
    found = drawn([objects.node("n")], {kinds.POD: [pod]})
    use = {"queue": "", "name": "default/web", "isJob": False, "amount": 1000}
    assert (found["resource"], only_node(found)["uses"]) == ("cpu", [use])


def test_claimed_devices_count_for_their_pod():
    pool = resource_slice("n", 4, node_uid="n")
    driver, name = pool["spec"]["driver"], device_class()["metadata"]["name"]
    result = {"request": "r", "driver": driver, "pool": pool["spec"]["pool"]["name"]}
    claim = {
        "metadata": {"name": "c", "namespace": "default"},
        "spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": name}}]}},
        "status": {
            "allocation": {
                "devices": {"results": [result | {"device": pool["spec"]["devices"][0]["name"]}]}
            },
            "reservedFor": [{"resource": "pods", "name": "p", "uid": "p"}],
        },
    }
    labels = {keys.JOB_NAME: "j", keys.JOB_QUEUE: "q"}
    pod = objects.pod(
        "p", nodeName="n", labels=labels, resourceClaims=[{"name": "g", "resourceClaimName": "c"}]
    )
    more = {
        kinds.DEVICE_CLASS: [device_class()],
        kinds.RESOURCE_SLICE: [pool],
        kinds.RESOURCE_CLAIM: [claim],
        kinds.POD: [pod],
    }
    node = only_node(drawn([objects.node("n")], more))
    assert node["total"] == 4
    assert node["uses"] == [{"queue": "q", "name": "default/j", "isJob": True, "amount": 1}]


@pytest.mark.parametrize(
    ("until", "marks"), [(NOW + 1, ["cordoned", "suspect"]), (NOW, ["cordoned"])]
)
def test_a_node_is_marked_as_suspect_while_that_lasts(until, marks):
    history = {"metadata": {"name": "n"}, "spec": {"suspicions": [{"until": format_time(until)}]}}
    found = drawn([objects.node("n", unschedulable=True)], {kinds.NODE_FAILURE_HISTORY: [history]})
    assert list(only_node(found)["marks"]) == marks
