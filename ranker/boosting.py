"""Fit LambdaRank to one design's labels and features."""

import re
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import polars as pl

from ..core.errors import InputError
from .lists import Lists
from .matching import text_features
from .options import Design
from .targets import LEVELS, levels, sigma

FEWEST_QUERIES = {"train": 5, "validation": 2}
FEWEST_GRADES = 50  # to fit the baseline's content score
MOST_TREES, PATIENCE, SHAP_ROWS = 1000, 50, 300
# The baseline's content model reads these.
SPARSE_CONTENT = [
    "title_bm25",
    "title_coverage",
    "title_phrase",
    "body_bm25",
    "attributes_coverage",
    "brand_in_query",
    "numbers_met",
]
_QUIET = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "seed": 0}
_LAMBDARANK = {
    "objective": "lambdarank",
    "label_gain": [level / LEVELS for level in range(LEVELS + 1)],
    "metric": "ndcg",
    "eval_at": [10],
    "learning_rate": 0.05,
    "feature_fraction": 0.8,
}


@dataclass(frozen=True)
class Model:
    booster: lightgbm.Booster
    groups: dict[str, list[str]]

    @property
    def names(self) -> list[str]:
        return [name for names in self.groups.values() for name in names]

    def scores(self, matrix: pl.DataFrame) -> np.ndarray:
        rows = _array(matrix, self.names)
        return np.asarray(self.booster.predict(rows)) if len(rows) else np.zeros(0)

    def importance(self, matrix: pl.DataFrame) -> dict[str, float]:
        """The mean size of each feature's SHAP value, largest first."""
        sample = _array(matrix.gather_every(len(matrix) // SHAP_ROWS + 1), self.names)
        sizes = np.abs(np.asarray(self.booster.predict(sample, pred_contrib=True))).mean(axis=0)
        return dict(
            sorted(zip(self.names, sizes.tolist(), strict=False), key=lambda item: -item[1])
        )


def for_plugins(groups: dict[str, list[str]]) -> bool:
    """Whether a search engine has every feature itself."""
    return list(groups) == ["logged"]


def label_levels(lists: Lists, design: Design) -> np.ndarray:
    rows = lists.rows
    if design.content == "none":
        return levels(rows["engagement"].to_numpy(), rows["topic"])
    model = pl.col("content") if design.content == "judge" else pl.Series(_content_by_trees(lists))
    # People's grades win, except on test queries, where they are what is measured.
    content = rows.select(pl.coalesce(pl.when(pl.col("split") != "test").then("value"), model))
    weights = sigma(content.to_series().to_numpy(), design.alpha, design.beta)
    return levels(weights * rows["engagement"].to_numpy(), rows["topic"])


def fit(lists: Lists, design: Design) -> tuple[Model, pl.DataFrame]:
    """Also returns the training rows: `query`, `product_id`, `topic`, `label`, `features`."""
    groups = {
        group: names for group, names in lists.features.groups.items() if group in design.groups
    }
    if not groups:
        raise InputError(f"There are no {' or '.join(design.groups)} features. See --features.")
    names = [name for found in groups.values() for name in found]
    rows = lists.rows.select("query", "product_id", "topic", "split").with_columns(
        label=pl.Series(label_levels(lists, design), nan_to_null=True).cast(pl.Int32),
        features=_array(lists.matrix, names),
    )
    # A list of equal labels teaches nothing, and LightGBM's nDCG would count it as perfect.
    rows = rows.drop_nulls("label").filter(pl.col("label").n_unique().over("topic") > 1)
    parts = {split: rows.filter(split=split) for split in FEWEST_QUERIES}
    for split, part in parts.items():
        if (count := part["topic"].n_unique()) < FEWEST_QUERIES[split]:
            raise InputError(
                f"Too few queries: {count} can serve for the {split} split, which needs "
                f"{FEWEST_QUERIES[split]}. Those that the cross-encoder was trained on don't count."
            )
    # Search engines' plugins differ on missing values, but all can give 0.
    settings = {**_LAMBDARANK, **_QUIET, "use_missing": not for_plugins(groups)}
    plain = [f"{re.sub(r'[^0-9A-Za-z_]', '_', name)}.{n}" for n, name in enumerate(names)]
    train = _dataset(parts["train"], feature_name=plain)
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    validation = [_dataset(parts["validation"], reference=train)]
    booster = lightgbm.train(settings, train, MOST_TREES, validation, callbacks=[stop])
    return Model(booster, groups), parts["train"].drop("split")


def _array(matrix: pl.DataFrame, names: list[str]) -> np.ndarray:
    return np.column_stack([matrix[name].to_numpy() for name in names])


def _dataset(rows: pl.DataFrame, **options: Any) -> lightgbm.Dataset:
    sizes = rows["topic"].unique_counts().to_numpy()
    return lightgbm.Dataset(
        rows["features"].to_numpy(), rows["label"].to_numpy(), group=sizes, **options
    )


def _content_by_trees(lists: Lists) -> np.ndarray:
    human = lists.human.filter(pl.col("split") != "test")
    if len(human) < FEWEST_GRADES:
        raise InputError(
            f"This variant needs --judgments, with {FEWEST_GRADES} on training queries."
        )
    features = _array(text_features(human, lists.features.statistics), SPARSE_CONTENT)
    settings = {**_QUIET, "objective": "cross_entropy", "learning_rate": 0.05, "num_leaves": 7}
    booster = lightgbm.train(settings, lightgbm.Dataset(features, human["value"].to_numpy()), 100)
    return np.asarray(booster.predict(_array(lists.matrix, SPARSE_CONTENT)))
