"""When two queries are the same, and which split a query belongs to."""

import hashlib
import unicodedata
from collections.abc import Callable
from typing import Literal

import polars as pl

Split = Literal["train", "validation", "test"]


def normalise(query: str) -> str:
    """NFKC, case folding and collapsed spaces. Labels are keyed by this form, and models get it."""
    folded = unicodedata.normalize("NFKC", query).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).replace("\0", " ").split())


def stable_hash(text: str) -> int:
    """A signed 64-bit hash that no release or machine changes, since stores are keyed by it."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


def split_of(query: str) -> Split:
    """70% of queries are for training, 15% for validation and 15% for testing, for good."""
    bucket = stable_hash(normalise(query)) % 100
    return "train" if bucket < 70 else "validation" if bucket < 85 else "test"


def map_distinct(column: str | pl.Expr, function: Callable[[str], str]) -> pl.Expr:
    """Apply a Python function once to each distinct text of a column."""

    def apply(texts: pl.Series) -> pl.Series:
        distinct = texts.drop_nulls().unique()
        results = pl.Series([function(text) for text in distinct], dtype=pl.String)
        return texts.replace_strict(distinct, results, default=None, return_dtype=pl.String)

    expression = pl.col(column) if isinstance(column, str) else column
    return expression.map_batches(apply, pl.String, is_elementwise=True)


QUERY_KEY = map_distinct("query", normalise).alias("query_key")
