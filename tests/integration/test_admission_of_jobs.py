"""The faults that a client is told of in a Job. None of these Jobs is stored."""

import pytest

from maar.api import kinds
from maar.local.errors import LocalClusterError
from tests.support.admission import (
    MAIN,
    POD,
    assert_faults,
    manifest,
    refusal,
    warnings_of,
    with_container,
)
from tests.support.objects import job, task, template


@pytest.fixture
def kube(cluster):
    return cluster.kube


@pytest.mark.parametrize("query", [{}, {"dryRun": "All"}], ids=["for real", "dry run"])
def test_one_refusal_lists_every_fault(kube, query):
    tasks = [task("a", 1, with_container(image="")), task("a", 1, template(restartPolicy="Once"))]
    body = job("faulty", tasks=tasks, queue="nowhere", minAvailable=9, plugins={"shh": []})
    expected = {
        "spec.queue": "create it",
        "spec.minAvailable": "lower it to 2",
        "spec.plugins.shh": 'did you mean "ssh"',
        "spec.tasks[1].name": "rename one",
        f"{MAIN}.image": "Required",
        "spec.tasks[1].template.spec.restartPolicy": '"OnFailure"',
    }
    assert_faults(refusal(kube.create, kinds.JOB, body, **query), expected)


@pytest.mark.parametrize(
    ("file", "field"),
    [
        ("duplicatedPolicyEvent", r"spec.policies\[1\].event: duplicate"),
        ("duplicatedTaskName", r"spec.tasks\[1\].name: duplicate"),
        ("minAvailable", "spec.minAvailable: 5 is more"),
    ],
)
def test_volcanos_invalid_jobs_are_refused(kube, upstream, file, field):
    path = upstream / "volcano/examples/invalid_jobs" / f"{file}-webhook-deny.yaml"
    with pytest.raises(LocalClusterError, match=field):
        kube.kubectl("apply", "-f", path)


TEMPLATES = {
    "no template": ({}, {f"{POD}.containers": "Required"}),
    "a mount of no volume": (
        with_container(volumeMounts=[{"name": "data", "mountPath": "/data"}]),
        {f"{MAIN}.volumeMounts[0].name": "Not found"},
    ),
    "a GPU with no limit": (
        with_container(resources={"requests": {"nvidia.com/gpu": 1}}),
        {f"{MAIN}.resources.limits": "Limit must be set"},
    ),
    "a quantity": (template(memory="4 GB"), {f"{MAIN}.resources.requests[memory]": "16Gi"}),
    "a number for a variable": (
        with_container(env=[{"name": "A", "value": "1"}, {"name": "B", "value": 2}]),
        {f"{MAIN}.env[1].value": "in quotes"},
    ),
    "a variable with two sources": (
        with_container(
            env=[
                {
                    "name": "A",
                    "value": "1",
                    "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}},
                }
            ]
        ),
        {f"{MAIN}.env[0].valueFrom": "`value`"},
    ),
    "a number in a command": (with_container(args=["-n", 4]), {f"{MAIN}.args[1]": "in quotes"}),
    "a string for a command": (with_container(command="ls"), {f"{MAIN}.command": "write a list"}),
    "a label": (
        template(labels={"a": "no spaces"}),
        {"spec.tasks[0].template.metadata.labels": "no spaces"},
    ),
    "a misspelt field beside a fault": (
        with_container(resource={}, name="Main"),
        {f"{MAIN}.resource": "unknown field", f"{MAIN}.name": "lowercase"},
    ),
}


@pytest.mark.parametrize(("pod", "expected"), TEMPLATES.values(), ids=TEMPLATES)
def test_the_api_server_judges_templates(kube, pod, expected):
    body = job("judged", tasks=[task() | {"template": pod}], plugins={"env": [], "ssh": []})
    assert_faults(refusal(kube.create, kinds.JOB, body, fieldValidation="Strict"), expected)


def test_an_unknown_field_is_a_warning_unless_the_client_is_strict(cluster, kube):
    body = job("lenient", tasks=[task(pod_template=with_container(resource={}))])
    [warning] = warnings_of(cluster, kinds.JOB, body, "--dry-run=server", "--validate=warn")
    assert f"{MAIN}.resource: unknown field" in warning
    assert warnings_of(cluster, kinds.JOB, body, "--dry-run=server", "--validate=ignore") == []
    for how in ("--server-side=false", "--server-side=true"):
        with pytest.raises(LocalClusterError, match="resource: unknown field"):
            kube.kubectl("apply", how, "-f-", stdin=manifest(kinds.JOB, body))


def test_a_template_may_mount_a_plugins_volume(kube):
    pod = with_container(volumeMounts=[{"name": "mounts-svc", "mountPath": "/hosts"}])
    tasks = [task(pod_template=pod)]
    assert kube.create(kinds.JOB, job("mounts", tasks=tasks, plugins={"svc": []}), dryRun="All")
    faults = refusal(kube.create, kinds.JOB, job("mounts", tasks=tasks))
    assert_faults(faults, {f"{MAIN}.volumeMounts[0].name": "Not found"})


def test_a_claims_spec_is_judged(kube):
    volume = {"mountPath": "/a", "volumeClaim": {"resources": {"requests": {"storage": "1Gi"}}}}
    faults = refusal(kube.create, kinds.JOB, job("claims", volumes=[volume]))
    assert_faults(faults, {"spec.volumes[0].volumeClaim.accessModes": "Required"})


def test_a_generated_name_is_checked_too(kube):
    body = job("") | {"metadata": {"generateName": "g" * 50, "namespace": "default"}}
    assert_faults(refusal(kube.create, kinds.JOB, body), {"spec.tasks[0].name": "64 characters"})


def test_the_largest_jobs_pass_and_larger_ones_do_not(kube):
    tasks = [task(f"t{n}", 100, with_container(image=f"shard:{n % 50}")) for n in range(1000)]
    assert kube.create(kinds.JOB, job("big", tasks=tasks), dryRun="All")
    faults = refusal(kube.create, kinds.JOB, job("big", tasks=[task(replicas=2**31 - 1)] * 2))
    assert_faults(faults, {"spec.tasks": "limit is 100000"})


def test_a_refusal_stops_at_a_hundred_faults(kube):
    body = job("many", tasks=[task(f"t{n}", 1, with_container(image="")) for n in range(300)])
    faults = refusal(kube.create, kinds.JOB, body)
    assert "the first 100" in faults.pop("spec")
    assert list(faults) == [
        f"spec.tasks[{n}].template.spec.containers[0].image" for n in range(100)
    ]


def test_a_value_of_the_wrong_type_is_named(kube):
    faults = refusal(kube.create, kinds.JOB, job("typed", tasks=[task(replicas="two")]))
    assert "integer" in faults["spec.tasks[0].replicas"]
