"""Running totals for each account. A period's usage is the difference of two of them.

So a report costs two index look-ups for each account, however many attempts there were.
"""

from collections.abc import Mapping

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select

from maar.history.attempts import Changes
from maar.history.records import Account, Totals
from maar.history.schema import accounts, totals

decode = msgspec.json.Decoder(Totals).decode

_earlier = totals.alias()
BEFORE = (
    select(_earlier.c.body)
    .where(_earlier.c.account == accounts.c.id, _earlier.c.at < bindparam("moment"))
    .order_by(_earlier.c.at.desc())
    .limit(1)
    .scalar_subquery()
)
"""In a query of accounts: their totals just before the parameter `moment`."""

_ACCOUNT = select(accounts.c.id, BEFORE).where(
    *(accounts.c[name] == bindparam(name) for name in Account._fields)
)
_LATER = (totals.c.account == bindparam("id"), totals.c.at >= bindparam("moment"))
_TAKE_LATER = delete(totals).where(*_LATER).returning(totals.c.at, totals.c.body)


def add_changes(connection: Connection, changes: Changes, *, kept_since: int) -> None:
    for account, by_second in changes.items():
        # Only the last totals from before `kept_since` are kept, so none can be put before them.
        for second in [each for each in by_second if each < kept_since - 1]:
            by_second[kept_since - 1].add(by_second.pop(second))
        _add(connection, account, by_second)


def _add(connection: Connection, account: Account, changes: Mapping[int, Totals]) -> None:
    """A change that is learned late also goes into all the totals after it."""
    first = min(changes)
    found = connection.execute(_ACCOUNT, account._asdict() | {"moment": first}).first()
    if found:
        id, stored = found
    else:
        created = insert(accounts).values(account._asdict()).returning(accounts.c.id)
        id, stored = connection.execute(created).scalar_one(), None
    later = dict(connection.execute(_TAKE_LATER, {"id": id, "moment": first}).all())
    added, rows = Totals(), []
    for at in sorted(later.keys() | changes.keys()):
        stored = later.get(at, stored)
        if at in changes:
            added.add(changes[at])
        total = decode(stored) if stored else Totals()
        total.add(added)
        rows.append({"account": id, "at": at, "body": msgspec.json.encode(total).decode()})
    connection.execute(insert(totals), rows)


def drop_before(connection: Connection, account: int, moment: int) -> None:
    """But for the last, from which later usage is counted."""
    own = totals.c.account == account
    earlier = select(totals.c.at).where(own, totals.c.at < moment).order_by(totals.c.at.desc())
    if (last := connection.scalar(earlier.limit(1))) is not None:
        connection.execute(delete(totals).where(own, totals.c.at < last))
