import time

import pytest

from maar.kube.volcano_components import from_deployment, from_lease, from_pod
from tests.support import volcano

RENAMED = {"name": "batch", "app": "batch"}


@pytest.mark.parametrize(
    ("body", "runs"),
    [
        pytest.param(volcano.scheduler(), True, id="the scheduler"),
        pytest.param(volcano.controller(), True, id="the controller"),
        pytest.param(volcano.scheduler(replicas=0), False, id="scaled to zero"),
        pytest.param(
            volcano.scheduler(replicas=0) | {"status": {"replicas": 1}}, True, id="scaling down"
        ),
        pytest.param(volcano.scheduler(name="batch", image="fork"), True, id="by its label"),
        pytest.param(volcano.scheduler(app="batch", image="fork"), True, id="by its name"),
        pytest.param(
            volcano.scheduler(**RENAMED, image="mirror:5000/a/vc-scheduler@sha256:00"),
            True,
            id="by its image",
        ),
        pytest.param(
            volcano.scheduler(**RENAMED, image="fork", command=["/vc-controller-manager"]),
            True,
            id="by its command",
        ),
        pytest.param(
            volcano.scheduler(**RENAMED, image="volcanosh/vc-webhook-manager"),
            False,
            id="its admission",
        ),
        pytest.param(
            volcano.scheduler(image="ours:1", command=["maar"]), False, id="Maar in its place"
        ),
    ],
)
def test_which_deployments_show_that_volcano_runs(body, runs):
    assert bool(from_deployment(body)) is runs


@pytest.mark.parametrize(
    ("node", "phase", "runs"),
    [
        ("a", "Running", True),
        ("a", "Pending", True),
        ("", "Pending", False),
        ("a", "Failed", False),
    ],
)
def test_a_pod_counts_from_when_it_has_a_node_until_it_ends(node, phase, runs):
    body = volcano.scheduler()
    spec = body["spec"]["template"]["spec"] | {"nodeName": node}
    assert bool(from_pod(body | {"spec": spec, "status": {"phase": phase}})) is runs


@pytest.mark.parametrize(
    ("options", "just_renewed", "seconds_left"),
    [
        pytest.param({"age": 100}, False, 500, id="held"),
        pytest.param({"age": 700}, False, 0, id="run out"),
        pytest.param({"holder": ""}, False, 0, id="released"),
        pytest.param({"age": 700}, True, 600, id="its clock is behind"),
        pytest.param({"age": -9000}, False, 600, id="its clock is ahead"),
    ],
)
def test_how_long_a_lease_counts(options, just_renewed, seconds_left):
    part = from_lease(volcano.lease("volcano", seconds=600, **options), just_renewed=just_renewed)
    assert (part.until - time.monotonic() if part else 0) == pytest.approx(seconds_left, abs=30)


@pytest.mark.parametrize(("manager", "runs"), [("maar-scheduler", False), ("vc-scheduler", True)])
def test_maar_does_not_stand_by_for_itself_when_it_uses_volcanos_lease(manager, runs):
    body = volcano.lease("volcano", seconds=600)
    renewer = {"manager": manager, "fieldsV1": {"f:spec": {"f:renewTime": {}}}}
    body["metadata"]["managedFields"] = [renewer]
    assert bool(from_lease(body)) is runs
