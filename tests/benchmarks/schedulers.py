"""Starts each scheduler on a control plane, as a child of it."""

import json
import sys
from functools import partial

from maar.api import keys, kinds
from tests.benchmarks.referee import await_last_write, time_binds
from tests.support import objects
from tests.support.paths import ROOT


def start_maar(plane, conf=None):
    """`conf` is the text of a volcano-scheduler.conf; without it, Maar uses Volcano's default."""
    command = [sys.executable, "-m", "maar.cli", "scheduler", f"--kubeconfig={plane.kubeconfig}"]
    if conf:
        (plane.state / "scheduler.conf").write_text(conf)
        command.append(f"--scheduler-conf={plane.state / 'scheduler.conf'}")
    return plane.children.start(
        "scheduler", command, directory=plane.state, environment={"DEBUG_SOCKET_DIR": "socks"}
    )


def start_kube_scheduler(plane, percentage=0):
    """It answers to Maar's name, so that both are given the same pods.

    It scores `percentage` of the nodes, and at least 100. By default that depends on their number.
    """
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 10_000, "burst": 10_000},
        "leaderElection": {"leaderElect": False},
        "percentageOfNodesToScore": percentage,
        "profiles": [{"schedulerName": keys.SCHEDULER_NAME}],
    }
    path = plane.state / "kube-scheduler.json"
    path.write_text(json.dumps(config))
    command = plane.kube_scheduler_command(path)
    return plane.children.start("kube-scheduler", command)


def start_binder(plane, plan):
    """`plan` maps each pod's key to its node."""
    path = plane.state / "plan.json"
    path.write_text(json.dumps(plan))
    command = [sys.executable, "-m", "tests.benchmarks.binder", plane.kubeconfig, path]
    return plane.children.start("binder", command, directory=ROOT)


def start_floor(plane):
    command = [sys.executable, "-m", "tests.benchmarks.floor", plane.kubeconfig]
    return plane.children.start("floor", command, directory=ROOT)


def warmed_up(plane, start):
    """The scheduler, once it has bound one pod that asks for nothing, and has nothing to write."""
    child = start(plane)
    plane.kube.create(kinds.POD_GROUP, objects.pod_group("probe"))
    time_binds(plane, 1, lambda: plane.kube.create(kinds.POD, objects.pod("probe", group="probe")))
    await_last_write(plane.kube)
    return child


STARTS = {"Maar": start_maar, "kube-scheduler": start_kube_scheduler}
WITH_THE_BEST = STARTS | {
    "kube-scheduler at 1%": partial(start_kube_scheduler, percentage=1),
    "necessary requests": start_floor,
}
"""For workloads whose pods ask for nothing but the same CPU, and some memory."""
