"""Products that a search would retrieve but production never showed. A ranker must meet them."""

import numpy as np
import polars as pl

from ..core.events.daily import PAIR
from ..core.files.reader import Rows
from .words import spaced, terms

RETRIEVED = 100


def unshown_pairs(shown: pl.DataFrame, catalog: Rows, count: int) -> pl.DataFrame:
    """For each query of `shown`, `count` more products, spread over its best 100 by title."""
    by_market = "market" in catalog.columns and bool((shown["market"] != "").any())
    market = pl.col("market") if by_market else pl.lit("")
    titles = catalog.frame.select("product_id", text=pl.col("title").cast(pl.String), market=market)
    titles = titles.drop_nulls().collect()
    found = [shown.select(PAIR).clear()]
    for (name,), queries in (
        shown.select("market", "query").unique().sort("query").group_by("market")
    ):
        listed = titles.filter(market=name) if by_market else titles
        if len(listed):
            found.append(_retrieve(queries, listed))
    new = (
        pl.concat(found)
        .unique(maintain_order=True)
        .join(shown, PAIR, "anti", maintain_order="left")
    )
    place, size = pl.int_range(pl.len()).over("market", "query"), pl.len().over("market", "query")
    return new.filter(place * count // size != (place - 1) * count // size)


def _retrieve(queries: pl.DataFrame, titles: pl.DataFrame) -> pl.DataFrame:
    import bm25s

    engine = bm25s.BM25()
    engine.index(_terms(titles["text"]), show_progress=False)
    best = []
    for asked in _terms(queries["query"]):
        # The library's own top k goes through the whole catalog, though few products match.
        scores = engine.get_scores(asked)
        matches = np.flatnonzero(scores > 0)
        best.append(matches[np.argsort(-scores[matches], kind="stable")[:RETRIEVED]])
    rows = np.repeat(np.arange(len(queries)), [len(places) for places in best])
    return queries[rows].with_columns(titles["product_id"].gather(np.concatenate(best)))


def _terms(texts: pl.Series) -> list[list[str]]:
    numbered = pl.select(words=spaced(pl.lit(texts))).with_row_index()
    lists = terms(numbered, "words").group_by("index").agg("term")
    in_order = numbered.join(lists, "index", "left", maintain_order="left")
    return [found or ["?"] for found in in_order["term"].to_list()]
