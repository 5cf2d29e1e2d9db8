"""A trained ranker: its folder, and scoring with it."""

import logging
import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Source, naming
from ..core.files.writer import Destination, check_destination, write_table
from ..core.options import Reading
from ..core.products import DEFAULT_FIELDS, read_with_products, text_of
from ..core.queries import QUERY_KEY, normalise
from ..core.records import Record
from ..core.tables import FILE, PAIRS, ROW
from ..labeling.engines import Engine
from ..labeling.judge import Judge, SavedJudge
from ..labeling.options import DEFAULT_STORE
from ..labeling.store.store import StorePath
from .boosting import Model
from .features import DENSE, Features, read_logged
from .gathering import Gatherer
from .matching import Statistics, field_words
from .options import Design, Engaging

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST, TREES, HISTORY, TRAINING = (
    "ranker.json",
    "model.txt",
    "history.parquet",
    "training.parquet",
)
CROSS_ENCODER = "cross-encoder"  # a copy, unless it is a published model


class RankerManifest(Record):
    format_version: int = FORMAT_VERSION
    design: Design
    engaging: Engaging
    groups: dict[str, list[str]]
    cross_encoder: SavedJudge | None
    report: dict[str, Any]
    training_queries: tuple[str, ...]  # of the trees, and of the models behind them
    statistics: Statistics


def check_folder(out: Path) -> None:
    """A ranker may replace a ranker, and nothing else."""
    with naming(out):
        names = {path.name for path in out.iterdir()} if out.exists() else set()
    if names and not (
        MANIFEST in names and names <= {MANIFEST, TREES, HISTORY, TRAINING, CROSS_ENCODER}
    ):
        raise InputError(f"{out} holds other files than a ranker's. Choose a new folder.")


def save(
    out: Path, manifest: RankerManifest, model: Model, history: pl.DataFrame, rows: pl.DataFrame
) -> None:
    """The folder appears whole."""
    check_folder(out)
    with naming(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
            new = Path(scratch) / "new"
            new.mkdir()
            if (dense := manifest.cross_encoder) and Path(dense.source).is_absolute():
                shutil.copytree(dense.source, new / CROSS_ENCODER)
                manifest = manifest.changed(cross_encoder=dense.changed(source=CROSS_ENCODER))
            (new / MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")
            (new / TREES).write_text(model.booster.model_to_string(), "utf-8")
            history.write_parquet(new / HISTORY)
            rows.write_parquet(new / TRAINING)
            if out.exists():
                out.rename(Path(scratch) / "old")
            new.rename(out)


@dataclass(frozen=True)
class Ranker:
    folder: Path
    manifest: RankerManifest
    model: Model
    features: Features

    @classmethod
    def load(cls, folder: str | Path) -> "Ranker":
        folder = Path(folder).expanduser().resolve()
        manifest = RankerManifest.read_versioned(folder / MANIFEST, FORMAT_VERSION)
        with naming(folder):
            history, trees = pl.read_parquet(folder / HISTORY), (folder / TREES).read_text("utf-8")
        if "end of parameters" not in trees:  # LightGBM would abort the process
            raise InputError(f"{folder / TREES} is not a whole LightGBM model.")
        model = Model(lightgbm.Booster(model_str=trees), manifest.groups)
        return cls(folder, manifest, model, Features(manifest.groups, manifest.statistics, history))

    @cached_property
    def cross_encoder(self) -> Judge | None:
        if not (dense := self.manifest.cross_encoder):
            return None
        source = str(self.folder / CROSS_ENCODER) if dense.source == CROSS_ENCODER else dense.source
        return dense.changed(source=source).open()

    def rank(
        self,
        pairs: Source,
        *,
        catalog: Source | None = None,
        features: Source | None = None,
        store: StorePath = DEFAULT_STORE,
        out: Destination | None = None,
        reading: Reading | None = None,
    ) -> pl.DataFrame:
        """A run, in the pairs' order. The cross-encoder's scores are kept in the store.

        A row with an empty query or an unknown product gets no `score` and no `rank`.
        """
        if out is not None:
            check_destination(out, pairs, catalog, features, store)
        with Reader(reading) as reader:
            rows, products = read_with_products(reader, pairs, PAIRS, catalog, DEFAULT_FIELDS)
            logged = None if features is None else read_logged(reader, features)
        given = rows.frame.collect()
        market = pl.col("market").fill_null("") if "market" in given else pl.lit("")
        keyed = given.with_columns(QUERY_KEY.alias("query"), market=market).with_row_index("_place")
        gatherer = Gatherer(products, store)
        keyed = gatherer.with_products(keyed if products.inline else self._own_columns(keyed))
        usable = keyed.filter(pl.col("_hash").is_not_null(), pl.col("query") != "")
        scores = pl.repeat(None, len(given), dtype=pl.Float64, eager=True)
        if len(usable):
            usable = gatherer.with_scores(usable, self.cross_encoder, logged)
            self._check_columns(usable, rows.name)
            parts = [self.model.scores(self.features.of(p)) for p in usable.iter_slices(100_000)]
            scores.scatter(usable["_place"], np.concatenate(parts))
        for file, row in given.filter(scores.is_null()).select(FILE, ROW).head(10).rows():
            log.warning(f"{file}, row {row}: the query is empty, or the product is unknown.")
        run = given.select(name for name in ("query", "product_id", "market") if name in given)
        run = run.with_columns(score=scores).with_columns(
            rank=pl.col("score")
            .rank("ordinal", descending=True)
            .over(keyed["query"], keyed["market"]),
            trained_on=keyed["query"].is_in(self.manifest.training_queries),
        )
        if out is not None:
            write_table(run, out)
        return run

    def score(self, query: str, products: pl.DataFrame, market: str = "") -> np.ndarray:
        """One list, as a service would ask: no files and no store, and the model stays loaded.

        `products` has `product_id`, the catalog's columns, and any logged features.
        """
        self._check_columns(products, "The products")
        key = normalise(query)
        pairs = products.with_columns(
            *field_words(products),
            pl.col("product_id").cast(pl.String),
            query=pl.lit(key),
            market=pl.lit(market),
        )
        if pairs.is_empty():
            return np.zeros(0)
        if judge := self.cross_encoder:
            texts = products.select(text_of(products.schema, judge.manifest.fields).fill_null(""))
            logits = self._engine.logits(judge.prompter([key] * len(pairs), texts[:, 0].to_list()))
            pairs = pairs.with_columns(judge.labels(logits)["relevance"].alias(DENSE))
        return self.model.scores(self.features.of(pairs))

    @cached_property
    def _engine(self) -> Engine:
        assert self.cross_encoder
        return self.cross_encoder.load()

    def _own_columns(self, pairs: pl.DataFrame) -> pl.DataFrame:
        logged = [name for name in self.manifest.groups.get("logged", []) if name in pairs]
        return pairs.select("_place", "market", "query", "product_id", *logged)

    def _check_columns(self, pairs: pl.DataFrame, origin: str) -> None:
        """An empty value is fine. A column that is gone would change every score unnoticed."""
        groups = self.manifest.groups
        if absent := [
            n for g in ("catalog", "logged") for n in groups.get(g, []) if n not in pairs
        ]:
            raise InputError(
                f"{origin}: the ranker also needs {', '.join(absent)}, in the catalog, the pairs "
                "or --features."
            )
