"""Metrics of a set: whether what shoppers went on to want survives a cut to the top k.

The tables have a row for every candidate of every search, with `search` and `score`.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

# The column that marks each metric's positives.
POSITIVES = {"ASH": "clicked", "ASPH": "purchased", "ISPH": "purchased_here"}


def hit_rates(candidates: pl.DataFrame, ks: Sequence[int]) -> dict[str, np.ndarray]:
    """`ASPH@k` and the others, for each search that has a positive.

    Tied candidates share the places that they span, so the rows' order can't flatter a model.
    """
    score = pl.col("score")
    first, last = (score.rank(method, descending=True).over("search") for method in ("min", "max"))
    wanted = pl.any_horizontal(POSITIVES.values())
    places = candidates.filter(wanted.any().over("search")).with_columns(first=first, last=last)
    places = places.filter(wanted).cast({"first": pl.Int64, "last": pl.Int64})
    before, span = pl.col("first") - 1, pl.col("last") - pl.col("first") + 1
    found = {}
    for name, column in POSITIVES.items():
        shares = {f"{name}@{k}": ((k - before) / span).clip(0, 1).mean() for k in ks}
        means = places.filter(column).group_by("search").agg(**shares).sort("search")
        found |= {title: means[title].to_numpy() for title in shares}
    return found


def purchase_auc(exposures: pl.DataFrame) -> np.ndarray:
    """PAUC: for each search with both kinds, how often a purchased exposure outscores another."""
    bought, rank = pl.col("purchased_here"), pl.col("score").rank("average")
    count, others = bought.sum(), (~bought).sum()
    auc = (rank.filter(bought).sum() - count * (count + 1) / 2) / (count * others)
    by_search = exposures.group_by("search").agg(auc=auc).sort("search")
    return by_search["auc"].drop_nans().to_numpy()
