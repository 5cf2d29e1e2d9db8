"""Queries and products as the numbers that the towers take. 0 stands for unknown or padding."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ..core.errors import InputError
from ..core.files.reader import as_text
from ..core.numbers import as_number, numeric_columns
from ..core.products import DEFAULT_FIELDS, text_of
from ..core.records import Record
from ..core.words import term_lists
from ..labeling.model_files import find_model

MOST_WORDS, QUERY_WORDS, ITEM_WORDS = 200_000, 12, 24
_SHORT_FIELDS = ("title", "brand", "color", "category")


class Encoding(Record):
    words: dict[str, int]
    categories: dict[str, int]
    products: dict[str, int]  # those with a vector of their own
    numbers: dict[str, tuple[float, float]]  # each column's mean and spread, after a signed log
    encoder: tuple[str, str | None] | None  # a frozen sentence-transformers model and its revision

    @classmethod
    def of(
        cls, items: pl.DataFrame, queries: pl.Series, seen: np.ndarray, encoder: str | None
    ) -> "Encoding":
        words = (
            pl.concat([_item_words(items), term_lists(queries)])
            .explode()
            .drop_nulls()
            .alias("word")
        )
        common = (
            words.value_counts().sort("count", "word", descending=True)["word"].head(MOST_WORDS)
        )
        values = {name: _numbers(items, name) for name in numeric_columns(items, ["item"])}
        found = encoder and find_model(encoder)
        return cls(
            words=_numbered(common),
            categories=_numbered(_categories(items).drop_nulls().unique().sort()),
            products=_numbered(items["product_id"].gather(seen)),
            numbers={
                n: (float(np.nanmean(v)), float(np.nanstd(v)) or 1) for n, v in values.items()
            },
            encoder=(encoder if found[1] else str(found[0]), found[1])
            if encoder and found
            else None,
        )

    def queries(self, queries: pl.Series) -> dict[str, Tensor]:
        return {
            "words": _padded(term_lists(queries).list.head(QUERY_WORDS), self.words),
            **self._text(queries),
        }

    def items(self, items: pl.DataFrame) -> dict[str, Tensor]:
        if absent := [name for name in self.numbers if name not in items]:
            raise InputError(f"The pre-ranker also needs {', '.join(absent)} in the catalog.")
        scaled = [
            (_numbers(items, n) - mean) / spread for n, (mean, spread) in self.numbers.items()
        ]
        numbers = np.nan_to_num(np.column_stack([np.ones(len(items)), *scaled])).clip(-5, 5)
        return {
            "words": _padded(_item_words(items), self.words),
            "product": _places(items["product_id"], self.products),
            "category": _places(_categories(items), self.categories),
            "numbers": torch.tensor(numbers, dtype=torch.float32),
            **self._text(items.select(text_of(items.schema, DEFAULT_FIELDS)).to_series()),
        }

    def histories(self, lists: pl.Series) -> Tensor:
        return _padded(lists, self.products)

    def _text(self, texts: pl.Series) -> dict[str, Tensor]:
        return {"text": embed(self._model, texts)} if self.encoder else {}

    @cached_property
    def _model(self) -> Any:
        assert self.encoder
        return load_encoder(*self.encoder)


def load_encoder(source: str, revision: str | None = None) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(source, revision=revision, model_kwargs={"use_safetensors": True})


def embed(model: Any, texts: pl.Series) -> Tensor:
    cut = texts.str.head(300).to_list()
    return torch.from_numpy(model.encode(cut, batch_size=128, normalize_embeddings=True))


def _places(values: pl.Series, known: dict[str, int]) -> Tensor:
    return torch.tensor([known.get(value, 0) for value in values.to_list()], dtype=torch.long)


def _numbered(names: pl.Series) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.to_list(), 1)}


def _padded(lists: pl.Series, known: dict[str, int]) -> Tensor:
    width = int(lists.list.len().fill_null(0).to_numpy().max(initial=1))
    columns = [lists.list.get(place, null_on_oob=True) for place in range(width)]
    return _places(pl.concat(columns), known).view(width, -1).T.contiguous()


def _item_words(items: pl.DataFrame) -> pl.Series:
    values = [as_text(n, items.schema[n], "the catalog") for n in _SHORT_FIELDS if n in items]
    text = items.select(pl.concat_str(values, separator=" ", ignore_nulls=True)).to_series()
    return term_lists(text).list.unique(maintain_order=True).list.head(ITEM_WORDS)


def _categories(items: pl.DataFrame) -> pl.Series:
    value = (
        as_text("category", items.schema["category"], "the catalog")
        if "category" in items
        else pl.lit(None, pl.String)
    )
    return items.with_columns(category=value)["category"]


def _numbers(items: pl.DataFrame, name: str) -> np.ndarray:
    values = items.select(as_number(items.schema, name)).to_series().to_numpy()
    return np.where(np.isfinite(values), np.sign(values) * np.log1p(np.abs(values)), np.nan)
