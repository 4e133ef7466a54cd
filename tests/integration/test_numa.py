"""The scheduler alone, where the test plays the resource exporter."""

from maar.api import kinds
from tests.support.actions import end_pod
from tests.support.lone_scheduler import Scene
from tests.support.numa import guaranteed, numatopology
from tests.support.proxied_scheduler import proxied_scheduler


def test_a_pods_cpus_count_once_from_its_bind_to_its_end(control_plane):
    kube = control_plane.kube
    with Scene(kube) as scene:
        scene.nodes("n", cpu=32)
        with proxied_scheduler(control_plane):
            scene.gang("first", 2, **guaranteed(5))
            scene.wait_for_reason("first", "no Numatopology shows")
            scene.add(kinds.NUMA_TOPOLOGY, numatopology("n"))
            scene.wait_for({"first": 2})

        # The next scheduler finds a report that has only one of the two.
        uid = kube.get(kinds.POD, scene.key("first-0"))["metadata"]["uid"]
        kube.patch(kinds.NUMA_TOPOLOGY, "n", numatopology("n", pods={uid: range(5)}))
        kube.delete(kinds.QUEUE, "default")  # It is made again with the scheduler.
        with proxied_scheduler(control_plane):
            scene.gang("large", **guaranteed(5))
            scene.wait_for_reason("large", "3 in one at most")
            scene.gang("small", 2, **guaranteed(3))
            scene.wait_for({"first": 2, "small": 2})
            end_pod(kube, scene.key("first-0"))
            scene.wait_for({"first": 1, "small": 2, "large": 1})
