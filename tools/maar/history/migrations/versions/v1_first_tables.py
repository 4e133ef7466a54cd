"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    recorder = op.create_table(
        "recorder",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("began", BigInteger),
        Column("seen_until", BigInteger),
        Column("kept_since", BigInteger, nullable=False),
    )
    op.bulk_insert(recorder, [{"id": 1, "kept_since": 0}])
    op.create_table(
        "gaps",
        Column("since", BigInteger, primary_key=True, autoincrement=False),
        Column("until", BigInteger, nullable=False),
    )
    op.create_table(
        "attempts",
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
    )
    op.create_index("attempts_by_gang", "attempts", ["gang", "number"], unique=True)
    op.create_index("attempts_by_end", "attempts", ["ended", "id"])
    op.create_index("attempts_by_namespace", "attempts", ["namespace", "ended", "id"])
    op.create_index("attempts_by_name", "attempts", ["namespace", "name"])
    op.create_table(
        "pods",
        Column("uid", Text, primary_key=True),
        Column("attempt", Text, nullable=False),
        Column("node", Text, nullable=False),
        Column("ended", BigInteger, nullable=False),
        Column("holding", Text),
    )
    op.create_index("pods_by_attempt", "pods", ["attempt"])
    op.create_index("pods_by_end", "pods", ["ended"])
    op.create_table(
        "accounts",
        Column("id", Integer, primary_key=True),
        Column("namespace", Text, nullable=False),
        Column("queue", Text, nullable=False),
        Column("submitter", Text, nullable=False),
    )
    op.create_index(
        "accounts_by_name", "accounts", ["namespace", "queue", "submitter"], unique=True
    )
    op.create_table(
        "totals",
        Column("account", Integer, primary_key=True, autoincrement=False),
        Column("at", BigInteger, primary_key=True, autoincrement=False),
        Column("body", Text, nullable=False),
        sqlite_with_rowid=False,
    )
