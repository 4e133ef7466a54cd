"""Opens SQLite or PostgreSQL, migrates it, and keeps its password out of every error."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, create_engine, event, make_url, update
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError

from maar.history import schema

T = TypeVar("T")

_MOST_PARAMETERS = 5000
# Without these, a server that falls silent would hold a thread for a quarter of an hour.
_POSTGRESQL_DEFAULTS = {"connect_timeout": "10", "tcp_user_timeout": "30000"}


class DatabaseError(Exception):
    """The database cannot be used now. The message is safe to log."""


def sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def postgresql_url(text: str) -> URL:
    refusal = DatabaseError(
        "write the database's URL as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @ in the user or the password as %40"
    )
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise refusal from None
    # After a second @, a part of the password would pass for the host, which errors name.
    if url.get_backend_name() not in ("postgres", "postgresql") or text.count("@") > 1:
        raise refusal
    return url.set(drivername="postgresql+psycopg", query=_POSTGRESQL_DEFAULTS | dict(url.query))


class Database:
    """Its calls block, and any thread may make them."""

    def __init__(self, url: URL) -> None:
        self.kind = url.get_backend_name()
        self._passwords = [url.password, *url.normalized_query.get("password", ())]
        self._engine = create_engine(url, hide_parameters=True, pool_pre_ping=True)
        if self.kind == "sqlite":
            event.listen(self._engine, "connect", _prepare_sqlite)
            event.listen(self._engine, "begin", lambda each: each.exec_driver_sql("BEGIN"))

    def migrate(self) -> None:
        """To the newest schema, wholly or not at all."""
        config = Config()
        config.set_main_option("script_location", "maar.history:migrations")
        with self._transaction() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                problem = f"the database is not one that this version of Maar knows: {error}"
                raise DatabaseError(problem) from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """All reads see one moment, and none waits for a writer."""
        level = "SERIALIZABLE" if self.kind == "sqlite" else "REPEATABLE READ"
        with self._transaction(level) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Writers take turns, also those of two processes."""
        with self._transaction() as connection:
            connection.execute(update(schema.recorder).values(id=1))
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, isolation: str = "") -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                if isolation:
                    connection.execution_options(isolation_level=isolation)
                with connection.begin():
                    yield connection
        except DBAPIError as error:
            message = str(error.orig)
            for password in filter(None, self._passwords):
                message = message.replace(password, "***")
            fault = ValueError if isinstance(error, DataError) else DatabaseError
            raise fault(" ".join(message.split())) from None


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # The driver's own BEGIN would leave reads and migrations outside the transaction.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # The pod's root file system is read-only.
    connection.execute("PRAGMA temp_store=MEMORY")


def chunks(values: Sequence[T], size: int = _MOST_PARAMETERS) -> Iterator[Sequence[T]]:
    return (values[start : start + size] for start in range(0, len(values), size))
