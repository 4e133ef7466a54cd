"""Clusters, and mixes of pods to fill them with, for the `packing` benchmark."""

import csv
import random
from typing import NamedTuple

WHOLE = 1000
_OFFERED_LOAD = 1.3
_SIZES_IN_A_MIX = 30


class Machine(NamedTuple):
    cpu_millis: int
    memory_mib: int
    gpus: int


class Request(NamedTuple):
    cpu_millis: int
    memory_mib: int
    gpus: int
    millis_of_each: int

    @property
    def gpu_millis(self):
        return self.gpus * self.millis_of_each


class Mix(NamedTuple):
    machines: list[Machine]
    requests: list[Request]

    def draw(self, seed, scale=1):
        """The machines in a random order, and random pods that ask for 130% of their GPUs."""
        chance = random.Random(seed)
        count = max(round(len(self.machines) * scale), 1)
        machines = chance.sample(self.machines * -(-count // len(self.machines)), count)
        left = _OFFERED_LOAD * WHOLE * sum(each.gpus for each in machines)
        requests = []
        while (request := chance.choice(self.requests)).gpu_millis <= left:
            requests.append(request)
            left -= request.gpu_millis
        return Mix(machines, requests)


def from_trace(folder):
    """Alibaba's GPU trace of 2023, and mixes that are made of its pods."""
    machines = [Machine(*row) for row in _read(folder / "openb_node_list_gpu_node.csv", "gpu")]
    rows = _read(folder / "openb_pod_list_default.csv", "num_gpu", "gpu_milli")
    pods = [Request(*row) for row in rows]
    whole = [each for each in pods if each.millis_of_each in (0, WHOLE)]
    large = [each for each in pods if each.gpus > 1]
    return {
        "trace": Mix(machines, pods),
        "trace, no fractions": Mix(machines, whole),
        "trace, multi-GPU x12": Mix(machines, pods + large * 11),
        "trace, no fractions, multi-GPU x25": Mix(machines, whole + large * 24),
    }


def synthetic():
    alike = [Machine(96_000, 768 * 1024, 8)] * 200
    others = [
        Machine(64_000, 256 * 1024, 4),
        Machine(128_000, 512 * 1024, 8),
        Machine(48_000, 384 * 1024, 2),
    ]
    unlike = [alike[0], *others] * 60
    return {
        "small fractions": _invent(unlike, fractions=24, memory=0.7),
        "short of memory": _invent(unlike, fractions=9, large=3, plain=3, cpu=0.5, memory=0.95),
        "short of CPU": _invent(unlike, large=6, plain=8, memory=0.6),
        "mostly multi-GPU": _invent(alike, large=21),
        "some of everything": _invent(alike, fractions=12, large=9, plain=3),
    }


def _invent(machines, *, fractions=0, large=0, plain=0, cpu=0.8, memory=0.8):
    """So many of the 30 sizes are of each sort, and the rest take one GPU.

    `cpu` and `memory` are what a pod asks for on average, as a part of its GPUs' share.
    """
    chance = random.Random(0)
    gpus = [(1, chance.choice((100, 200, 250, 300, 400, 500, 600, 700))) for _ in range(fractions)]
    gpus += [(chance.choice((2, 2, 4, 4, 8)), WHOLE) for _ in range(large)] + [(0, 0)] * plain
    gpus += [(1, WHOLE)] * (_SIZES_IN_A_MIX - len(gpus))
    all_cpu, all_memory, all_gpus = map(sum, zip(*machines, strict=True))
    requests = []
    for count, millis in gpus:
        share = (count * millis / WHOLE or 0.7) / all_gpus
        spread = 0.5 if count < 4 else 0.15
        wanted = (
            round(share * total * chance.lognormvariate(-(spread**2) / 2, spread))
            for total in (all_cpu * cpu, all_memory * memory)
        )
        # Every pod fits on the first machine.
        sizes = map(min, wanted, machines[0])
        requests += [Request(*sizes, count, millis)] * (1 + int(chance.expovariate(0.1)))
    return Mix(machines, requests)


def _read(path, *gpu_columns):
    with path.open() as file:
        columns = "cpu_milli", "memory_mib", *gpu_columns
        return [[int(row[name]) for name in columns] for row in csv.DictReader(file)]
