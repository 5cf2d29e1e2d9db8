"""The pairs that a job has to score, on disk, in the order that shares the most prefixes."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import polars as pl

from ..core.errors import InputError
from .options import Order


class Work(NamedTuple):
    query_key: str
    product_hash: int
    text: str


_SCHEMA = {"query_key": pl.String, "product_hash": pl.Int64, "text": pl.String}


class Backlog:
    """A scratch database drops repeats and sorts out of core, and is gone even after a kill."""

    def __init__(self, order: Order) -> None:
        self._key = "query, product" if order == "query-first" else "product, query"
        self._shared = "query_key" if order == "query-first" else "product_hash"
        self._database = sqlite3.connect("")
        self._database.executescript(f"""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -131072;
            CREATE TABLE pairs (query TEXT, product INTEGER, PRIMARY KEY ({self._key}))
                WITHOUT ROWID;
            CREATE TABLE products (product INTEGER PRIMARY KEY, text TEXT);
        """)
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._database.close()
        if isinstance(error, sqlite3.OperationalError):
            raise InputError(f"The scratch space failed: {error}. TMPDIR sets its place.") from None

    def add(self, keys: pl.DataFrame) -> None:
        rows = keys.select("query_key", "product_hash").iter_rows()
        insert = "INSERT OR IGNORE INTO pairs VALUES (?, ?)"
        self.size += self._database.executemany(insert, rows).rowcount
        products = keys.select("product_hash").unique().iter_rows()
        self._database.executemany("INSERT OR IGNORE INTO products VALUES (?, NULL)", products)

    def add_texts(self, batches: Iterable[pl.DataFrame]) -> None:
        """Keeps the texts that the pairs need, and lets the rest pass."""
        for batch in batches:
            self._database.executemany(
                "UPDATE products SET text = ? WHERE product = ? AND text IS NULL",
                batch.select("_text", "_hash").iter_rows(),
            )

    def __iter__(self) -> Iterator[Work]:
        return map(Work._make, self._rows())

    def shards(self, size: int) -> Iterator[pl.DataFrame]:
        """Tables of about `size` rows of `Work`. Pairs that share a prefix stay together, unless
        they alone fill a shard."""
        rows, held = self._rows(), pl.DataFrame(schema=_SCHEMA)
        while more := rows.fetchmany(size):
            table = pl.concat(
                [held, pl.DataFrame(list(zip(*more, strict=True)), _SCHEMA, orient="col")]
            )
            last_group = (table[self._shared] == table[self._shared][-1]).arg_max()
            end = last_group if last_group and len(more) == size else len(table)
            yield table[:end]
            held = table[end:]
        if len(held):
            yield held

    def _rows(self) -> sqlite3.Cursor:
        return self._database.execute(
            "SELECT query, product, text FROM pairs CROSS JOIN products USING (product) "
            f"ORDER BY {self._key}"
        )
