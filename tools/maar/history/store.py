"""Writes the history. Each call is one transaction, and is safe to repeat."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, update

from maar.api.kinds import Object
from maar.history import totals
from maar.history.attempts import Gang, PodRow, SeenGang, no_changes
from maar.history.database import Database, chunks
from maar.history.records import NOT_ENDED, Attempt, Holding
from maar.history.schema import accounts, attempts, gaps, pods, recorder

decode_attempt = msgspec.json.Decoder(Attempt).decode
_decode_holding = msgspec.json.Decoder(Holding).decode
_DROPPED_AT_ONCE = 2000


def record(database: Database, seen: Sequence[SeenGang], *, now: int) -> None:
    with database.writing() as connection:
        kept_since = connection.execute(select(recorder.c.kept_since)).scalar_one()
        rows = _pod_rows(connection, [pod.uid for each in seen for pod in each.pods])
        old_pods = {uid: _pod_values(uid, row) for uid, row in rows.items()}
        by_gang = _attempts(connection, [each.key for each in seen], rows)
        old_attempts = {
            id: _attempt_values(each) for known in by_gang.values() for id, each in known.items()
        }
        changes = no_changes()
        for each in seen:
            Gang(each, by_gang[each.key], rows, changes, kept_since).fold(now=now)
        new = [_attempt_values(each) for known in by_gang.values() for each in known.values()]
        _save(connection, attempts, "id", new, old_attempts)
        _save(connection, pods, "uid", [_pod_values(*each) for each in rows.items()], old_pods)
        totals.add_changes(connection, changes, kept_since=kept_since)


def running_pods(database: Database) -> tuple[dict[str, str], int | None]:
    """The gang of each by its UID, and when they were last seen. None in a new database."""
    running = select(pods.c.uid, attempts.c.gang).where(
        pods.c.ended == NOT_ENDED, pods.c.attempt == attempts.c.id
    )
    with database.reading() as connection:
        found = dict(connection.execute(running).all())
        return found, connection.scalar(select(recorder.c.seen_until))


def mark_seen(database: Database, until: int, unwatched: Sequence[tuple[int, int]] = ()) -> None:
    """All that was seen until then is recorded. `unwatched` are the periods that were not seen."""
    with database.writing() as connection:
        began = func.coalesce(recorder.c.began, until)
        connection.execute(update(recorder).values(seen_until=until, began=began))
        for start, end in unwatched:
            connection.execute(delete(gaps).where(gaps.c.since == start))
            connection.execute(insert(gaps).values(since=start, until=end))


def drop_some(database: Database, *, before: int) -> bool:
    """Drops attempts that ended before then, a few at a time. Returns whether more are left."""
    with database.writing() as connection:
        raised = update(recorder).where(recorder.c.kept_since < before).values(kept_since=before)
        connection.execute(raised)
        old = select(attempts.c.id).where(attempts.c.ended < before).limit(_DROPPED_AT_ONCE)
        ids = connection.scalars(old).all()
        connection.execute(delete(pods).where(pods.c.attempt.in_(ids)))
        connection.execute(delete(attempts).where(attempts.c.id.in_(ids)))
        if len(ids) == _DROPPED_AT_ONCE:
            return True
        connection.execute(delete(pods).where(pods.c.ended < before))
        connection.execute(delete(gaps).where(gaps.c.until < before))
        for account in connection.scalars(select(accounts.c.id)).all():
            totals.drop_before(connection, account, before)
        return False


def _pod_rows(connection: Connection, uids: Sequence[str]) -> dict[str, PodRow]:
    return {
        uid: PodRow(attempt, node, _decode_holding(holding), None)
        if holding
        else PodRow(attempt, node, None, ended)
        for some in chunks(uids)
        for uid, attempt, node, ended, holding in connection.execute(
            select(pods).where(pods.c.uid.in_(some))
        )
    }


def _attempts(
    connection: Connection, gangs: Sequence[str], rows: dict[str, PodRow]
) -> defaultdict[str, dict[str, Attempt]]:
    """By gang and ID: the latest of each gang, and those in which these pods run."""
    other = attempts.alias()
    last = select(func.max(other.c.number)).where(other.c.gang == attempts.c.gang)
    is_latest = attempts.c.number == last.scalar_subquery()
    ids = list({row.attempt for row in rows.values() if row.holding})
    conditions = [
        *(attempts.c.gang.in_(some) & is_latest for some in chunks(gangs)),
        *(attempts.c.id.in_(some) for some in chunks(ids)),
    ]
    by_gang: defaultdict[str, dict[str, Attempt]] = defaultdict(dict)
    for condition in conditions:
        for body in connection.scalars(select(attempts.c.body).where(condition)):
            attempt = decode_attempt(body)
            by_gang[attempt.gang][attempt.id] = attempt
    return by_gang


def _attempt_values(attempt: Attempt) -> Object:
    return attempt.account._asdict() | {
        "id": attempt.id,
        "gang": attempt.gang,
        "number": attempt.number,
        "name": attempt.submission.name,
        "outcome": attempt.outcome.value,
        "queued": attempt.queued,
        "ended": attempt.end.at if attempt.end else NOT_ENDED,
        "body": msgspec.json.encode(attempt).decode(),
    }


def _pod_values(uid: str, row: PodRow) -> Object:
    return {
        "uid": uid,
        "attempt": row.attempt,
        "node": row.node,
        "ended": NOT_ENDED if row.ended is None else row.ended,
        "holding": msgspec.json.encode(row.holding).decode() if row.holding else None,
    }


def _save(
    connection: Connection, table: Table, key: str, rows: list[Object], old: dict[str, Object]
) -> None:
    if new := [row for row in rows if row[key] not in old]:
        connection.execute(insert(table), new)
    if changed := [row | {"old": row[key]} for row in rows if old.get(row[key], row) != row]:
        connection.execute(update(table).where(table.c[key] == bindparam("old")), changed)
