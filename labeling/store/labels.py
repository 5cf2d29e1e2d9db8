"""One judge's labels in the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    Integer,
    MetaData,
    Table,
    Text,
    and_,
    literal,
    select,
    true,
)
from sqlalchemy.dialects.sqlite import insert

from ..judge import Judge
from .database import Database, transaction
from .schema import failures, labels, pairs

Key = tuple[str, int]  # a normalised query and a product's hash
Outcome = np.ndarray | str  # logits, or why there are none

# Joining a batch of keys to an index is many times faster than a query for each.
_asked = Table(
    "asked",
    MetaData(),
    Column("place", Integer, primary_key=True),
    Column("query_key", Text),
    Column("product_hash", BigInteger),
    Column("query", Text),
    Column("market", Text),
    Column("product_id", Text),
    prefixes=["TEMPORARY"],
)
_KEY = ["query_key", "product_hash"]
_NAMES = ["query", "market", "product_id"]


class StoredLabels:
    """Batches have `query_key` and `product_hash`; those to remember have the pair's names too."""

    def __init__(self, database: Database, judge: Judge, judge_id: int | None) -> None:
        self._database, self._judge, self._id = database, judge, judge_id

    def missing(self, batch: pl.DataFrame, remember: bool) -> pl.DataFrame:
        """The keys with no label. `remember` notes which key each pair has, for exports."""
        named = pl.col("market").fill_null(""), pl.col("product_id").fill_null("")
        batch = batch.select(*_KEY, "query", *named) if remember else batch.select(_KEY)
        batch = batch.sort(_KEY)
        known = select(1).select_from(labels).where(self._same_key(labels, _asked)).exists()
        with self._asking(batch.with_row_index("place")) as connection:
            places = connection.scalars(select(_asked.c.place).where(~known)).all()
            if remember:
                self._remember(connection)
        return batch.select(_KEY)[list(places)]

    def lookup(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Labels in the batch's order, with `error` for those that failed."""
        keys = batch.select(_KEY).with_row_index("place").drop_nulls().sort(_KEY)
        logits = np.full((len(batch), self._judge.outputs), np.nan, np.float32)
        errors = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
        # Rows are numbered in the index's order, so that SQLite reads its pages in turn.
        places = keys["place"].to_numpy()
        with self._asking(keys.drop("place").with_row_index("place")) as connection:
            found, blobs = self._join(connection, labels, "logits")
            logits[places[found]] = self._unpack(blobs)
            if len(found) < len(keys):
                failed, reasons = self._join(connection, failures, "reason")
                errors.scatter(places[failed], reasons)
        unlabelled = pl.col("relevance").is_null()
        return self._judge.labels(logits).with_columns(error=pl.when(unlabelled).then(errors))

    def save(self, keys: Sequence[Key], outcomes: Sequence[Outcome]) -> None:
        scored, failed = [], []
        for (query_key, product_hash), outcome in zip(keys, outcomes, strict=True):
            row = {"judge_id": self._id, "query_key": query_key, "product_hash": product_hash}
            if isinstance(outcome, str):
                failed.append(row | {"reason": outcome})
            else:
                scored.append(row | {"logits": outcome.astype("<f4").tobytes()})
        with self._database.write() as connection:
            if scored:
                connection.execute(insert(labels).on_conflict_do_nothing(), scored)
                connection.exec_driver_sql(
                    "DELETE FROM failures WHERE (judge_id, query_key, product_hash) = (?, ?, ?)",
                    [tuple(row.values())[:3] for row in scored],
                )
            if failed:
                new = insert(failures)
                latest = {"reason": new.excluded.reason}
                connection.execute(new.on_conflict_do_update(set_=latest), failed)

    def all(self) -> Iterator[pl.DataFrame]:
        """The labels table of every pair that was asked for, by query."""
        query = (
            select(*pairs.c[tuple(_NAMES)], pairs.c.product_hash, labels.c.logits)
            .join(labels, self._same_key(labels, pairs))
            .where(pairs.c.judge_id == self._id, pairs.c.product_id != "")
            .order_by(*pairs.c[tuple(_NAMES)])
        )
        schema = {**dict.fromkeys(_NAMES, pl.String), "product_hash": pl.Int64, "logits": pl.Binary}
        for batch in self._database.frames(query, schema):
            names = batch.select(
                "query", "product_id", pl.col("market").replace("", None), "product_hash"
            )
            yield names.hstack(self._judge.labels(self._unpack(batch["logits"].to_list())))

    def _same_key(self, table: Table, other: Table) -> ColumnElement[bool]:
        return and_(table.c.judge_id == self._id, *(table.c[k] == other.c[k] for k in _KEY))

    def _unpack(self, blobs: Sequence[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(blobs), "<f4").reshape(-1, self._judge.outputs)

    def _join(self, connection: Connection, table: Table, column: str) -> tuple[list[int], list]:
        # A subquery makes SQLite walk the batch and probe the store, never the other way round.
        value = select(table.c[column]).where(self._same_key(table, _asked)).scalar_subquery()
        values = connection.scalars(
            select(value).select_from(_asked).order_by(_asked.c.place)
        ).all()
        places = [place for place, value in enumerate(values) if value is not None]
        return places, [values[place] for place in places]

    def _remember(self, connection: Connection) -> None:
        rows = select(literal(self._id), *_asked.c[(*_NAMES, *_KEY)]).where(true())
        new = insert(pairs).from_select(["judge_id", *_NAMES, *_KEY], rows)
        changed = pairs.c.product_hash != new.excluded.product_hash
        latest = {"product_hash": new.excluded.product_hash}
        with transaction(connection):
            connection.execute(new.on_conflict_do_update(set_=latest, where=changed))

    @contextmanager
    def _asking(self, batch: pl.DataFrame) -> Iterator[Connection]:
        with self._database.connect() as connection:
            _asked.create(connection, checkfirst=True)
            with transaction(connection, "DEFERRED"):  # it writes only the temporary table
                connection.execute(_asked.delete())
                if len(batch):
                    names, marks = ", ".join(batch.columns), ", ".join("?" * batch.width)
                    statement = f"INSERT INTO asked ({names}) VALUES ({marks})"
                    connection.exec_driver_sql(statement, batch.rows())
            yield connection
