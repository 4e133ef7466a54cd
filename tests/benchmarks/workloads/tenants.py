"""The Jobs of `jobs`, with and without tenants who ask the explainer without pause."""

import asyncio
from contextlib import suppress
from functools import partial
from math import ceil

from maar.api import kinds
from maar.kube.queries import QueryError, ask
from maar.local.cluster import LocalCluster
from tests.benchmarks.burst import GANG_SIZE
from tests.benchmarks.race import Race
from tests.benchmarks.referee import time_binds
from tests.benchmarks.scene import create_nodes
from tests.benchmarks.workloads.jobs import TEMPLATE
from tests.support import objects
from tests.support.actions import create_namespace
from tests.support.background import running
from tests.support.waiting import wait_until

TENANTS = 8


def race(scale):
    nodes, jobs = ceil(1000 * scale), ceil(300 * scale)
    return Race(
        f"{jobs:,} Jobs of {GANG_SIZE} pods on {nodes:,} nodes, while {TENANTS} namespaces ask",
        {"Asked": partial(run, nodes, jobs, TENANTS), "Quiet": partial(run, nodes, jobs, 0)},
    )


def run(nodes, jobs, tenants, directory, tools):
    def job(name):
        return objects.job(name, tasks=[objects.task("worker", GANG_SIZE, TEMPLATE)])

    async def keep_asking(namespace):
        while True:
            with suppress(QueryError):
                spec = {"resource": "cpu"}
                await ask(kube.client, kinds.EXPLAIN_QUERY, namespace, spec, seconds=600)
                answered.append(namespace)

    async def all_keep_asking():
        await asyncio.gather(*map(keep_asking, namespaces))

    with LocalCluster(directory, tools, nodes=0) as cluster:
        kube, answered = cluster.kube, []
        cluster.children["simulator"].stop()
        create_nodes(kube, nodes)
        namespaces = [create_namespace(kube) for _ in range(tenants)]
        bodies = [job(f"job-{index:04}") for index in range(jobs)]
        with running(kube, all_keep_asking()):
            time_binds(cluster, GANG_SIZE, partial(kube.create, kinds.JOB, job("first")))
            wait_until(lambda: len(answered) >= tenants)
            create = partial(kube.create_all, kinds.JOB, bodies)
            seconds = time_binds(cluster, jobs * GANG_SIZE, create)
        return {"last bind (s)": seconds, "answers": len(answered)}
