"""What each search's stages saw, and what the ranker thought of it."""

import logging

import numpy as np
import polars as pl

from ..core.files.reader import Reader, Rows, Source
from ..core.judgments import refuse
from ..core.retrieval import Retriever
from ..core.tables import CANDIDATES
from ..eval.runs import read_run

log = logging.getLogger(__name__)

RETRIEVED, RANKED, RANDOM = 200, 60, 50  # for each query, where no candidates were logged
CHANCES = ["p_click", "p_purchase"]


def logged_candidates(
    reader: Reader, source: Source, searches: pl.DataFrame, items: pl.DataFrame
) -> tuple[pl.LazyFrame, int]:
    """`search`, `item`, `ranked` and `CHANCES`; and about how many rows that is."""
    rows: Rows = reader.read(source, CANDIDATES)
    stage = pl.col("stage").cast(pl.String).str.strip_chars().str.to_lowercase()
    schema = rows.frame.collect_schema()
    chances = [_chance(name, schema.get(name)) for name in CHANCES]
    frame = rows.frame.with_columns(*chances, stage=stage)
    sound = pl.col("stage").is_in(["prerank", "rank"]).fill_null(False) & pl.all_horizontal(
        pl.col(CHANCES).is_between(0, 1).fill_null(True)
    )
    refuse(
        frame.filter(~sound).head(1).collect(),
        "the stage is prerank or rank, and chances lie in [0, 1].",
    )
    known = (
        frame.select(
            "product_id", *CHANCES, key=pl.col("search_id").hash(), ranked=pl.col("stage") == "rank"
        )
        .join(searches.lazy().select("key", "search"), "key")
        .join(items.lazy().select("product_id", "item"), "product_id")
    )
    return known.drop("key", "product_id"), rows.frame.select(pl.len()).collect().item()


def _chance(name: str, dtype: pl.DataType | None) -> pl.Expr:
    """Below 1 a comma can only be a decimal one, so these can be read as they stream."""
    value = pl.col(name).str.replace(",", ".") if dtype == pl.String else pl.col(name)
    return (
        (value if dtype else pl.lit(None)).cast(pl.Float32, strict=False).fill_nan(None).alias(name)
    )


def retrieved_candidates(searches: pl.DataFrame, items: pl.DataFrame) -> tuple[pl.LazyFrame, int]:
    log.warning(
        f"No --candidates, so they are derived: each query's best {RETRIEVED} titles by BM25, of "
        f"which {RANKED} count as ranked, and {RANDOM} random products."
    )
    queries = searches["query"].unique().sort()
    query, item = Retriever(items["title"].cast(pl.String)).best(queries, RETRIEVED)
    found = pl.DataFrame({"query": queries.gather(query), "item": item})
    found = found.with_columns(ranked=pl.int_range(pl.len()).over("query") < RANKED)
    drawn = np.random.default_rng(0).integers(len(items), size=len(queries) * RANDOM)
    junk = pl.DataFrame(
        {"query": queries.gather(np.arange(len(drawn)) // RANDOM), "item": drawn, "ranked": False}
    )
    lists = (
        pl.concat([found, junk]).cast({"item": pl.UInt32}).unique(["query", "item"], keep="first")
    )
    every = searches.lazy().select("search", "query").join(lists.lazy(), "query").drop("query")
    blank = (pl.lit(None, pl.Float32).alias(name) for name in CHANCES)
    return every.with_columns(blank), len(searches) * len(lists) // len(queries)


def teacher_chances(reader: Reader, run: Source, items: pl.DataFrame) -> pl.DataFrame:
    """`query`, `item` and `taught`: a softmax of the run's scores within each query."""
    scores = read_run(reader, run).join(items.select("product_id", "item"), "product_id")
    scores = scores.group_by("item", query="query_key").agg(pl.mean("score"))
    weight = (pl.col("score") - pl.max("score").over("query")).exp()
    return scores.select(
        "query", "item", taught=(weight / weight.sum().over("query")).cast(pl.Float32)
    )
