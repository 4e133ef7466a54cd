"""Puts Volcano's examples and user guide to a local cluster: `python -m tests.compatibility`."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from maar.api import kinds
from maar.local.cluster import LocalCluster
from maar.local.errors import LocalClusterError
from maar.local.gpus import device_class, resource_slice
from maar.local.hardware import GpuMode, Hardware
from maar.local.nodes import simulated_node
from maar.local.tools import install_tools
from tests.compatibility.samples import SETTINGS, samples_in
from tests.compatibility.trial import Trial
from tests.compatibility.verdicts import Outcome
from tests.support.networks import hypernode

_COLUMNS = ("`example/`", "The guide's manifests", "The guide's configurations")


def column_of(sample):
    return 0 if sample.place.startswith("example/") else 2 if sample.kind == SETTINGS else 1


def equip(kube):
    """Gives the four nodes a network, and adds a node for each other way to offer GPUs."""
    for name, nodes in {"left": ["node-0", "node-1"], "right": ["node-2", "node-3"]}.items():
        kube.create(kinds.HYPER_NODE, hypernode(name, 1, nodes=nodes))
    kube.create(kinds.HYPER_NODE, hypernode("top", 2, children=["left", "right"], tier_name="zone"))
    for index, mode in enumerate((GpuMode.VGPU, GpuMode.GPU_SHARE, GpuMode.DRA), start=4):
        node = kube.create(kinds.NODE, simulated_node(index, Hardware(mode)))["metadata"]
    kube.apply(kinds.DEVICE_CLASS, device_class())
    kube.create(kinds.RESOURCE_SLICE, resource_slice(node["name"], 4, node_uid=node["uid"]))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.compatibility")
    parser.add_argument("checkout", type=Path, help="a folder with Volcano's source")
    parser.add_argument("--only", default="", help="a part of the files' paths")
    options = parser.parse_args()
    if not (options.checkout / "docs" / "user-guide").is_dir():
        parser.error(f"{options.checkout} has no docs/user-guide: name a checkout of Volcano")

    samples = list(samples_in(options.checkout))
    counts = Counter()
    with (
        tempfile.TemporaryDirectory(prefix="maar-compatibility-") as scratch,
        LocalCluster(Path(scratch), install_tools(print), nodes=4) as cluster,
    ):
        equip(cluster.kube)
        for sample in (each for each in samples if options.only in each.place):
            neighbours = [each for each in samples if each.topic == sample.topic]
            outcome, detail = Trial(cluster, sample, neighbours).verdict()
            counts[outcome, column_of(sample)] += 1
            print(f"{outcome.name:<11} {sample}{': ' * bool(detail)}{detail}", flush=True)

    print(f"\n| Outcome | {' | '.join(_COLUMNS)} | All |\n|---|---|---|---|---|")
    for outcome in Outcome:
        row = [counts[outcome, column] for column in range(len(_COLUMNS))]
        print(f"| {outcome.value} | {' | '.join(map(str, [*row, sum(row)]))} |")
    return any(outcome in (Outcome.UNEXPLAINED, Outcome.IGNORED) for outcome, _ in counts)


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except LocalClusterError as error:
        raise SystemExit(f"Error: {error}") from error
