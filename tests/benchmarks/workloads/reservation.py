"""Small and large jobs on a busy cluster, in virtual time: reservation, and what it can lend on."""

import random
import statistics
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from maar.scheduler import decisions
from maar.scheduler.actions.starts.predictor import predict_starts
from tests.support.objects import node
from tests.support.world import START, World, policy

NODES, GPUS_PER_NODE = 8, 8
LOADS = (0.95, 1.25)
"""What the arriving jobs would use of the cluster, if none had to wait. At the second the small
jobs alone can fill it, so that every GPU held for a large job is utilisation lost."""
LARGE_PART = 0.2
"""Of that work."""
SMALL_PROGRAMS, LARGE_PROGRAMS = 40, 4
TEAMS = 4
HOUR = 3600
_PREDICT_EVERY = 10


class Arrival(NamedTuple):
    at: float
    pods: int
    gpus_each: int
    seconds: int
    estimate: int
    program: int

    @property
    def is_large(self):
        return self.gpus_each == GPUS_PER_NODE


def arrivals(seed, load, seconds, *, recur):
    """Small programs have 1 or 2 GPUs for 15 to 90 minutes; large ones 3 or 4 nodes for 30 to 60.

    Each run of one that recurs is up to a quarter shorter or longer than that.
    """
    rng, jobs = random.Random(seed), []
    for part, sizes, gpus_each, minutes, count in (
        (1 - LARGE_PART, (1, 2), 1, (15, 90), SMALL_PROGRAMS),
        (LARGE_PART, (3, 4), GPUS_PER_NODE, (30, 60), LARGE_PROGRAMS),
    ):
        work = load * part * NODES * GPUS_PER_NODE * seconds
        programs = [(rng.choice(sizes), rng.randint(*minutes)) for _ in range(count * recur)]
        while work > 0:
            if recur:
                pods, usual = programs[program := rng.randrange(count)]
                runs = round(60 * usual * rng.uniform(0.75, 1.25))
            else:
                pods, runs, program = rng.choice(sizes), rng.randint(*minutes) * 60, len(jobs)
            # People overestimate.
            estimate = round(runs * rng.uniform(1, 1.5))
            jobs.append(Arrival(rng.uniform(0, seconds), pods, gpus_each, runs, estimate, program))
            work -= pods * gpus_each * runs
    return sorted(jobs)


class TimedWorld(World):
    def __init__(self, settings):
        self.starts = {}
        nodes = (node(f"n{index}", cpu=64, gpu=GPUS_PER_NODE) for index in range(NODES))
        super().__init__(*nodes, policy=settings)

    def settle(self):
        """Renewing the reasons of gangs that no event woke would take most of the time."""
        return super().settle(most_stale=0)

    def apply(self, decision):
        super().apply(decision)
        if isinstance(decision, decisions.Placed):
            self.starts[int(decision.gang.group.metadata.name)] = self.now - START


class Result(NamedTuple):
    utilisation: float
    once_full: float
    """The same, without the time in which the empty cluster fills."""
    large_worst_minutes: float
    small_mean_minutes: float
    errors: list[tuple[float, float]]
    """Of the starts that were predicted on arrival: the minutes off, and the minutes waited."""

    def __str__(self):
        text = (
            f"{self.utilisation:11.1%}  {self.once_full:9.1%}  {self.large_worst_minutes:13.0f} min"
        )
        text += f"  {self.small_mean_minutes:12.0f} min"
        if len(self.errors) > 1:
            off, waited = zip(*self.errors, strict=True)
            text += (
                f"  {statistics.median(off):6.0f}, {statistics.quantiles(off, n=10)[-1]:.0f} min"
            )
            text += f"; {sum(off) / sum(waited):.0%} of the time waited"
        return text


def play(jobs, seconds, *, reserve=True, estimates=False, learn=True, predict=True):
    # Packing GPUs, as any GPU cluster does, gives large jobs their best chance without reservation.
    packing = {"binpack.weight": 10, "binpack.resources": "nvidia.com/gpu"}
    arguments = {"reservation.enable": reserve, "runTimes.learn": learn}
    world = TimedWorld(policy(allocate=arguments, binpack={"arguments": packing}))
    predicted = {}
    for number, job in enumerate(jobs):
        world.advance(START + job.at - world.now)
        key = f"team-{job.program % TEAMS}/{number:06}"
        group = {"runs": job.seconds, "estimate": job.estimate if estimates else None}
        world.gang(key, job.pods, gpu=job.gpus_each, command=f"train {job.program}", group=group)
        if predict and (job.is_large or number % _PREDICT_EVERY == 0) and world.diagnosis(key):
            start = predict_starts(world.cache, world.scheduler.framework)[world.cache.gangs[key]]
            predicted[number] = start.at - START
    while len(world.starts) < len(jobs):
        world.advance(HOUR)
    starts, waits = [world.starts[number] for number in range(len(jobs))], {True: [], False: []}
    for job, start in zip(jobs, starts, strict=True):
        waits[job.is_large].append((start - job.at) / 60)
    return Result(
        # Utilisation is taken while jobs still arrive; afterwards every schedule drains.
        _utilisation(jobs, starts, 0, seconds),
        _utilisation(jobs, starts, min(2 * HOUR, seconds / 2), seconds),
        max(waits[True]),
        statistics.mean(waits[False]),
        [
            (abs(at - world.starts[number]) / 60, (world.starts[number] - jobs[number].at) / 60)
            for number, at in predicted.items()
        ],
    )


def _utilisation(jobs, starts, since, until):
    used = sum(
        job.pods * job.gpus_each * max(min(start + job.seconds, until) - max(start, since), 0)
        for job, start in zip(jobs, starts, strict=True)
    )
    return used / (NODES * GPUS_PER_NODE * (until - since))


@dataclass(frozen=True)
class Mix:
    seconds: float

    @property
    def title(self):
        gpus = NODES * GPUS_PER_NODE
        return f"{self.seconds / HOUR:.0f} hours of arrivals on {gpus} GPUs, in virtual time"

    def run(self, tools, directory, *, only=None, runs=1):
        for seed, recur, load in product(range(runs), (True, False), LOADS):
            jobs = arrivals(seed, load, self.seconds, recur=recur)
            large = sum(job.is_large for job in jobs)
            print(
                f"  Seed {seed}, load {load:.0%}, {'recurring' if recur else 'all new'}:"
                f" {len(jobs) - large:,} small jobs, {large} large"
            )
            print(
                f"  {'':20}  utilisation  once full  large: worst wait  small: mean wait"
                "  predicted start off by: median, 90%"
            )
            for name, how in (
                ("no reservation", {"reserve": False, "predict": False}),
                ("declared estimates", {"estimates": True}),
                ("learned run times", {}),
                ("neither", {"learn": False, "predict": False}),
            ):
                print(f"  {name:20}  {play(jobs, self.seconds, **how)}", flush=True)


def race(scale):
    return Mix(seconds=24 * HOUR * scale)
