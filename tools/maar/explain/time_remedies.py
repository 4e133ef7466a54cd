"""The changes to time limits and to NodeReservations."""

import math
import shlex
from collections.abc import Iterator

from maar.api import keys, kinds
from maar.api.time_limits import limit_in, syntax_faults
from maar.api.times import format_duration, format_time
from maar.explain.changes import Change, Patch, Remedy, by_patch, fixed
from maar.explain.findings import Findings
from maar.explain.owner import OwnObject
from maar.explain.report import Advice
from maar.explain.subject import Subject
from maar.scheduler.cache.node_reservations import Window, grace_seconds

_MOST_WINDOWS = 3
# The reader needs a moment to make the change.
_SPARE_SECONDS = 60


def time_remedies(findings: Findings, subject: Subject) -> Iterator[Remedy]:
    if subject.group is None:
        return
    own, windows = OwnObject(subject), findings.windows[:_MOST_WINDOWS]
    if findings.gang.limit_fault:
        yield from map(fixed, _for_fault(findings, own))
    for window in windows if not subject.has_bound_pods else ():
        grace = max(grace_seconds(pod_set[0]) for pod_set in findings.pod_sets)
        seconds = (window.start - findings.cache.now - grace - _SPARE_SECONDS) // 60 * 60
        if seconds > 0:
            limit = format_duration(seconds)
            summary = f"give it a time limit of {limit}, so that it ends before {_named(window)}"
            yield fixed(own.patch("timeLimit", summary, _annotated(keys.TIME_LIMIT, limit)))
    for window in windows:
        yield fixed(_opened(window, findings.gang.queue.name))


def _for_fault(findings: Findings, own: OwnObject) -> Iterator[Change]:
    gang = findings.gang
    assert gang.group
    annotations = gang.group.metadata.annotations
    for queue in gang.queue.resources:
        given = queue.metadata.annotations
        for key in (keys.DEFAULT_TIME_LIMIT, keys.MAX_TIME_LIMIT):
            if any(syntax_faults(given, key)):
                patch = Patch(kinds.QUEUE, queue.key, _annotated(key, None))
                yield by_patch("timeLimit", f'remove or mend {key} of queue "{queue.key}"', patch)
                return
    if any(syntax_faults(annotations, keys.TIME_LIMIT)):
        summary = f"remove or mend {keys.TIME_LIMIT}"
        yield own.patch("timeLimit", summary, _annotated(keys.TIME_LIMIT, None))
        return
    asked = annotations[keys.TIME_LIMIT]
    maximums = {
        queue.key: limit_in(queue.metadata.annotations, keys.MAX_TIME_LIMIT)
        for queue in gang.queue.resources
    }
    most = format_duration(min(maximums.values(), default=math.inf))
    summary = f"lower its time limit from {asked} to {most}"
    yield own.patch("timeLimit", summary, _annotated(keys.TIME_LIMIT, most))
    names = [name for name, seconds in maximums.items() if seconds < limit_in(annotations)]
    patches = (Patch(kinds.QUEUE, name, _annotated(keys.MAX_TIME_LIMIT, asked)) for name in names)
    queues = " and ".join(f'"{name}"' for name in names)
    yield by_patch("timeLimit", f"raise the maximum of queue {queues} to {asked}", *patches)


def _opened(window: Window, queue: str) -> Change:
    if window.queues:
        body = {"spec": {"queues": sorted({*window.queues, queue})}}
        patch = Patch(kinds.NODE_RESERVATION, window.name, body)
        return by_patch("nodeReservation", f'add queue "{queue}" to {_named(window)}', patch)
    # One that has ended is as good as none.
    past = {"spec": {"start": format_time(0), "end": format_time(1)}}
    command = shlex.join(["kubectl", "delete", "nodereservation", window.name])
    advice = Advice("nodeReservation", f"call off the maintenance, {_named(window)}", (command,))
    return Change(advice, [Patch(kinds.NODE_RESERVATION, window.name, past)])


def _named(window: Window) -> str:
    return f'NodeReservation "{window.name}"'


def _annotated(key: str, value: str | None) -> dict[str, object]:
    return {"metadata": {"annotations": {key: value}}}
