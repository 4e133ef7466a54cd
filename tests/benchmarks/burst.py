"""A cluster full of waiting gangs, timed from the scheduler's start to the last bind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial

from maar.api import kinds
from tests.benchmarks import schedulers
from tests.benchmarks.race import Meter, Race
from tests.benchmarks.referee import check_placement, time_binds
from tests.benchmarks.scene import Scene, create_nodes, node_name
from tests.support import objects
from tests.support.actions import create_open_queue

GANG_SIZE = 10


@dataclass(frozen=True)
class Burst:
    nodes: int
    gangs: int
    pod_options: Callable[[str, int], dict] = lambda gang, number: {"cpu": 1, "memory": "1Gi"}
    """From a pod's gang and its number among all pods to its keywords for `objects.pod`."""
    check: Callable[[list[dict]], None] = lambda pods: None
    """Asserts whatever else must hold of the bound pods."""
    starts: dict[str, Callable] = field(default_factory=schedulers.STARTS.copy)

    @property
    def pods(self):
        return self.gangs * GANG_SIZE

    @property
    def size(self):
        return f"{self.nodes:,} nodes and {self.pods:,} waiting pods in gangs of {GANG_SIZE}"

    @cached_property
    def scene(self):
        return Scene(self._fill)

    def race(self, title):
        contestants = {name: partial(self._run, start) for name, start in self._starts().items()}
        return Race(f"{self.size}, {title}", contestants)

    def _starts(self):
        return self.starts | {"binds only": self._start_binder}

    def _check(self, kube):
        self.check(check_placement(kube, self.pods))

    def _run(self, start, directory, tools):
        with self.scene.staged(directory, tools) as plane:
            meter = Meter(plane, [])
            seconds = time_binds(plane, self.pods, lambda: meter.children.append(start(plane)))
            result = meter.read(seconds)
            self._check(plane.kube)
            return result

    def _fill(self, kube):
        create_nodes(kube, self.nodes)
        create_open_queue(kube)
        gangs = dict.fromkeys(gang for gang, _ in self._members())
        groups = (objects.pod_group(gang, min_member=GANG_SIZE) for gang in gangs)
        kube.create_all(kinds.POD_GROUP, groups)
        pods = (
            objects.pod(name, group=gang, **self.pod_options(gang, number))
            for number, (gang, name) in enumerate(self._members())
        )
        kube.create_all(kinds.POD, pods)

    def _members(self):
        gangs = (f"gang-{index:04}" for index in range(self.gangs))
        return [(gang, f"{gang}-{member}") for gang in gangs for member in range(GANG_SIZE)]

    def _start_binder(self, plane):
        members = enumerate(self._members())
        plan = {f"default/{name}": node_name(number % self.nodes) for number, (_, name) in members}
        return schedulers.start_binder(plane, plan)
