"""One urgent gang on a full cluster, timed from its first create to its last bind."""

import asyncio
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from math import ceil

from maar.api import kinds
from maar.kube.client import path_of
from tests.benchmarks import schedulers
from tests.benchmarks.race import Meter, Race
from tests.benchmarks.referee import check_placement, time_binds
from tests.benchmarks.scene import Scene, create_nodes, node_name
from tests.support import objects
from tests.support.actions import bind, create_open_queue
from tests.support.world import policy, policy_file

PODS_PER_NODE = 8
# There are no kubelets to finish a graceful deletion.
POD = {"cpu": 4, "memory": "8Gi", "terminationGracePeriodSeconds": 0}
CONF = policy_file(policy("enqueue, allocate, backfill, gangpreempt"))


@dataclass(frozen=True)
class Preemption:
    nodes: int
    incoming: int

    def fill(self, kube):
        """Gangs of eight, each spread over eight nodes."""
        create_nodes(kube, self.nodes)
        create_open_queue(kube)
        kube.create(kinds.PRIORITY_CLASS, {"metadata": {"name": "urgent"}, "value": 1000})
        groups = (objects.pod_group(f"g{i}", min_member=PODS_PER_NODE) for i in range(self.nodes))
        kube.create_all(kinds.POD_GROUP, groups)
        pods = (
            objects.pod(
                f"g{gang}-{member}",
                group=f"g{gang}",
                nodeName=node_name((gang + member) % self.nodes),
                **POD,
            )
            for gang in range(self.nodes)
            for member in range(PODS_PER_NODE)
        )
        kube.create_all(kinds.POD, pods)

    def run(self, scene, start, directory, tools):
        """Without a scheduler to `start`, the benchmark itself makes the necessary requests."""
        urgent = {"priorityClassName": "urgent"}
        group = objects.pod_group("urgent", min_member=self.incoming, **urgent)
        pods = [
            objects.pod(f"urgent-{i}", group="urgent", **POD, **urgent)
            for i in range(self.incoming)
        ]
        with scene.staged(directory, tools) as plane:
            kube = plane.kube
            meter = Meter(plane, [schedulers.warmed_up(plane, start)] if start else [])
            bound = self.nodes * PODS_PER_NODE + len(meter.children) + self.incoming

            def submit():
                kube.create(kinds.POD_GROUP, group)
                kube.create_all(kinds.POD, pods)
                if not start:
                    kube.run(self._preempt(kube.client))

            seconds = time_binds(plane, self.incoming, submit)
            result = meter.read(seconds, own_writes=1 + self.incoming)
            left = len(kube.list(kinds.POD, fieldSelector="spec.nodeName!="))
            check_placement(kube, left)
            return result | {"victims": bound - left}

    async def _preempt(self, client):
        """Each pod takes the place of a member of the first gangs."""

        async def nominate(key, _, node):
            patch = {"status": {"nominatedNodeName": node}}
            await client.patch(kinds.POD, key, patch, subresource="status")

        async def evict(_, victim, __):
            body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim}}
            await client.send("POST", path_of(kinds.POD, f"default/{victim}", "eviction"), body)

        places = (divmod(number, PODS_PER_NODE) for number in range(self.incoming))
        plan = [
            (f"default/urgent-{n}", f"g{gang}-{member}", node_name((gang + member) % self.nodes))
            for n, (gang, member) in enumerate(places)
        ]
        for step in (nominate, evict, lambda key, _, node: bind(client, key, node)):
            await asyncio.gather(*starmap(step, plan))


def race(scale):
    workload = Preemption(nodes=ceil(1000 * scale), incoming=ceil(64 * scale))
    run = partial(workload.run, Scene(workload.fill))
    return Race(
        f"a gang of {workload.incoming} preempts on {workload.nodes:,} full nodes with"
        f" {workload.nodes * PODS_PER_NODE:,} pods, from its first create to its last bind",
        {
            "Maar": partial(run, partial(schedulers.start_maar, conf=CONF)),
            "kube-scheduler": partial(run, schedulers.start_kube_scheduler),
            "necessary requests": partial(run, None),
        },
    )
