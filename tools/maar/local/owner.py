"""The process that starts a local cluster, keeps it running, and stops it.

`maar.local.detach` runs it as `python -m maar.local.owner DIR NODES AUTOSCALE HARDWARE DEMO`.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from maar.kube.errors import ApiError
from maar.local.cluster import COMPONENTS, EXPLAINER, HISTORY, LocalCluster
from maar.local.demo import Demo
from maar.local.errors import LocalClusterError
from maar.local.features import check_supported
from maar.local.hardware import Hardware
from maar.local.ownership import claim
from maar.local.signals import interrupted_by_signals
from maar.local.tools import install_tools


@interrupted_by_signals()
def own_cluster(
    directory: Path,
    *,
    nodes: int,
    autoscale: int,
    hardware: Hardware,
    demo: bool = False,
    report: Callable[[str], object],
    on_ready: Callable[[], object],
) -> None:
    """Runs until a signal, which raises KeyboardInterrupt once everything has stopped."""
    check_supported(hardware)
    is_claimed = claim(directory)
    tools = install_tools(report)
    values = {HISTORY: {"enabled": True}}
    with LocalCluster(
        directory, tools, nodes=nodes, hardware=hardware, values=values, report=report
    ) as cluster:
        if autoscale:
            report(f"Starting a simulated autoscaler, for up to {autoscale} more nodes")
            cluster.start_autoscaler(autoscale)
        workload = _start_demo(cluster, report) if demo else None
        on_ready()
        # Without the lock's file, `maar down` could not find this cluster any more.
        while is_claimed():
            _restart_crashed(cluster, report)
            # A component may be restarting, or the user may have closed a queue.
            with suppress(ApiError):
                if workload:
                    workload.step()
            time.sleep(1)


def _start_demo(cluster: LocalCluster, report: Callable[[str], object]) -> Demo:
    report("Adding the demo's queues and Jobs")
    workload = Demo(cluster)
    workload.start()
    return workload


def _restart_crashed(cluster: LocalCluster, report: Callable[[str], object]) -> None:
    """Maar's components come back, as under a Deployment. The control plane does not."""
    for child in cluster.children.values():
        if child.crashed:
            if child.name not in (*COMPONENTS, EXPLAINER, HISTORY):
                raise LocalClusterError(child.last_words())
            report(f"The {child.name} exited; restarting it. See {child.log_path}")
            child.start()


def _own_detached(
    directory: Path, nodes: int, autoscale: int, hardware: Hardware, demo: bool
) -> None:
    def tell(**message: object) -> None:
        print(json.dumps(message), flush=True)

    def on_ready() -> None:
        tell(ready=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    try:
        own_cluster(
            directory,
            nodes=nodes,
            autoscale=autoscale,
            hardware=hardware,
            demo=demo,
            report=lambda step: tell(step=step),
            on_ready=on_ready,
        )
    except (LocalClusterError, OSError) as error:
        tell(error=str(error))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _own_detached(
            Path(sys.argv[1]),
            int(sys.argv[2]),
            int(sys.argv[3]),
            Hardware.from_argument(sys.argv[4]),
            bool(int(sys.argv[5])),
        )
