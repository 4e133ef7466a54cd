"""A cluster that is filled once, so that every contestant starts from the very same objects."""

import shutil
from contextlib import contextmanager

from maar.api import kinds
from maar.local.controlplane import ControlPlane
from tests.support import objects

ZONES = 10


class Scene:
    def __init__(self, fill):
        self._fill = fill
        self._saved = None

    @contextmanager
    def staged(self, directory, tools):
        """A fresh control plane on a copy of the data, with its caches loaded."""
        if self._saved is None:
            self._saved = directory.parent / "etcd"
            with ControlPlane(directory.parent / "filling", tools) as plane:
                self._fill(plane.kube)
                plane.children.stop()
                shutil.copytree(plane.state / "etcd", self._saved, dirs_exist_ok=True)
        with _Restored(self._saved, directory, tools) as plane:
            # The API server fills its cache of a custom kind when that is first asked for.
            for kind in (kinds.POD_GROUP, kinds.QUEUE, kinds.SCHEDULER_CONFIG):
                plane.kube.list(kind, labelSelector="absent", resourceVersion="0")
            yield plane


class _Restored(ControlPlane):
    def __init__(self, data, directory, tools):
        super().__init__(directory, tools, crds=False)
        self._data = data

    def _start_etcd(self):
        shutil.copytree(self._data, self.state / "etcd")
        super()._start_etcd()


def node_name(index):
    return f"node-{index:05}"


def create_nodes(kube, count):
    """Hand-made nodes of 32 CPUs and 128Gi, in ten zones."""
    zone = "topology.kubernetes.io/zone"
    nodes = (
        objects.node(
            node_name(index), cpu=32, memory="128Gi", labels={zone: f"zone-{index % ZONES}"}
        )
        for index in range(count)
    )
    kube.create_all(kinds.NODE, nodes)
