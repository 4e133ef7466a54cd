"""Many small Jobs, through admission, the Job controller and the scheduler."""

import sys
from functools import partial
from math import ceil

from maar.api import keys, kinds
from maar.local.cluster import COMPONENTS, NAMESPACE, RELEASE, LocalCluster
from maar.local.controlplane import ControlPlane
from tests.benchmarks import schedulers
from tests.benchmarks.burst import GANG_SIZE
from tests.benchmarks.race import Meter, Race
from tests.benchmarks.referee import check_placement, time_binds
from tests.benchmarks.scene import create_nodes
from tests.support import objects
from tests.support.paths import ROOT

TEMPLATE = objects.template(cpu=1, memory="1Gi", schedulerName=keys.SCHEDULER_NAME)


def race(scale):
    nodes, jobs = ceil(1000 * scale), ceil(300 * scale)
    return Race(
        f"{jobs:,} Jobs of {GANG_SIZE} pods on {nodes:,} nodes,"
        " from the first create to the last bind",
        {
            "Maar": partial(run_maar, nodes, jobs),
            "Kubernetes": partial(run_kubernetes, nodes, jobs),
            "necessary writes": partial(run_writer, nodes, jobs),
        },
    )


def volcano_job(name):
    return objects.job(name, tasks=[objects.task("worker", GANG_SIZE, TEMPLATE)])


def run_maar(nodes, jobs, directory, tools):
    with LocalCluster(directory, tools, nodes=0) as cluster:
        cluster.children["simulator"].stop()
        create_nodes(cluster.kube, nodes)
        contestant = [cluster.children[name] for name in COMPONENTS]
        return submit(cluster, contestant, kinds.JOB, volcano_job, jobs)


def run_writer(nodes, jobs, directory, tools):
    """Maar's admission, then a client in place of its controllers and its scheduler."""
    with LocalCluster(directory, tools, nodes=0) as cluster:
        cluster.children["simulator"].stop()
        cluster.children["operator"].stop()
        create_nodes(cluster.kube, nodes)
        kubeconfig = cluster.service_account_kubeconfig(NAMESPACE, f"{RELEASE}-operator")
        command = [sys.executable, "-m", "tests.benchmarks.job_writer", kubeconfig, str(nodes)]
        writer = cluster.children.start("writer", command, directory=ROOT)
        contestant = [writer, cluster.children["webhook"]]
        return submit(cluster, contestant, kinds.JOB, volcano_job, jobs)


def run_kubernetes(nodes, jobs, directory, tools):
    """Its own Job controller, and kube-scheduler."""

    def job(name):
        spec = {"completions": GANG_SIZE, "parallelism": GANG_SIZE, "template": TEMPLATE}
        return {"metadata": {"name": name, "namespace": "default"}, "spec": spec}

    with ControlPlane(directory, tools, controllers=True) as plane:
        create_nodes(plane.kube, nodes)
        scheduler = schedulers.start_kube_scheduler(plane)
        contestant = [plane.children["kube-controller-manager"], scheduler]
        return submit(plane, contestant, kinds.BATCH_JOB, job, jobs)


def submit(plane, contestant, kind, job, count):
    """One Job goes first, untimed, to show that every component is up."""
    time_binds(plane, GANG_SIZE, partial(plane.kube.create, kind, job("first")))
    bodies = [job(f"job-{index:04}") for index in range(count)]
    meter = Meter(plane, contestant)
    seconds = time_binds(plane, count * GANG_SIZE, partial(plane.kube.create_all, kind, bodies))
    result = meter.read(seconds, own_writes=count)
    check_placement(plane.kube, (count + 1) * GANG_SIZE)
    return result
