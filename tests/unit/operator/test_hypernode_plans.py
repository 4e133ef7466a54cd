"""Discovery from labels, and the status of HyperNodes."""

import random

import pytest

from maar.api import keys
from maar.api.hypernode import HyperNode
from maar.operator.hypernode import discovery, status
from maar.operator.hypernode.settings import read_discovery
from maar.topology.tree import Tree
from tests.support.networks import TIERS, discovery_settings, hypernode

TYPES = {"GPU_a": list(TIERS)}


def labelled(**places):
    return {name: dict(zip(TIERS, place.split("/"), strict=True)) for name, place in places.items()}


def discovered(nodes, *existing):
    """By name, once a pass has made its writes. Another must have none to make."""
    writes = discovery.plan(TYPES, nodes, existing)
    bodies = {each.key: each.model_dump() for each in existing if each not in writes.delete}
    for old, patch in writes.patch:
        labels = old.metadata.labels | patch["metadata"]["labels"]
        bodies[old.key]["metadata"]["labels"] = {key: v for key, v in labels.items() if v}
        bodies[old.key]["spec"] = patch["spec"]
    bodies |= {each["metadata"]["name"]: each for each in writes.create}
    found = {name: HyperNode.model_validate(body) for name, body in bodies.items()}
    assert discovery.plan(TYPES, nodes, found.values()) == discovery.Writes()
    return found


def sourced(name, source, **labels):
    body = hypernode(name, 1, nodes=["b"])
    body["metadata"]["labels"] = labels | {keys.TOPOLOGY_SOURCE: source}
    return HyperNode.model_validate(body)


def test_volcanos_rack_under_two_spines_keeps_its_name_for_the_one_with_its_nodes():
    nodes = labelled(a="s1/r", b="s2/r")
    found = discovered(nodes, sourced("old", "label", rack="r"), sourced("gone", "label", rack="x"))
    tree = Tree(found.values())
    assert (len(found), tree.faults, tree.position("b", {}).path[0]) == (4, {}, "old")
    assert tree.position("a", {}).path[1].startswith("hypernode-gpu-a-tier2-")


def test_a_rack_keeps_its_name_in_another_spine_and_other_sources_stay():
    before = discovered(labelled(a="s1/r1", b="s2/r2"), sourced("fabric", "ufm"))
    after = discovered(labelled(a="s2/r1", b="s2/r2"), *before.values())
    assert (len(after), after.keys() < before.keys(), "fabric" in after) == (4, True, True)


@pytest.mark.parametrize("seed", range(5))
def test_nodes_share_a_hypernode_only_if_they_share_its_whole_path(seed):
    chance, found = random.Random(seed), {}
    for _ in range(10):
        places = {f"n{n}": "/".join(chance.choices(["", "x", "y"], k=2)) for n in range(8)}
        nodes = labelled(**places)
        found = discovered(nodes, *found.values())
        tree = Tree(found.values())
        pairs = {(places[n], tree.position(n, {}).path) for n in nodes if nodes[n]["rack"]}
        assert not tree.faults
        assert len(pairs) == len(dict(pairs)) == len({path for _, path in pairs})
        assert all(len(path) == (1 if place[0] == "/" else 2) for place, path in pairs)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("{", "not YAML"),
        ("[1]", "valid dictionary"),
        (discovery_settings(), "list the tiers' labels"),
        (discovery_settings("rack", "rack"), 'gpu[1]: "rack" is listed twice'),
        (discovery_settings("a b"), "not a label's key"),
        (discovery_settings("rack").replace("nodeLabel", "label"), "nodeLabel: Field required"),
        (discovery_settings("rack").replace("source: label", "source: lable"), '"label"?'),
    ],
)
def test_malformed_settings_delete_nothing(text, fault):
    settings = read_discovery(text)
    assert fault in str(settings.faults[0])
    assert discovery.plan(settings.types, {}, [sourced("old", "label")]) == discovery.Writes()


def test_a_status_names_the_lost_nodes_and_is_written_once():
    bodies = {name: hypernode(name, 1, nodes=["n", "absent"]) for name in "ab"}

    def plan(now):
        known = [HyperNode.model_validate(each) for each in bodies.values()]
        return {h.key: s for h, s in status.plan(known, {"n": {}}, is_overridden=False, now=now)}

    first = plan(0)
    assert [each["nodeCount"] for each in first.values()] == [1, 0]
    assert '"n" to "a"' in first["b"]["conditions"][0]["message"]
    for name, each in first.items():
        bodies[name]["status"] = each
    assert plan(60) == {}
