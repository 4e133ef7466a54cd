"""What GKE and EKS ask of the chart, as far as an API server can show it. No cloud is used."""

import json

import pytest

from maar.api import kinds
from maar.kube.errors import ApiError
from maar.local.cluster import CHART
from maar.local.controlplane import ControlPlane
from maar.local.errors import LocalClusterError
from tests.support import objects
from tests.support.chart import pod_of, render
from tests.support.waiting import wait_until

GKE = "v1.33.5-gke.1080000"
EKS = "v1.30.0-eks-036c24b"
SYSTEM_CLASSES = {
    "scopeName": "PriorityClass",
    "operator": "In",
    "values": ["system-node-critical", "system-cluster-critical"],
}


class LimitedAsGke(ControlPlane):
    def _api_server_flags(self):
        version = {"apiVersion": "apiserver.config.k8s.io/v1"}
        limited = [{"resource": "pods", "matchScopes": [SYSTEM_CLASSES]}]
        quota = version | {"kind": "ResourceQuotaConfiguration", "limitedResources": limited}
        plugins = [{"name": "ResourceQuota", "configuration": quota}]
        path = self.state / "admission.json"
        path.write_text(
            json.dumps(version | {"kind": "AdmissionConfiguration", "plugins": plugins})
        )
        return super()._api_server_flags() | {"admission-control-config-file": str(path)}


@pytest.fixture(scope="module")
def kube(tools, tmp_path_factory):
    with LimitedAsGke(tmp_path_factory.mktemp("gke"), tools, crds=False, controllers=True) as plane:
        critical = "--set=priorityClassName=system-cluster-critical"
        plane.kube.helm("install", "x", CHART, "-n", "y", "--create-namespace", critical)
        yield plane.kube


def test_the_pods_are_admitted_where_system_classes_need_a_quota(kube):
    wait_until(lambda: len(kube.list(kinds.POD, "y")) == 5)
    classes = {pod["spec"]["priorityClassName"] for pod in kube.list(kinds.POD, "y")}
    assert classes == {"system-cluster-critical"}
    wait_until(lambda: kube.get(kinds.SERVICE_ACCOUNT, "default/default"))
    elsewhere = objects.pod("elsewhere", priorityClassName="system-cluster-critical")
    with pytest.raises(ApiError, match="insufficient quota to match these scopes"):
        kube.create(kinds.POD, elsewhere)


@pytest.mark.parametrize(
    ("name", "added"),
    [
        ("maar-critical", {"PriorityClass"}),
        ("system-node-critical", {"ResourceQuota"}),
        ("own", set()),
        ("", set()),
    ],
)
def test_the_chart_adds_only_what_its_priority_class_needs(kube, name, added):
    rendered = {kind for kind, _ in render(kube, priorityClassName=name)}
    assert rendered & {"PriorityClass", "ResourceQuota"} == added


@pytest.mark.parametrize(
    ("version", "webhook", "port"),
    [
        (GKE, {}, 10250),
        (GKE, {"port": 9443}, 9443),
        (GKE, {"hostNetwork": True}, 8443),
        (GKE, {"url": "https://host:8443"}, 8443),
        (EKS, {}, 8443),
        ("v1.38.1+k3s1", {}, 8443),
    ],
)
def test_the_webhook_has_a_port_that_the_platform_allows(kube, version, webhook, port):
    rendered = render(kube, f"--kube-version={version}", webhook=webhook)
    [container] = pod_of(rendered, "webhook")["containers"]
    assert container["ports"][0] == {"name": "https", "containerPort": port}
    assert f"--port={port}" in container["args"]


@pytest.mark.parametrize("version", ["v1.29.15-eks-036c24b", "v1.29.0"])
def test_too_old_a_kubernetes_is_refused(kube, version):
    with pytest.raises(LocalClusterError, match="requires kubeVersion"):
        render(kube, f"--kube-version={version}")


@pytest.mark.extended
def test_on_the_hosts_network_a_pod_claims_its_ports_and_makes_way_for_its_successor(kube):
    def webhooks():
        selector = "app.kubernetes.io/component=webhook"
        return [pod["spec"] for pod in kube.list(kinds.POD, "y", labelSelector=selector)]

    kube.helm(
        "upgrade",
        "x",
        CHART,
        "-n",
        "y",
        "--reset-then-reuse-values",
        "--set=webhook.hostNetwork=true",
    )
    spec = wait_until(lambda: next((each for each in webhooks() if "hostNetwork" in each), None))
    # No pod becomes ready here, so the rollout rests after its first step.
    assert sorted("hostNetwork" in each for each in webhooks()) == [False, True]
    assert spec["dnsPolicy"] == "ClusterFirstWithHostNet"
    [container] = spec["containers"]
    assert [each["hostPort"] for each in container["ports"]] == [8443, 18081]
    assert "--healthz-address=127.0.0.1:18081" in container["args"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"].items() >= {"host": "127.0.0.1", "port": 18081}.items()
    operator = kube.get(kinds.DEPLOYMENT, "y/x-operator")
    assert operator["metadata"]["generation"] == 1
