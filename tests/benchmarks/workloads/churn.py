"""A full cluster with a backlog in 100 queues, on which gangs end and arrive all the time."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from math import ceil

from maar.api import kinds
from tests.benchmarks import schedulers
from tests.benchmarks.race import Meter, Race
from tests.benchmarks.referee import check_placement, finish, watching_binds
from tests.benchmarks.scene import Scene, create_nodes, node_name
from tests.support import objects
from tests.support.actions import create_open_queue

QUEUES = 100
MEMBERS = 4
"""Also the pods that fill a node."""
LANES = 8
"""The gangs whose room is free at once."""
_ENDED = {"status": {"phase": "Succeeded"}}


@dataclass(frozen=True)
class Churn:
    nodes: int
    backlog: int
    turnover: int

    def fill(self, kube):
        create_nodes(kube, self.nodes)
        create_open_queue(kube)
        for number in range(QUEUES):
            create_open_queue(kube, f"team-{number}", weight=1 + number % 3)
        gangs = range(self.nodes + self.backlog)
        kube.create_all(kinds.POD_GROUP, map(_group, gangs))
        kube.create_all(kinds.POD, (pod for gang in gangs for pod in self._pods(gang)))

    def run(self, scene, start, directory, tools):
        with scene.staged(directory, tools) as plane:
            meter = Meter(plane, [schedulers.warmed_up(plane, start)])
            with watching_binds(plane.kube) as binds:
                seconds = finish(plane, self._turn_over(plane.kube.client, binds))
            result = meter.read(seconds, own_writes=self.turnover * (1 + 2 * MEMBERS))
            check_placement(plane.kube, self.nodes * MEMBERS + 1)
            return result

    async def _turn_over(self, client, binds):
        """Each lane ends a gang and submits another, then waits until that room is used again."""
        ending = iter(range(self.turnover))

        async def lane():
            for gang in ending:
                for pod in self._pods(gang):
                    await client.patch(kinds.POD, kinds.key_of(pod), _ENDED, subresource="status")
                arriving = self.nodes + self.backlog + gang
                await client.create(kinds.POD_GROUP, _group(arriving))
                for pod in self._pods(arriving):
                    await client.create(kinds.POD, pod)
                await binds.reached((gang + 1) * MEMBERS)

        began = time.monotonic()
        await asyncio.gather(*(lane() for _ in range(LANES)))
        return binds.moments[-1] - began

    def _pods(self, gang):
        """The first gangs run already, each spread over four nodes."""
        for member in range(MEMBERS):
            node = node_name((gang + member) % self.nodes) if gang < self.nodes else ""
            yield objects.pod(
                f"g{gang}-{member}",
                group=f"g{gang}",
                cpu=32 // MEMBERS,
                memory=f"{4 * (1 + gang % 7)}Gi",
                nodeName=node,
            )


def _group(gang):
    return objects.pod_group(f"g{gang}", min_member=MEMBERS, queue=f"team-{gang % QUEUES}")


def race(scale):
    churn = Churn(ceil(1000 * scale), backlog=ceil(300 * scale), turnover=ceil(300 * scale))
    run = partial(churn.run, Scene(churn.fill))
    return Race(
        f"{churn.turnover:,} gangs of {MEMBERS} end, {LANES} at a time, on {churn.nodes:,} full"
        f" nodes, while {churn.backlog:,} wait in {QUEUES} queues",
        {name: partial(run, start) for name, start in schedulers.WITH_THE_BEST.items()},
    )
