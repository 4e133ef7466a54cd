import psutil
import pytest

from maar.api import kinds
from maar.api.crds import RESOURCES
from maar.kube.errors import ForbiddenError
from maar.local.errors import LocalClusterError
from tests.support import objects
from tests.support.actions import bind_pod, create_namespace, end_pod
from tests.support.versions import needs_claims


def test_it_listens_only_on_loopback_and_etcd_on_no_port(control_plane):
    listening = {
        (name, connection.laddr.ip)
        for name, child in control_plane.children.items()
        for connection in psutil.Process(child.pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {("kube-apiserver", "127.0.0.1")}


def test_a_user_without_a_role_is_refused(control_plane):
    stranger = control_plane.as_user("stranger")
    with pytest.raises(ForbiddenError):
        stranger.list(kinds.POD)
    with pytest.raises(LocalClusterError, match="forbidden"):
        stranger.kubectl("get", "pods")


def test_a_pod_needs_no_controllers(control_plane):
    kube = control_plane.kube
    namespace = create_namespace(kube)
    kube.create(kinds.NODE, objects.node("hand-made"))
    kube.create(kinds.POD, objects.pod("one", namespace, cpu=1, gpu=1))
    bind_pod(kube, f"{namespace}/one", "hand-made")
    assert end_pod(kube, f"{namespace}/one", 3)["status"]["phase"] == "Failed"
    assert "taints" not in kube.get(kinds.NODE, "hand-made")["spec"]


@pytest.mark.parametrize("resource", RESOURCES)
def test_every_resource_is_served(control_plane, resource):
    assert control_plane.kube.list(resource.KIND) == []


@needs_claims
def test_it_keeps_the_fields_of_every_device_feature(control_plane):
    device = {
        "name": "gpu-0",
        "allowMultipleAllocations": True,
        "bindingConditions": ["Attached"],
        "bindingFailureConditions": ["Failed"],
        "nodeName": "a",
        "taints": [{"key": "hot", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}],
    }
    pool = {"name": "a", "generation": 1, "resourceSliceCount": 1}
    devices = {"perDeviceNodeSelection": True, "devices": [device]}
    for kind, spec in {
        kinds.RESOURCE_SLICE: {"driver": "example.com", "pool": pool} | devices,
        kinds.DEVICE_CLASS: {"extendedResourceName": "example.com/gpu"},
    }.items():
        body = {"metadata": {"name": "a"}, "spec": spec}
        assert control_plane.kube.create(kind, body, dryRun="All")["spec"] == spec
