"""How soon a small gang starts, from the create of its last pod to its last bind."""

import asyncio
import statistics
import time
from functools import partial

from maar.api import kinds
from tests.benchmarks import schedulers
from tests.benchmarks.burst import GANG_SIZE, Burst
from tests.benchmarks.race import Race, cpu_seconds, peak_mib
from tests.benchmarks.referee import finish, watching_binds
from tests.support import objects

MEMBERS = 8
_GANGS = 21
_PAUSE_SECONDS = 0.3
_IDLE_SECONDS = 10


def latency_race(title, *, nodes, stuck_pods, starts=schedulers.STARTS):
    """A stuck pod asks for more CPUs than any node has."""
    scene = Burst(nodes, stuck_pods // GANG_SIZE, lambda *_: {"cpu": 64}).scene
    return Race(title, {name: partial(_run, scene, start) for name, start in starts.items()})


def _run(scene, start, directory, tools):
    with scene.staged(directory, tools) as plane:
        children = [schedulers.warmed_up(plane, start)]
        cpu_before = cpu_seconds(children)
        time.sleep(_IDLE_SECONDS)
        idle = (cpu_seconds(children) - cpu_before) / _IDLE_SECONDS
        with watching_binds(plane.kube) as binds:
            latencies = finish(plane, _submit_gangs(plane.kube.client, binds))
        return {
            "median ms": statistics.median(latencies) * 1000,
            "worst ms": max(latencies) * 1000,
            "idle CPU %": idle * 100,
            "peak MiB": peak_mib(children),
        }


async def _submit_gangs(client, binds):
    """Pods are created one after another, and the clock starts as the last is sent."""
    latencies = []
    for number in range(_GANGS):
        name = f"small-{number}"
        await client.create(kinds.POD_GROUP, objects.pod_group(name, min_member=MEMBERS))
        for member in range(MEMBERS):
            sent = time.monotonic()
            await client.create(kinds.POD, objects.pod(f"{name}-{member}", group=name, cpu="100m"))
        latencies.append(await binds.reached((number + 1) * MEMBERS) - sent)
        await asyncio.sleep(_PAUSE_SECONDS)
    return latencies
