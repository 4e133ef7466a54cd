"""The tree that HyperNodes make, and the tiers that labels do."""

import pytest

from maar.api.hypernode import HyperNode
from maar.topology import labels
from maar.topology.tree import Tree
from tests.support.networks import hypernode


def tree_of(*bodies):
    """The first is the oldest."""
    for second, body in enumerate(bodies):
        body["metadata"]["creationTimestamp"] = f"2026-01-01T00:00:{second:02}Z"
    return Tree(HyperNode.model_validate(each) for each in reversed(bodies))


def selecting(name, type="Node", **selector):
    return hypernode(name, 1, members=[{"type": type, "selector": selector}])


def rack(name="rack", **options):
    return hypernode(name, 1, nodes=["n"], **options)


@pytest.mark.parametrize(
    ("bodies", "faults", "path"),
    [
        pytest.param([rack(), hypernode("s", 2, children=["rack"])], {}, "rack s", id="a tree"),
        pytest.param(
            [rack(), hypernode("z", 2, children=["rack"]), hypernode("a", 2, children=["rack"])],
            {"a": "TwoParents"},
            "rack z",
            id="the older parent stands",
        ),
        pytest.param(
            [rack(), hypernode("s", 1, children=["rack"])],
            {"s": "TierOrder"},
            "rack",
            id="a parent of the same tier",
        ),
        pytest.param(
            [rack(), hypernode("s", 2, children=["rack", "t"]), hypernode("t", 3, children=["s"])],
            {"s": "Cycle"},
            "rack",
            id="a cycle",
        ),
        pytest.param([rack(children=["rack"])], {"rack": "Cycle"}, "", id="its own child"),
        pytest.param(
            [rack(tier_name="x"), hypernode("s", 2, children=["rack"], tier_name="x")],
            {"s": "TierNameConflict"},
            "rack",
            id="one name for two tiers",
        ),
        pytest.param(
            [rack(), selecting("bad", regexMatch={"pattern": "("})],
            {"bad": "InvalidMember"},
            "rack",
            id="a pattern that does not compile",
        ),
        pytest.param(
            [rack(), selecting("bad", "HyperNode", regexMatch={"pattern": "r"})],
            {"bad": "InvalidMember"},
            "rack",
            id="children by a pattern",
        ),
    ],
)
def test_only_the_hypernode_with_the_fault_is_left_out(bodies, faults, path):
    tree = tree_of(*bodies)
    assert {name: fault.reason for name, fault in tree.faults.items()} == faults
    assert list(tree.position("n", {}).path) == path.split()


@pytest.mark.parametrize(
    ("selector", "is_member"),
    [
        ({"exactMatch": {"name": "node-1"}}, False),
        ({"regexMatch": {"pattern": "node-1"}}, True),
        ({"regexMatch": {"pattern": "^node-1$"}}, False),
        ({"labelMatch": {"matchLabels": {"rack": "a"}}}, True),
        ({"labelMatch": {"matchLabels": {"rack": "a", "spine": "b"}}}, False),
        ({"labelMatch": {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}}, True),
        ({"labelMatch": {}}, False),
    ],
)
def test_what_a_selector_takes(selector, is_member):
    position = tree_of(selecting("rack", **selector)).position("node-10", {"rack": "a"})
    assert bool(position.path) == is_member


def test_a_node_of_two_racks_is_in_the_older_and_an_ancestor_is_no_rival():
    tree = tree_of(hypernode("s", 2, nodes=["n"], children=["z"]), rack("z"), rack("a"))
    assert tree.position("n", {}) == (("z", "s"), ("a",))


@pytest.mark.parametrize(
    ("values", "domains"),
    [
        ({"spine": "a", "rack": "1"}, [(1, "a/1"), (2, "a")]),
        ({"rack": "1"}, [(1, "1")]),
        ({"spine": "a"}, []),
    ],
)
def test_labels_name_a_domain_by_its_path_up_to_the_first_that_is_missing(values, domains):
    assert labels.domains_of(["spine", "rack"], values) == domains
