"""A trained pre-ranker: its folder, and selecting with it."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..core.errors import InputError
from ..core.files.reader import Reader, Source, as_text, naming
from ..core.files.writer import Destination, check_destination, whole_file, write_table
from ..core.judgments import refuse
from ..core.options import Reading
from ..core.queries import QUERY_KEY, normalise
from ..core.records import Record
from ..core.tables import FILE, ROW, SELECTIONS
from . import index
from .corpus import HISTORY, read_items
from .encoding import Encoding
from .feeding import dot_scorer, vectors
from .options import Objective
from .towers import Towers

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST, WEIGHTS, ITEMS = "preranker.json", "towers.safetensors", "items.parquet"


class PreRankerManifest(Record):
    format_version: int = FORMAT_VERSION
    objective: Objective
    text_size: int
    report: dict[str, Any]
    encoding: Encoding


def save(out: Path, manifest: PreRankerManifest, towers: Towers, items: pl.DataFrame) -> None:
    save_file(towers.state_dict(), out / WEIGHTS)
    write_table(items, out / ITEMS)
    with whole_file(out / MANIFEST) as file:
        file.write(manifest.model_dump_json().encode())


@dataclass(frozen=True)
class PreRanker:
    manifest: PreRankerManifest
    towers: Towers
    items: pl.DataFrame  # `product_id` and `vector`

    @classmethod
    def load(cls, folder: str | Path) -> "PreRanker":
        folder = Path(folder).expanduser()
        manifest = PreRankerManifest.read_versioned(folder / MANIFEST, FORMAT_VERSION)
        towers = Towers(manifest.encoding, manifest.text_size, manifest.objective)
        with naming(folder):
            try:
                towers.load_state_dict(load_file(folder / WEIGHTS))
            except (SafetensorError, RuntimeError) as error:
                raise InputError(f"{folder / WEIGHTS} can't be loaded: {error}") from None
            return cls(manifest, towers.eval(), pl.read_parquet(folder / ITEMS))

    def with_catalog(self, catalog: Source, reader: Reader | None = None) -> "PreRanker":
        """The same towers over today's products. New ones are placed by their text and numbers."""
        items = read_items(reader or Reader(), catalog)
        found = vectors(self.towers.item, self.manifest.encoding.items(items), self.towers)
        return replace(self, items=items.select("product_id", vector=found))

    def query_vectors(self, queries: pl.Series, histories: pl.Series | None = None) -> np.ndarray:
        """`histories` has lists of the product ids that each user clicked, the latest last."""
        encoding = self.manifest.encoding
        history = torch.zeros(len(queries), 1, dtype=torch.long)
        if histories is not None:
            history = encoding.histories(histories.list.tail(HISTORY))
        return vectors(
            self.towers.query, encoding.queries(queries) | {"history": history}, self.towers
        )

    def top(self, query: str, k: int, history: list[str] | None = None) -> pl.DataFrame:
        """One query's best of the whole catalog, as a service would ask."""
        histories = pl.Series([history], dtype=pl.List(pl.String)) if history else None
        best, scores = next(
            index.exact(
                self.query_vectors(pl.Series([normalise(query)]), histories), self._matrix, k
            )
        )
        return pl.DataFrame([self.items["product_id"].gather(best), pl.Series("score", scores)])

    def select(
        self,
        asked: Source,
        k: int,
        *,
        catalog: Source | None = None,
        approximate: bool = False,
        out: Destination | None = None,
        reading: Reading | None = None,
    ) -> pl.DataFrame:
        """A run of each query's top k: of its rows' `product_id`, or else of the whole catalog."""
        if out is not None:
            check_destination(out, asked, catalog)
        with Reader(reading) as reader:
            rows = reader.read(asked, SELECTIONS)
            model = self if catalog is None else self.with_catalog(catalog, reader)
        frame = rows.frame.with_columns(QUERY_KEY).collect()
        refuse(frame.filter(pl.col("query").is_null()), "the query is empty.")
        if frame.is_empty():
            raise InputError(f"{rows.name} has no queries.")
        keys = [name for name in ("search_id", "query", "history") if name in frame]
        if "history" in keys:
            frame = frame.with_columns(as_text("history", frame.schema["history"], rows.name))
        searches = frame.unique(keys, keep="first", maintain_order=True).with_row_index("_search")
        histories = searches["history"].str.extract_all(r"[^;\s]+") if "history" in keys else None
        queries = model.query_vectors(searches["query_key"], histories)
        if "product_id" in frame:
            given = frame.join(searches.select(*keys, "_search"), keys, nulls_equal=True)
            chosen = model._among(given, queries, k)
        else:
            found = list(
                (index.approximate if approximate else index.exact)(queries, model._matrix, k)
            )
            chosen = pl.DataFrame({
                "_search": np.repeat(np.arange(len(found)), [len(best) for best, _ in found]),
                "item": np.concatenate([best for best, _ in found]),
                "score": np.concatenate([scores for _, scores in found]),
            })  # fmt: skip
        run = searches.select(keys)[chosen["_search"]].with_columns(
            model.items["product_id"].gather(chosen["item"]), chosen["score"]
        )
        if out is not None:
            write_table(run, out)
        return run

    def _among(self, given: pl.DataFrame, queries: np.ndarray, k: int) -> pl.DataFrame:
        numbered = self.items.select("product_id").with_row_index("_item")
        given = given.join(numbered, "product_id", "left").sort(FILE, ROW)
        refuse(
            given.filter(pl.col("_item").is_null()),
            "the product is unknown. --catalog adds new ones.",
        )
        given = given.select("_search", item="_item").unique(maintain_order=True)
        scores = dot_scorer(queries, self._matrix)(
            given["_search"].to_numpy(), given["item"].to_numpy()
        )
        ranked = given.with_columns(score=scores).sort("_search", -pl.col("score"), "item")
        return ranked.filter(pl.int_range(pl.len()).over("_search") < k)

    @cached_property
    def _matrix(self) -> np.ndarray:
        return np.ascontiguousarray(self.items["vector"].to_numpy())
