"""A table on disk for as long as something uses it."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

BATCH_ROWS = 50_000


def spool(batches: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    """Write out one or more batches, whose columns may differ, and scan them as one table."""
    result = Spool()
    for batch in batches:
        result.add(batch)
    return result.scan()


class Spool:
    def __init__(self) -> None:
        # The file has no name, so even `kill -9` leaves nothing behind.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._extents: list[tuple[int, int]] = []
        self._empty = pl.DataFrame()

    def add(self, batch: pl.DataFrame) -> None:
        blob = batch.write_ipc(None, compression="lz4").getvalue()
        self._extents.append((self._file.tell(), self._file.write(blob)))
        self._empty = pl.concat([self._empty, batch.clear()], how="diagonal_relaxed")

    def scan(self) -> pl.LazyFrame:
        """After the last `add`."""
        return register_io_source(self._read, schema=self._empty.schema)

    def _read(
        self, columns: list[str] | None, keep: pl.Expr | None, limit: int | None, _: Any
    ) -> Iterator[pl.DataFrame]:
        for start, size in self._extents:
            with self._lock:
                self._file.seek(start)
                blob = io.BytesIO(self._file.read(size))
            batch = pl.concat([self._empty, pl.read_ipc(blob)], how="diagonal_relaxed")
            if limit is not None:
                batch = batch.head(limit)
                limit -= len(batch)
            batch = batch if keep is None else batch.filter(keep)
            yield batch if columns is None else batch.select(columns)
            if limit == 0:
                return


def batches_of(frame: pl.LazyFrame, rows: int = BATCH_ROWS) -> Iterator[pl.DataFrame]:
    """A table's rows in order, in at least one batch, so that an empty table keeps its columns."""
    empty = True
    for batch in frame.collect_batches(chunk_size=rows):
        empty = False
        yield batch
    if empty:
        yield frame.clear().collect()
