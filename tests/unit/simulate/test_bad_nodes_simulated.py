"""The real Job controller and the real core, on nodes of which one fails its pods."""

import json

import pytest

from maar.api import keys, kinds
from maar.explain.answer import explain
from maar.explain.text import lines_of
from maar.simulate.export import manifests_of
from tests.support.bad_nodes import FailingWorld, bad_node
from tests.support.simulating import job, maar, node, running, simulate, snapshot_of, typed

RESTART = {"policies": [{"event": "PodFailed", "action": "RestartJob"}]}


def nodes(how):
    return [typed(kinds.NODE, bad_node("n00", how)), *(node(f"n{i:02}") for i in range(1, 15))]


@pytest.mark.parametrize("how", ["Error", "UnexpectedAdmissionError"])
@pytest.mark.parametrize("size", [1, 4])
def test_three_tenants_meet_the_bad_node_once_and_later_jobs_never(how, size):
    jobs = [job(f"j{number}", size, at=200 * number, spec=RESTART) for number in range(6)]
    for number, each in enumerate(jobs):
        each["metadata"]["namespace"] = f"team{number}"
    report = simulate(*nodes(how), *jobs)
    results = [report["jobs"][f"j{number}"] for number in range(6)]
    assert {each["state"] for each in results} == {"Completed"}
    assert [each["ended"] - each["arrived"] > 100 for each in results] == [True] * 3 + [False] * 3
    assert sum('Node "n00" is suspect: 3 jobs of 3' in each for each in report["notes"]) == 1


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (typed(kinds.NODE, bad_node("a", "yes")), keys.SIMULATED_FAILURE),
        (
            typed(
                kinds.NODE_FAILURE_HISTORY,
                {"metadata": {"name": "b"}, "spec": {"suspicions": [{"until": "soon"}]}},
            ),
            "spec.suspicions[0].until",
        ),
    ],
)
def test_bad_input_is_refused_with_its_field(body, field):
    result = maar("simulate", "-", stdin=json.dumps([node("b"), body]))
    assert (result.exit_code != 0, field in result.stderr) == (True, True)


def test_a_snapshot_keeps_the_suspicion_and_explain_tells_of_it():
    world = FailingWorld()
    world.make_suspect()
    spec = world.cache.node_failures.by_node["n0"].spec.model_dump()
    history = kinds.NODE_FAILURE_HISTORY, {"metadata": {"name": "n0"}, "spec": spec}
    group, pod = running("g", "n2")
    group[1]["metadata"]["annotations"] = {keys.FAILED_NODES: "n1,gone"}
    cluster = [typed(kinds.NODE, bad_node("n0")), node("n1"), node("n2"), history, group, pod]
    snapshot = snapshot_of(*cluster)
    answer = explain(snapshot, kinds.POD_GROUP, "default/g", world.now)
    assert [each["name"] for each in answer.document()["avoidedNodes"]] == ["n1", "n0"]
    assert "n0  it is suspect: 3 jobs of 3 namespaces failed there" in "\n".join(lines_of(answer))
    saved = list(manifests_of(snapshot, now=world.now))
    assert simulate(*saved, job("new"))["jobs"]["new"]["state"] == "Completed"
    saved = [each for each in saved if each["kind"] != "NodeFailureHistory"]
    assert simulate(*saved, job("new"))["jobs"]["new"]["state"] == "Failed"
