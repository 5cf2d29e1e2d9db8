"""Copy one store into another."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, func, select

from ...core.errors import InputError
from ...core.files.spool import BATCH_ROWS
from ...core.progress import progress_bar
from .database import Database, frames_of
from .schema import failures, judges, labels, metadata, pairs

_BULK = labels, pairs, failures  # they grow with the labels, and hold only plain values


def copy_whole(source: Database, target: Database) -> dict[str, int]:
    """One snapshot into one transaction, so jobs may go on writing, and a kill leaves no half."""
    tables = metadata.sorted_tables
    with source.snapshot() as reading, target.write() as writing:
        if any(writing.execute(select(table).limit(1)).first() for table in tables):
            raise InputError(f"{target.name} is not empty, and stores can't be merged.")
        counts = {t.name: reading.scalar(select(func.count()).select_from(t)) or 0 for t in tables}
        with progress_bar(sum(counts[table.name] for table in _BULK), "rows") as bar:
            for table in _BULK:
                schema = {column.name: column.type.python_type for column in table.c}
                for rows in frames_of(reading, select(table), schema):
                    target.load(writing, table, rows)
                    bar.update(len(rows))
        for table in (table for table in tables if table not in _BULK):
            _copy_typed(reading, writing, table)
        if not target.on_sqlite:  # the next judge must not get a copied one's id
            sequence = func.pg_get_serial_sequence(judges.name, "id")
            writing.execute(select(func.setval(sequence, func.max(judges.c.id))))
    return counts


def _copy_typed(reading: Connection, writing: Connection, table: Table) -> None:
    for rows in reading.execute(select(table)).mappings().partitions(BATCH_ROWS):
        writing.execute(table.insert(), [{k: _in_utc(v) for k, v in row.items()} for row in rows])


def _in_utc(value: Any) -> Any:
    """SQLite keeps UTC times without a zone, and PostgreSQL would read those as local."""
    if not isinstance(value, datetime):
        return value
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
