"""`maar simulate` on many jobs, from reading their YAML to writing the timeline."""

import json
import random
import resource
import subprocess
import sys
from dataclasses import dataclass

import yaml

from maar.api import keys, kinds
from tests.support import objects

_QUEUES = ("research", "product", "analytics", "students")
_SIZES = (1, 1, 1, 1, 2, 2, 4, 8)
_GPUS = (1, 1, 2, 4, 8)
_MINUTES = (5, 120)
_LOAD = 0.95


def manifests(jobs, nodes):
    """Jobs arrive at random, and ask for nearly all that the nodes have."""
    chance, now = random.Random(0), 0.0
    gpu_seconds = sum(_SIZES) / len(_SIZES) * sum(_GPUS) / len(_GPUS) * sum(_MINUTES) * 30
    for index in range(nodes):
        yield kinds.NODE, objects.node(f"node-{index}", cpu=64, memory="512Gi", gpu=8)
    for name in _QUEUES:
        yield kinds.QUEUE, objects.queue(name)
    for index in range(jobs):
        now += chance.expovariate(_LOAD * nodes * 8 / gpu_seconds)
        gpus = chance.choice(_GPUS)
        template = objects.template(cpu=4 * gpus, memory=f"{32 * gpus}Gi", gpu=gpus)
        body = objects.job(
            f"job-{index}",
            tasks=[objects.task(replicas=chance.choice(_SIZES), pod_template=template)],
            queue=chance.choice(_QUEUES),
            runningEstimate=f"{chance.randint(*_MINUTES)}m",
        )
        body["metadata"]["annotations"] = {keys.SIMULATED_ARRIVAL: f"{now:.0f}s"}
        yield kinds.JOB, body


@dataclass(frozen=True)
class Simulation:
    jobs: int
    nodes: int

    @property
    def title(self):
        return f"{self.jobs:,} jobs on {self.nodes} nodes, at {_LOAD:.0%} load"

    def run(self, tools, directory, *, only=None, runs=1):
        if only not in (None, "Maar"):
            return
        directory.mkdir(parents=True, exist_ok=True)
        typed = (
            {"apiVersion": kind.api_version, "kind": kind.name, **body}
            for kind, body in manifests(self.jobs, self.nodes)
        )
        (directory / "input.yaml").write_text(yaml.dump_all(typed, Dumper=yaml.CSafeDumper))
        command = [sys.executable, "-m", "maar.cli", "simulate", "input.yaml", "-o", "json"]
        for _ in range(runs):
            before = _cpu_seconds()
            output = subprocess.check_output([*command, "--html", "timeline.html"], cwd=directory)
            (report,) = json.loads(output)["runs"]
            print(f"  {_cpu_seconds() - before:.1f} s of CPU; the jobs ended {report['states']}")


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def race(scale):
    return Simulation(jobs=round(10_000 * scale), nodes=100)
