"""Runs' metrics from a judge's labels on every query, held to account by a human sample."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Rows, Source
from ..core.judgments import Judgments
from ..core.numbers import as_flag
from ..core.options import Reading
from ..core.products import DEFAULT_FIELDS, Products
from ..core.queries import stable_hash
from ..core.scales import Scale
from ..core.tables import CATALOG, GRADES
from .matching import PAIR, TrainedOn, chances_of, common_scale, pooled, topic, unseen
from .metrics import Metric, per_query
from .powered import Powered, powered_mean
from .runs import named, ranking, read_run, relevant_from

log = logging.getLogger(__name__)

FEWEST_QUERIES = 10
ADVISED_QUERIES = 30  # with fewer, skewed values make any 95% interval cover less often
LEAST_GRADED = 0.5  # of the runs' top results, for a query to count as judged


@dataclass(frozen=True)
class Audit:
    metric: str
    estimates: dict[str, Powered]  # each run, then each later run minus the first
    per_query: dict[str, tuple[np.ndarray, np.ndarray]]  # the judge's values, and people's
    kendall_tau: float | None  # of the runs' order by the judge and by people, on judged queries
    queries: int
    judged_queries: int
    unjudged: pl.DataFrame  # the other queries' labelled pairs, with `topic`
    catalog: Rows | None
    pairs_a_query: float
    scale: Scale

    def draw(self, queries: int, seed: int = 0) -> pl.DataFrame:
        """Whole random queries for raters, without the judge's answers or its order."""

        def lot(*columns: str) -> pl.Expr:
            names = pl.concat_str(pl.lit(seed), *columns, separator=" ")
            return names.map_elements(stable_hash, pl.Int64)

        drawn = self.unjudged.select("topic").unique().bottom_k(queries, by=lot("topic"))
        rows = self.unjudged.join(drawn, "topic").sort(lot("topic"), lot(*PAIR))
        if self.catalog:
            products = Products.of(rows, self.catalog, DEFAULT_FIELDS)
            texts = products.table[*products.ids, *products.fields]
            rows = rows.drop(products.fields, strict=False)
            rows = rows.join(texts, products.ids, "left", maintain_order="left", nulls_equal=True)
        return rows.drop("topic").with_columns(at_random=True, grade=pl.lit(None, pl.String))


def audit_runs(
    runs: Source | Sequence[Source] | Mapping[str, Source],
    labels: Source,
    judgments: Source | None = None,
    *,
    metric: str = "nDCG@10",
    catalog: Source | None = None,
    scale: str | Scale | None = None,
    trained_on: TrainedOn | None = None,
    reading: Reading | None = None,
) -> Audit:
    """`judgments` must be of whole queries, drawn at random. Without any, it can only `draw`."""
    wanted = Metric.parse(metric)
    with Reader(reading) as reader:
        graded = [reader.read(s, GRADES) for s in (labels, judgments) if s is not None]
        tables = {name: read_run(reader, run) for name, run in named(runs).items()}
        listed = (
            None if catalog is None else reader.read(catalog, CATALOG.with_fields(DEFAULT_FIELDS))
        )
    scale = scale or common_scale(graded[0], graded[-1])
    model, *people = (Judgments.of(rows, scale) for rows in graded)
    model, _ = unseen(model, [model.frame, *tables.values()], trained_on)
    by = topic(*(part.frame for part in (model, *people)), *tables.values())
    given = pooled(model, by)
    # No rater's grade could speak for a query that no run answers.
    answered = given.join(pl.concat(t.select(by) for t in tables.values()), "topic", "semi")
    given = answered if len(answered) else given  # with none, `ranking` names the cause
    if (chances := chances_of(given, model.scale)) is not None:  # a surer guide than the top grade
        given = given.with_columns(gain=chances @ model.scale.gains)
    ranked = {name: ranking(name, table.with_columns(by), given) for name, table in tables.items()}
    grades = given.select(*PAIR, "level", "gain")
    human = _sample(people[0], by, ranked, wanted.depth) if people else grades.clear()
    level = {wanted: relevant_from(wanted, model.scale)}
    values, estimates, tau = _estimate(ranked, grades, human, level) if people else ({}, {}, None)
    shown = [name for name in ("query", "product_id", "market", "title") if name in given]
    queries = given["topic"].n_unique()
    return Audit(
        metric=wanted.name,
        estimates=estimates,
        per_query=values,
        kendall_tau=tau,
        queries=queries,
        judged_queries=human["topic"].n_unique(),
        unjudged=given.join(human, "topic", "anti").select("topic", *shown),
        catalog=listed,
        pairs_a_query=len(given) / queries,
        scale=model.scale,
    )


def holds_grades(path: str) -> bool:
    """Whether raters have begun on a drawn sample."""
    try:
        return Reader().read(path, GRADES).frame.select(pl.count("grade")).collect().item() > 0
    except InputError:
        return False


def _sample(
    human: Judgments, by: pl.Expr, ranked: dict[str, pl.DataFrame], depth: int | None
) -> pl.DataFrame:
    """The grades of the queries that were drawn at random, and that raters have got through."""
    if "at_random" in human.frame and human.frame.select(as_flag("at_random").any()).item():
        human = human.where(as_flag("at_random"))
    else:
        log.info(f"The intervals hold only if {human.name}'s queries were drawn at random.")
    grades = pooled(human, by).select(*PAIR, "level", "gain")
    judged = Metric("judged", "judged", depth, None)
    shares = pl.concat(
        per_query(run, grades, {judged: 1}).join(run, "topic", "semi") for run in ranked.values()
    )
    shares = shares.group_by("topic").agg(pl.mean("judged"))
    done = shares.filter(pl.col("judged") >= LEAST_GRADED)
    if len(done) < len(shares):
        log.warning(
            f"Left out {len(shares) - len(done):,} queries whose results are mostly ungraded."
        )
    if len(done) < FEWEST_QUERIES:
        raise InputError(
            f"{human.name} grades the results of {len(done)} labelled queries, and an audit needs "
            f"{FEWEST_QUERIES}. Leave --judgments out, and draw some with --out."
        )
    if len(done) < ADVISED_QUERIES:
        log.warning(f"With under {ADVISED_QUERIES} judged queries the intervals may be too narrow.")
    if (share := done["judged"].to_numpy().mean()) < 0.95:
        log.warning(f"{1 - share:.0%} of the judged queries' results have no grade, and gain 0.")
    return grades.join(done, "topic", "semi")


def _estimate(
    ranked: dict[str, pl.DataFrame],
    grades: pl.DataFrame,
    human: pl.DataFrame,
    level: dict[Metric, float],
) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], dict[str, Powered], float | None]:
    from scipy.stats import kendalltau

    topics = grades["topic"].unique().sort()
    sampled = topics.is_in(human["topic"].implode()).arg_true().to_numpy()
    judge, people = (
        np.array([per_query(run, side, level)[:, 1] for run in ranked.values()])
        for side in (grades, human)
    )
    first, *later = ranked
    values = {name: (judge[n], people[n]) for n, name in enumerate(ranked)}
    for n, name in enumerate(later, 1):
        values[f"{name} - {first}"] = judge[n] - judge[0], people[n] - people[0]
    estimates = {
        name: powered_mean(guesses, sampled, truths, least=0 if name in ranked else -1)
        for name, (guesses, truths) in values.items()
    }
    means = judge[:, sampled].mean(axis=1), people.mean(axis=1)
    has_order = all(np.ptp(side) for side in means)
    return values, estimates, float(np.asarray(kendalltau(*means))[0]) if has_order else None
