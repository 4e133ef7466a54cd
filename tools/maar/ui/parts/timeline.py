"""What runs and what is predicted to run, from the objects alone, and the NodeReservations."""

import time
from contextlib import suppress

import msgspec

from maar.api import keys, kinds
from maar.api.kinds import Object, key_of
from maar.api.times import parse_duration, parse_time
from maar.frontend import job_rows
from maar.kube.client import Client
from maar.scheduler.cache.checkpoint import Checkpoint
from maar.ui.parts.jobs import gpu_count, predicted_start, state_of
from maar.ui.parts.visible import Work, optional, read_work
from maar.ui.request import Request

SPANS = {
    "10m": 600,
    "1h": 3600,
    "6h": 6 * 3600,
    "24h": 86_400,
    "7d": 7 * 86_400,
    "30d": 30 * 86_400,
}
MOST_BARS = 500


async def ahead(client: Client, request: Request) -> Object:
    """The span reaches as far back as ahead. A bar's `end` is None if nothing tells."""
    work, now = await read_work(client, request.namespace), time.time()
    bars = _bars(work)
    span = request["span"] or _fitting_span(bars, now)
    seconds = request.choice("span", SPANS, span)
    unpredicted = sum(job_rows.phase_of(job) == "Pending" for job in work.jobs)
    unpredicted -= sum(bar["kind"] == "predicted" for bar in bars)
    bars = [bar for bar in bars if bar["start"] < now + seconds]
    bars = [bar for bar in bars if bar["kind"] != "ran" or bar["end"] > now - seconds]
    bars.sort(key=lambda bar: (-bar["gpus"], bar["start"], bar["name"]))
    return {
        "span": span,
        "seconds": seconds,
        "bars": bars[:MOST_BARS],
        "moreBars": len(bars[MOST_BARS:]),
        "unpredicted": unpredicted,
        "reservations": list(map(_reservation, await optional(client, kinds.NODE_RESERVATION))),
        "tenant": work.namespace,
    }


async def seconds_shown(client: Client, request: Request) -> int:
    bars = _bars(await read_work(client, request.namespace))
    return request.choice("span", SPANS, _fitting_span(bars, time.time()))


def _fitting_span(bars: list[Object], now: float) -> str:
    """The shortest that has the starts of most of what runs or waits."""
    distances = sorted(abs(bar["start"] - now) for bar in bars if bar["kind"] != "ran")
    if not distances:
        return "24h"
    most = distances[len(distances) * 3 // 4]
    return next((name for name, seconds in SPANS.items() if most <= seconds), "30d")


def _bars(work: Work) -> list[Object]:
    return [bar for job in work.jobs if (bar := _bar(job, work.group_of(job)))]


def _bar(job: Object, group: Object | None) -> Object | None:
    stored, bar = _checkpoint(group), dict[str, object]()
    start, end = job_rows.latest_run(job) or (None, None)
    if job_rows.phase_of(job) == "Pending" and (predicted := predicted_start(group)):
        seconds = _declared_seconds(job)
        bar = {
            "kind": "predicted",
            "start": predicted["at"],
            "end": seconds and predicted["at"] + seconds,
        }
        bar |= {"isGuess": predicted["isGuess"], "isReserved": bool(stored and stored.reservation)}
    elif start and end:
        bar = {"kind": "ran", "start": start, "end": end, "outcome": job_rows.phase_of(job)}
    elif start and state_of(job) == "running":
        expected = stored and stored.expected
        seconds = expected.seconds if expected else _declared_seconds(job)
        bar = {"kind": "running", "start": start, "end": seconds and start + seconds}
    else:
        return None
    about = {"name": key_of(job), "uid": job["metadata"]["uid"], "isJob": True}
    return bar | about | {"queue": job_rows.queue_of(job), "gpus": gpu_count(job)}


def _checkpoint(group: Object | None) -> Checkpoint | None:
    with suppress(KeyError, msgspec.DecodeError):
        text = (group or {})["metadata"]["annotations"][keys.SCHEDULING_STATE]
        return msgspec.json.decode(text, type=Checkpoint)
    return None


def _declared_seconds(job: Object) -> float | None:
    limit = job["metadata"].get("annotations", {}).get(keys.TIME_LIMIT, "")
    given = []
    for text in (job.get("spec", {}).get("runningEstimate", ""), limit):
        with suppress(ValueError):
            given.append(parse_duration(text))
    return min((each for each in given if each > 0), default=None)


def _reservation(body: Object) -> Object:
    spec, status = body["spec"], body.get("status", {})
    return {
        "name": key_of(body),
        "start": parse_time(spec["start"]),
        "end": parse_time(spec["end"]),
        "queues": spec.get("queues", []),
        "nodes": status.get("nodeCount", 0),
    }
