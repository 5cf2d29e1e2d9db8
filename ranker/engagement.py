"""Engagement E: what shoppers did with a product, for each time that they really looked at it."""

import numpy as np
import polars as pl

from ..core.events.daily import PAIR
from .options import Engaging
from .position import estimate_examination, given_examination

QUERY = ["market", "query"]


def examination_of(daily: pl.LazyFrame, options: Engaging) -> np.ndarray:
    given = options.propensities
    return given_examination(given) if given else estimate_examination(daily)


def rates(daily: pl.LazyFrame, examination: np.ndarray, options: Engaging) -> pl.DataFrame:
    """For each pair: `looks`, the weighted `actions`, and their smoothed `rate`.

    This is the one correction for position, so LightGBM is given no positions.
    """
    place = pl.col("position").clip(1, len(examination)) - 1
    looked = place.replace_strict(range(len(examination)), examination, default=examination.mean())
    actions = (
        options.click_weight * pl.col("clicks")
        + options.cart_weight * pl.col("carts")
        + options.purchase_weight * pl.col("purchases")
    )
    rows = daily.select(*PAIR, looks=pl.col("impressions") * looked, actions=actions)
    # Rounded, because a sum's last digits depend on the order of its terms.
    sums = rows.group_by(PAIR).agg(pl.col("looks", "actions").sum().round(6))
    return sums.with_columns(rate=rate_of(options.smoothing)).collect()


def rate_of(smoothing: float) -> pl.Expr:
    return (pl.col("actions") / (pl.col("looks") + smoothing)).fill_nan(0)


def engagement(floor: float) -> pl.Expr:
    """E from `rate`. A product that was never shown has none, and shares the lowest tier."""
    share = (pl.col("rate") / pl.max("rate").over(QUERY)).fill_nan(0).fill_null(0)
    return (floor + (1 - floor) * share).alias("engagement")


def engagement_table(daily: pl.LazyFrame, options: Engaging | None = None) -> pl.DataFrame:
    """Each logged pair's `rate` and `engagement`, over the whole log."""
    options = options or Engaging()
    found = rates(daily, examination_of(daily, options), options)
    return found.with_columns(engagement(options.floor)).sort(PAIR)
