"""Simulated: the recorded period under Maar, beside when each gang really started."""

from collections.abc import Callable, Collection
from pathlib import Path

from maar.api.kinds import Object
from maar.api.times import format_time
from maar.shadow.tally import Tally
from maar.shadow.workload import Observed, Workload
from maar.simulate.inputs.manifests import Manifests
from maar.simulate.inputs.scenario import scenario_of
from maar.simulate.recording import Recording, Work
from maar.simulate.world import World


def replayed(
    file: Path,
    seconds: float,
    *,
    settings: Object,
    scheduler_names: Collection[str],
    plugins_dir: Path | None,
    progress: Callable[[float], None],
) -> Recording:
    """Work that had not ended runs for the whole period. Raises InputError."""
    manifests = Manifests()
    manifests.read(str(file), progress)
    manifests.use_settings(settings)
    scenario = scenario_of(manifests, scheduler_names=scheduler_names)
    world = World(scenario, run_seconds=seconds + 1, plugins_dir=plugins_dir)
    return world.run(seconds=seconds, progress=progress)


def compared(recording: Recording, workload: Workload, end: float, *, margin: float) -> Object:
    """A gang that did not start counts as waiting until `end`. Within `margin` is the same."""
    works = {(each.kind, each.key): each for each in recording.works}
    sooner, later, evictions = Tally("seconds"), Tally("seconds"), Tally("lostPodSeconds")
    real_waits = simulated_waits = 0.0
    for identity, seen in workload.observed.items():
        work = works.get(identity)
        started = work.started if work else None
        real, simulated = (_wait(seen, each, end) for each in (seen.started, started))
        real_waits, simulated_waits = real_waits + real, simulated_waits + simulated
        row = {
            "name": seen.name,
            "seconds": round(abs(simulated - real), 1),
            "observedWaitSeconds": round(real, 1),
            "simulatedWaitSeconds": round(simulated, 1),
            "observedStarted": seen.started is not None,
            "simulatedStarted": started is not None,
        }
        if simulated < real - margin:
            sooner.add(row)
        elif simulated > real + margin:
            later.add(row | {"why": workload.refused.get(identity) or _why(work)})
    for each in recording.evictions:
        seen_as = workload.observed.get((each.victim.kind, each.victim.key))
        evictions.add(
            {
                "name": seen_as.name if seen_as else each.victim.key,
                "at": format_time(each.at),
                "pods": len(each.pods),
                "lostPodSeconds": round(each.lost_seconds, 1),
                "why": each.message,
            }
        )
    count = len(workload.observed)
    return {
        "gangs": count,
        "observedMeanWaitSeconds": round(real_waits / max(count, 1), 1),
        "simulatedMeanWaitSeconds": round(simulated_waits / max(count, 1), 1),
        "sooner": sooner.report(),
        "later": later.report(),
        "evictions": evictions.report(),
    }


def _wait(gang: Observed, started: float | None, end: float) -> float:
    return max(min(end if started is None else started, end) - gang.arrived, 0)


def _why(work: Work | None) -> str:
    """The last reason that it had before it started."""
    if work is None:
        return ""
    before = [
        step.message
        for step in work.steps
        if step.message and (work.started is None or step.at < work.started)
    ]
    return before[-1] if before else work.message
