"""NamespaceQueues and caps for node groups, in `maar explain`, `simulate` and `snapshot`."""

import json

import pytest

from maar.api import keys, kinds
from maar.api.autoscaling import GROUP_LABEL
from tests.support import simulating
from tests.support.capped_histories import with_group_caps
from tests.support.explaining import ExplainedWorld, suggested
from tests.support.objects import GPU, namespace_queue, node, queue
from tests.support.simulating import job, maar, simulate, typed
from tests.unit.simulate.test_snapshots import saved

H100 = {GROUP_LABEL: "h100"}
OWN = {"queue": "namespace/x"}
OPEN = queue("default", allowedNamespaces=["*"])


def capped_by_group():
    return with_group_caps(queue("default", allowedNamespaces=["*"]), {"h100": {GPU: "2"}})


@pytest.mark.parametrize(
    ("parent", "own", "kind", "words"),
    [
        (capped_by_group(), {}, "cap", f'in node group "h100" from 2 to 3 {GPU}'),
        (OPEN, {"capability": {GPU: 1}}, "cap", f'"default/x" from 1 to 3 {GPU}'),
        (queue("default"), {}, "namespace", 'have NamespaceQueues in queue "default"'),
    ],
)
def test_the_suggested_command_starts_the_job(parent, own, kind, words):
    world = ExplainedWorld(node("h", gpu=4, labels=H100))
    world.put(kinds.QUEUE, parent)
    world.put(kinds.NAMESPACE_QUEUE, namespace_queue("x", **own))
    world.submit("j", 3, gpu=1, spec=OWN)
    (change,) = suggested(world.explain("job/j"))[kind].changes
    assert words in change.summary
    for command in change.commands:
        world.run(command)
    assert len(world.running("j")) == 3


def test_a_missing_namespace_queue_is_to_be_created():
    world = ExplainedWorld(node("n"))
    world.put(kinds.QUEUE, OPEN)
    world.submit("j", spec=OWN)
    (change,) = suggested(world.explain("job/j"))["queue"].changes
    assert change.summary == 'create NamespaceQueue "default/x"'


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    ("parent", "own"), [(capped_by_group(), {}), (OPEN, {"capability": {GPU: 2}})]
)
def test_a_simulation_keeps_to_the_cap(parent, own, is_saved):
    bodies = [
        simulating.node(gpu=4, labels=H100),
        typed(kinds.QUEUE, parent),
        typed(kinds.NAMESPACE_QUEUE, namespace_queue("x", **own)),
    ]
    gated = {"schedulingGates": [{"name": keys.ALLOCATION_GATE}]}
    jobs = [job(name, cpu=1, gpu=2, spec=OWN, **gated) for name in "ab"]
    report = simulate(*(saved(*bodies) if is_saved else bodies), *jobs)
    assert [each["started"] for each in report["jobs"].values()] == [0, 100]


def test_a_simulation_refuses_what_admission_would():
    report = simulate(simulating.node(), job("a", spec=OWN))
    assert 'NamespaceQueue "default/x" does not exist' in report["jobs"]["a"]["message"]
    faulty = typed(kinds.NAMESPACE_QUEUE, namespace_queue("x", parent="other/y"))
    result = maar("simulate", "-", stdin=json.dumps([simulating.node(), faulty]))
    assert (result.exit_code != 0, "spec.parent" in result.stderr) == (True, True)
