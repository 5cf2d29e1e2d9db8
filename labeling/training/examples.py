"""Pairs to learn from: a query, a product's text, and a share of belief for each grade."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from ...core.errors import InputError
from ...core.files.reader import Reader, Rows, Source
from ...core.files.spool import spool
from ...core.judgments import Judgments
from ...core.origins import by_simulator
from ...core.products import DEFAULT_FIELDS, Products, read_with_products
from ...core.queries import QUERY_KEY, map_distinct, split_of, stable_hash
from ...core.scales import Scale
from ...core.tables import CATALOG, JUDGMENTS
from ..cascade import AnyJudge
from ..store.store import Store

log = logging.getLogger(__name__)

FEWEST_PAIRS, FEWEST_QUERIES = 50, 5
VALIDATION_SHARE = 0.2  # of a file's queries
_SPLIT = map_distinct("query_key", split_of).alias("split")


@dataclass(frozen=True)
class Examples:
    """Has `query_key`, `_text`, `target`, `split`, and `human`: False for a teacher's label."""

    frame: pl.DataFrame
    scale: Scale
    fields: tuple[str, ...]  # those of the asked fields that the products have
    simulated: bool = False  # the "human" grades are the made-up shop's

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def targets(self) -> np.ndarray:
        """(pairs, grades); each row sums to 1."""
        return self.frame["target"].to_numpy()

    @property
    def texts(self) -> tuple[list[str], list[str]]:
        return self.frame["query_key"].to_list(), self.frame["_text"].to_list()

    def where(self, *keep: pl.Expr, **equal: object) -> Self:
        return replace(self, frame=self.frame.filter(*keep, **equal))

    def held_out(self, split: str, most_pairs: int) -> Self:
        """A stable sample of whole queries: human grades where there are enough, else any."""
        human = self.where(split=split, human=True)
        enough = len(human) >= FEWEST_PAIRS or self.frame["human"].all()
        part = human if enough else self.where(split=split, human=False)
        return replace(self, frame=whole_queries(part.frame, most_pairs))

    def check(self) -> None:
        train, queries = self.where(split="train"), self.frame["query_key"].n_unique()
        if len(self) < FEWEST_PAIRS or queries < FEWEST_QUERIES:
            raise InputError(
                f"Too few judgments: {len(self)} pairs under {queries} queries. Training needs "
                f"{FEWEST_PAIRS} under {FEWEST_QUERIES} at least, and works best with thousands."
            )
        if not len(train) or not len(self.held_out("validation", 1)):
            raise InputError(
                f"Too few queries: of {queries}, none falls to training or none to validation."
            )
        if np.ptp(train.targets, axis=0).max() == 0:
            only = self.scale.names[train.targets[0].argmax()]
            raise InputError(f"Training has only one grade, {only}. A judge learns from contrast.")


def from_file(
    reader: Reader, source: Source, catalog: Source | None, fields: Sequence[str], scale: str | None
) -> Examples:
    """All of a file is for training and validation."""
    rows, products = read_with_products(reader, source, JUDGMENTS, catalog, fields)
    judgments = Judgments.of(rows, scale)
    examples = _pooled(products.with_texts(judgments.frame), judgments.scale, products.fields)
    # The store's validation queries come first, so the two agree as far as they can.
    queries = sorted(
        examples.frame["query_key"].unique(),
        key=lambda query: (split_of(query) != "validation", stable_hash(query)),
    )
    held = pl.col("query_key").is_in(queries[: max(2, round(VALIDATION_SHARE * len(queries)))])
    split = pl.when(held).then(pl.lit("validation")).otherwise(pl.lit("train"))
    return replace(examples, frame=examples.frame.with_columns(split=split))


def read_catalog(
    reader: Reader, catalog: Source | None, store: Store, fields: Sequence[str]
) -> Rows:
    if catalog is None and (catalog := store.products.catalog()) is None:
        raise InputError("The store has no product text. Give the products with --catalog.")
    return reader.read(catalog, CATALOG.with_fields(fields))


def from_store(store: Store, catalog: Rows, fields: Sequence[str], scale: str | None) -> Examples:
    """The store's judgments of products whose text has not changed since, in its splits."""
    judgments = store.judgments.all(scale)
    frame = _unchanged(judgments.frame, catalog, DEFAULT_FIELDS, fields)
    examples = _pooled(frame, judgments.scale, catalog.among(fields))
    return replace(examples, frame=examples.frame.with_columns(_SPLIT))


def from_teacher(
    store: Store, teacher: AnyJudge, catalog: Rows, fields: Sequence[str], most_pairs: int
) -> Examples:
    scale = teacher.manifest.scale
    chances = pl.concat_arr(f"p_{name}" for name in scale.names)
    labels = spool(store.labels(teacher).all()).select(
        QUERY_KEY, "product_id", "market", "product_hash", target=chances
    )
    sample = whole_queries(
        labels.with_columns(_SPLIT).filter(pl.col("split") != "test"), most_pairs
    )
    frame = _unchanged(sample, catalog, teacher.manifest.fields, fields).drop_nulls("_text")
    frame = frame.unique(["query_key", "_text"], keep="first", maintain_order=True)
    return Examples(
        frame.select("query_key", "_text", "target", human=False, split="split"),
        scale,
        catalog.among(fields),
    )


def whole_queries(table: pl.DataFrame | pl.LazyFrame, most_pairs: int) -> pl.DataFrame:
    sizes = table.lazy().group_by("query_key").len().collect()
    sizes = sizes.sort(
        pl.Series([stable_hash(query) for query in sizes["query_key"]], dtype=pl.Int64)
    )
    kept = sizes.filter(pl.col("len").cum_sum() - pl.col("len") < most_pairs).lazy()
    return table.lazy().join(kept, "query_key", "semi", maintain_order="left").collect()


def _unchanged(
    frame: pl.DataFrame, catalog: Rows, hashed_fields: Sequence[str], fields: Sequence[str]
) -> pl.DataFrame:
    now = Products.of(frame, catalog, hashed_fields).hashed(frame)["_hash"]
    edited = (frame["product_hash"] != now).fill_null(False)
    if edited.any():
        log.warning(f"Skipped {edited.sum():,} grades of products whose text has changed since.")
    return Products.of(frame, catalog, fields).with_texts(frame.filter(~edited))


def _pooled(graded: pl.DataFrame, scale: Scale, fields: tuple[str, ...]) -> Examples:
    """A fraction shares belief between the two nearest grades; raters' beliefs are averaged."""
    if unknown := graded["_text"].null_count():
        log.warning(f"Skipped {unknown:,} judgments whose product is unknown or has no text.")
    raters = {"rater"} & set(graded.columns)
    opinions = graded.drop_nulls("_text").unique(["query_key", "_text", "level", *raters])
    shares = [
        (1 - (pl.col("level") - level).abs()).clip(0).mean().alias(f"_{level}")
        for level in range(len(scale.grades))
    ]
    pooled = opinions.group_by("query_key", "_text").agg(shares).sort("query_key", "_text")
    target = pl.concat_arr(pl.exclude("query_key", "_text"))
    frame = pooled.select("query_key", "_text", target=target, human=True)
    return Examples(frame, scale, fields, by_simulator(graded))
