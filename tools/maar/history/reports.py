"""Answers a HistoryQuery from the database, a page at a time."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, exists, select, tuple_

from maar.api.history import MOST_STEPS, HistoryQuerySpec
from maar.api.kinds import Object
from maar.api.quantity import CPU, Amounts, add_to, format_amounts, is_in_bytes
from maar.api.times import format_time, parse_time
from maar.history import totals
from maar.history.database import Database
from maar.history.observations import text_of
from maar.history.records import Attempt, Totals
from maar.history.schema import accounts, attempts, gaps, pods, recorder
from maar.history.store import decode_attempt
from maar.kube.queries import QueryError

_PAGE_BYTES = 256 * 1024
_PAGE_ROWS = 1000
_MOST_LOOK_UPS = 250_000
_MOST_GAPS = 100
_CURSOR = re.compile(r"([0-9]{1,19})-([0-9a-f]{24})")
_COLUMNS = {"queue": "queue", "namespace": "namespace", "user": "submitter"}


def answer(
    database: Database, namespace: str, spec: HistoryQuerySpec, *, now: int, created: int = 0
) -> Object:
    """With a namespace, nothing of any other, nor of a namesake from before it was `created`.

    Raises QueryError.
    """
    namespace = namespace or spec.namespace
    with database.reading() as connection:
        state = connection.execute(select(recorder)).one()
        until = min(_moment("until", spec.until, now), now)
        since = _moment("since", spec.since, state.kept_since)
        if spec.report == "Usage":
            page = _usage(connection, namespace, spec, since, until, max(state.kept_since, created))
        else:
            page = _attempts(connection, namespace, spec, max(since, created), now)
        overlapping = select(gaps).where(gaps.c.until > since, gaps.c.since < until)
        longest = connection.execute(
            overlapping.order_by(gaps.c.since - gaps.c.until).limit(_MOST_GAPS)
        )
        return page | {
            "since": format_time(since),
            "until": format_time(until),
            "recordedSince": format_time(max(state.began or now, state.kept_since)),
            "recordedUntil": format_time(state.seen_until or now),
            "gaps": [{"since": format_time(a), "until": format_time(b)} for a, b in longest],
        }


def _moment(field: str, text: str | None, default: int) -> int:
    try:
        return max(int(parse_time(text)), 0) if text else default
    except (ValueError, OverflowError):
        raise QueryError(f"spec.{field}: write a time like 2026-01-31T09:00:00Z") from None


def _filters(table: Table, namespace: str, spec: HistoryQuerySpec) -> list[ColumnElement[bool]]:
    wanted = {"namespace": namespace, "queue": spec.queue, "submitter": spec.user}
    return [table.c[column] == text_of(value) for column, value in wanted.items() if value]


def _attempts(
    connection: Connection, namespace: str, spec: HistoryQuerySpec, since: int, now: int
) -> Object:
    """Those that waited or ran within the period, the last to end first."""
    conditions = [*_filters(attempts, namespace, spec), attempts.c.ended >= since]
    if spec.until:
        conditions.append(attempts.c.queued < _moment("until", spec.until, now))
    if spec.name:
        conditions.append(attempts.c.name == text_of(spec.name))
    if spec.outcome:
        conditions.append(attempts.c.outcome == spec.outcome.value)
    if spec.node:
        on_node = pods.c.attempt == attempts.c.id, pods.c.node == text_of(spec.node)
        conditions.append(exists().where(*on_node))
    if spec.next_page:
        if not (cursor := _CURSOR.fullmatch(spec.next_page)) or int(cursor[1]) >= 2**63:
            raise QueryError("spec.continue: give the `continue` of the last answer")
        conditions.append(tuple_(attempts.c.ended, attempts.c.id) < (int(cursor[1]), cursor[2]))
    query = select(attempts.c.ended, attempts.c.id, attempts.c.body).where(*conditions)
    query = query.order_by(attempts.c.ended.desc(), attempts.c.id.desc()).limit(spec.limit + 1)
    items: list[Object] = []
    size, last = 0, ""
    with connection.execute(query) as rows:
        for ended, id, body in rows:
            item = _attempt_item(decode_attempt(body), now, for_replay=spec.report == "Replay")
            size += len(msgspec.json.encode(item))
            if len(items) == spec.limit or (items and size > _PAGE_BYTES):
                return {"items": items, "continue": last}
            items.append(item)
            last = f"{ended}-{id}"
    return {"items": items}


def _attempt_item(attempt: Attempt, now: int, *, for_replay: bool) -> Object:
    submission, end, now = attempt.submission, attempt.end, max(now, attempt.changed)
    item = {
        "id": attempt.id,
        "namespace": attempt.account.namespace,
        "kind": submission.kind,
        "name": submission.name,
        "uid": submission.uid,
        "attempt": attempt.number,
        "user": submission.submitter,
        "queue": attempt.queue,
        "priorityClass": attempt.priority_class,
        "submitted": format_time(submission.created),
        "queued": format_time(attempt.queued),
        "started": None if attempt.started is None else format_time(attempt.started),
        "ended": format_time(end.at) if end else None,
        "outcome": attempt.outcome.value,
        "reason": end.reason if end else "",
        "message": end.message if end else "",
        "exitCode": end.exit_code if end else None,
        "estimated": attempt.is_estimate,
        "pods": attempt.pods,
        "resources": format_amounts(attempt.peak),
        "resourceHours": _hours(attempt.use.resource_seconds(now)),
    }
    if not for_replay:
        return item | {"nodes": sorted(attempt.nodes)}
    pod_sets = [
        {
            "count": each.most,
            "seconds": (each.running * now + each.offset) / each.most,
            "resources": format_amounts(each.resources),
            "constraints": each.constraints,
        }
        for each in attempt.pod_sets
        if each.most
    ]
    return item | {
        "priority": attempt.priority,
        "minimum": submission.minimum,
        "runningEstimate": submission.running_estimate,
        "annotations": submission.annotations,
        "networkTopology": submission.network_topology,
        "podSets": pod_sets,
    }


def _usage(
    connection: Connection,
    namespace: str,
    spec: HistoryQuerySpec,
    since: int,
    until: int,
    kept_since: int,
) -> Object:
    """A page holds all the steps of each of its groups."""
    if spec.name or spec.outcome or spec.node:
        raise QueryError("usage is not kept by name, outcome or node: select by queue or user")
    step = spec.step_seconds or max(until - since, 1)
    if (steps := math.ceil((until - since) / step)) > MOST_STEPS:
        raise QueryError(f"the period has {steps} steps: choose a step that makes {MOST_STEPS}")
    edges = [*range(since, until, step), until]
    column, filters = accounts.c[_COLUMNS[spec.by]], _filters(accounts, namespace, spec)
    sizes: defaultdict[str, int] = defaultdict(int)
    for name in connection.scalars(select(column).where(*filters)):
        sizes[name] += 1
    # The cursor has a prefix, since the unknown user's name is empty.
    names = sorted(name for name in sizes if f">{name}" > spec.next_page)
    page = names[: max(_PAGE_ROWS // max(steps, 1), 1)]
    if sum(sizes[name] for name in page) * steps > _MOST_LOOK_UPS:
        raise QueryError("the report is too detailed: choose a longer step, a queue or a namespace")
    if len(page) < len(sizes):
        filters.append(column.in_(page))
    query = select(column, totals.BEFORE).where(*filters)
    readings = []
    for edge in edges:
        moment = max(edge, kept_since)
        sums: defaultdict[str, Totals] = defaultdict(Totals)
        for name, body in connection.execute(query, {"moment": moment}).all():
            if body:
                sums[name].add(totals.decode(body))
        readings.append((edge, moment, sums))
    items: list[Object] = []
    size = 0
    for place, name in enumerate(page):
        rows = [{spec.by: name} | row for row in _usage_rows(name, readings, spec)]
        size += len(msgspec.json.encode(rows))
        if items and size > _PAGE_BYTES:
            return {"items": items, "continue": f">{page[place - 1]}"}
        items += rows
    return {"items": items} | ({"continue": f">{page[-1]}"} if len(page) < len(names) else {})


def _usage_rows(
    name: str, readings: list[tuple[int, int, defaultdict[str, Totals]]], spec: HistoryQuerySpec
) -> Iterator[Object]:
    for (since, start, before), (until, end, after) in pairwise(readings):
        first, last = before[name], after[name]
        used = last.resource_seconds(end)
        add_to(used, first.resource_seconds(start), -1)
        starts, hours = last.starts - first.starts, _hours(used)
        if starts or hours:
            waited = last.wait_seconds - first.wait_seconds
            period = {"since": format_time(since), "until": format_time(until)}
            yield (period if spec.step_seconds else {}) | {
                "resourceHours": hours,
                "attemptsStarted": starts,
                "meanWaitSeconds": waited / starts if starts else None,
            }


def _hours(resource_seconds: Amounts) -> dict[str, float]:
    """In cores, GiB and devices."""
    return {
        name: amount / (3600 * (1000 if name == CPU else 2**30 if is_in_bytes(name) else 1))
        for name, amount in sorted(resource_seconds.items())
        if amount
    }
