"""How much of a cluster's GPUs is allocated once pods that never end have asked for 130% of them.

Set MAAR_GPU_TRACE to a folder with Alibaba's trace to add its mixes to the synthetic ones.
"""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from maar.api import cards, keys, kinds
from tests.benchmarks import mixes, packers
from tests.benchmarks.mixes import WHOLE
from tests.support import objects

_POLICIES = {
    "FGD": packers.fragmentation_gradient_descent,
    "best fit": packers.best_fit,
    "random": packers.random_fit,
}
_CARD_MIB, _CARD_SLOTS = 16_000, 20


def manifests(draw):
    """With fractions in the mix, every card is shared through vGPU. A Job has one pod."""
    is_shared = any(each.millis_of_each % WHOLE for each in draw.requests)
    for index, machine in enumerate(draw.machines):
        yield kinds.NODE, _node(f"node-{index:05}", machine, is_shared=is_shared)
    for index, request in enumerate(draw.requests):
        template = objects.template(**_size(request, is_shared=is_shared))
        if is_shared and request.gpus:
            template["spec"]["containers"][0]["resources"]["limits"] = {
                cards.VGPU_NUMBER: str(request.gpus),
                cards.VGPU_MEMORY: str(_CARD_MIB * request.millis_of_each // WHOLE),
            }
        body = objects.job(f"job-{index}", tasks=[objects.task(pod_template=template)])
        body["metadata"]["annotations"] = {keys.SIMULATED_ARRIVAL: f"{index}ms"}
        yield kinds.JOB, body


def _size(each, *, is_shared):
    gpus = 0 if is_shared else each.gpus
    return {"cpu": f"{each.cpu_millis}m", "memory": f"{each.memory_mib}Mi", "gpu": gpus}


def _node(name, machine, *, is_shared):
    body = objects.node(name, **_size(machine, is_shared=is_shared))
    if is_shared:
        each_card = {
            cards.VGPU_NUMBER: _CARD_SLOTS,
            cards.VGPU_MEMORY: _CARD_MIB,
            cards.VGPU_CORES: cards.ALL_CORES,
        }
        body["status"]["allocatable"] |= {r: str(n * machine.gpus) for r, n in each_card.items()}
        register = cards.format_register(
            cards.RegisteredCard(f"GPU-{name}-{index}", _CARD_SLOTS, _CARD_MIB, "NVIDIA-T4")
            for index in range(machine.gpus)
        )
        body["metadata"].setdefault("annotations", {})[cards.REGISTER] = register
    return body


def allocated_by_maar(draw, directory):
    directory.mkdir(parents=True, exist_ok=True)
    typed = (
        json.dumps({"apiVersion": kind.api_version, "kind": kind.name, **body})
        for kind, body in manifests(draw)
    )
    (directory / "input.yaml").write_text("\n---\n".join(typed))
    command = [sys.executable, "-m", "maar.cli", "simulate", "input.yaml", "-o", "json"]
    until = f"--until={len(draw.requests)}ms"
    (report,) = json.loads(subprocess.check_output([*command, until], cwd=directory))["runs"]
    assert not report["evictions"]
    assert len(report["jobs"]) == len(draw.requests)
    started = (job["name"] for job in report["jobs"] if job["started"] is not None)
    return sum(draw.requests[int(name.rpartition("-")[2])].gpu_millis for name in started)


@dataclass(frozen=True)
class Packing:
    scale: float
    title = "the percentage of GPUs allocated; each run is another draw of the pods"

    def run(self, tools, directory, *, only=None, runs=1):
        names = [name for name in ("Maar", *_POLICIES) if only in (None, name)]
        if not names:
            raise SystemExit(f"no contestant {only!r}: choose from Maar, {', '.join(_POLICIES)}")
        chosen = mixes.synthetic()
        if folder := os.environ.get("MAAR_GPU_TRACE"):
            chosen = mixes.from_trace(Path(folder)) | chosen
        else:
            print("  MAAR_GPU_TRACE is not set, so Alibaba's trace is left out.\n")
        width = max(map(len, chosen))
        print("", " " * width, *(f"{name:>8}" for name in names), sep="  ")
        for title, mix in chosen.items():
            draws = [mix.draw(seed, self.scale) for seed in range(runs)]
            means = (
                statistics.mean(percentage(name, mix, draw, directory) for draw in draws)
                for name in names
            )
            print("", title.ljust(width), *(f"{each:8.2f}" for each in means), sep="  ", flush=True)


def percentage(name, mix, draw, directory):
    if name == "Maar":
        millis = allocated_by_maar(draw, directory)
    else:
        millis = packers.allocated_millis(draw, _POLICIES[name](mix))
    return 100 * millis / WHOLE / sum(each.gpus for each in draw.machines)


def race(scale):
    return Packing(scale)
