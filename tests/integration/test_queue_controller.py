"""Queue states, the tree, counters and Commands."""

import uuid

import pytest

from maar.api import keys, kinds
from tests.support import objects
from tests.support.actions import refusing
from tests.support.events import wait_for_event
from tests.support.queues import Queues
from tests.support.waiting import wait_for_value, wait_until

# More than the cluster has, and than the queue allows, so that the group stays Pending.
TOO_MUCH = {"cpu": "100000"}


@pytest.fixture
def queues(cluster):
    with Queues(cluster.kube, prefix=f"q{uuid.uuid4().hex[:6]}-") as queues:
        yield queues


def add_group(kube, namespace, name, queue):
    group = objects.pod_group(name, namespace, queue=queue, minResources=TOO_MUCH)
    kube.create(kinds.POD_GROUP, group)


def test_the_root_and_default_queues_are_open(cluster, queues):
    queues.wait_for({"root": "Open", "default": "Open"})
    assert cluster.kube.get(kinds.QUEUE, "root")["spec"]["reclaimable"] is False
    assert not cluster.kube.get(kinds.QUEUE, "root")["spec"].get("parent")
    assert cluster.kube.get(kinds.QUEUE, "default")["spec"]["parent"] == "root"


def test_a_new_queue_opens_under_root_with_a_full_row(cluster, queues):
    name = queues.add("new", weight=3)
    wait_until(lambda: cluster.kube.get(kinds.QUEUE, name)["spec"].get("parent") == "root")
    header, row = cluster.kube.kubectl("get", "queue", name).splitlines()
    assert header.split()[:7] == "NAME PARENT STATE WEIGHT PENDING INQUEUE RUNNING".split()
    assert row.split()[:7] == [name, "root", "Open", "3", "0", "0", "0"]


def test_a_queue_made_again_is_closing_until_its_old_groups_are_gone(cluster, namespace, queues):
    kube, name = cluster.kube, queues.add("again")
    kube.create(kinds.POD_GROUP, objects.pod_group("work", namespace, queue=name))
    kube.create(kinds.POD, objects.pod("work", namespace, group="work", cpu=1))
    wait_until(lambda: kube.get(kinds.POD, f"{namespace}/work")["status"]["phase"] == "Running")
    kube.delete(kinds.QUEUE, name)
    queues.add("again")

    queues.command(name, "CloseQueue")
    queues.wait_for({name: "Closing"})
    kube.delete(kinds.POD_GROUP, f"{namespace}/work")
    queues.wait_for({name: "Closed"})
    queues.command(name, "OpenQueue")
    queues.wait_for({name: "Open"})


def test_reopening_a_parent_opens_only_the_children_that_it_closed(cluster, queues):
    top = queues.add("top")
    middle, shut = queues.add("middle", parent=top), queues.add("shut", parent=top)
    leaf = queues.add("leaf", parent=middle)
    queues.command(shut, "CloseQueue")
    queues.command(top, "CloseQueue")
    queues.wait_for(dict.fromkeys((top, middle, shut, leaf), "Closed"))
    wait_for_value(queues.marked, {middle, leaf})

    queues.command(leaf, "OpenQueue")
    refusal = wait_for_event(cluster.kube, "default", leaf, "CommandRefused")
    assert f'queue "{top}" above it is closed' in refusal

    queues.command(top, "OpenQueue")
    queues.wait_for({top: "Open", middle: "Open", leaf: "Open", shut: "Closed"})
    wait_until(lambda: not queues.marked())


@pytest.mark.parametrize(
    ("target", "reported_on", "why"),
    [
        pytest.param(keys.ROOT_QUEUE, keys.ROOT_QUEUE, "cannot be closed", id="root"),
        pytest.param("no-such-queue", None, 'no queue "no-such-queue"', id="missing"),
    ],
)
def test_a_command_that_cannot_act_is_deleted_and_says_why(
    cluster, queues, target, reported_on, why
):
    command = queues.command(target, "CloseQueue")
    assert why in wait_for_event(cluster.kube, "default", reported_on or command, "CommandRefused")
    wait_until(lambda: not cluster.kube.get(kinds.COMMAND, f"default/{command}"))
    queues.wait_for({"root": "Open", "default": "Open"})


@pytest.fixture
def undeletable_commands(cluster, namespace):
    kube = cluster.kube
    target = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "name": "none", "uid": "none"}
    metadata = {"namespace": namespace, "generateName": "probe-"}

    def attempt():
        body = {"metadata": metadata, "action": "AbortJob", "target": target}
        kube.delete(kinds.COMMAND, kinds.key_of(kube.create(kinds.COMMAND, body)))

    with refusing(kube, namespace, "DELETE", "commands", attempt=attempt):
        yield


def test_a_command_that_cannot_be_deleted_holds_up_no_other(
    cluster, namespace, queues, undeletable_commands
):
    name = queues.add("kept")
    command = queues.command(name, "CloseQueue", namespace=namespace)
    wait_for_event(cluster.kube, namespace, command, "CommandNotDeleted")
    queues.wait_for({name: "Closed"})
    queues.command(name, "OpenQueue")
    queues.wait_for({name: "Open"})


def test_counters_follow_groups_and_add_up_the_tree(cluster, namespace, queues):
    kube, top = cluster.kube, queues.add("top")
    left, right = (queues.add(name, parent=top, capability={"cpu": "1"}) for name in "lr")

    def pending():
        return [kube.get(kinds.QUEUE, name)["status"]["pending"] for name in (top, left, right)]

    for name, queue in (("a", left), ("b", left), ("c", right)):
        add_group(kube, namespace, name, queue)
    wait_until(lambda: pending() == [3, 2, 1], describe=pending)
    kube.patch(kinds.POD_GROUP, f"{namespace}/a", {"spec": {"queue": right}})
    kube.delete(kinds.POD_GROUP, f"{namespace}/b")
    wait_until(lambda: pending() == [2, 0, 2], describe=pending)

    queues.command(top, "CloseQueue")
    queues.wait_for({top: "Closing", left: "Closed", right: "Closing"})
