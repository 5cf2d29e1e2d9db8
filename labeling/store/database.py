"""Connections and transactions on a store that other processes use too: SQLite or PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import stamina
from sqlalchemy import (
    URL,
    Connection,
    Executable,
    StaticPool,
    Table,
    create_engine,
    event,
    inspect,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError

from ...core.errors import InputError
from ...core.files.spool import BATCH_ROWS
from .schema import REVISION

BUSY_SECONDS = 120
_WRITER_LOCK = 0x5348454C46  # any number that no other program locks


class StoreError(InputError):
    """The database refused: it is down, locked, full, read-only or damaged."""


class Database:
    def __init__(self, url: URL, name: str) -> None:
        """A SQLite URL without a file is an empty store in memory."""
        self.name, self._on_sqlite = name, url.drivername == "sqlite"
        if self._on_sqlite:
            self._engine = create_engine(
                url,
                # The driver must not begin transactions: only we know which ones will write.
                connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
                # No limit on connections: a reader must never wait behind writers.
                **({"max_overflow": -1} if url.database else {"poolclass": StaticPool}),
            )
            event.listen(self._engine, "connect", _tune)
        else:
            self._engine = create_engine(
                url, max_overflow=-1, pool_pre_ping=True, connect_args={"connect_timeout": 10}
            )
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise StoreError(f"{self.name}: {str(error.orig).splitlines()[0]}.") from None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self.connect() as connection, self.writing(connection):
            yield connection

    @contextmanager
    def writing(self, connection: Connection) -> Iterator[None]:
        """Writers take turns. SQLite won't wait when a reader turns into a writer, and on
        PostgreSQL two batches that share rows could deadlock."""
        lock = (
            "BEGIN IMMEDIATE"
            if self._on_sqlite
            else f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
        )
        connection.exec_driver_sql(lock)
        yield
        connection.commit()

    def insert(self, table: Table) -> Any:
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return (sqlite if self._on_sqlite else postgresql).insert(table)

    def fill(self, connection: Connection, temporary: Table, rows: pl.DataFrame) -> None:
        """Make a temporary table hold these rows, by the fastest way that the database has."""
        temporary.create(connection, checkfirst=True)
        target = f"{temporary.name} ({', '.join(rows.columns)})"
        if self._on_sqlite:
            connection.exec_driver_sql("BEGIN")
            connection.execute(temporary.delete())
            if len(rows):
                marks = ", ".join("?" * rows.width)
                connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", rows.rows())
        else:
            connection.exec_driver_sql(f"TRUNCATE {temporary.name}")
            cursor: Any = connection.connection.cursor()
            with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
                copy.write(rows.write_csv(include_header=False, quote_style="non_numeric"))
        connection.commit()

    def frames(self, query: Executable, schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
        """A query's rows in one or more batches."""
        with self.connect() as connection:
            yield pl.DataFrame(schema=schema)
            result = connection.execute(query, execution_options={"yield_per": BATCH_ROWS})
            for rows in result.partitions():
                yield pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")

    def size(self) -> int:
        pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self.connect() as connection:
            return connection.execute(
                text(pages if self._on_sqlite else "SELECT pg_database_size(current_database())")
            ).scalar_one()

    def _migrate(self) -> None:
        with self.connect() as connection:
            if self._revision(connection) == REVISION:
                return
            # Two processes that set the mode at once get "locked" without any wait.
            for attempt in stamina.retry_context(DBAPIError, attempts=6, wait_max=1):
                with attempt:
                    if self._on_sqlite:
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


def _tune(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA cache_size = -131072")  # KiB


def replacing(insert: Any, where: Any = None, **values: Any) -> Any:
    """An insert that, where its row's primary key is taken, sets these values."""
    return insert.on_conflict_do_update(
        index_elements=insert.table.primary_key, set_=values, where=where
    )
