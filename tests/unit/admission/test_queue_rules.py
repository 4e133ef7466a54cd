"""Queues, and what is sent to them: Jobs, PodGroups and Commands."""

import pytest

from maar.api import keys, kinds
from maar.api.command import Command
from maar.api.podgroup import PodGroupSpec
from maar.api.queue import Queue
from maar.webhooks.rules.command import command_faults
from maar.webhooks.rules.podgroup import group_faults
from maar.webhooks.rules.queue import deletion_faults, queue_faults
from maar.webhooks.rules.queue_tree import needs_tree, tree_faults
from maar.webhooks.rules.submission import leaf_faults, namespace_faults, state_faults
from tests.support.admission import assert_faults

GUARANTEE, DESERVED, CAPABILITY = (
    f"spec.{field}[cpu]" for field in ("guarantee.resource", "deserved", "capability")
)
PATH, WEIGHTS, ALLOWED = (
    f"metadata.annotations[{key}]"
    for key in (keys.HIERARCHY, keys.HIERARCHY_WEIGHTS, keys.ALLOWED_NAMESPACES)
)


def queue(name="q", parent="", *, path=None, weights=None, allowed=None, status=None, **cpus):
    spec = {field: {"cpu": amount} for field, amount in cpus.items()}
    spec["guarantee"] = {"resource": spec.get("guarantee", {})}
    given = {
        keys.HIERARCHY: path,
        keys.HIERARCHY_WEIGHTS: weights,
        keys.ALLOWED_NAMESPACES: allowed,
    }
    metadata = {"name": name, "annotations": {k: v for k, v in given.items() if v is not None}}
    return Queue(metadata=metadata, spec=spec | {"parent": parent}, status=status or {})


STORED = [
    queue("root"),
    queue("org", capability=100, deserved=10, guarantee=4),
    queue("lab", "org", deserved=6, guarantee=2),
    queue("team", "lab", capability=20, deserved=3),
    queue("unit", "team"),
    queue("desk", "unit"),
    queue("busy", status={"allocated": {"pods": "1"}}),
    queue("idle", status={"allocated": {"pods": "0"}}),
    queue("legacy", path="root/eng/dev", weights="1/1/1", guarantee=5),
    queue("yin", "yang"),
    queue("yang", "yin"),
]
CHANGES = {
    "equal amounts in other units": (queue(guarantee="2000m", deserved=2, capability="2"), {}),
    "no capability": (queue(guarantee=1, deserved="1P"), {}),
    "negative": (queue(capability=-1), {CAPABILITY: "negative"}),
    "no quantity": (queue(deserved="4 cores"), {DESERVED: "not a quantity"}),
    "a guarantee alone": (queue(guarantee=1), {DESERVED: "is missing"}),
    "a guarantee above deserved": (queue(guarantee="2001m", deserved=2), {GUARANTEE: "more than"}),
    "deserved above capability": (queue(deserved=3, capability=2), {DESERVED: "more than"}),
    "a leaf of a hierarchy": (queue(path="root/eng/de", weights="1/2/0.5"), {}),
    "too few weights": (queue(path="root/a", weights="1"), {WEIGHTS: "one weight for each"}),
    "weights alone": (queue(weights="1"), {WEIGHTS: "one weight for each"}),
    "a weight of 0": (queue(path="root/a", weights="1/0"), {WEIGHTS: "positive"}),
    "a weight of nan": (queue(path="root/a", weights="1/nan"), {WEIGHTS: "positive"}),
    "a path above another": (queue(path="root/eng", weights="1/1"), {PATH: '"legacy"'}),
    "namespaces as people type them": (queue(allowed=" a, b,\nc,"), {}),
    "a pattern of namespaces": (queue(allowed="team-*"), {ALLOWED: "cannot name a namespace"}),
    "a missing parent": (queue(parent="nowhere"), {"spec.parent": "does not exist"}),
    "its own parent": (queue(parent="q"), {"spec.parent": "cycle"}),
    "under its own child": (queue("lab", "unit", deserved=6), {"spec.parent": "cycle"}),
    "out of a cycle": (queue("yin"), {}),
    "under a cycle": (queue(parent="yin"), {}),
    "five deep": (queue(parent="unit"), {}),
    "six deep": (queue(parent="desk"), {"spec.parent": "limit is 5"}),
    "a move that sinks the leaves": (queue("org", "idle"), {"spec.parent": "limit is 5"}),
    "under a leaf with pods": (queue(parent="busy"), {"spec.parent": "allocated pods"}),
    "under a leaf that had pods": (queue(parent="idle"), {}),
    "as capable as a grandparent": (queue(parent="lab", capability=100), {}),
    "above a grandparent": (queue(parent="lab", capability=101), {CAPABILITY: '"org" above'}),
    "above the nearest limit": (queue(parent="unit", capability=21), {CAPABILITY: '"team" above'}),
    "below a grandchild": (
        queue("org", capability=19, deserved=10, guarantee=4),
        {CAPABILITY: '"team" below'},
    ),
    "the rest of a parent's share": (queue(parent="org", deserved=4, guarantee=2), {}),
    "more than the rest": (
        queue(parent="org", deserved=5, guarantee=3),
        {DESERVED: "would total 11", GUARANTEE: "would total 5"},
    ),
    "a share of a parent with none": (queue(parent="idle", deserved=1), {DESERVED: "it has 0"}),
    "less than its children": (queue("lab", "org", deserved=2), {DESERVED: "less than the 3"}),
    "any share of root": (queue(parent="root", deserved=1000), {}),
    "root's resources": (queue("root", capability=1), {"spec.capability": "cannot change"}),
    "a parent for root": (queue("root", "org"), {"spec.parent": "top of the tree"}),
    "an edit beside an old fault": (queue("legacy", guarantee=5, allowed="a"), {}),
}


@pytest.mark.parametrize(("new", "expected"), CHANGES.values(), ids=CHANGES)
def test_creating_or_changing_a_queue(new, expected):
    old = next((each for each in STORED if each.key == new.key), None)
    in_tree = list(tree_faults(new, old, STORED)) if needs_tree(new, old) else []
    assert_faults([*queue_faults(new, old), *in_tree], expected)


@pytest.mark.parametrize(
    ("name", "children", "words"),
    [
        ("leaf", [], None),
        ("root", [], "built in"),
        ("default", [], "built in"),
        ("org", list("gfedcba"), "a, b, c, d, e and 2 more"),
    ],
)
def test_deleting_a_queue(name, children, words):
    assert_faults(deletion_faults(name, children), {"metadata.name": words} if words else {})


SUBMISSIONS = {
    "open": (queue(status={"state": "Open"}), None),
    "no state yet": (queue(), None),
    "listed": (queue(allowed="other, team"), None),
    "missing": (None, "does not exist"),
    "closing": (queue(status={"state": "Closing"}), "is Closing"),
    "closed": (queue(status={"state": "Closed"}), "is Closed"),
    "not listed": (queue(allowed="team-a"), "not allowed"),
    "nobody listed": (queue(allowed=""), "not allowed"),
}


@pytest.mark.parametrize(("stored", "words"), SUBMISSIONS.values(), ids=SUBMISSIONS)
def test_submitting_to_a_queue(stored, words):
    faults = [*state_faults("q", stored), *namespace_faults([stored] if stored else [], "team")]
    assert_faults(faults, {"spec.queue": words} if words else {})


def test_only_a_leaf_takes_jobs():
    assert_faults(leaf_faults("q", []), {})
    assert_faults(leaf_faults("root", []), {"spec.queue": "leaf"})
    assert_faults(leaf_faults("q", ["child"]), {"spec.queue": "has child queues"})


BOTH_TIERS = {"networkTopology": {"highestTierAllowed": 1, "highestTierName": "rack"}}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {}),
        ({"minResources": {"requests.cpu": "1", "count/pods": 2}}, {}),
        ({"minResources": {"cpu": "-1"}}, {"spec.minResources[cpu]": "negative"}),
        ({"networkTopology": {"mode": "soft"}}, {}),
        ({"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}, {}),
        (BOTH_TIERS, {"spec.networkTopology": "keep one"}),
        ({"subGroupPolicy": [BOTH_TIERS]}, {"spec.subGroupPolicy[0].networkTopology": "keep"}),
    ],
)
def test_pod_groups(spec, expected):
    spec = PodGroupSpec.model_validate(spec)
    assert_faults(group_faults(spec), expected)


def target(of, **changes):
    return {"apiVersion": of.api_version, "kind": of.name, "name": "a", "uid": "1"} | changes


@pytest.mark.parametrize(
    ("action", "aim", "expected"),
    [
        ("AbortJob", target(kinds.JOB), {}),
        ("CloseQueue", target(kinds.QUEUE), {}),
        ("AbortJob", None, {"target": "missing"}),
        ("Abort", target(kinds.JOB), {"action": '"AbortJob"'}),
        ("RestartPod", target(kinds.JOB), {"action": "use RestartJob"}),
        ("CloseQueue", target(kinds.JOB), {"action": "not an action on a Job"}),
        ("AbortJob", target(kinds.QUEUE), {"action": "not an action on a Queue"}),
        ("CloseQueue", target(kinds.QUEUE, kind="queue"), {"target.kind": '"Queue"'}),
        ("AbortJob", target(kinds.BATCH_JOB), {"target.apiVersion": "batch.volcano.sh"}),
        ("AbortJob", target(kinds.JOB, name=""), {"target.name": "empty"}),
        ("AbortJob", target(kinds.JOB, name="other/a"), {"target.name": "cannot name"}),
    ],
)
def test_commands(action, aim, expected):
    assert_faults(command_faults(Command(action=action, target=aim)), expected)
