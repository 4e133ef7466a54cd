"""HyperNodes, tiers and partitions, from admission to the binds.

The cluster has two spines of two racks of two nodes, and each pod here fills a node.
"""

import pytest
import yaml

from maar.api import keys, kinds
from maar.kube.client import path_of
from maar.kube.errors import InvalidError
from maar.local.cluster import NAMESPACE, LocalCluster
from maar.local.hardware import Hardware
from maar.local.nodes import RACK, SPINE
from tests.support.actions import create_namespace, remove_work
from tests.support.admission import warnings_of
from tests.support.jobs import SubmittedJob
from tests.support.networks import discovery_settings, hard, hypernode
from tests.support.objects import job, pod, pod_group, task, template
from tests.support.paths import ROOT
from tests.support.waiting import stays, wait_for_value, wait_until

SETTINGS = f"{NAMESPACE}/maar-controller-configmap"


@pytest.fixture(scope="module")
def racks(tools, tmp_path_factory):
    hardware = Hardware(nodes_per_rack=2)
    with LocalCluster(tmp_path_factory.mktemp("racks"), tools, nodes=8, hardware=hardware) as made:
        yield made


@pytest.fixture
def kube(racks):
    kube = racks.kube
    yield kube
    kube.delete(kinds.CONFIG_MAP, SETTINGS)
    kube.run(kube.client.send("DELETE", path_of(kinds.HYPER_NODE)))
    set_labels(kube, None)


@pytest.fixture
def namespace(kube):
    name = create_namespace(kube)
    yield name
    remove_work(kube, name)


def set_labels(kube, labels):
    config = kube.patch(kinds.SCHEDULER_CONFIG, "default", {"spec": {"topologyLabels": labels}})
    wait_for_value(
        lambda: kube.get(kinds.SCHEDULER_CONFIG, "default")["status"]["observedGeneration"],
        config["metadata"]["generation"],
    )


def discover(kube, text):
    namespace, name = kinds.split_key(SETTINGS)
    metadata = {"namespace": namespace, "name": name}
    kube.apply(kinds.CONFIG_MAP, {"metadata": metadata, "data": {"volcano-controller.conf": text}})


def statuses(kube):
    return {
        kinds.key_of(each): (each["status"]["nodeCount"], each["status"]["conditions"][0]["reason"])
        for each in kube.list(kinds.HYPER_NODE)
    }


def label_of(kube, body, label=RACK):
    return kube.get(kinds.NODE, body["spec"]["nodeName"])["metadata"]["labels"][label]


def racks_by_partition(kube, namespace):
    found = {}
    for each in kube.list(kinds.POD, namespace):
        partition = each["metadata"]["labels"][keys.PARTITION_ID]
        found.setdefault(partition, set()).add(label_of(kube, each))
    return found


def partitioned(total, **fields):
    policy = {"totalPartitions": total, "partitionSize": 2, "networkTopology": hard(RACK)}
    return task("w", total * 2, template(gpu=4), partitionPolicy=policy, **fields)


def test_a_hard_job_waits_for_a_hypernode_that_holds_it(kube, namespace):
    kube.create(kinds.HYPER_NODE, hypernode("top", 2, children=["left", "right"]))
    kube.create(
        kinds.HYPER_NODE, hypernode("left", 1, nodes=["node-0", "absent"], tier_name="leaf")
    )
    odd = {"type": "Node", "selector": {"regexMatch": {"pattern": "^node-[035]$"}}}
    kube.create(kinds.HYPER_NODE, hypernode("right", 1, members=[odd]))
    wanted = {"top": (3, "InUse"), "left": (1, "InUse"), "right": (2, "NodesOverlap")}
    wait_for_value(lambda: statuses(kube), wanted)

    gang = SubmittedJob(
        kube, namespace, task("w", 3, template(gpu=4)), networkTopology=hard("leaf")
    )
    gang.wait_for("Pending", saying="leaf", pending=3)
    odd["selector"]["regexMatch"]["pattern"] = "^node-[357]$"
    kube.patch(kinds.HYPER_NODE, "right", {"spec": {"members": [odd]}})
    gang.wait_for("Running", running=3)
    assert {each["spec"]["nodeName"] for each in gang.pods().values()} == {
        f"node-{n}" for n in "357"
    }
    set_labels(kube, [RACK])
    wait_for_value(lambda: statuses(kube)["right"], (3, "Overridden"))


def test_admission_refuses_a_second_parent_and_lets_a_tree_get_new_tiers(kube):
    kube.create(kinds.HYPER_NODE, hypernode("top", 2, children=["leaf"]))
    with pytest.raises(InvalidError, match='would make HyperNode "top" invalid'):
        kube.create(kinds.HYPER_NODE, hypernode("leaf", 2, nodes=["node-0"]))
    kube.create(kinds.HYPER_NODE, hypernode("leaf", 1, nodes=["node-0"]))
    with pytest.raises(InvalidError, match='has the parent "top" already'):
        kube.create(kinds.HYPER_NODE, hypernode("another", 2, children=["leaf"]))
    kube.patch(kinds.HYPER_NODE, "leaf", {"spec": {"tier": 2}})
    wait_for_value(lambda: statuses(kube), {"top": (0, "TierOrder"), "leaf": (1, "InUse")})
    kube.patch(kinds.HYPER_NODE, "top", {"spec": {"tier": 3}})
    wait_for_value(lambda: statuses(kube), {"top": (1, "InUse"), "leaf": (1, "InUse")})


def test_an_unknown_tier_is_refused_unless_that_would_hide_the_reason(racks, kube, namespace):
    lost = job("lost", namespace, networkTopology=hard("rak"))
    [warning] = warnings_of(racks, kinds.JOB, lost, "--dry-run=server")
    assert 'no tier is named "rak"' in warning
    set_labels(kube, [SPINE, RACK])
    group = pod_group("lost", namespace, networkTopology=hard("rak"))
    for kind, body in ((kinds.JOB, lost), (kinds.POD_GROUP, group)):
        with pytest.raises(InvalidError, match=f'no tier is named "rak".*{RACK}'):
            kube.create(kind, body)

    mode = {"volcano.sh/network-topology-mode": "Hard"}
    kube.create(kinds.POD, pod("plain", namespace, annotations=mode))
    wait_until(
        lambda: "needs highestTier" in str(kube.list(kinds.POD_GROUP, namespace)[0]["status"])
    )
    tier = {"volcano.sh/network-topology-highest-tier": "1", keys.TOPOLOGY_WAIT: "5m"}
    kube.patch(kinds.POD, f"{namespace}/plain", {"metadata": {"annotations": tier}})
    wait_until(lambda: kube.get(kinds.POD, f"{namespace}/plain")["spec"]["nodeName"])
    assert kube.list(kinds.POD_GROUP, namespace)[0]["metadata"]["annotations"][keys.TOPOLOGY_WAIT]

    gang = SubmittedJob(kube, namespace, task())
    with pytest.raises(InvalidError, match="not a duration"):
        kube.patch(kinds.JOB, gang.key, {"metadata": {"annotations": {keys.TOPOLOGY_WAIT: "1 h"}}})


def test_discovery_adopts_follows_labels_and_outlasts_bad_settings(kube, namespace):
    rack = kube.get(kinds.NODE, "node-0")["metadata"]["labels"][RACK]
    volcanos = hypernode("hypernode-gpu-tier1-x7k2p", 1, nodes=["node-0"], tier_name=RACK)
    volcanos["metadata"]["labels"] = {RACK: rack, keys.TOPOLOGY_SOURCE: "label"}
    kube.create(kinds.HYPER_NODE, volcanos)
    discover(kube, discovery_settings(SPINE, RACK))
    wanted = [(2, "InUse")] * 4 + [(4, "InUse")] * 2
    wait_for_value(lambda: sorted(statuses(kube).values()), wanted)
    names = statuses(kube).keys()
    assert "hypernode-gpu-tier1-x7k2p" in names

    gang = SubmittedJob(kube, namespace, task("w", 4, template(gpu=4)), networkTopology=hard(SPINE))
    gang.wait_for("Running", running=4)
    assert len({label_of(kube, each, SPINE) for each in gang.pods().values()}) == 1

    for value, added in (("spare", 1), (rack, 0)):
        kube.patch(kinds.NODE, "node-0", {"metadata": {"labels": {RACK: value}}})
        wait_for_value(lambda: len(statuses(kube).keys() - names), added)
    wait_for_value(lambda: sorted(statuses(kube).values()), wanted)
    ufm = yaml.safe_dump({"networkTopologyDiscovery": [{"source": "ufm", "enabled": True}]})
    for text, reason in (("{", "InvalidDiscovery"), (ufm, "UnsupportedSource")):
        discover(kube, text)
        wait_until(lambda r=reason: kube.list(kinds.EVENT, NAMESPACE, fieldSelector=f"reason={r}"))
        stays(lambda: statuses(kube).keys() == names)


def test_the_partitions_example(kube, namespace):
    set_labels(kube, [SPINE, RACK])
    kube.kubectl("apply", f"--filename={ROOT}/examples/partitions.yaml", f"--namespace={namespace}")
    key = f"{namespace}/partitions"
    wait_for_value(lambda: kube.get(kinds.JOB, key)["status"]["running"], 4)
    assert kube.get(kinds.JOB, key)["spec"]["minAvailable"] == 2
    assert [len(each) for each in racks_by_partition(kube, namespace).values()] == [1, 1]
    assert len({label_of(kube, each, SPINE) for each in kube.list(kinds.POD, namespace)}) == 1


def test_a_partition_restarts_alone_and_a_job_grows_by_one(kube, namespace):
    set_labels(kube, [SPINE, RACK])
    restart = [{"event": "PodFailed", "action": "RestartPartition"}]
    gang = SubmittedJob(kube, namespace, partitioned(2, policies=restart))
    gang.wait_for("Running", running=4)
    before = gang.pod_uids()
    gang.end("w-3", 1)
    gang.wait_for("Running", running=4, retryCount=1, version=0)
    assert {name for name, _ in gang.pod_uids().items() - before.items()} == {"w-2", "w-3"}

    body = gang.get()
    body["spec"]["tasks"][0]["replicas"] = 6
    with pytest.raises(InvalidError, match="2 partitions of 2 pods make 4"):
        kube.patch(kinds.JOB, gang.key, {"spec": body["spec"]})
    body["spec"]["tasks"][0]["partitionPolicy"] |= {"totalPartitions": 3, "minPartitions": 3}
    kube.patch(kinds.JOB, gang.key, {"spec": body["spec"]})
    gang.wait_for("Running", running=6, minAvailable=6)
    assert [len(each) for each in racks_by_partition(kube, namespace).values()] == [1, 1, 1]


def test_a_partition_that_waits_for_a_task_does_not_hold_it_up(kube, namespace):
    set_labels(kube, [SPINE, RACK])
    workers = partitioned(2, dependsOn={"name": ["first"]})
    workers["partitionPolicy"]["minPartitions"] = 2
    gang = SubmittedJob(kube, namespace, task("first"), workers)
    gang.wait_for("Running", running=5)
    assert gang.group()["spec"]["subGroupPolicy"][0]["minSubGroups"] == 2


@pytest.mark.extended
def test_a_partition_moves_whole_after_its_node_is_lost(kube, namespace):
    """It comes last, as the cluster is left with seven nodes."""
    set_labels(kube, [SPINE, RACK])
    gang = SubmittedJob(kube, namespace, partitioned(2))
    gang.wait_for("Running", running=4)
    before, old = gang.pod_uids(), racks_by_partition(kube, namespace)
    kube.delete(kinds.NODE, gang.pods()["w-0"]["spec"]["nodeName"])
    # As Kubernetes' garbage collector does, a minute later.
    kube.delete(kinds.POD, f"{gang.key}-w-0", gracePeriodSeconds=0)
    wait_until(lambda: gang.pod_uids()["w-1"] != before["w-1"], timeout=120, describe=gang.status)
    new = wait_until(lambda: racks_by_partition(kube, namespace), describe=gang.status)
    gang.wait_for("Running", running=4, retryCount=0)
    assert (len(new["0"]), new["0"] & old["0"], new["1"]) == (1, set(), old["1"])
    assert {name for name, _ in gang.pod_uids().items() - before.items()} == {"w-0", "w-1"}
