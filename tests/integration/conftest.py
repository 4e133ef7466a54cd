"""Real clusters. Each has `kube` (an administrator), `kubeconfig`, `as_user` and `children`."""

import pytest

from maar.local.controlplane import ControlPlane
from maar.local.tools import install_tools


@pytest.fixture(scope="session")
def tools():
    return install_tools()


@pytest.fixture(scope="module")
def control_plane(tools, tmp_path_factory):
    """An API server with the CRDs: no controllers, no nodes and no Maar."""
    with ControlPlane(tmp_path_factory.mktemp("plane"), tools) as plane:
        yield plane
