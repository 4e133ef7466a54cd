"""Maar in pods on real nodes: those of a QEMU guest, or of the cluster in $E2E_KUBECONFIG."""

import os
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import pytest
import yaml

from maar.api import kinds
from maar.local.errors import LocalClusterError
from maar.local.kube import Kube
from maar.local.tools import install_tools
from tests.e2e.guest import maar_image
from tests.e2e.guest.cluster import GuestCluster
from tests.e2e.release import NAMESPACE, Release
from tests.e2e.workloads import shell_task
from tests.support import objects, waiting

_OWN_KUBECONFIG = os.environ.get("E2E_KUBECONFIG")
_OWN_IMAGE = os.environ.get("E2E_IMAGE", "")
_LOG_TAIL_LINES = 40


def pytest_configure():
    # Enough for an emulated node, and for a real one to pull PyTorch's image.
    waiting.TIMEOUT = int(os.environ.get("E2E_TIMEOUT") or 600)
    if _OWN_KUBECONFIG and not Path(_OWN_KUBECONFIG).is_file():
        raise pytest.UsageError(f"E2E_KUBECONFIG: {_OWN_KUBECONFIG} is not a file")
    if _OWN_KUBECONFIG and ":" not in _OWN_IMAGE.rpartition("/")[2]:
        raise pytest.UsageError(
            "E2E_KUBECONFIG needs E2E_IMAGE too: an image of Maar that the cluster can pull, "
            "with its tag, such as registry.example.com/maar:0.2.0"
        )


@pytest.fixture(scope="session")
def _guest(tmp_path_factory, pytestconfig):
    def report(line):
        plugins = pytestconfig.pluginmanager
        with plugins.get_plugin("capturemanager").global_and_fixture_disabled():
            plugins.get_plugin("terminalreporter").write_line(line)

    with GuestCluster(tmp_path_factory.mktemp("guest"), install_tools(report), report) as cluster:
        yield cluster


@pytest.fixture
def guest(request):
    """For tests that do to a node what must not be done to somebody's."""
    if _OWN_KUBECONFIG:
        pytest.skip("it would disrupt the cluster's node")
    return request.getfixturevalue("_guest")


@pytest.fixture(scope="session")
def kube(request, tmp_path_factory):
    if not _OWN_KUBECONFIG:
        yield request.getfixturevalue("_guest").kube
        return
    kubeconfig, cache = Path(_OWN_KUBECONFIG).absolute(), tmp_path_factory.mktemp("cache")
    with closing(Kube(kubeconfig, install_tools(), cache=cache)) as kube:
        # A cloud's credential plugin needs the user's PATH and home.
        inherited = {name: value for name, value in os.environ.items() if "HELM_" not in name}
        kube.environment = inherited | {"KUBECONFIG": str(kubeconfig)}
        yield kube


@pytest.fixture(scope="session")
def installation(kube):
    """The release, and what kubectl said to a Job that was applied as soon as Helm returned."""
    image = _OWN_IMAGE if _OWN_KUBECONFIG else maar_image.IMAGE
    release = Release(kube, image, os.environ.get("E2E_VALUES"))
    if release.is_taken():
        pytest.exit(
            "The cluster has the CRDs of Maar or Volcano. These tests install, reconfigure and "
            "remove Maar, so they need a cluster that has neither.",
            pytest.ExitCode.USAGE_ERROR,
        )
    with ExitStack() as undo:
        undo.callback(release.remove)
        namespace = undo.enter_context(_fresh_namespace(kube))
        job = objects.job("first", namespace, tasks=[shell_task("true")])
        manifest = yaml.safe_dump({"apiVersion": kinds.JOB.api_version, "kind": "Job"} | job)
        release.install()
        try:
            answer = kube.kubectl("apply", "--filename=-", stdin=manifest)
        except LocalClusterError as error:
            answer = str(error)
        yield release, f"{namespace}/first", answer


@pytest.fixture
def release(installation):
    installation[0].wait_until_ready()
    return installation[0]


@pytest.fixture
def namespace(kube, release):
    with _fresh_namespace(kube) as name:
        yield name


@contextmanager
def _fresh_namespace(kube):
    """Leaving it returns once its pods have left their nodes."""
    name = f"{NAMESPACE}-{uuid.uuid4().hex[:8]}"
    kube.create(kinds.NAMESPACE, {"metadata": {"name": name}})
    try:
        waiting.wait_until(lambda: kube.get(kinds.SERVICE_ACCOUNT, f"{name}/default"))
        yield name
    finally:
        kube.delete(kinds.NAMESPACE, name)
        waiting.wait_until(lambda: not kube.list(kinds.POD, name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the test's pods and Events, and the end of the pods' logs."""
    report = yield
    if report.failed and (kube := item.funcargs.get("kube")):
        for namespace in filter(None, (item.funcargs.get("namespace"), NAMESPACE)):
            logs = ("logs", "--selector=!none", "--prefix", f"--tail={_LOG_TAIL_LINES}")
            for command in (("get", "pods,events"), (*logs, "--all-containers", "--ignore-errors")):
                with suppress(LocalClusterError):
                    output = kube.kubectl(*command, f"--namespace={namespace}")
                    report.sections.append((f"kubectl {command[0]} -n {namespace}", output))
    return report
