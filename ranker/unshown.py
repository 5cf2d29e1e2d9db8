"""Products that a search would retrieve but production never showed. A ranker must meet them."""

import polars as pl

from ..core.events.daily import PAIR
from ..core.files.reader import Rows
from ..core.retrieval import Retriever

RETRIEVED = 100


def unshown_pairs(shown: pl.DataFrame, catalog: Rows, count: int) -> pl.DataFrame:
    """For each query of `shown`, `count` more products, spread over its best 100 by title."""
    by_market = "market" in catalog.columns and bool((shown["market"] != "").any())
    market = pl.col("market") if by_market else pl.lit("")
    titles = catalog.frame.select("product_id", text=pl.col("title").cast(pl.String), market=market)
    titles = titles.drop_nulls().collect()
    found, asked = [shown.select(PAIR).clear()], shown.select("market", "query").unique()
    for (name,), queries in asked.group_by("market"):
        if len(listed := titles.filter(market=name) if by_market else titles):
            rows, best = Retriever(listed["text"]).best(queries["query"], RETRIEVED)
            found.append(queries[rows].with_columns(listed["product_id"].gather(best)))
    new = (
        pl.concat(found)
        .unique(maintain_order=True)
        .join(shown, PAIR, "anti", maintain_order="left")
    )
    place, size = pl.int_range(pl.len()).over("market", "query"), pl.len().over("market", "query")
    return new.filter(place * count // size != (place - 1) * count // size)
