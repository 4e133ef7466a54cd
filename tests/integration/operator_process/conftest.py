import pytest
import yaml

from maar.api import kinds
from maar.api.crds import definitions
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import CHART, NAMESPACE, RELEASE
from maar.local.controlplane import ControlPlane
from tests.support.operators import Operators
from tests.support.waiting import wait_until


@pytest.fixture(scope="package")
def plane(tools, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("empty"), tools, crds=False) as plane:
        plane.kube.create(kinds.NAMESPACE, {"metadata": {"name": NAMESPACE}})
        chart = plane.kube.helm("template", RELEASE, CHART, f"--namespace={NAMESPACE}")
        rights = [
            body
            for body in filter(None, yaml.safe_load_all(chart))
            if body["kind"] == "ServiceAccount" or body["apiVersion"].startswith("rbac.")
        ]
        plane.kube.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(rights))
        yield plane


@pytest.fixture
def operators(plane):
    """Each test starts without CRDs or Leases."""
    operators = Operators(plane)
    yield operators
    operators.children.stop()
    for child in operators.children.values():
        child.log_path.unlink()
    for lease in plane.kube.list(kinds.LEASE, NAMESPACE):
        plane.kube.delete(kinds.LEASE, kinds.key_of(lease))
    for definition in plane.kube.list(kinds.CRD):
        plane.kube.delete(kinds.CRD, kinds.key_of(definition))
    wait_until(lambda: not plane.kube.list(kinds.CRD))


@pytest.fixture
def crds(operators):
    operators.kube.create_all(kinds.CRD, definitions())
    operators.backdate_crds()


@pytest.fixture
def hooks(plane):
    """The chart's webhook configurations. Gives the port that they call."""
    port = reserve_port()
    text = plane.kube.helm(
        *("template", RELEASE, CHART, f"--namespace={NAMESPACE}"),
        f"--set=webhook.url=https://{LOOPBACK}:{port}",
        "--show-only=templates/webhook-configurations.yaml",
    )
    plane.kube.kubectl("create", "-f", "-", stdin=text)
    yield port
    plane.kube.kubectl("delete", "-f", "-", stdin=text)
