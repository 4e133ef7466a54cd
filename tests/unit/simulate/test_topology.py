"""Simulations of a network with racks."""

import json

import pytest

from maar.api import kinds
from maar.api.job import Job
from maar.jobs.pods import PodBuilder
from maar.operator.job.planning.plan import Observed, plan
from maar.operator.job.planning.spec import CheckedSpec
from maar.simulate.export import manifests_of
from tests.support import objects
from tests.support.networks import PART, SOFT, hard, hypernode, subgroups
from tests.support.simulating import NOW, job, maar, node, simulate, snapshot_of, typed

LABELS = {"topologyLabels": ["spine", "rack"]}


def racks(**sizes):
    return [
        node(f"{rack}-{index}", labels={"spine": rack[0], "rack": rack})
        for rack, size in sizes.items()
        for index in range(size)
    ]


def leaf(name, pattern=None):
    member = {"type": "Node", "selector": {"regexMatch": {"pattern": pattern or f"^{name}-"}}}
    return typed(kinds.HYPER_NODE, hypernode(name, 1, members=[member], tier_name="rack"))


def parent(name, *children, tier=2):
    return typed(kinds.HYPER_NODE, hypernode(name, tier, children=children))


def partitioned(name, total, size, **options):
    body = job(name, total * size, **options)
    own = {"totalPartitions": total, "partitionSize": size, "networkTopology": hard("rack")}
    body["spec"]["tasks"][0]["partitionPolicy"] = own
    return body


def spans(report, name, tier="rack"):
    found = report["jobs"][name]["domains"][tier]
    return found["spanned"], found["fewest"]


def one_taken_in_each(*names):
    return [job(f"in-{rack}", nodeSelector={"rack": rack}) for rack in names]


@pytest.mark.parametrize("tiers", [[LABELS], [leaf("a1"), leaf("a2"), parent("a", "a1", "a2")]])
@pytest.mark.parametrize(("rule", "started", "spanned"), [(SOFT, 1, 2), (hard("rack"), 100, 1)])
def test_a_hard_rule_waits_for_a_rack_and_a_soft_one_spreads(tiers, rule, started, spanned):
    gang = job("g", 2, at=1, spec={"networkTopology": rule})
    report = simulate(*tiers, *racks(a1=2, a2=2), *one_taken_in_each("a1", "a2"), gang)
    assert (report["jobs"]["g"]["started"], spans(report, "g")) == (started, (spanned, 1))
    totals = {"gangs": 1, "spanned": spanned, "fewest": 1, "gangsOnFewest": int(spanned == 1)}
    assert (len(report["domains"]), report["domains"]["rack"]) == (2, totals)


def test_without_tiers_no_domains_are_reported():
    assert simulate(*racks(a1=2), job("g", 2))["domains"] == {}


def test_the_fewest_count_only_nodes_that_suit_the_gang():
    small = [node(f"b1-{n}", cpu=1, labels={"spine": "b", "rack": "b1"}) for n in range(9)]
    report = simulate(LABELS, *racks(a1=2, a2=2), *small, job("g", 3))
    assert (spans(report, "g"), spans(report, "g", "spine")) == ((2, 2), (1, 1))


def test_the_fewest_for_unlike_pods_hold_all_of_them():
    gang = job("g", 2)
    gang["spec"]["tasks"].append(objects.task("ps", 1, objects.template(cpu=1)))
    assert spans(simulate(LABELS, *racks(a1=2, a2=2), gang), "g") == (2, 2)


def test_a_node_in_no_domain_counts_as_one():
    assert spans(simulate(LABELS, *racks(a1=1), node("x"), node("y"), job("g", 3)), "g") == (3, 3)


def test_the_fewest_for_partitions_keep_each_in_a_rack():
    report = simulate(LABELS, *racks(a1=3, a2=3, b1=3), partitioned("g", 3, 2))
    assert (report["jobs"]["g"]["state"], spans(report, "g")) == ("Completed", (3, 3))


def test_a_pod_groups_subgroups_take_turns_in_the_one_rack_that_holds_them():
    group = objects.pod_group("g", minMember=2, subGroupPolicy=[subgroups(2, 1, hard("rack"))])
    pods = [objects.pod(f"g-{n}", group="g", cpu=4, labels={PART: str(n // 2)}) for n in range(4)]
    work = [typed(kinds.POD_GROUP, group), *(typed(kinds.POD, each) for each in pods)]
    report = simulate(LABELS, *racks(a1=3, a2=1), *work)
    assert (report["jobs"]["g"]["state"], report["jobs"]["g"]["ended"]) == ("Completed", 7200)


def test_a_comparison_shows_the_domains_of_each_run(tmp_path):
    gang = job("g", 2, at=1, spec={"networkTopology": SOFT})
    bodies = [LABELS, *racks(a1=2, a2=2), *one_taken_in_each("a1", "a2"), gang]
    (tmp_path / "hard.json").write_text(
        json.dumps(job("g", 2, at=1, spec={"networkTopology": hard(1)}))
    )
    (tmp_path / "flat.json").write_text('{"topologyLabels": []}')
    changes = ("--compare", tmp_path / "hard.json", "--compare", tmp_path / "flat.json")
    printed = maar("simulate", "-", *changes, stdin=json.dumps(bodies)).stdout
    assert (
        "Domains spanned, rack 2 1 - fewest possible 1 1 - gangs on the fewest 0 of 1 1 of 1 -"
    ) in " ".join(printed.split())


@pytest.mark.parametrize(
    ("bodies", "problem"),
    [
        ([leaf("a1", "(")], "HyperNode a1: spec.members[0].selector.regexMatch.pattern: missing )"),
        ([parent("p")], "HyperNode p: spec.members: is empty"),
        ([leaf("a1") | {"spec": {"members": []}}], "HyperNode a1: spec.tier: Field required"),
        ([leaf("a1") | {"spec": {"tier": 1, "tiername": "r"}}], 'did you mean "tierName"?'),
        ([parent("p", "q"), parent("q", "p")], 'HyperNode p: spec.members: "q" makes a cycle'),
        ([leaf("a1"), parent("p", "a1"), parent("q", "a1")], '"a1" has the parent "p" already'),
        ([leaf("a1"), parent("p", "a1", tier=1)], "a child must be below 1"),
        ([job("g", spec={"networkTopology": {"mode": "hard"}})], "is hard, and has no limit"),
    ],
)
def test_a_faulty_network_is_refused_with_its_field(bodies, problem):
    result = maar("simulate", "-", stdin=json.dumps([*racks(a1=1), *bodies]))
    assert result.exit_code == 1
    assert problem in result.stderr


@pytest.mark.parametrize(
    ("bodies", "note"),
    [
        ([leaf("a1"), LABELS], "The HyperNodes are not used"),
        ([leaf("a1"), leaf("all", ".")], 'Node a1-0 is in HyperNode "a1", though "all" selects it'),
    ],
)
def test_hypernodes_without_effect_get_a_note(bodies, note):
    assert note in simulate(*racks(a1=1), *bodies)["notes"][0]


def saved(*bodies, settings=None):
    return manifests_of(snapshot_of(*bodies, settings=settings), now=NOW)


def test_a_snapshot_keeps_its_hypernodes_and_a_faulty_one_is_only_left_out():
    cluster = saved(*racks(a1=2, a2=2), leaf("a1"), leaf("a2"), leaf("bad", "("))
    report = simulate(*cluster, partitioned("g", 2, 2))
    assert spans(report, "g") == (2, 2)
    assert "HyperNode bad: spec.members[0]" in report["notes"][0]


def test_a_partition_whose_rack_lost_a_node_moves_whole_and_the_other_stays():
    body = partitioned("g", 2, 2, run_time="1h")
    body["metadata"]["uid"] = "g"
    model = Job.model_validate(body)
    group = plan(model, CheckedSpec.of(model), Observed(), NOW).group.body
    builder = PodBuilder(model, group_name=group["metadata"]["name"])
    pods = [builder.build(model.spec.tasks[0], index) for index in range(4)]
    for pod, name in zip(pods, ("a1-0", "a1-1", "a2-0"), strict=False):
        pod["spec"]["nodeName"], pod["status"] = name, {"phase": "Running"}
    cluster = saved(
        *racks(a1=2, a2=1, b1=2),
        body | {"status": {"state": {"phase": "Running"}}},
        (kinds.POD_GROUP, group | {"status": {"phase": "Running"}}),
        *((kinds.POD, pod) for pod in pods),
        settings=LABELS,
    )
    report = simulate(*cluster)
    (moved,) = report["evictions"]
    assert (moved["pods"], moved["for"]) == (["g-w-2"], None)
    assert 'subgroup 1 of "w" moves as a whole' in moved["message"]
    assert (report["jobs"]["g"]["state"], spans(report, "g")) == ("Completed", (2, 2))
    assert report["jobs"]["g"]["ended"] == moved["at"] + 30 + 3600
