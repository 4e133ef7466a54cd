"""Real clusters. Each has `kube` (an administrator), `kubeconfig`, `as_user` and `children`."""

import os

import pytest

from maar.local.cluster import COMPONENTS, HISTORY, LocalCluster
from maar.local.controlplane import ControlPlane
from maar.local.tools import install_tools
from tests.support.actions import create_namespace, remove_work
from tests.support.postgresql import running_postgresql
from tests.support.reuse import borrowed

_LOG_TAIL_LINES = 40

# The workers fill the cores, so more threads in Kubernetes' programs would only spin.
os.environ.setdefault("GOMAXPROCS", "1")


@pytest.fixture(scope="session")
def tools():
    return install_tools()


@pytest.fixture(scope="session")
def _shared_plane(tools, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), tools) as plane:
        yield plane


@pytest.fixture(scope="module")
def control_plane(_shared_plane, tmp_path_factory, request):
    """An API server with the CRDs: no controllers, no nodes and no Maar.

    The objects and the children that a module adds are removed before the next module gets it.
    """
    with borrowed(_shared_plane, logs=tmp_path_factory.mktemp(request.path.stem)) as plane:
        yield plane


@pytest.fixture(scope="session")
def cluster(tools, tmp_path_factory):
    """What `maar up` starts, shared: four simulated nodes of 32 CPUs, 128Gi and 4 GPUs.

    A test removes the cluster-scoped objects that it adds, and puts back the settings.
    """
    with LocalCluster(tmp_path_factory.mktemp("shared"), tools, nodes=4) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    """The name of a fresh namespace in the shared cluster. Its work ends with the test."""
    name = create_namespace(cluster.kube)
    yield name
    remove_work(cluster.kube, name)


@pytest.fixture(scope="module")
def private_cluster(tools, tmp_path_factory):
    """One module's own cluster, with the same four nodes.

    `children["operator"]` and `children["webhook"]` have `stop`, `kill`, `start`, `log` and `pid`.
    """
    with LocalCluster(tmp_path_factory.mktemp("private"), tools, nodes=4) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgresql():
    with running_postgresql() as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the end of the components' logs."""
    report = yield
    if report.failed:
        for fixture in item.funcargs.values():
            if isinstance(fixture, LocalCluster):
                for child in filter(None, map(fixture.children.get, (*COMPONENTS, HISTORY))):
                    tail = child.log().splitlines()[-_LOG_TAIL_LINES:]
                    report.sections.append((str(child.log_path), "\n".join(tail)))
    return report
