"""Feeds the history's database as its recorder would, with times counted from `T0`."""

from maar.api.history import HistoryQuerySpec, Outcome
from maar.api.times import format_time
from maar.history import reports, store
from maar.history.attempts import SeenGang
from maar.history.observations import SeenOwner, SeenPod
from maar.history.records import End, Submission
from tests.support.objects import GPU

T0 = 1_767_225_600
NOW = 10**6


def end(at, outcome="Completed", **fields):
    return End(at=T0 + at, outcome=Outcome(outcome), **fields)


def seen_pod(uid, started, ended=None, *, gpus=1, queue="q", node="n", **fields):
    """`ended` is an End, or the time of a success."""
    defaults = {"created": T0 + started, "seen": T0 + started, "resources": {GPU: gpus}}
    return SeenPod(
        uid=uid,
        gang="",
        node=node,
        queue=queue,
        started=T0 + started,
        end=end(ended) if isinstance(ended, int) else ended,
        **defaults | fields,
    )


def seen_gang(key, *pods, user="ada", created=0, ended=None, entered=None, is_job=True, **fields):
    name = key.partition("/")[2]
    owner = SeenOwner(
        gang=key,
        submission=Submission(uid=key, kind="Job", name=name, submitter=user, created=T0 + created),
        queue="q",
        is_job=is_job,
        entered={phase: T0 + at for phase, at in (entered or {}).items()},
        end=ended,
        pod_sets=fields.pop("pod_sets", []),
    )
    return SeenGang(key, owner, list(pods), **{"is_settled": True} | fields)


def record(database, *gangs):
    store.record(database, gangs, now=T0 + NOW)


def page(database, namespace="", *, now=NOW, **spec):
    times = {name: format_time(T0 + spec[name]) for name in ("since", "until") if name in spec}
    return reports.answer(database, namespace, HistoryQuerySpec(**spec | times), now=T0 + now)


def items(database, namespace="", **spec):
    answer = page(database, namespace, **spec)
    if "continue" not in answer:
        return answer["items"]
    return answer["items"] + items(database, namespace, **spec | {"next_page": answer["continue"]})


def gpu_seconds(database, namespace="", *, by="queue", **spec):
    rows = items(database, namespace, report="Usage", by=by, **spec)
    hours = {row[by]: row["resourceHours"].get(GPU) for row in rows}
    return {name: round(each * 3600, 6) for name, each in hours.items() if each}
