"""One run: faults strike a busy cluster, and then every Job must finish."""

import random
import time
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from maar.api import kinds
from maar.kube.errors import ApiError
from maar.local.features import FIRST_MINOR_WITH_CLAIMS
from maar.local.nodes import RACK
from maar.local.tools import kubernetes_minor
from tests.soak.evictions import Evictions
from tests.soak.faults import AIMED_FATAL, AIMED_SURVIVABLE, FATAL, SURVIVABLE, Aimed
from tests.soak.memory import Memory
from tests.soak.referee import Referee
from tests.soak.usage import UsageCheck
from tests.soak.workflows import Workflows
from tests.soak.workload import Workload
from tests.support.actions import create_namespace
from tests.support.background import running
from tests.support.time_world import node_reservation
from tests.support.waiting import wait_until

_DRAIN_SECONDS = 300


@dataclass
class Outcome:
    problems: list[str] = field(default_factory=list)
    struck: Counter = field(default_factory=Counter)
    moments: Counter = field(default_factory=Counter)
    """How many faults struck at each moment that any was aimed at."""
    jobs_done: int = 0
    summary: str = ""
    growths: list = field(default_factory=list)

    def untested(self):
        return [f"untested: no fault struck {each}" for each, n in self.moments.items() if not n]


def plan(seed, count, *, deadly_share=0.6, has_claims=True):
    """Kinds come in turn. Past their `deadly_share` they kill nothing, so that a leak can show."""
    dice = random.Random(seed)
    faults, deadly = [], round(count * deadly_share)
    fatal, survivable = (
        tuple(each for each in aimed if has_claims or not each.moment.needs_claims)
        for aimed in (AIMED_FATAL, AIMED_SURVIVABLE)
    )
    fatal, survivable = FATAL + fatal, SURVIVABLE * 2 + survivable
    for kinds_of_fault, until in ((fatal + survivable, deadly), (survivable, count)):
        while len(faults) < until:
            faults += dice.sample(kinds_of_fault, len(kinds_of_fault))[: until - len(faults)]
    return faults


def cluster_has_claims():
    return kubernetes_minor() >= FIRST_MINOR_WITH_CLAIMS


def run(stage, faults, *, seed, seconds, say=print, is_cut_short=lambda: False):
    """Spreads the faults over `seconds`, or over longer when recovering from them takes longer."""
    kube, outcome, memory = stage.kube, Outcome(), Memory(stage)
    namespace = create_namespace(kube)
    nodes = {kinds.key_of(each): each["status"]["allocatable"] for each in kube.list(kinds.NODE)}
    referee = stage.referee = Referee(namespace)
    referee.capacity |= {(node, "cpu"): int(has["cpu"]) for node, has in nodes.items()}
    # It drains for long enough that no bind is still under way.
    node, start = min(nodes), time.time() + max(seconds / 3, 60)
    selector = {"kubernetes.io/hostname": node}
    maintenance = node_reservation(
        namespace, start, start + seconds / 6 + 1, selector, leadTime="50s"
    )
    referee.maintenance = kube.create(kinds.NODE_RESERVATION, maintenance)["spec"]
    has_claims = cluster_has_claims()
    workflows = Workflows(kube, create_namespace(kube))
    evictions = Evictions(kube, namespace, referee, seed=seed, has_claims=has_claims)
    others = (workflows, evictions)
    workload = Workload(
        kube, namespace, referee, others, nodes=nodes, seed=seed, has_claims=has_claims
    )
    usage = UsageCheck(kube)

    def has_failed():
        stage.revive()
        return referee.faults + workload.faults + workflows.faults + evictions.faults

    with (
        stage.repairing_for("10s"),
        stage.configured(preemption=True, topologyLabels=[RACK]),
        evictions.installed(),
        running(kube, referee.follow(kube.client)),
        running(kube, referee.follow_claims(kube.client)) if has_claims else nullcontext(),
        running(kube, workflows.follow(kube.client)),
        workload.running(),
    ):
        wait_until(lambda: workload.open)
        began = time.monotonic()
        for number, fault in enumerate(faults, 1):
            has_struck = fault(stage, random.Random(f"{seed}/{number}"))
            outcome.struck[fault.__name__] += has_struck
            if isinstance(fault, Aimed):
                outcome.moments[fault.moment.name] += has_struck
            elapsed = time.monotonic() - began
            say(
                f"{time.strftime('%X')} {number:3} {fault.__name__:45}"
                f"{'' if has_struck else 'missed':7}{workload.completed} Jobs done, "
                f"{evictions.done.total()} evictions"
            )
            time.sleep(max(0.5, seconds * number / len(faults) - elapsed))
            if has_failed() or is_cut_short():
                break
            memory.sample()
            with suppress(ApiError):
                usage.sample()
        workload.accepting = False
        with suppress(AssertionError):
            wait_until(
                lambda: has_failed() or not (workload.open or evictions.open),
                timeout=_DRAIN_SECONDS,
            )
            wait_until(lambda: has_failed() or not referee.claims, timeout=_DRAIN_SECONDS)
        workflows.finish(has_failed, timeout=_DRAIN_SECONDS)

    outcome.problems = [*dict.fromkeys(has_failed())] or [
        f"lost: {job} never finished" for job in (*workload.open.values(), *evictions.open)
    ]
    if not outcome.problems:
        try:
            wait_until(usage.is_up_to_date, timeout=_DRAIN_SECONDS)
        except AssertionError:
            usage.faults.append("lost: the queue's record is empty or out of date")
    outcome.problems += usage.faults
    outcome.problems += [f"crashed: see {path}" for path in stage.crashes()]
    outcome.jobs_done = workload.completed
    outcome.growths = memory.growths()
    outcome.summary = (
        f"{outcome.struck.total()} of {number} faults struck, in {time.monotonic() - began:.0f} s. "
        f"{workload.completed} Jobs done, {referee.binds} binds, "
        f"{referee.released.total()} pods released. {referee.victims.total()} pods evicted, in "
        f"{evictions.done['preempt']} preemptions and {evictions.done['reclaim']} reclaims. "
        f"{referee.allocations} claims allocated. "
        f"{workflows.flows_done} JobFlows done, {workflows.scheduled_runs} runs of a CronJob. "
        f"The longest that a gang was split: {referee.longest_split_seconds:.0f} s."
    )
    return outcome
