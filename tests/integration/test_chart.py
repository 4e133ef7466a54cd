"""The chart, as Helm renders it and as the API server judges it."""

import json

import pytest
import yaml

from maar.api import kinds
from maar.api.schedulerconfig import CONFIG_NAME
from maar.local.cluster import CHART, NAMESPACE, RELEASE, LocalCluster
from maar.local.errors import LocalClusterError
from maar.runtime.errors import ForbiddenError
from tests.support import objects
from tests.support.actions import create_namespace
from tests.support.paths import ROOT
from tests.support.waiting import wait_until

CONF = 'actions: "enqueue, allocate"\ntiers:\n- plugins:\n  - name: gang\n'


@pytest.fixture(scope="module")
def installed(tools, tmp_path_factory):
    values = {"verbosity": 3, "applyCrds": False, "scheduler": {"config": CONF}}
    with LocalCluster(tmp_path_factory.mktemp("chart"), tools, nodes=1, values=values) as cluster:
        yield cluster


@pytest.fixture
def kube(installed):
    return installed.kube


def render(kube, **values):
    text = kube.helm("template", "x", CHART, "-n", "y", "--values=-", stdin=json.dumps(values))
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def pod_of(rendered, component):
    return rendered["Deployment", f"x-{component}"]["spec"]["template"]["spec"]


def try_restricted(kube, spec):
    namespace = create_namespace(kube)
    kube.kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    body = {
        "metadata": {"name": "trial", "namespace": namespace},
        "spec": spec | {"serviceAccountName": "default"},
    }
    return kube.create(kinds.POD, body, dryRun="All")


def test_helm_finds_no_fault(kube):
    assert "0 chart(s) failed" in kube.helm("lint", "--strict", CHART)


@pytest.mark.parametrize("component", ["operator", "webhook"])
def test_the_pods_are_restricted_and_run_as_the_images_user(kube, component):
    spec = pod_of(render(kube, scheduler={"config": CONF}), component)
    user = try_restricted(kube, spec)["spec"]["securityContext"]["runAsUser"]
    assert f"\nUSER {user}:" in (ROOT / "Dockerfile").read_text()


def test_the_webhook_has_a_folder_in_memory_for_loading_its_key(kube):
    spec = pod_of(render(kube), "webhook")
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mounts = {each["mountPath"]: each["name"] for each in spec["containers"][0]["volumeMounts"]}
    assert volumes[mounts["/tmp"]]["emptyDir"]["medium"] == "Memory"


def test_the_log_sockets_host_mount_needs_a_pod_security_exception(kube):
    spec = pod_of(render(kube, logSocket={"hostMount": True}), "operator")
    assert spec["volumes"][0]["hostPath"]["path"] == "/tmp/socks"
    with pytest.raises(ForbiddenError, match="hostPath"):
        try_restricted(kube, spec)


@pytest.mark.parametrize(("values", "applies"), [({}, True), ({"applyCrds": False}, False)])
def test_the_operator_applies_the_crds_unless_told_not_to(kube, values, applies):
    arguments = pod_of(render(kube, **values), "operator")["containers"][0]["args"]
    assert ("--no-apply-crds" not in arguments) == applies


def test_by_default_every_hook_calls_the_service_that_the_certificate_names(kube):
    rendered = render(kube)
    services = {
        (service["name"], service["namespace"], service["port"])
        for body in rendered.values()
        for service in (hook["clientConfig"]["service"] for hook in body.get("webhooks", ()))
    }
    port = rendered["Service", "x-webhook"]["spec"]["ports"][0]["port"]
    assert services == {("x-webhook", "y", port)}
    assert "--host=x-webhook.y.svc" in pod_of(rendered, "webhook")["containers"][0]["args"]


@pytest.mark.parametrize(
    ("tag", "image"), [("", "maar:0.1.0"), ("v2", "maar:v2"), (20261225, "maar:20261225")]
)
def test_the_image_tag_is_as_typed(kube, tag, image):
    assert pod_of(render(kube, image={"tag": tag}), "operator")["containers"][0]["image"] == image


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"applyCRDs": False}, "applyCRDs"),
        ({"verbosity": "high"}, "verbosity"),
        ({"webhook": {"url": "http://host"}}, "webhook/url"),
    ],
)
def test_a_bad_value_is_refused_by_name(kube, values, named):
    with pytest.raises(LocalClusterError, match=named):
        render(kube, **values)


def settings_in_effect(kube):
    effective = kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME).get("status", {}).get("effective", {})
    return {name: effective.get(name, {}).get("value") for name in ("verbosity", "actions")}


def wait_for_settings(kube, **wanted):
    wait_until(
        lambda: settings_in_effect(kube) == wanted, describe=lambda: settings_in_effect(kube)
    )


def test_values_reach_the_scheduler_and_an_upgrade_keeps_a_patch_over_them(kube):
    wait_for_settings(kube, verbosity=3, actions="enqueue, allocate")
    kube.patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": {"verbosity": 1}})
    kube.helm("upgrade", RELEASE, CHART, "-n", NAMESPACE, "--reuse-values", "--set=verbosity=4")
    wait_for_settings(kube, verbosity=1, actions="enqueue, allocate")
    admitted = kube.create(kinds.JOB, objects.job("after-the-upgrade"), dryRun="All")
    assert admitted["spec"]["schedulerName"] == "volcano"


def test_uninstalling_keeps_the_jobs_and_leaves_no_hook(kube):
    """It is last, as it ends the installation."""
    kube.create(kinds.JOB, objects.job("kept"))
    kube.helm("uninstall", RELEASE, "-n", NAMESPACE)
    hooks = "mutatingwebhookconfigurations,validatingwebhookconfigurations"
    assert kube.kubectl("get", hooks, "--output=name") == ""
    assert kube.get(kinds.JOB, "default/kept")
    kube.delete(kinds.JOB, "default/kept")
    wait_until(lambda: not kube.list(kinds.JOB))
