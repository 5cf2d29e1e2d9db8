"""One judge's labels in the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Integer,
    MetaData,
    Select,
    Table,
    Text,
    and_,
    bindparam,
    delete,
    exists,
    func,
    literal,
    select,
    tuple_,
)

from ...core.queries import normalise
from ..judge import Judge
from .database import Database, frames_of, patient, replacing
from .schema import failures, judgments, labels, pairs

Names = tuple[str, str, str]  # a query as it was typed, a market and a product's id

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
    Column("remembered", Boolean),
    prefixes=["TEMPORARY"],
)
_KEY = ["query_key", "product_hash"]
_NAMES = ["query", "market", "product_id"]


class StoredLabels:
    """Batches have `query_key` and `product_hash`; those to remember have the pair's names too."""

    def __init__(self, database: Database, judge: Judge, judge_id: int | None) -> None:
        self._database, self._judge, self._id = database, judge, judge_id

    @patient
    def missing(self, batch: pl.DataFrame, remember: bool) -> pl.DataFrame:
        """The keys with no label. `remember` notes which key each pair has, for exports."""
        named = pl.col("market").fill_null(""), pl.col("product_id").fill_null("")
        batch = batch.select(*_KEY, "query", *named) if remember else batch.select(_KEY)
        # One statement may not write a row twice, and a pair's last text is the one to remember.
        names = batch.select(_NAMES if remember else _KEY).to_struct().is_last_distinct()
        batch = batch.with_columns(remembered=names).sort(_KEY)
        absent = self._probe(labels, "judge_id").is_(None)
        with self._asking(batch.with_row_index("place")) as connection:
            places = connection.scalars(select(_asked.c.place).where(absent)).all()
            if remember:
                self._remember_asked(connection)
        return batch.select(_KEY)[list(places)]

    @patient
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

    @patient
    def save(self, outcomes: pl.DataFrame) -> None:
        """Each key has `logits`, or the `reason` that it has none. A key's first label stays."""
        # Writers that take their keys in one order don't deadlock.
        rows = outcomes.sort(_KEY).with_columns(judge_id=self._id)
        scored = rows.drop("reason").drop_nulls("logits")
        failed = rows.drop("logits").drop_nulls("reason")
        with self._database.write(alone=False) as connection:
            self._database.load(connection, labels, scored)
            self._forget_failures(connection, scored)
            if len(failed):
                new = self._database.insert(failures)
                connection.execute(replacing(new, reason=new.excluded.reason), failed.to_dicts())

    def of_query(self, query_key: str, hashes: Sequence[int]) -> dict[int, bytes]:
        """The logits that one query's products have."""
        rows = select(labels.c.product_hash, labels.c.logits).filter_by(
            judge_id=self._id, query_key=query_key
        )
        with self._database.connect() as connection:
            found = connection.execute(rows.where(labels.c.product_hash.in_(hashes)))
            return dict(map(tuple, found))

    def unremembered(self, query: str, market: str, hashes: dict[str, int]) -> dict[str, int]:
        """Of product ids and their hashes, those that the store doesn't have under this query."""
        rows = select(pairs.c.product_id, pairs.c.product_hash).filter_by(
            judge_id=self._id, query=query, market=market
        )
        with self._database.connect() as connection:
            known = dict(map(tuple, connection.execute(rows.where(pairs.c.product_id.in_(hashes)))))
        return {product: found for product, found in hashes.items() if known.get(product) != found}

    @patient
    def remember(self, query: str, market: str, hashes: dict[str, int]) -> None:
        same = {
            "judge_id": self._id,
            "query": query,
            "market": market,
            "query_key": normalise(query),
        }
        rows = [
            same | {"product_id": product, "product_hash": found}
            for product, found in hashes.items()
        ]
        with self._database.write(alone=False) as connection:
            connection.execute(_replacing(self._database.insert(pairs)), rows)

    def all(self) -> Iterator[pl.DataFrame]:
        """The labels table, with `product_hash`, of every pair that was asked for, by query."""
        frames = self._frames(self._named().order_by(*pairs.c[tuple(_NAMES)]))
        return (frame.drop_nulls("relevance") for frame in frames)

    def page(
        self, after: Names | None, size: int, **equal: str | None
    ) -> tuple[pl.DataFrame, Names | None]:
        """In the order of `all`, and what the next page starts `after`."""
        names = pairs.c[tuple(_NAMES)]
        wanted = [pairs.c[name] == value for name, value in equal.items() if value is not None]
        wanted += [tuple_(*names) > after] if after else []
        rows = pl.concat(self._frames(self._named().where(*wanted).order_by(*names).limit(size)))
        last = rows.select(pl.col(_NAMES).fill_null("")).row(-1) if len(rows) == size else None
        return rows.drop("product_hash").drop_nulls("relevance"), last

    def sample_unjudged(self, size: int) -> pl.DataFrame:
        """A uniform sample, in random order, of the pairs that no person has graded."""
        same = [
            judgments.c[name] == pairs.c[name] for name in ("query_key", "market", "product_id")
        ]
        judged = exists().where(judgments.c.scale == self._judge.manifest.scale.name, *same)
        drawn = self._named().where(~judged).order_by(func.random()).limit(size)
        return pl.concat(self._frames(drawn)).drop_nulls("relevance")

    def _forget_failures(self, connection: Connection, scored: pl.DataFrame) -> None:
        """Failures are few as a rule, and reading them beats a delete for every label."""
        some = select(*failures.c[tuple(_KEY)]).filter_by(judge_id=self._id).limit(len(scored))
        known = pl.concat(frames_of(connection, some, scored.select(_KEY).schema))
        retried = scored if len(known) == len(scored) else scored.join(known, _KEY, "semi")
        if len(retried):
            same = {name: bindparam(name) for name in ("judge_id", *_KEY)}
            connection.execute(delete(failures).filter_by(**same), retried.to_dicts())

    def _named(self) -> Select:
        same = and_(*(key == pairs.c[key.name] for key in labels.primary_key))
        return (
            select(*pairs.c[tuple(_NAMES)], pairs.c.product_hash, labels.c.logits)
            .join(labels, same)
            .where(pairs.c.judge_id == self._id, pairs.c.product_id != "")
        )

    def _frames(self, query: Select) -> Iterator[pl.DataFrame]:
        schema = {**dict.fromkeys(_NAMES, pl.String), "product_hash": pl.Int64, "logits": pl.Binary}
        for batch in self._database.frames(query, schema):
            names = batch.select(
                "query", "product_id", pl.col("market").replace("", None), "product_hash"
            )
            yield names.hstack(self._judge.labels(self._unpack(batch["logits"].to_list())))

    def _unpack(self, blobs: Sequence[bytes]) -> np.ndarray:
        return np.frombuffer(b"".join(blobs), "<f4").reshape(-1, self._judge.outputs)

    def _probe(self, table: Table, column: str) -> ColumnElement:
        """A subquery walks the batch and probes the store. A join may scan the whole store."""
        same = (key == _asked.c[key.name] for key in list(table.primary_key)[1:])
        return (
            select(table.c[column])
            .where(table.c.judge_id == self._id, *same)
            .correlate(_asked)
            .scalar_subquery()
        )

    def _join(self, connection: Connection, table: Table, column: str) -> tuple[list[int], list]:
        rows = select(self._probe(table, column)).select_from(_asked).order_by(_asked.c.place)
        values = connection.scalars(rows).all()
        places = [place for place, value in enumerate(values) if value is not None]
        return places, [values[place] for place in places]

    def _remember_asked(self, connection: Connection) -> None:
        changed = self._probe(pairs, "product_hash").is_distinct_from(_asked.c.product_hash)
        rows = select(literal(self._id), *_asked.c[(*_NAMES, *_KEY)]).where(
            _asked.c.remembered, changed
        )
        new = self._database.insert(pairs).from_select(
            ["judge_id", *_NAMES, *_KEY], rows.order_by(_asked.c.place)
        )
        with self._database.writing(connection, alone=False):
            connection.execute(_replacing(new))

    @contextmanager
    def _asking(self, batch: pl.DataFrame) -> Iterator[Connection]:
        with self._database.connect() as connection:
            self._database.fill(connection, _asked, batch)
            yield connection


def _replacing(new: Any) -> Any:
    """A pair whose product has not changed is not written again."""
    latest = new.excluded.product_hash
    return replacing(new, pairs.c.product_hash != latest, product_hash=latest)
