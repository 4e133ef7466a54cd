"""A week of mixed gangs on racks in spines, in virtual time, with and without topology."""

import random
import statistics
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from maar.api import keys
from maar.scheduler import decisions
from tests.support.networks import PART, SOFT, TIERS, hard, subgroups
from tests.support.world import START, World, policy

SPINES, RACKS_PER_SPINE, NODES_PER_RACK, GPUS_PER_NODE = 4, 2, 8, 8
NODES = SPINES * RACKS_PER_SPINE * NODES_PER_RACK
SUBGROUP = 4
LOAD = 0.9
HOUR = 3600
WAYS = ("no topology", "soft", "soft, after waiting 2h", "hard")


class Arrival(NamedTuple):
    at: float
    pods: int
    gpus_each: int
    seconds: int
    estimate: int

    @property
    def fewest(self):
        """Spines and racks, on an empty cluster."""
        racks = ceil(self.pods / NODES_PER_RACK)
        return ceil(racks / RACKS_PER_SPINE), racks


def arrivals(seed, seconds):
    """By their part of the work: single pods, gangs that fit a rack, and larger ones."""
    rng, jobs = random.Random(seed), []
    for part, sizes, gpus, hours in (
        (0.1, (1,), (2, 4, 8), (2, 12)),
        (0.5, (2, 4, 8), (GPUS_PER_NODE,), (2, 12)),
        (0.4, (12, 16, 24), (GPUS_PER_NODE,), (2, 12)),
    ):
        # The work comes evenly. After a quiet weekend, every way would have done all of it.
        gpus_offered, at = LOAD * part * NODES * GPUS_PER_NODE, 0
        while at < seconds:
            pods, each = rng.choice(sizes), rng.choice(gpus)
            runs = round(rng.uniform(*hours) * HOUR)
            estimate = round(runs * rng.uniform(1, 1.5))
            jobs.append(Arrival(at, pods, each, runs, estimate))
            at += pods * each * runs / gpus_offered
    return sorted(jobs)


class Cluster(World):
    def __init__(self, way):
        self.way = way
        self.starts, self.spans = {}, {}
        packing = {"binpack.weight": 10, "binpack.resources": "nvidia.com/gpu"}
        tiers = () if way == "no topology" else TIERS
        super().__init__(policy=policy(tiers=tiers, binpack={"arguments": packing}))
        # Ties break by name, so names that follow the racks favour placement without topology.
        for index in range(NODES):
            rack = index // NODES_PER_RACK
            name, spine = f"{rack // RACKS_PER_SPINE}-{rack}-{index:03}", rack // RACKS_PER_SPINE
            labels = {"spine": str(spine), "rack": str(rack)}
            self.node(name, cpu=64, gpu=GPUS_PER_NODE, labels=labels)

    def submit(self, number, job):
        spec = {"runs": job.seconds, "estimate": job.estimate}
        if self.way != "no topology" and job.pods > 1:
            spines, racks = job.fewest
            is_hard = self.way == "hard" and spines == 1
            spec["networkTopology"] = hard(1 if racks == 1 else 2) if is_hard else SOFT
            if "waiting" in self.way:
                spec["annotations"] = {keys.TOPOLOGY_WAIT: "2h"}
            if racks > 1:
                rule = hard("rack") if self.way == "hard" else SOFT
                spec["subGroupPolicy"] = [subgroups(SUBGROUP, job.pods // SUBGROUP, rule)]
        self.mixed(name := f"{number:06}", {}, minimum=job.pods, **spec)
        for rank in range(job.pods):
            labels = {PART: str(rank // SUBGROUP)}
            self.pod(f"{name}-{rank}", group=name, cpu=1, gpu=job.gpus_each, labels=labels)

    def apply(self, decision):
        super().apply(decision)
        if isinstance(decision, decisions.Placed):
            number = int(decision.gang.group.metadata.name)
            paths = [each.node.name.split("-") for each in decision.placements]
            self.starts[number] = self.now - START
            self.spans[number] = tuple(len({path[level] for path in paths}) for level in (0, 1))


@dataclass(frozen=True)
class Week:
    seconds: float

    @property
    def title(self):
        return f"{self.seconds / HOUR:.0f} hours of arrivals on {NODES} nodes, in virtual time"

    def run(self, tools, directory, *, only=None, runs=1):
        for seed in range(runs):
            jobs = arrivals(seed, self.seconds)
            gangs = [job for job in jobs if job.pods > 1]
            spines, racks = (statistics.mean(job.fewest[n] for job in gangs) for n in (0, 1))
            print(
                f"  Seed {seed}: {len(jobs) - len(gangs)} single pods, and {len(gangs)} gangs that"
                f" need {spines:.2f} spines and {racks:.2f} racks on average"
            )
            print(f"  {'':24}  spines  racks  in the fewest  wait: mean, worst  utilisation")
            for way in (each for each in WAYS if only in (None, each)):
                self._print(way, jobs, self._play(way, jobs))

    def _play(self, way, jobs):
        cluster = Cluster(way)
        for number, job in enumerate(jobs):
            cluster.advance(START + job.at - cluster.now)
            cluster.submit(number, job)
        while len(cluster.starts) < len(jobs):
            cluster.advance(HOUR)
        return cluster

    def _print(self, way, jobs, cluster):
        gangs = {number: job for number, job in enumerate(jobs) if job.pods > 1}
        spines, racks = (statistics.mean(cluster.spans[g][n] for g in gangs) for n in (0, 1))
        closest = statistics.mean(cluster.spans[g] == job.fewest for g, job in gangs.items())
        waits = [(cluster.starts[g] - job.at) / 60 for g, job in gangs.items()]
        # Utilisation is taken while jobs still arrive; afterwards every schedule drains.
        used = sum(
            job.pods * job.gpus_each * max(min(job.seconds, self.seconds - cluster.starts[n]), 0)
            for n, job in enumerate(jobs)
        )
        print(
            f"  {way:24}  {spines:6.2f}  {racks:5.2f}  {closest:13.0%}"
            f"  {statistics.mean(waits):6.0f}, {max(waits):5.0f} min"
            f"  {used / (NODES * GPUS_PER_NODE * self.seconds):11.1%}",
            flush=True,
        )


def race(scale):
    return Week(seconds=7 * 24 * HOUR * scale)
