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

BUSY_SECONDS = 120  # how long to wait for a lock, or for a server that is restarting
LONGEST_KEY = 2000  # bytes of a query that PostgreSQL's indexes can hold
_WRITER_LOCK = 0x5348454C46  # any number that no other program locks


class StoreError(InputError):
    """The database refused: it is down, locked, full, read-only or damaged."""


class Interrupted(StoreError):
    """PostgreSQL restarted, or broke a deadlock. The same statements may work a moment later."""


# For work that is safe to repeat.
patient = stamina.retry(on=Interrupted, attempts=None, timeout=BUSY_SECONDS, wait_max=2)


class Database:
    def __init__(self, url: URL, name: str) -> None:
        """A SQLite URL without a file is an empty store in memory."""
        self.name, self.on_sqlite = name, url.drivername == "sqlite"
        if self.on_sqlite:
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
        self._driver: Any = self._engine.dialect.loaded_dbapi
        self._migrate()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, self._driver.Error) as error:
            cause = getattr(error, "orig", error)
            # A lost connection has no code. The others mean a shutdown, a start and a deadlock.
            passing = (getattr(cause, "sqlstate", "") or "08").startswith(("08", "57P", "40"))
            remote = not self.on_sqlite and isinstance(cause, self._driver.OperationalError)
            kind = Interrupted if remote and passing else StoreError
            raise kind(f"{self.name}: {str(cause).splitlines()[0]}.") from None

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Every read sees the store as it was at the first one."""
        with self.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.on_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    @contextmanager
    def write(self, alone: bool = True) -> Iterator[Connection]:
        with self.connect() as connection, self.writing(connection, alone):
            yield connection

    @contextmanager
    def writing(self, connection: Connection, alone: bool) -> Iterator[None]:
        """On PostgreSQL, writers that are not `alone` run side by side, and must be `patient`."""
        if self.on_sqlite:  # it won't wait when a reader turns into a writer
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif alone:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
        yield
        connection.commit()

    def insert(self, table: Table) -> Any:
        """An insert that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return (sqlite if self.on_sqlite else postgresql).insert(table)

    def fill(self, connection: Connection, temporary: Table, rows: pl.DataFrame) -> None:
        """Make a temporary table hold these rows."""
        temporary.create(connection, checkfirst=True)
        if self.on_sqlite:
            connection.exec_driver_sql("BEGIN")
        empty = "DELETE FROM" if self.on_sqlite else "TRUNCATE"
        connection.exec_driver_sql(f"{empty} {temporary.name}")
        self.load(connection, temporary, rows)
        connection.commit()

    def load(self, connection: Connection, table: Table, rows: pl.DataFrame) -> None:
        """Add the rows whose keys are new, by the fastest way that the database has."""
        target = f"{table.name} ({', '.join(rows.columns)})"
        if rows.is_empty():
            return
        if self.on_sqlite:
            insert = f"INSERT OR IGNORE INTO {target} VALUES ({', '.join('?' * rows.width)})"
            connection.exec_driver_sql(insert, rows.rows())
            return
        spelled = rows.with_columns(("\\x" + pl.col(pl.Binary).bin.encode("hex")).name.keep())
        try:
            with connection.begin_nested():
                cursor: Any = connection.connection.cursor()
                with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
                    copy.write(spelled.write_csv(include_header=False, quote_style="non_numeric"))
        except self._driver.IntegrityError:  # COPY can't skip what another writer has added
            connection.execute(self.insert(table).on_conflict_do_nothing(), rows.to_dicts())

    def frames(self, query: Executable, schema: dict[str, Any]) -> Iterator[pl.DataFrame]:
        """A query's rows in one or more batches."""
        with self.connect() as connection:
            yield from frames_of(connection, query, schema)

    def size(self) -> int:
        pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        with self.connect() as connection:
            return connection.execute(
                text(pages if self.on_sqlite else "SELECT pg_database_size(current_database())")
            ).scalar_one()

    def _migrate(self) -> None:
        with self.connect() as connection:
            if self._revision(connection) == REVISION:
                return
            # Two processes that set the mode at once get "locked" without any wait.
            for attempt in stamina.retry_context(DBAPIError, attempts=6, wait_max=1):
                with attempt:
                    if self.on_sqlite:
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


def frames_of(connection: Connection, query: Executable, schema: Any) -> Iterator[pl.DataFrame]:
    yield pl.DataFrame(schema=schema)
    result = connection.execute(query, execution_options={"yield_per": BATCH_ROWS})
    for rows in result.partitions():
        yield pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")


def _tune(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA cache_size = -131072")  # KiB


def replacing(insert: Any, where: Any = None, **values: Any) -> Any:
    """An insert that, where its row's primary key is taken, sets these values."""
    return insert.on_conflict_do_update(
        index_elements=insert.table.primary_key, set_=values, where=where
    )
