"""One urgent gang on a full cluster, timed from its first create to its last bind."""

from dataclasses import dataclass
from functools import partial
from math import ceil

from maar.api import kinds
from maar.local.controlplane import ControlPlane
from tests.benchmarks import schedulers
from tests.benchmarks.burst import create_nodes
from tests.benchmarks.race import Race, cpu_seconds, result_of
from tests.benchmarks.referee import check_placement, time_binds
from tests.support import objects
from tests.support.actions import create_open_queue
from tests.support.world import policy, policy_file

PODS_PER_NODE = 8
# There are no kubelets to finish a graceful deletion.
POD = {"cpu": 4, "memory": "8Gi", "terminationGracePeriodSeconds": 0}
CONF = policy_file(policy("enqueue, allocate, backfill, gangpreempt"))


@dataclass(frozen=True)
class Preemption:
    nodes: int
    incoming: int

    def run(self, scheduler, directory, tools):
        with ControlPlane(directory, tools) as plane:
            kube, is_maar = plane.kube, scheduler == schedulers.MAAR
            self._fill(kube, scheduler)
            if is_maar:
                child = schedulers.start_maar(plane, CONF)
            else:
                child = schedulers.start_kube_scheduler(plane)
            self._warm_up(plane, scheduler)
            options = POD | {"priorityClassName": "urgent", "schedulerName": scheduler}
            pods = [
                objects.pod(f"urgent-{i}", group="urgent", **options) for i in range(self.incoming)
            ]

            def submit():
                if is_maar:
                    spec = {"min_member": self.incoming, "priorityClassName": "urgent"}
                    kube.create(kinds.POD_GROUP, objects.pod_group("urgent", **spec))
                kube.create_all(kinds.POD, pods)

            cpu_before = cpu_seconds([child])
            result = result_of(
                [child], time_binds(plane, self.incoming, submit), cpu_before=cpu_before
            )
            left = len(kube.list(kinds.POD, fieldSelector="spec.nodeName!="))
            check_placement(kube, left)
            print(f"    ({self.nodes * PODS_PER_NODE + 1 + self.incoming - left} victims)")
            return result

    def _fill(self, kube, scheduler):
        """Gangs of eight, each spread over eight nodes."""
        nodes = create_nodes(kube, self.nodes)
        kube.create(kinds.PRIORITY_CLASS, {"metadata": {"name": "urgent"}, "value": 1000})
        if scheduler == schedulers.MAAR:
            create_open_queue(kube)
            groups = [
                objects.pod_group(f"g{i}", min_member=PODS_PER_NODE) for i in range(self.nodes)
            ]
            kube.create_all(kinds.POD_GROUP, [*groups, objects.pod_group("probe")])
        pods = (
            objects.pod(
                f"g{gang}-{member}",
                group=f"g{gang}",
                schedulerName=scheduler,
                nodeName=nodes[(gang + member) % self.nodes],
                **POD,
            )
            for gang in range(self.nodes)
            for member in range(PODS_PER_NODE)
        )
        kube.create_all(kinds.POD, pods)

    def _warm_up(self, plane, scheduler):
        """Until the scheduler has loaded the cluster, and has written what it has to."""
        probe = objects.pod("probe", group="probe", schedulerName=scheduler)
        time_binds(plane, 1, partial(plane.kube.create, kinds.POD, probe))
        plane.children.wait_for(
            "every PodGroup's status",
            lambda: all(map(_is_running, plane.kube.list(kinds.POD_GROUP))),
            seconds=300,
        )


def _is_running(group):
    return group.get("status", {}).get("phase") == "Running"


def race(scale):
    workload = Preemption(nodes=ceil(1000 * scale), incoming=ceil(64 * scale))
    return Race(
        f"a gang of {workload.incoming} preempts on {workload.nodes:,} full nodes with"
        f" {workload.nodes * PODS_PER_NODE:,} pods, from its first create to its last bind",
        {
            "Maar": partial(workload.run, schedulers.MAAR),
            "kube-scheduler": partial(workload.run, schedulers.KUBE_SCHEDULER),
        },
    )
