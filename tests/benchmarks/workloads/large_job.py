"""One Job at three sizes, to show that its cost grows linearly with its pods."""

import time
from functools import partial
from math import ceil

from maar.local.cluster import COMPONENTS, LocalCluster
from tests.benchmarks.race import Meter, Race
from tests.support import objects
from tests.support.jobs import SubmittedJob

PODS_A_NODE = 25


def race(scale):
    sizes = [ceil(pods * scale) for pods in (5000, 2500, 1250)]
    nodes = sizes[0] // PODS_A_NODE + 1
    return Race(
        f"one gang on {nodes:,} simulated nodes, from its create until the Job is Completed",
        {f"a Job of {pods:,} pods": partial(run, nodes, pods) for pods in sizes},
        compares=False,
    )


def run(nodes, pods, directory, tools):
    task = objects.task("worker", pods, objects.template(cpu=1, run_time="0s"))
    with LocalCluster(directory, tools, nodes=nodes) as cluster:
        meter = Meter(cluster, [cluster.children[name] for name in COMPONENTS])
        began = time.monotonic()
        job = SubmittedJob(cluster.kube, "default", task)
        cluster.children.wait_for(
            "the Job to complete",
            lambda: job.status().get("state", {}).get("phase") == "Completed",
            seconds=900,
        )
        result = meter.read(time.monotonic() - began)
        assert job.status()["succeeded"] == pods
        return result | {"CPU ms a pod": 1000 * result["CPU s"] / pods}
