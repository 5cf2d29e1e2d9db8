"""Every feature of a query and a product. Training and ranking both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from ..core.errors import InputError
from ..core.events.daily import PAIR
from ..core.files.reader import Reader, Source
from ..core.judgments import refuse
from ..core.numbers import as_number, numeric_columns
from ..core.queries import QUERY_KEY
from ..core.tables import LOGGED
from .matching import TEXT_FEATURES, Statistics, text_features

DENSE = "cross_encoder"
HISTORY = ["pair_rate", "pair_looks", "product_rate", "product_looks"]
OURS = [*TEXT_FEATURES, *HISTORY, DENSE, "_hash"]  # names that users' columns can't take
PRODUCT = ["market", "product_id"]


@dataclass(frozen=True)
class Features:
    """A value that isn't known is null, and LightGBM learns where to send it."""

    groups: dict[str, list[str]]  # each group's feature names
    statistics: Statistics
    history: pl.DataFrame  # `PAIR` with `HISTORY`'s pair columns, and the same by product

    def of(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """`pairs` has `PAIR`, the `field_words`, and the dense, catalog and logged columns."""
        given = [name for g in ("dense", "catalog", "logged") for name in self.groups.get(g, [])]
        parts = [pairs.select(as_number(pairs.schema, name) for name in given)] if given else []
        if "text" in self.groups:
            parts.append(text_features(pairs, self.statistics))
        if "engagement" in self.groups:
            parts.append(self._history_of(pairs))
        return pl.concat(parts, how="horizontal").cast(pl.Float32)

    def _history_of(self, pairs: pl.DataFrame) -> pl.DataFrame:
        columns = []
        for (hashes, table), keys in zip(self._indexes, (PAIR, PRODUCT), strict=True):
            wanted = _hashes(pairs, keys)
            place = hashes.search_sorted(wanted).clip(0, len(hashes) - 1)
            columns.append(
                table[place].select(pl.when(hashes.gather(place) == wanted).then(pl.all()))
            )
        return pl.concat(columns, how="horizontal")

    @cached_property
    def _indexes(self) -> list[tuple[pl.Series, pl.DataFrame]]:
        """Sorted once, so that ranking one list doesn't cost a pass over the whole history."""
        tables = [
            (self.history, PAIR, HISTORY[:2]),
            (self.history.unique(PRODUCT), PRODUCT, HISTORY[2:]),
        ]
        return [
            (_hashes(t, keys).sort(), t.sort(_hashes(t, keys)).select(names))
            for t, keys, names in tables
        ]


def _hashes(frame: pl.DataFrame, keys: Sequence[str]) -> pl.Series:
    return frame.select(pl.concat_str(keys, separator="\0").hash())[:, 0]


def history_of(rates: pl.DataFrame, smoothing: float) -> pl.DataFrame:
    """From one window's rates. Looks are shares of the window's, so its length doesn't matter."""
    looks, actions = (pl.sum(name).over(PRODUCT) for name in ("looks", "actions"))
    return rates.sort(PAIR).select(
        *PAIR,
        pair_rate="rate",
        pair_looks=pl.col("looks") / pl.sum("looks").over("market", "query"),
        product_rate=(actions / (looks + smoothing)).fill_nan(0),
        product_looks=looks / pl.sum("looks"),
    )


def read_logged(reader: Reader, source: Source) -> pl.DataFrame:
    """The user's own features: `query`, `product_id`, maybe `market`, and their numeric columns."""
    rows = reader.read(source, LOGGED)
    frame = rows.frame.with_columns(QUERY_KEY.alias("query")).drop_nulls("product_id").collect()
    keys = [name for name in PAIR if name in frame]
    if not (names := numeric_columns(frame, OURS)):
        raise InputError(f"{rows.name} has no column of numbers besides the pair.")
    frame = frame.with_columns(as_number(frame.schema, name).alias(name) for name in names)
    frame = frame.unique([*keys, *names], keep="first", maintain_order=True)
    refuse(frame.filter(~pl.struct(keys).is_first_distinct()), "this pair has other values above.")
    return frame.select(*keys, *names)
