"""NamespaceQueues, a Queue's fields for them and for node groups, and the allocation gate."""

import pytest

from maar.api import keys
from maar.api.namespace_queue import NamespaceQueue
from maar.api.queue import Queue
from maar.webhooks.defaults import pod_defaults
from maar.webhooks.rules.namespace_queue import namespace_queue_faults
from maar.webhooks.rules.queue import queue_faults
from tests.support.admission import assert_faults
from tests.support.objects import namespace_queue, queue

LIMITS = f"metadata.annotations[{keys.NODE_GROUP_LIMITS}]"
GATE, OTHER = {"name": keys.ALLOCATION_GATE}, {"name": "example.com/gate"}


@pytest.mark.parametrize(
    ("spec", "faults"),
    [
        ({}, {}),
        ({"parent": ""}, {}),
        ({"parent": "team"}, {}),
        ({"parent": "other/team"}, {"spec.parent": "names no parent"}),
        ({"parent": "cluster/a/b"}, {"spec.parent": "names no parent"}),
        ({"parent": "cluster/"}, {"spec.parent": "names no parent"}),
        ({"capability": {"cpu": -1}}, {"spec.capability[cpu]": "negative"}),
        ({"capability": {"cpu": 1}, "deserved": {"cpu": 2}}, {"spec.deserved[cpu]": ""}),
    ],
)
def test_a_namespace_queue(spec, faults):
    own = NamespaceQueue.model_validate(namespace_queue("root", **spec))
    assert_faults(list(namespace_queue_faults(own, None)), faults)


@pytest.mark.parametrize(
    ("name", "namespaces", "faults"),
    [
        ("q", ["*"], {}),
        ("q", ["a", "b"], {}),
        ("q", ["a", "*"], {"spec.allowedNamespaces[1]": '"*" alone'}),
        ("q", ["team-*"], {"spec.allowedNamespaces[0]": "cannot name a namespace"}),
        ("root", ["a"], {"spec.allowedNamespaces": "child queue"}),
    ],
)
def test_allowed_namespaces(name, namespaces, faults):
    body = queue(name, allowedNamespaces=namespaces)
    assert_faults(list(queue_faults(Queue.model_validate(body), None)), faults)


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ('{"a": {"cpu": "100", "memory": "200Gi"},\n "b": {"cpu": 0.5}, "c": {}}\n', {}),
        (" ", {}),
        ("a: 1", {LIMITS: "write JSON like"}),
        ('{"a": 8}', {LIMITS: "write JSON like"}),
        ('{"a": {"cpu": "-1"}}', {f"{LIMITS}[a][cpu]": "negative"}),
        ('{"a": {"cpu": "lots"}}', {f"{LIMITS}[a][cpu]": "lots"}),
        ('{"": {"cpu": "1"}}', {LIMITS: "needs a name"}),
    ],
)
def test_caps_for_node_groups(text, faults):
    capped = Queue(metadata={"name": "q", "annotations": {keys.NODE_GROUP_LIMITS: text}})
    assert_faults(list(queue_faults(capped, None)), faults)
    assert not list(queue_faults(capped, capped))


@pytest.mark.parametrize(
    ("spec", "gates"),
    [
        ({}, [GATE]),
        ({"schedulingGates": [OTHER]}, [OTHER, GATE]),
        ({"schedulingGates": [GATE]}, None),
        ({"nodeName": "n"}, None),
    ],
)
def test_the_gate_is_added_once(spec, gates):
    assert [each["value"] for each in pod_defaults({"spec": spec})] == ([gates] if gates else [])
