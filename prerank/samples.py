"""Each search's samples, on disk: its exposures, a few ranked and dropped products, and labels."""

import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.files.spool import Spool, batches_of
from .candidates import CHANCES
from .labels import Flag, flags
from .options import Inputs

PART_ROWS = 2_000_000  # how many candidates are in memory at once
RECORD = np.dtype([("item", "i4"), ("flags", "u2"), ("p_click", "f4"), ("p_purchase", "f4")])


@dataclass(frozen=True)
class Samples:
    records: np.ndarray  # of `RECORD`, by search and then item
    offsets: np.ndarray  # where each search's records start, and the last one's end
    digest: str

    def of(self, searches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These searches' records, and for each record its search's place in `searches`."""
        sizes = self.offsets[searches + 1] - self.offsets[searches]
        owner = np.repeat(np.arange(len(searches)), sizes)
        shift = self.offsets[searches] - (np.cumsum(sizes) - sizes)
        return self.records[np.arange(len(owner)) + shift[owner]], owner


def build_samples(
    searches: pl.DataFrame,
    labelled: pl.LazyFrame,
    candidates: tuple[pl.LazyFrame, int],
    teacher: pl.DataFrame | None,
    inputs: Inputs,
) -> Samples:
    """A search that is `measured` keeps all its candidates; one for training keeps a sample."""
    sizes, digest = np.zeros(len(searches), np.int64), hashlib.sha256()
    with tempfile.TemporaryFile() as file:
        for part in _parts([labelled, candidates[0]], len(searches), candidates[1]):
            rows = _sampled(part, searches, inputs)
            if teacher is not None:
                rows = rows.with_columns(query=searches["query"].gather(rows["search"]))
                rows = rows.join(teacher, ["query", "item"], "left", maintain_order="left")
                rows = rows.with_columns(p_click="taught", p_purchase=0.0)
            records = np.empty(len(rows), RECORD)
            for name in RECORD.names or ():
                records[name] = rows[name].fill_null(0).to_numpy()
            file.write(records.data)
            digest.update(records.data)
            sizes += np.bincount(rows["search"].to_numpy(), minlength=len(sizes))
        file.flush()
        # The map keeps the nameless file alive.
        return Samples(
            np.memmap(file, RECORD, "r"), np.append(0, sizes.cumsum()), digest.hexdigest()
        )


def _parts(tables: list[pl.LazyFrame], searches: int, rows: int) -> Iterator[pl.DataFrame]:
    """Runs of whole searches, in order."""
    step = max(1, searches // ((rows + 20 * searches) // PART_ROWS + 1))
    parts: dict[int, Spool] = {}
    blank = pl.concat([table.clear() for table in tables], how="diagonal").collect()
    for table in tables:
        for batch in batches_of(table, PART_ROWS // 4):
            numbered = batch.with_columns(part=pl.col("search") // step)
            for (number,), piece in numbered.partition_by(
                "part", include_key=False, as_dict=True
            ).items():
                (parts.get(number) or parts.setdefault(number, Spool())).add(piece)
    for number in sorted(parts):
        yield pl.concat([blank, parts.pop(number).scan().collect()], how="diagonal")


def _sampled(part: pl.DataFrame, searches: pl.DataFrame, inputs: Inputs) -> pl.DataFrame:
    rows = part.group_by("search", "item").agg(
        pl.col("flags").bitwise_or().fill_null(0), pl.max("ranked", *CHANCES)
    )
    # The three kinds are disjoint: an exposure is neither of the others.
    unshown = pl.when((pl.col("flags") & Flag.EXPOSED.value) == 0).then("ranked")
    rows = rows.with_columns(ranked=unshown, measured=searches["measured"].gather(rows["search"]))
    rows = rows.sort(pl.struct("search", "item").hash(0))
    turn = pl.int_range(pl.len()).over("search", "ranked")
    quota = pl.when("ranked").then(inputs.ranked_samples).otherwise(inputs.dropped_samples)
    drawn = pl.col("measured") | (turn < quota)
    kind = flags((Flag.RANKED, drawn & pl.col("ranked")), (Flag.DROPPED, drawn & ~pl.col("ranked")))
    return (
        rows.with_columns(pl.col("flags") | kind).filter(pl.col("flags") > 0).sort("search", "item")
    )
