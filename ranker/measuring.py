"""Measure scores on the test queries: relevance by human grades, and engagement by the log."""

import numpy as np
import polars as pl

from ..eval.intervals import Interval, mean_interval
from ..eval.metrics import Metric, per_query
from .boosting import Model
from .engagement import QUERY
from .lists import Lists

DEPTH = 10
RELEVANCE, JUDGED, JUDGED_ONLY, ENGAGEMENT = (
    "nDCG@10",
    "judged@10",
    "judged-only nDCG@10",
    "engagement",
)
_NDCG, _JUDGED = Metric.parse(RELEVANCE), Metric.parse(JUDGED)


def tested_run(lists: Lists, model: Model | None) -> pl.DataFrame:
    """The test queries' rows with a model's `score`, or with production's for None."""
    tested = lists.rows["split"] == "test"
    scores = pl.Series(model.scores(lists.matrix.filter(tested))) if model else pl.col("production")
    return lists.rows.filter(tested).with_columns(score=scores).drop_nulls("score")


def measure(lists: Lists, run: pl.DataFrame) -> dict[str, np.ndarray]:
    """Each measure's value for each query that it applies to. No judge has a part in them.

    Engagement is nDCG@10 with the later window's position-corrected rates as gains.
    """
    test = lists.rows.filter(split="test")
    run = run.select("topic", "product_id", "score")
    grades = lists.human.join(test.select(*QUERY, "topic").unique(), QUERY)
    grades = grades.select("topic", "product_id", "level", "gain")
    engaged = test.filter(pl.col("rate") > 0).select("topic", "product_id", level=1, gain="rate")
    judged = run.join(grades, ["topic", "product_id"], "semi")
    human = per_query(run, grades, {_NDCG: 1, _JUDGED: 1})
    columns = {
        RELEVANCE: human[RELEVANCE],
        JUDGED: human[JUDGED],
        JUDGED_ONLY: per_query(judged, grades, {_NDCG: 1})[RELEVANCE],
        ENGAGEMENT: per_query(run, engaged, {_NDCG: 1})[RELEVANCE],
    }
    return {name: values.to_numpy() for name, values in columns.items() if len(values)}


def summarise(measures: dict[str, np.ndarray]) -> dict[str, Interval]:
    return {name: mean_interval(values, 0, 1) for name, values in measures.items()}
