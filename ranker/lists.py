"""Each logged query's list of products, with all that any label or feature set needs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.events import read_log
from ..core.events.daily import PAIR
from ..core.events.views import production_run
from ..core.files.reader import Reader, Rows
from ..core.files.spool import batches_of
from ..core.numbers import numeric_columns
from ..core.options import Logging, Reading
from ..core.products import DEFAULT_FIELDS, Products
from ..core.queries import Split, map_distinct, split_of
from ..core.scales import Scale
from ..core.tables import CATALOG, ROW
from ..labeling.cascade import AnyJudge, Cascade
from ..labeling.choice import SMALL_MODEL, JudgeChoice, as_options, choose_judge
from ..labeling.judge import Judge
from ..labeling.options import DEFAULT_STORE
from ..labeling.store.store import Store, StorePath
from .engagement import QUERY, engagement, examination_of, rates
from .features import DENSE, HISTORY, OURS, Features, history_of, read_logged
from .gathering import Gatherer
from .human import read_human, still_true
from .matching import TEXT_FEATURES, Statistics
from .options import Design, Engaging, Sources
from .unshown import unshown_pairs

log = logging.getLogger(__name__)

LONGEST_LIST = 10_000  # LightGBM stops at more
STATISTICS_PRODUCTS = 100_000  # BM25's statistics come from a sample of a larger catalog


@dataclass(frozen=True)
class Study:
    """What training and a sweep are given, apart from the labels' and features' design."""

    sources: Sources
    judge: JudgeChoice = None
    engaging: Engaging = field(default_factory=Engaging)
    logging: Logging = field(default_factory=Logging)
    store: StorePath = DEFAULT_STORE
    reading: Reading | None = None
    split: Callable[[str], Split] = split_of  # an experiment may rotate folds instead


@dataclass(frozen=True)
class Lists:
    """`rows` has `PAIR`, `topic`, `split`, `rate`, `engagement`, `production`, the human `value`
    and the judge's `content`. A query that a model learnt from has the split `unused`."""

    rows: pl.DataFrame
    matrix: pl.DataFrame  # the rows' features, from the earlier window
    features: Features  # with the later window's history, for ranking from now on
    human: pl.DataFrame  # with `split`, and the `field_words`
    scale: Scale | None
    judge: AnyJudge | None
    cross_encoder: Judge | None
    examination: np.ndarray
    summary: dict[str, int]


def build_lists(study: Study, designs: Sequence[Design]) -> Lists:
    sources, engaging = study.sources, study.engaging
    groups = {group for design in designs for group in design.groups}
    with Reader(study.reading) as reader, Store(study.store, create=False) as store:
        judge, cross_encoder = _judges(store, study, designs)
        catalog = reader.read(sources.catalog, CATALOG.with_fields(DEFAULT_FIELDS))
        logged = None if sources.features is None else read_logged(reader, sources.features)
        found = read_log(reader, sources.events, study.logging)
        examination = examination_of(found.daily, engaging)
        earlier, later = _windows(found.daily)
        shown = rates(later, examination, engaging)
        markets = shown["market"].unique().to_list()
        human, scale = read_human(
            reader, sources.judgments, store, sources.judgments_scale, markets
        )
    pairs = _candidates(shown, catalog, sources.unshown, logged)
    wanted = pl.concat([pairs.select(PAIR), human.select(PAIR)])
    wanted = wanted.drop("market") if markets == [""] else wanted
    products = Products.of(wanted, catalog, DEFAULT_FIELDS)
    gatherer = Gatherer(products, study.store)
    split = map_distinct("query", study.split).alias("split")
    human = still_true(gatherer.with_products(human)).with_columns(split)
    rows = _in_catalog(gatherer.with_products(pairs.select(PAIR)), catalog)
    rows = gatherer.with_scores(rows, cross_encoder, logged)
    names = _feature_names(groups, products, logged, has_history=earlier is not None)
    statistics = Statistics.of(_sample(catalog))
    history = history_of(shown, engaging.smoothing)
    past = (
        history
        if earlier is None
        else history_of(rates(earlier, examination, engaging), engaging.smoothing)
    )
    features = Features(names, statistics, past)
    matrix = pl.concat(features.of(part) for part in rows.iter_slices(100_000))
    content = (
        gatherer.relevance(rows, judge)
        if judge
        else pl.Series([None] * len(rows), dtype=pl.Float64)
    )
    table = rows.select(PAIR).with_columns(split, content=content)
    for other in (
        shown,
        production_run(later).rename({"score": "production"}),
        human.select(*PAIR, "value"),
    ):
        table = table.join(other, PAIR, "left", maintain_order="left")
    table = table.with_columns(
        engagement(engaging.floor),
        _without_seen(judge, cross_encoder),
        topic=pl.struct(QUERY).rle_id(),
    )
    features = Features(names, statistics, history)
    return Lists(
        table, matrix, features, human, scale, judge, cross_encoder, examination, found.summary
    )


def _judges(
    store: Store, study: Study, designs: Sequence[Design]
) -> tuple[AnyJudge | None, Judge | None]:
    judge = cross_encoder = None
    if any(design.content == "judge" for design in designs):
        judge = choose_judge(store.judges, as_options(study.judge))
    if any("dense" in design.groups for design in designs):
        source = study.sources.cross_encoder or SMALL_MODEL
        cross_encoder = choose_judge(store.judges, as_options(source))
        if isinstance(cross_encoder, Cascade) or cross_encoder.manifest.kind == "llm":
            raise InputError(f"{source} runs an LLM: too slow for a feature. `judge distill` it.")
    return judge, cross_encoder


def _windows(daily: pl.LazyFrame) -> tuple[pl.LazyFrame | None, pl.LazyFrame]:
    """Features come from the earlier half of the traffic, or they would be the label."""
    days = daily.group_by("day").agg(pl.sum("impressions")).sort("day").collect()
    if len(days) == 1:
        log.warning(
            "The log covers one day, so there is no earlier window for engagement features."
        )
        return None, daily
    half = (days["impressions"].cum_sum() <= days["impressions"].sum() / 2).sum()
    cut = days["day"][max(1, int(half))]
    log.info(f"Engagement features come from before {cut}, and labels from then on.")
    return daily.filter(pl.col("day") < cut), daily.filter(pl.col("day") >= cut)


def _candidates(
    shown: pl.DataFrame, catalog: Rows, count: int, logged: pl.DataFrame | None
) -> pl.DataFrame:
    pairs = shown.sort("rate", "looks", "product_id", descending=True).select(PAIR)
    if count > 0:
        more = unshown_pairs(pairs, catalog, count)
        if logged is not None:
            # Otherwise a missing logged value would give away that a product was never shown.
            more = more.join(logged, [name for name in PAIR if name in logged], "semi")
        pairs = pl.concat([pairs, more])
    pairs = pairs.filter(pl.int_range(pl.len()).over(QUERY) < LONGEST_LIST)
    # Not in the labels' order, where tied scores would look like a perfect ranking.
    shuffled = pairs.sort(PAIR).sample(fraction=1, shuffle=True, seed=0)
    return shuffled.sort(QUERY, maintain_order=True)


def _in_catalog(rows: pl.DataFrame, catalog: Rows) -> pl.DataFrame:
    if unknown := rows["_hash"].null_count():
        if unknown == len(rows):
            raise InputError(f"No product of the events is in {catalog.name}.")
        log.warning(f"Skipped {unknown:,} logged pairs whose product is not in the catalog.")
    return rows.drop_nulls("_hash")


def _feature_names(
    groups: set[str], products: Products, logged: pl.DataFrame | None, has_history: bool
) -> dict[str, list[str]]:
    own = [] if logged is None else [name for name in logged.columns if name not in PAIR]
    names = {
        "text": TEXT_FEATURES,
        "dense": [DENSE],
        "engagement": HISTORY if has_history else [],
        "catalog": numeric_columns(products.table, [*OURS, *own]),
        "logged": own,
    }
    # The baseline's content model reads the text features, whatever the ranker does.
    return {g: found for g, found in names.items() if found and (g in groups or g == "text")}


def _sample(catalog: Rows) -> Iterator[pl.DataFrame]:
    size = catalog.frame.select(pl.len()).collect().item()
    rows = catalog.frame.filter(pl.col(ROW) % (size // STATISTICS_PRODUCTS + 1) == 0)
    return batches_of(rows.drop_nulls("title"), 10_000)


def _without_seen(judge: AnyJudge | None, cross_encoder: Judge | None) -> pl.Expr:
    """A cross-encoder is too good on its own training queries, and the ranker would overtrust it.
    No query that either model learnt from can test."""
    seen = [
        pl.col("query").is_in(
            pl.Series(model.manifest.training_queries if model else [], dtype=pl.String).implode()
        )
        for model in (judge, cross_encoder)
    ]
    unused = seen[1] | (seen[0] & (pl.col("split") == "test"))
    return pl.when(unused).then(pl.lit("unused")).otherwise("split").alias("split")
