"""Join to pairs whatever their features are made from: product text, numbers and dense scores."""

from dataclasses import dataclass

import polars as pl

from ..core.events.daily import PAIR
from ..core.products import Products
from ..labeling import label
from ..labeling.choice import JudgeChoice
from ..labeling.judge import Judge
from ..labeling.store.store import StorePath
from .features import DENSE
from .matching import field_words


@dataclass(frozen=True)
class Gatherer:
    """Its pairs have `PAIR`, with normalised queries and an empty `market` where there is none."""

    products: Products
    store: StorePath

    def with_products(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Adds a catalog's columns and the `field_words`. An unknown product's `_hash` is null."""
        if self.products.inline:
            return self.products.hashed(pairs).with_columns(field_words(pairs))
        table, ids = self.products.table, self.products.ids
        table = table.drop(name for name in pairs.columns if name in table and name not in ids)
        table = table.with_columns(field_words(table))
        return pairs.join(table, ids, "left", maintain_order="left")

    def relevance(
        self, pairs: pl.DataFrame, judge: JudgeChoice, as_feature: bool = False
    ) -> pl.Series:
        """C from the store for pairs that have their products. What is missing is labelled now."""
        inline = self.products.inline
        asked = pairs if inline else pairs.select("query", *self.products.ids)
        catalog = None if inline else self.products.table
        done = label(asked, catalog=catalog, judge=judge, store=self.store, as_feature=as_feature)
        return done.table.select("relevance").collect().to_series()

    def with_scores(
        self, pairs: pl.DataFrame, cross_encoder: Judge | None, logged: pl.DataFrame | None
    ) -> pl.DataFrame:
        if cross_encoder:
            pairs = pairs.with_columns(self.relevance(pairs, cross_encoder, True).alias(DENSE))
        if logged is not None:
            keys = [name for name in PAIR if name in logged]
            pairs = pairs.drop((name for name in logged.columns if name not in keys), strict=False)
            pairs = pairs.join(logged, keys, "left", maintain_order="left")
        return pairs
