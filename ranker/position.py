"""How often shoppers look at each position, by a position-based model of clicks."""

import logging

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.events.daily import PAIR

log = logging.getLogger(__name__)

FEWEST_CLICKS = 100  # on pairs that were shown at more than one position
LEAST_MOVEMENT = 0.02  # the share of their impressions away from their usual position
LEAST_EXAMINATION = 0.02  # a smaller one would let a single click decide a label
MOST_PAIRS, DEEPEST, ROUNDS = 100_000, 200, 1000


def given_examination(text: str) -> np.ndarray:
    try:
        values = np.array(text.split(","), float)
    except ValueError:
        values = np.zeros(1)
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"--propensities takes numbers above 0, as in 1,0.6,0.4, not {text!r}.")
    return values / values[0]


def estimate_examination(daily: pl.LazyFrame) -> np.ndarray:
    """From position 1, where it is 1, on; the last value holds for deeper ones.

    Clicks are taken as `impressions × attractiveness(pair) × examination(position)`. Only a pair
    that was shown at several positions tells the two apart.
    """
    from scipy.optimize import isotonic_regression

    cells = _moving_cells(daily)
    usual = cells.group_by("pair").agg(pl.max("impressions"))["impressions"].sum()
    shown, clicks = (cells[name].to_numpy().astype(float) for name in ("impressions", "clicks"))
    if clicks.sum() < FEWEST_CLICKS or usual > (1 - LEAST_MOVEMENT) * shown.sum():
        log.warning(
            "The log's order varies too little to tell position from quality, so engagement is "
            "not corrected for position. Give --propensities if you know them."
        )
        return np.ones(1)
    pair = cells["pair"].rank("dense").to_numpy().astype(int) - 1
    positions, place = np.unique(cells["position"].to_numpy(), return_inverse=True)
    pair_clicks, place_clicks = np.bincount(pair, clicks), np.bincount(place, clicks)
    looked = np.ones(len(positions))
    for _ in range(ROUNDS):
        attractiveness = pair_clicks / np.bincount(pair, shown * looked[place])
        expected = np.bincount(place, shown * attractiveness[pair])
        # Forcing a fall with depth pools the deep positions, which have few clicks each.
        new = isotonic_regression(place_clicks / expected, weights=expected, increasing=False).x
        looked, old = np.maximum(new / new[0], LEAST_EXAMINATION), looked
        if np.abs(looked - old).max() < 1e-5:
            break
    return np.interp(np.arange(1, positions[-1] + 1), positions, looked)


def _moving_cells(daily: pl.LazyFrame) -> pl.DataFrame:
    clicked = daily.filter(pl.col("clicks") > 0).select(PAIR).unique().sort(PAIR).collect()
    sample = clicked.gather_every(len(clicked) // MOST_PAIRS + 1).with_row_index("pair")
    cells = (
        daily.drop_nulls("position")
        .join(sample.lazy(), PAIR)
        .group_by("pair", pl.col("position").clip(1, DEEPEST))
        .agg(pl.sum("impressions", "clicks"))
        .collect()
    )
    cells = cells.filter(pl.col("impressions") > 0).sort("pair", "position")
    return cells.filter(pl.len().over("pair") > 1, pl.sum("clicks").over("pair") > 0)
