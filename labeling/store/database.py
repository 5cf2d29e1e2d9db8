"""Connections and transactions on a store that other processes use too."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import stamina
from sqlalchemy import URL, Connection, Executable, StaticPool, create_engine, event, inspect, text
from sqlalchemy.exc import DBAPIError

from ...core.errors import InputError
from ...core.files.spool import BATCH_ROWS
from .schema import REVISION

BUSY_SECONDS = 120


class Database:
    def __init__(self, path: Path | None) -> None:
        """With no path, an empty store in memory."""
        self.name = str(path or "the store")
        self._engine = create_engine(
            URL.create("sqlite", database=path and str(path)),
            # The driver must not begin transactions: only we know which ones will write.
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            **({} if path else {"poolclass": StaticPool}),
        )
        event.listen(self._engine, "connect", _tune)
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise InputError(f"{self.name}: {error.orig}.") from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.connect() as connection, transaction(connection):
            yield connection

    def frames(self, query: Executable, schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
        """A query's rows in one or more batches."""
        with self.connect() as connection:
            yield pl.DataFrame(schema=schema)
            for rows in connection.execute(query).partitions(BATCH_ROWS):
                yield pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")

    def _migrate(self) -> None:
        with self.connect() as connection:
            if self._revision(connection) == REVISION:
                return
            # Two processes that set the mode at once get "locked" without any wait.
            for attempt in stamina.retry_context(DBAPIError, attempts=6, wait_max=1):
                with attempt:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", f"{__package__}:migrations")
        with self.write() as connection:
            settings.attributes["connection"] = connection
            try:
                command.upgrade(settings, "head")
            except util.CommandError:
                raise InputError(
                    f"{self.name} has format version {self._revision(connection)}, and this "
                    f"release reads up to {REVISION}. Upgrade shelfjudge."
                ) from None

    def _revision(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names()
        if tables and not {"alembic_version", "judges"} <= set(tables):
            raise InputError(f"{self.name} is some other program's database, not a label store.")
        return (
            connection.scalar(text("SELECT version_num FROM alembic_version")) if tables else None
        )


@contextmanager
def transaction(connection: Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    """A writer takes the lock first: SQLite won't wait when a reader turns into a writer."""
    connection.exec_driver_sql(f"BEGIN {kind}")
    yield
    connection.commit()


def _tune(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA cache_size = -131072")  # KiB
