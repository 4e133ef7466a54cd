import pytest

from maar.api.job import Job
from maar.api.queue import Queue
from maar.webhooks.rules.feasibility import Node, cap_faults, demands_of, node_fault
from tests.support import objects
from tests.support.objects import GPU

NODES = [
    Node("big", {"pool": "cpu"}, {"cpu": 64_000, "pods": 110}),
    Node("gpu", {"pool": "gpu"}, {"cpu": 8_000, GPU: 4, "pods": 110}),
]


def task(replicas=1, minimum=None, name="a", *, limits=None, **pod):
    spec = {"containers": [{"name": "a", "resources": {"limits": limits}}], **pod}
    return {"name": name, "replicas": replicas, "minAvailable": minimum, "template": {"spec": spec}}


def spec_of(*tasks, **fields):
    return Job.model_validate(objects.job("j", tasks=list(tasks), **fields)).spec


def requiring(*terms):
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def pool(name, field="matchExpressions", key="pool"):
    return {field: [{"key": key, "operator": "In", "values": [name]}]}


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (task(4, limits={GPU: 1}), ""),
        (task(9, 4, limits={GPU: 1}), ""),
        (task(0, limits={GPU: 9}), ""),
        (task(limits={"volcano.sh/vgpu-memory-percentage": 50, "example.com/claimed": 1}), ""),
        (task(affinity=requiring(pool("absent"), pool("gpu"))), ""),
        (task(affinity=requiring(pool("gpu", "matchFields", "metadata.name"))), ""),
        (task(affinity={"nodeAffinity": 5}), ""),
        (task(5, limits={GPU: 1}), "the nodes can hold 4"),
        (task(limits={GPU: 1, "cpu": 9}), "no node is large enough for all"),
        (task(limits={"cpu": 9}, nodeSelector={"pool": "gpu"}), "that it selects has more than 8"),
        (task(affinity=requiring(pool("absent"), {})), "no node matches"),
        (task(nodeName="absent"), "no node matches"),
    ],
)
def test_only_what_no_node_could_run_is_warned_of(given, why):
    demands = demands_of(spec_of(given))
    faults = [node_fault(each, NODES, claimed={"example.com/claimed"}) for each in demands]
    assert [why in fault.message for fault in faults if fault] == ([True] if why else [])
    assert not any(node_fault(each, []) for each in demands)


@pytest.mark.parametrize(("minimum", "needs"), [(0, 10), (3, 0), (4, 6)])
def test_a_cap_is_held_against_the_cheapest_minimum(minimum, needs):
    spec = spec_of(
        task(2, limits={GPU: 4}),
        task(2, name="b", limits={GPU: 1}),
        task(name="c"),
        minAvailable=minimum,
    )
    queues = (objects.queue("leaf"), objects.queue("above", capability={GPU: "5"}))
    faults = cap_faults(
        list(map(Queue.model_validate, queues)), demands_of(spec), spec.min_available
    )
    said = f'needs {needs} {GPU} at once, and queue "above" is capped at 5'
    assert [said in fault.message for fault in faults] == ([True] if needs else [])
