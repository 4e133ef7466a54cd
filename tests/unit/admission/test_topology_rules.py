"""HyperNodes, partitions and topologyLabels."""

import itertools

import pytest

from maar.api.hypernode import HyperNode
from maar.api.job import Job
from maar.config.validation import spec_faults
from maar.webhooks.rules.hypernode import member_faults, tree_verdict
from maar.webhooks.rules.job import job_faults
from maar.webhooks.rules.job_update import update_faults
from maar.webhooks.rules.policies import partition_action_warnings
from tests.support.admission import assert_faults
from tests.support.networks import hypernode
from tests.support.objects import job, task

RESTART = [{"event": "PodFailed", "action": "RestartPartition"}]


def made(name, tier, *children, tier_name="", **options):
    options.setdefault("nodes", [] if children else [name])
    body = hypernode(name, tier, children=children, tier_name=tier_name, **options)
    return HyperNode.model_validate(body)


def tree(lift=0):
    racks = [made(name, 1 + lift, tier_name="rack") for name in ("r1", "r2")]
    return [*racks, made("s", 2 + lift, "r1", "r2", tier_name="spine")]


def test_a_tree_can_be_made_and_then_given_new_tiers_in_any_order():
    for order in itertools.permutations(range(3)):
        stored = {}
        for each in (tree(lift)[place] for lift in (0, 1) for place in order):
            assert tree_verdict(each, stored.get(each.key), stored.values())[0] == []
            stored[each.key] = each


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (made("a", 2, "r1"), {"spec.members": 'has the parent "s"'}),
        (made("a", 2, "a"), {"spec.members": "cycle"}),
        (made("r1", 1, "s", tier_name="rack"), {"spec.members": "cycle"}),
        (made("a", 2, "s"), {"spec.members": "must be below 2"}),
        (made("a", 3, tier_name="rack"), {"spec.tierName": "name of tier 1"}),
    ],
)
def test_a_change_that_breaks_the_tree_is_refused(new, expected):
    old = next((each for each in tree() if each.key == new.key), None)
    assert_faults(tree_verdict(new, old, tree())[0], expected)


def test_a_hypernode_that_is_left_out_already_may_change():
    old = made("t", 2, "r1")
    faults, [warning] = tree_verdict(made("t", 2, "r1", "r9"), old, [*tree(), old])
    assert (faults, "left out" in warning) == ([], True)


def test_members_are_checked_unless_they_were_there():
    bad = made(
        "a",
        1,
        nodes=["A_"],
        members=[{"type": "Node", "selector": {"regexMatch": {"pattern": "("}}}],
    )
    expected = {
        "spec.members[0].selector.exactMatch.name": "cannot name",
        "spec.members[1].selector.regexMatch.pattern": "RE2",
    }
    assert_faults(member_faults(bad, None), expected)
    assert_faults(member_faults(bad, bad), {})
    assert_faults(member_faults(made("a", 1, nodes=[]), None), {"spec.members": "is empty"})


def parts(replicas=4, total=2, size=2, least=0, **fields):
    policy = {"totalPartitions": total, "partitionSize": size, "minPartitions": least}
    return task("w", replicas, partitionPolicy=policy, **fields)


def job_of(*tasks, **spec):
    return Job.model_validate(job("j", tasks=list(tasks), **spec))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (job_of(parts(least=1, policies=RESTART)), {}),
        (job_of(parts(5)), {"spec.tasks[0].replicas": "make 4"}),
        (job_of(parts(size=0)), {"spec.tasks[0].partitionPolicy.partitionSize": "1 or more"}),
        (job_of(parts(least=3)), {"spec.tasks[0].partitionPolicy.minPartitions": "lower it"}),
        (job_of(parts(least=1, minAvailable=3)), {"spec.tasks[0].minAvailable": "have 2 pods"}),
        (
            job_of(task(policies=RESTART)),
            {"spec.tasks[0].policies[0].action": "no partitionPolicy"},
        ),
        (job_of(parts(), task(), policies=RESTART), {"spec.policies[0].action": "move this"}),
        (
            job_of(
                parts(),
                task(policies=[{"event": "PodFailed", "action": "AbortJob"}]),
                policies=RESTART,
            ),
            {},
        ),
    ],
)
def test_partitions(given, expected):
    assert_faults([*job_faults(given), *partition_action_warnings(given.spec)], expected)


def test_the_number_of_partitions_can_change_and_their_size_cannot():
    old = job_of(parts())
    assert_faults(update_faults(job_of(parts(6, 3, least=2)), old), {})
    expected = {"spec.tasks[0].partitionPolicy.partitionSize": "cannot change"}
    assert_faults(update_faults(job_of(parts(6, size=3)), old), expected)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["example.com/Spine_1", "kubernetes.io/hostname"], {}),
        (["a", "a"], {"topologyLabels[1]": "twice"}),
        (["a/b/c", ""], {"topologyLabels[0]": "not a label", "topologyLabels[1]": "not a label"}),
        (list("abcdefghi"), {"topologyLabels": "at most 8"}),
    ],
)
def test_topology_labels(labels, expected):
    assert_faults(spec_faults({"topologyLabels": labels}), expected)
