"""Ranking metrics for each query, by trec_eval's rules but with fractional gains."""

import re
from dataclasses import dataclass

import polars as pl

from ..core.errors import InputError

DEFAULT_METRICS = ("nDCG@10", "nDCG", "P@10", "R@100", "MRR", "MAP", "judged@10")
_KINDS = {
    **{name: name for name in ("ndcg", "judged", "precision", "recall", "mrr", "map")},
    **{"p": "precision", "r": "recall", "rr": "mrr", "ap": "map"},
}


@dataclass(frozen=True)
class Metric:
    """As people write it: `nDCG@10`, `MAP`, or `P(rel=2)@5` to count grades from 2 as relevant."""

    name: str
    kind: str
    depth: int | None
    relevant_from: str | None

    @classmethod
    def parse(cls, name: str) -> "Metric":
        parts = re.fullmatch(r"([a-z]+)(?:\(rel=([^)]+)\))?(?:@([1-9]\d{0,8}))?", name.lower())
        kind = _KINDS.get(parts[1]) if parts else None
        if not parts or not kind or (parts[2] and kind in ("ndcg", "judged")):
            raise InputError(
                f"Unknown metric {name!r}. Give nDCG, P, R, MRR, MAP or judged, with @k for a "
                "depth, as in nDCG@10 or P(rel=2)@5."
            )
        return cls(name, kind, int(parts[3]) if parts[3] else None, parts[2])


def per_query(
    run: pl.DataFrame, grades: pl.DataFrame, metrics: dict[Metric, float]
) -> pl.DataFrame:
    """One row for each judged `topic`, and a column for each metric. An absent topic scores 0.

    `run` has `topic`, `product_id` and `score`; `grades` has `topic`, `product_id`, `level` and
    `gain`. Each metric comes with the level from which it counts a product as relevant.
    """
    ranked = (
        run.join(grades, ["topic", "product_id"], "left")
        # Ties go as in trec_eval, by falling id, so that the rows' order can't flatter a run.
        .sort("topic", "score", "product_id", descending=[False, True, True])
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("topic"))
    )
    ideal = grades.sort("topic", "gain", descending=[False, True]).with_columns(
        rank=pl.int_range(1, pl.len() + 1).over("topic")
    )
    parts = {metric.name: _fraction(metric, level) for metric, level in metrics.items()}
    got = ranked.group_by("topic").agg(top.alias(name) for name, (top, _) in parts.items())
    best = ideal.group_by("topic").agg(
        bottom.alias(f"_{name}") for name, (_, bottom) in parts.items()
    )
    shares = ((pl.col(name) / pl.col(f"_{name}")).fill_nan(0).fill_null(0) for name in parts)
    return best.join(got, "topic", "left").select("topic", *shares).sort("topic")


def _fraction(metric: Metric, relevant_from: float) -> tuple[pl.Expr, pl.Expr]:
    """A numerator over the run's list, and a denominator over the ideal list."""
    rank, one = pl.col("rank"), pl.lit(1.0)
    shown = rank <= (metric.depth or pl.len())
    relevant = (pl.col("level") >= relevant_from).fill_null(False)
    hits = relevant & shown
    match metric.kind:
        case "ndcg":
            dcg = (pl.col("gain") / (rank + 1).log(2)).filter(shown).sum()
            return dcg, dcg
        case "judged":
            return pl.col("level").filter(shown).is_not_null().mean(), one
        case "precision":
            return hits.sum() / (metric.depth or pl.len()), one
        case "recall":
            return hits.sum(), relevant.sum()
        case "mrr":
            return (hits / rank).max(), one
        case _:
            return (hits.cum_sum() / rank).filter(hits).sum(), relevant.sum()
