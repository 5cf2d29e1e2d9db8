"""What a log says of its pairs: which are worth labeling, and how production ordered them."""

import polars as pl

from ..queries import stable_hash
from .daily import PAIR


def logged_pairs(daily: pl.LazyFrame, queries: int | None = None, seed: int = 0) -> pl.DataFrame:
    """Each pair with its `impressions` and its query's `segment`, most shown first.

    The head, torso and tail each get a third of the traffic. `queries` draws that many, evenly
    from the three, with all their products.
    """
    pairs = daily.group_by(PAIR).agg(pl.sum("impressions")).collect()
    traffic = pairs.group_by("market", "query").agg(shown=pl.sum("impressions"))
    traffic = traffic.sort("shown", "market", "query", descending=[True, False, False])
    before = (pl.col("shown").cum_sum() - pl.col("shown")) / pl.sum("shown")
    names = {0: "head", 1: "torso", 2: "tail"}
    traffic = traffic.with_columns(segment=(3 * before).cast(pl.Int8).replace_strict(names))
    if queries is not None:
        draws = pl.Series([stable_hash(f"{seed} {query}") for query in traffic["query"]])
        # Taking turns lets a small head leave its places to the others.
        turns = traffic.sort(draws).with_columns(turn=pl.int_range(pl.len()).over("segment"))
        traffic = turns.sort("turn", "segment").head(queries)
    chosen = pairs.join(traffic.select("market", "query", "segment"), ["market", "query"])
    return chosen.sort("impressions", *PAIR, descending=[True, False, False, False])


def production_run(daily: pl.LazyFrame) -> pl.DataFrame:
    """A product's score is its reciprocal position, summed over searches: often and high wins."""
    score = (pl.col("impressions") / pl.col("position")).sum().round(9)
    run = daily.drop_nulls("position").group_by(PAIR).agg(score=score).collect()
    return run.sort("market", "query", "score", "product_id", descending=[False, False, True, True])


def for_users(table: pl.LazyFrame | pl.DataFrame) -> pl.LazyFrame:
    """Without the market column where there is no market."""
    lazy = table.lazy().with_columns(pl.col("market").replace("", None))
    return lazy if lazy.select(pl.count("market")).collect().item() else lazy.drop("market")
