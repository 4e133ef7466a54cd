"""The tables as they are now. A change needs a migration. Times are whole Unix seconds."""

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, Text

metadata = MetaData()

recorder = Table(
    "recorder",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("began", BigInteger),
    Column("seen_until", BigInteger),
    Column("kept_since", BigInteger, nullable=False),
)
"""One row, which every writer locks first."""

gaps = Table(
    "gaps",
    metadata,
    Column("since", BigInteger, primary_key=True, autoincrement=False),
    Column("until", BigInteger, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("gang", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("submitter", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("queued", BigInteger, nullable=False),
    Column("ended", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
    Index("attempts_by_gang", "gang", "number", unique=True),
    Index("attempts_by_end", "ended", "id"),
    Index("attempts_by_namespace", "namespace", "ended", "id"),
    Index("attempts_by_name", "namespace", "name"),
)
"""`body` is an Attempt as JSON, and the other columns repeat what queries select by."""

pods = Table(
    "pods",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("attempt", Text, nullable=False),
    Column("node", Text, nullable=False),
    Column("ended", BigInteger, nullable=False),
    Column("holding", Text),
    Index("pods_by_attempt", "attempt"),
    Index("pods_by_end", "ended"),
)
"""A pod is charged once, because it has one row. `holding` is JSON until the pod ends."""

accounts = Table(
    "accounts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("submitter", Text, nullable=False),
    Index("accounts_by_name", "namespace", "queue", "submitter", unique=True),
)

totals = Table(
    "totals",
    metadata,
    Column("account", Integer, primary_key=True, autoincrement=False),
    Column("at", BigInteger, primary_key=True, autoincrement=False),
    Column("body", Text, nullable=False),
    sqlite_with_rowid=False,
)
"""An account's Totals as JSON, after each second in which they changed."""
