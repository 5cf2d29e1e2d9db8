"""Human grades: in the labels of training queries, and the measure of test queries."""

import logging

import numpy as np
import polars as pl

from ..core.events.daily import PAIR
from ..core.files.reader import Reader, Source
from ..core.judgments import Judgments
from ..core.scales import Scale
from ..core.tables import JUDGMENTS
from ..labeling.store.store import Store

log = logging.getLogger(__name__)

_SCHEMA = {
    **dict.fromkeys(PAIR, pl.String),
    **dict.fromkeys(("level", "gain", "value"), pl.Float64),
    "product_hash": pl.Int64,
}


def read_human(
    reader: Reader, source: Source | None, store: Store, scale: str | None, markets: list[str]
) -> tuple[pl.DataFrame, Scale | None]:
    """One row a pair, with the raters' mean `level`, `gain` and content `value`."""
    if source is not None:
        judgments = Judgments.of(reader.read(source, JUDGMENTS), scale)
    elif store.judgments.scales():
        judgments = store.judgments.all(scale)
    else:
        return pl.DataFrame(schema=_SCHEMA), None
    frame, on = judgments.frame, judgments.scale
    if markets == [""] or "market" not in frame or not frame["market"].count():
        frame = frame.drop("market", strict=False).join(
            pl.DataFrame({"market": markets}), how="cross"
        )
    steps = range(len(on.grades))
    frame = frame.with_columns(
        query="query_key",
        gain=np.interp(frame["level"], steps, on.gains),
        value=np.interp(frame["level"], steps, on.values),
        product_hash=pl.col("product_hash") if source is None else pl.lit(None, pl.Int64),
    )
    pooled = frame.group_by(PAIR).agg(pl.mean("level", "gain", "value"), pl.max("product_hash"))
    return pooled.sort(PAIR), on


def still_true(human: pl.DataFrame) -> pl.DataFrame:
    """Of grades that have their products, those whose text is still what the rater saw."""
    kept = human.drop_nulls("_hash").remove(pl.col("product_hash") != pl.col("_hash"))
    if gone := len(human) - len(kept):
        log.warning(f"Skipped {gone:,} judgments of products that were delisted or edited since.")
    return kept
