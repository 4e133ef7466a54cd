"""A recording's figures, as JSON. Times are in seconds from the start."""

import math
from collections import Counter, defaultdict

from maar.api.kinds import Object
from maar.api.quantity import CPU, PODS
from maar.simulate.recording import CAPACITY, Recording, Series, Span, Work
from maar.snapshot.omissions import heading

_PERCENTILES = (50, 90, 99)


def report_of(name: str, recording: Recording) -> Object:
    series, start = used_resources(recording), recording.start
    by_queue: defaultdict[str, list[Work]] = defaultdict(list)
    for work in recording.works:
        by_queue[work.queue].append(work)
    evicted: Counter[Work] = Counter()
    for each in recording.evictions:
        evicted[each.victim] += len(each.pods)
    return {
        **heading(recording.left_out),
        "name": name,
        "seconds": _rounded(recording.end - start),
        **_figures(recording.works, evicted),
        "lostPodSeconds": _rounded(sum(each.lost_seconds for each in recording.evictions)),
        "utilisation": _utilisation(series, recording.end, None),
        "domains": _domains(recording.works),
        "queues": {
            queue: _figures(works, evicted)
            | {"utilisation": _utilisation(series, recording.end, queue)}
            for queue, works in sorted(by_queue.items())
        },
        "evictions": [
            {
                "at": _rounded(each.at - start),
                "job": each.victim.key,
                "pods": each.pods,
                "for": each.beneficiary.key if each.beneficiary else None,
                "message": each.message,
            }
            for each in recording.evictions
        ],
        "jobs": [_job(work, start, evicted[work]) for work in recording.works],
        "notes": list(dict.fromkeys(recording.notes)),
    }


def used_resources(recording: Recording) -> dict[str, dict[str, Series]]:
    """Devices first, as the scarcest, and then CPU."""
    found = recording.series()
    names = sorted(found.keys() - {PODS} or found, key=lambda n: ("/" not in n, n != CPU, n))
    return {name: found[name] for name in names}


def _figures(works: list[Work], evicted: Counter[Work]) -> Object:
    waits = sorted(wait for work in works if (wait := _wait(work)) is not None)
    figures = {f"p{p}": waits[math.ceil(len(waits) * p / 100) - 1] for p in _PERCENTILES if waits}
    if waits:
        figures |= {"max": waits[-1], "mean": _rounded(sum(waits) / len(waits))}
    return {
        "states": dict(Counter(work.state for work in works).most_common()),
        "neverStarted": sum(work.started is None for work in works),
        "waitSeconds": figures,
        "evictedJobs": sum(work in evicted for work in works),
        "evictedPods": sum(evicted[work] for work in works),
    }


def _domains(works: list[Work]) -> Object:
    """By tier, added up over the gangs."""
    by_tier: defaultdict[str, list[Span]] = defaultdict(list)
    for work in works:
        for tier, span in work.spans.items():
            by_tier[tier].append(span)
    return {
        tier: {
            "gangs": len(spans),
            "spanned": sum(each.spanned for each in spans),
            "fewest": sum(each.fewest for each in spans),
            "gangsOnFewest": sum(each.spanned == each.fewest for each in spans),
        }
        for tier, spans in by_tier.items()
    }


def _wait(work: Work) -> float | None:
    if work.started is None or work.was_running:
        return None
    return _rounded(max(work.started - work.arrived, 0))


def _utilisation(series: dict[str, dict[str, Series]], end: float, queue: str | None) -> Object:
    """The part of the nodes' allocatable amount that pods asked for, over the whole time."""
    parts = {}
    for resource, bands in series.items():
        counted = [queue] if queue else bands.keys() - {CAPACITY}
        used = sum(bands[name].total(end) for name in sorted(counted) if name in bands)
        offered = bands[CAPACITY].total(end)
        parts[resource] = round(used / offered, 4) if offered else 0
    return parts


def _job(work: Work, start: float, evicted: int) -> Object:
    last = work.steps[-1] if work.steps and not work.outcome else None
    return {
        "kind": work.kind,
        "name": work.key,
        "queue": work.queue,
        "pods": work.size,
        "state": work.state,
        "arrived": _rounded(work.arrived - start),
        "started": None if work.started is None else _rounded(work.started - start),
        "ended": None if work.ended is None else _rounded(work.ended - start),
        "waitSeconds": _wait(work),
        "evictedPods": evicted,
        "domains": {tier: span._asdict() for tier, span in work.spans.items()},
        "reason": last.reason if last else "",
        "message": last.message if last else work.message,
    }


def _rounded(seconds: float) -> float:
    return round(seconds, 3)
