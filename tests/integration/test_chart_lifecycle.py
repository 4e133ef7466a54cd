"""Install, upgrade, rollback and uninstall, with Helm 3 and Helm 4, under a running Job."""

import json
import shutil
from contextlib import closing

import pytest

from maar.api import kinds
from maar.api.schedulerconfig import CONFIG_NAME
from maar.kube.client import JSON_PATCH
from maar.local.children import LOOPBACK, reserve_port
from maar.local.cluster import CHART, COMPONENTS, NAMESPACE, RELEASE, LocalCluster
from maar.local.kube import Kube
from maar.local.tools import install_packages
from maar.webhooks.trust import CONFIGURATIONS
from tests.support import objects
from tests.support.admission import WEBHOOK, admits_jobs
from tests.support.chart import CONF
from tests.support.jobs import SubmittedJob
from tests.support.waiting import wait_for_value, wait_until

SETTINGS_CRD = "schedulerconfigs.maar.dev"
NEW_HOOK = "validate.schedulerconfigs.maar.dev"
LABELLED = (
    "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,services,configmaps,"
    "deployments,poddisruptionbudgets,flowschemas,validatingadmissionpolicies,"
    "validatingadmissionpolicybindings,priorityclasses"
)


@pytest.fixture(scope="module")
def installed(tools, tmp_path_factory):
    values = {"verbosity": 3, "applyCrds": False, "scheduler": {"config": CONF}}
    with LocalCluster(tmp_path_factory.mktemp("chart"), tools, nodes=1, values=values) as cluster:
        yield cluster


@pytest.fixture
def run_helm(installed, tools, version):
    if version == 3:
        tools = install_packages("helm-3", ("kubernetes-helm==3.19.0",))
    with closing(Kube(installed.kubeconfig, tools, cache=installed.state)) as kube:
        yield kube.helm


@pytest.fixture(scope="module")
def older_chart(tmp_path_factory):
    """It lacks one hook, so an upgrade adds a hook that needs a CA and a rollback removes it."""
    folder = shutil.copytree(CHART, tmp_path_factory.mktemp("older") / "maar")
    hooks = folder / "templates/webhook-configurations.yaml"
    hooks.write_text(hooks.read_text().partition("  # Settings must stay changeable")[0])
    return folder


@pytest.fixture(scope="module")
def job(installed):
    job = SubmittedJob(installed.kube, "default", objects.task("worker", 2))
    job.wait_for("Running", running=2)
    return job


def settings_in_effect(kube):
    effective = kube.get(kinds.SCHEDULER_CONFIG, CONFIG_NAME).get("status", {}).get("effective", {})
    return {name: effective.get(name, {}).get("value") for name in ("verbosity", "actions")}


def wait_for_settings(kube, **wanted):
    wait_until(
        lambda: settings_in_effect(kube) == wanted, describe=lambda: settings_in_effect(kube)
    )


def bundles(kube):
    hooks = (hook for kind in CONFIGURATIONS for hook in kube.get(kind, WEBHOOK)["webhooks"])
    return {hook["name"]: hook["clientConfig"].get("caBundle") for hook in hooks}


def settings_fields(kube):
    [version] = kube.get(kinds.CRD, SETTINGS_CRD)["spec"]["versions"]
    return version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].keys()


def test_values_reach_the_scheduler(installed):
    wait_for_settings(installed.kube, verbosity=3, actions="enqueue, allocate")


@pytest.mark.parametrize(
    "version", [pytest.param(3, marks=pytest.mark.extended), 4], ids="Helm {}".format
)
def test_a_release_comes_and_goes_and_the_work_runs_on(
    installed, run_helm, older_chart, job, version
):
    kube, pods, port = installed.kube, job.pod_uids(), reserve_port()
    values = {
        "scheduler": {"config": CONF},
        "operator": {"replicas": 0},
        "explainer": {"replicas": 0},
        "webhook": {"replicas": 0, "port": port, "url": f"https://{LOOPBACK}:{port}"},
    }

    def helm(verb, *arguments):
        return run_helm(verb, RELEASE, *arguments, "-n", NAMESPACE, stdin=json.dumps(values))

    assert run_helm("version", "--short").startswith(f"v{version}.")
    kube.patch(kinds.SCHEDULER_CONFIG, CONFIG_NAME, {"spec": {"verbosity": version - 3}})

    # The release that is there was installed by the other Helm, when both cases run.
    helm("upgrade", CHART, "--reuse-values", "--set=verbosity=5")
    assert admits_jobs(kube)
    for component in COMPONENTS:
        installed.children[component].stop()
    helm("uninstall")
    assert [body for kind in CONFIGURATIONS for body in kube.list(kind)] == []
    selector = f"--selector=app.kubernetes.io/instance={RELEASE}"

    def left():
        names = kube.kubectl("get", LABELLED, "-A", selector, "--output=name").split()
        # On Kubernetes 1.30, kubectl prints an empty list of policies as an object.
        return [name for name in names if not name.endswith("/<unknown>")]

    wait_for_value(left, [])
    assert kube.create(kinds.POD, objects.pod("plain", schedulerName="other"), dryRun="All")
    assert "finalizers" not in job.get()["metadata"]

    helm("install", older_chart, "--values=-")
    installed.run_deployment("webhook", f"--bind-address={LOOPBACK}")
    installed.children.wait_for("the webhook", lambda: admits_jobs(kube))
    older = bundles(kube)
    [bundle] = set(older.values())
    assert NEW_HOOK not in older

    field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/temporaryVerbosity"
    kube.patch(kinds.CRD, SETTINGS_CRD, [{"op": "remove", "path": field}], type=JSON_PATCH)
    helm("upgrade", CHART, "--values=-", "--set=verbosity=4")
    assert admits_jobs(kube)
    wait_until(lambda: bundles(kube) == older | {NEW_HOOK: bundle})
    assert "temporaryVerbosity" not in settings_fields(kube)
    installed.run_deployment("operator")
    installed.wait_until_ready()
    wait_until(lambda: "temporaryVerbosity" in settings_fields(kube))
    wait_for_settings(kube, verbosity=version - 3, actions="enqueue, allocate")

    helm("rollback", "1")
    assert bundles(kube) == older
    pod = kube.get(kinds.DEPLOYMENT, f"{NAMESPACE}/{WEBHOOK}")["spec"]["template"]["spec"]
    assert "--v=2" in pod["containers"][0]["args"]
    later = SubmittedJob(kube, "default", objects.task(), name=f"after-{version}")
    later.wait_for("Running", running=1)
    job.wait_for("Running", running=2)
    assert job.pod_uids() == pods
