"""A cluster full of waiting gangs, timed from the scheduler's start to the last bind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from maar.api import keys, kinds
from maar.local.controlplane import ControlPlane
from tests.benchmarks import schedulers
from tests.benchmarks.race import result_of
from tests.benchmarks.referee import check_placement, time_binds
from tests.support import objects
from tests.support.actions import create_open_queue

GANG_SIZE = 10
ZONES = 10


def create_nodes(kube, count, **options):
    """Hand-made nodes of 32 CPUs and 128Gi, in ten zones. Returns their names."""
    names = [f"node-{index:05}" for index in range(count)]
    options = {"cpu": 32, "memory": "128Gi"} | options
    zone = "topology.kubernetes.io/zone"
    nodes = (
        objects.node(name, labels={zone: f"zone-{index % ZONES}"}, **options)
        for index, name in enumerate(names)
    )
    kube.create_all(kinds.NODE, nodes)
    return names


@dataclass(frozen=True)
class Burst:
    nodes: int
    gangs: int
    pod_options: Callable[[str], dict]
    """From a gang's name to the keywords of `objects.pod` for its members."""
    check: Callable[[list[dict]], None] = lambda pods: None
    """Asserts whatever else must hold of the bound pods."""

    @property
    def size(self):
        pods = self.gangs * GANG_SIZE
        return f"{self.nodes:,} nodes and {pods:,} waiting pods in gangs of {GANG_SIZE}"

    def contestants(self):
        return {
            "Maar": partial(self._run, self._prepare_maar),
            "kube-scheduler": partial(self._run, self._prepare_kube_scheduler),
            "binds only": partial(self._run, self._prepare_binder),
        }

    def _run(self, prepare, directory, tools):
        with ControlPlane(directory, tools) as plane:
            start = prepare(plane, create_nodes(plane.kube, self.nodes))
            contestant = []
            count = self.gangs * GANG_SIZE
            seconds = time_binds(plane, count, lambda: contestant.append(start()))
            result = result_of(contestant, seconds)
            self.check(check_placement(plane.kube, count))
            return result

    def _prepare_maar(self, plane, _):
        create_open_queue(plane.kube, keys.DEFAULT_QUEUE)
        groups = (objects.pod_group(gang, min_member=GANG_SIZE) for gang in self._gang_names())
        plane.kube.create_all(kinds.POD_GROUP, groups)
        self._create_pods(plane, schedulers.MAAR)
        return partial(schedulers.start_maar, plane)

    def _prepare_kube_scheduler(self, plane, _):
        self._create_pods(plane, schedulers.KUBE_SCHEDULER)
        return partial(schedulers.start_kube_scheduler, plane)

    def _prepare_binder(self, plane, nodes):
        pods = self._create_pods(plane, "none")
        plan = {kinds.key_of(pod): nodes[index % len(nodes)] for index, pod in enumerate(pods)}
        return partial(schedulers.start_binder, plane, plan)

    def _gang_names(self):
        return [f"gang-{index:04}" for index in range(self.gangs)]

    def _create_pods(self, plane, scheduler):
        pods = [
            objects.pod(
                f"{gang}-{member}", group=gang, schedulerName=scheduler, **self.pod_options(gang)
            )
            for gang in self._gang_names()
            for member in range(GANG_SIZE)
        ]
        plane.kube.create_all(kinds.POD, pods)
        return pods
