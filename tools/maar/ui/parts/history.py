"""Answers of the history component, as `maar job history` and `maar usage` get them."""

import math
import time
from collections import defaultdict
from contextlib import aclosing

from maar.api.kinds import Object, object_key
from maar.api.quantity import CPU
from maar.api.times import format_time, parse_time
from maar.frontend.history_queries import items_of
from maar.kube.client import Client
from maar.kube.errors import ForbiddenError
from maar.ui.parts.timeline import MOST_BARS, SPANS, seconds_shown
from maar.ui.request import Request

_STEP_SECONDS = {600: 20, 3600: 120, 6 * 3600: 900, 86_400: 3600, 7 * 86_400: 6 * 3600}
_DAY = 86_400


async def attempts(client: Client, request: Request) -> Object:
    """Those that have ended, as bars of the timeline."""
    since = time.time() - await seconds_shown(client, request)
    found = await _ask(client, request, {"since": format_time(since)}, most=2 * MOST_BARS)
    items = found.pop("items")
    ended = [each for each in items if each.get("started") and each.get("ended")]
    is_cut = len(items) == 2 * MOST_BARS or len(ended) > MOST_BARS
    return found | {"bars": list(map(_bar, ended[:MOST_BARS])), "isCut": is_cut}


async def usage(client: Client, request: Request) -> Object:
    """By queue, a figure for each step. Without a span: the shortest that has all, up to a week."""
    now, span = time.time(), request["span"]
    if not span:
        week = await _ask(client, request, _usage_spec(now, SPANS["7d"], step=600))
        first = min((parse_time(each["since"]) for each in week["items"]), default=0)
        span = next(
            (name for name, n in SPANS.items() if now - first <= 2 * n <= SPANS["7d"]), "7d"
        )
    seconds = request.choice("span", SPANS, span)
    step = _STEP_SECONDS.get(seconds, _DAY)
    spec = _usage_spec(now, seconds, step=step)
    found, since = await _ask(client, request, spec), parse_time(spec["since"])
    steps: defaultdict[str, dict[int, Object]] = defaultdict(dict)
    for item in found.pop("items"):
        steps[item["queue"]][round((parse_time(item["since"]) - since) / step)] = item
    named = {
        name for each in steps.values() for item in each.values() for name in item["resourceHours"]
    }
    return found | {
        "span": span,
        "since": since,
        "stepSeconds": step,
        "steps": seconds // step,
        "resources": sorted(named, key=lambda name: ("gpu" not in name, name != CPU, name)),
        "queues": {name: _series(each, seconds // step) for name, each in sorted(steps.items())},
    }


def _usage_spec(now: float, seconds: int, *, step: int) -> Object:
    """The steps lie on round times, and the last is under way."""
    step = max(step, math.ceil(seconds / 900 / step) * step)
    since = (now // step + 1) * step - seconds
    return {"report": "Usage", "by": "queue", "since": format_time(since), "stepSeconds": step}


def _series(steps: dict[int, Object], count: int) -> list[Object]:
    nothing = {"resourceHours": {}, "attemptsStarted": 0, "meanWaitSeconds": None}
    return [
        {name: steps.get(n, {}).get(name, zero) for name, zero in nothing.items()}
        for n in range(count)
    ]


async def _ask(client: Client, request: Request, spec: Object, *, most: float = math.inf) -> Object:
    async def within(namespace: str) -> Object:
        items: list[Object] = []
        warnings: list[str] = []
        async with aclosing(items_of(client, namespace, spec, warn=warnings.append)) as found:
            async for item in found:
                items.append(item)
                if len(items) >= most:
                    break
        return {"items": items, "warnings": warnings, "tenant": namespace}

    try:
        return await within("")
    except ForbiddenError:
        return await within(request.namespace)


def _bar(attempt: Object) -> Object:
    counts = (n for name, n in attempt["resources"].items() if "gpu" in name and n.isdecimal())
    return {
        "kind": "ran",
        "name": object_key(attempt["namespace"], attempt["name"]),
        "uid": attempt["uid"],
        "queue": attempt["queue"],
        "start": parse_time(attempt["started"]),
        "end": parse_time(attempt["ended"]),
        "outcome": attempt["outcome"],
        "gpus": min(map(int, counts), default=0),
    }
