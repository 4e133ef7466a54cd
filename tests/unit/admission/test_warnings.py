"""What is accepted, and does not do what its author expects."""

import pytest

from maar.api import cards, keys
from maar.api.job import Job
from maar.api.policy import SWITCHES_OFF, SWITCHES_ON, default_policy
from maar.config.arguments import ACTIONS, PLUGINS
from maar.webhooks.rules import ignored
from maar.webhooks.rules.disruption_budgets import ScaledBudget, budget_warnings
from tests.support.devices import limits, vgpu
from tests.support.objects import job, task, template

NUMA = "volcano.sh/numa-topology-policy"
POD = "spec.tasks[0].template"
LIMITS = POD + ".spec.containers[{}].resources.limits"
GUARANTEED = {"cpu": 2, "memory": "1Gi"}


def paths(warnings):
    return [each.partition(": ")[0] for each in warnings]


def with_pod(pod):
    return {"tasks": [task(pod_template=pod)]}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        pytest.param({}, [], id="a plain Job"),
        pytest.param(
            with_pod(template(annotations={NUMA: "restricted"})),
            [f"{POD}.metadata.annotations[{NUMA}]"],
            id="a NUMA policy on a pod that is not Guaranteed",
        ),
        pytest.param(
            {"tasks": [task("a", 1, template(cpu=2), topologyPolicy="restricted")]},
            ["spec.tasks[0].topologyPolicy"],
            id="the same of a task",
        ),
        pytest.param(
            with_pod(template(annotations={NUMA: "restricted"}, **limits(GUARANTEED))),
            [],
            id="a NUMA policy",
        ),
        pytest.param(
            with_pod(template(annotations={NUMA: "single"}, **limits(GUARANTEED))),
            [f"{POD}.metadata.annotations[{NUMA}]"],
            id="an unknown NUMA policy",
        ),
        pytest.param(
            with_pod(
                template(annotations={cards.MODE: "hami-core"}, **limits({}, vgpu(cores=100)))
            ),
            [],
            id="vGPU",
        ),
        pytest.param(
            with_pod(template(annotations={cards.MODE: "mig"})),
            [f"{POD}.metadata.annotations[{cards.MODE}]"],
            id="the mode mig",
        ),
        pytest.param(
            with_pod(template(**limits(vgpu(None, memory=1)))), [LIMITS.format(0)], id="no number"
        ),
        pytest.param(
            with_pod(template(**limits(vgpu(), vgpu()))), [LIMITS.format(1)], id="two containers"
        ),
        pytest.param(
            with_pod(template(initContainers=limits(vgpu())["containers"])),
            [f"{POD}.spec.initContainers[0].resources.limits"],
            id="vGPU in an init container",
        ),
        pytest.param(
            with_pod(template(**limits(vgpu(percentage=101, cores=101)))),
            [f"{LIMITS.format(0)}[{n}]" for n in (cards.VGPU_CORES, cards.VGPU_MEMORY_PERCENTAGE)],
            id="more than a card",
        ),
        pytest.param(with_pod(template(**limits(vgpu("many")))), [], id="no quantity"),
        pytest.param(with_pod(template(annotations={NUMA: "none"})), [], id="no NUMA policy"),
        pytest.param(with_pod({"metadata": 1, "spec": {"containers": [1, {}]}}), [], id="junk"),
    ],
)
def test_what_a_job_is_warned_of(spec, expected):
    assert paths(ignored.ignored_in_job(Job.model_validate(job("a", **spec)))) == expected


def test_what_settings_are_warned_of():
    plugins = [
        {"name": "gang", "enableJobStarving": False},
        {"name": "drf", "enableJobStarving": False, "enableJobOrder": False},
        {"name": "python/mine", "arguments": {"predicate.CacheEnable": True}},
        {"name": "rescheduling", "arguments": {"strategies": [{"params": {"nodeFit": False}}]}},
    ]
    actions = [{"name": "preempt", "arguments": {"minCandidateNodesAbsolute": 1}}]
    spec = {"tiers": [{"plugins": plugins}], "configurations": actions}
    assert paths(ignored.ignored_in_settings(spec)) == [
        "tiers[0].plugins[1].enableJobStarving",
        "tiers[0].plugins[3].arguments.strategies[0].params.nodeFit",
        "configurations[0].arguments.minCandidateNodesAbsolute",
    ]
    assert list(ignored.ignored_in_settings(default_policy().model_dump())) == []


def test_the_table_names_only_settings_that_are_accepted():
    models = (*ACTIONS.values(), *PLUGINS.values())
    assert ignored.SWITCHES.keys() <= {*SWITCHES_ON, *SWITCHES_OFF}
    assert ignored.ARGUMENTS.keys() <= {f.alias for m in models for f in m.model_fields.values()}


def index(operator, *values):
    return {"matchExpressions": [{"key": keys.TASK_INDEX, "operator": operator, "values": values}]}


@pytest.mark.parametrize(
    ("spec", "warns"),
    [
        ({"maxUnavailable": 1}, True),
        ({"maxUnavailable": "10%"}, True),
        ({"minAvailable": "90%"}, True),
        ({"minAvailable": 3}, False),
        ({"maxUnavailable": 0}, False),
        ({"minAvailable": "100%"}, False),
        ({}, False),
        ({"maxUnavailable": 1, "selector": None}, False),
        ({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "train"}}}, True),
        ({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}, False),
        ({"maxUnavailable": 1, "selector": index("In", "7")}, True),
        ({"maxUnavailable": 1, "selector": index("In", "8")}, False),
        ({"maxUnavailable": 1, "selector": index("NotIn", "0", "1")}, True),
    ],
    ids=str,
)
def test_which_budgets_a_job_is_warned_of(spec, warns):
    body = job("a", tasks=[task("worker", 8, template(labels={"app": "train"}))])
    metadata = {"name": "guard", "namespace": "default"}
    budget = ScaledBudget.of({"metadata": metadata, "spec": {"selector": {}} | spec})
    assert len(list(budget_warnings(Job.model_validate(body), [budget] if budget else []))) == warns
