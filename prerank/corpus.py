"""From a log to everything that training and measuring a pre-ranker need."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.events.cleaning import Action
from ..core.events.searches import Activity, read_activity
from ..core.files.reader import Reader, Source
from ..core.options import Logging, Reading
from ..core.products import DEFAULT_FIELDS, Products
from ..core.tables import CATALOG, EVENTS
from ..labeling import label
from ..labeling.choice import JudgeChoice
from ..labeling.options import DEFAULT_STORE
from ..labeling.store.store import StorePath
from .candidates import logged_candidates, retrieved_candidates, teacher_chances
from .labels import attached_flags, in_search_flags
from .options import Inputs
from .samples import Samples, build_samples

log = logging.getLogger(__name__)

HISTORY = 20  # a user's last clicks
FEWEST_SEARCHES = 100
# Each period's end as a share of the searches, and how many of its searches are measured.
PERIODS = {"train": (0.75, 0), "validation": (0.85, 4000), "test": (1.0, 20_000)}


@dataclass(frozen=True)
class Experiment:
    inputs: Inputs
    judge: JudgeChoice = None
    logging: Logging = field(default_factory=Logging)
    store: StorePath = DEFAULT_STORE
    reading: Reading | None = None


@dataclass(frozen=True)
class Corpus:
    items: pl.DataFrame  # the catalog; an `item` is a row's number
    searches: pl.DataFrame  # `query`, `period`, `measured`, and the bounds of its history
    clicks: np.ndarray  # every user's clicked items, by user and then time
    samples: Samples

    def numbers(self, period: str) -> np.ndarray:
        used = self.searches.filter(
            (pl.col("period") == "train") | pl.col("measured"), period=period
        )
        return used["search"].to_numpy().astype(np.int64)

    def histories(self, searches: np.ndarray) -> np.ndarray:
        """(searches, HISTORY) items that the user clicked before, and -1 for none."""
        first, end = (self.searches[name].to_numpy()[searches, None] for name in ("first", "last"))
        places = end - np.arange(HISTORY)
        return np.where(places >= first, self.clicks[np.maximum(places, 0)], -1)


def read_items(reader: Reader, catalog: Source, market: str = "") -> pl.DataFrame:
    rows = reader.read(catalog, CATALOG.with_fields(DEFAULT_FIELDS))
    if market and "market" in rows.columns:
        rows = replace(rows, frame=rows.frame.filter(market=market))
    rows = replace(rows, frame=rows.frame.drop("market", "item", strict=False))
    table = Products(rows, rows, DEFAULT_FIELDS).table.drop_nulls("product_id").drop("_hash")
    if table.is_empty():
        raise InputError(f"{rows.name} has no products.")
    return table.with_row_index("item")


def build_corpus(experiment: Experiment) -> Corpus:
    inputs = experiment.inputs
    with Reader(experiment.reading) as reader:
        rows = reader.read(inputs.events, EVENTS)
        if "action" not in rows.columns:
            raise InputError(f"{rows.name}: no action column. The pre-ranker needs raw events.")
        activity = read_activity(rows, experiment.logging, Counter())
        searches = _searches(activity)
        items = read_items(reader, inputs.catalog, searches["market"][0])
        if inputs.candidates is None:
            candidates = retrieved_candidates(searches, items)
        else:
            candidates = logged_candidates(reader, inputs.candidates, searches, items)
        teacher = None if inputs.teacher is None else teacher_chances(reader, inputs.teacher, items)
    ids = items.lazy().select("product_id", "item")
    about = searches.lazy().select("key", "search", "user", "start", "end", own="query")
    placed = activity.placed.rename({"search": "key"}).join(ids, "product_id").join(about, "key")
    columns = "user", "time", "item", "action"
    engaged = placed.filter(pl.col("action") >= Action.CLICK).select(*columns, "own")
    outside = activity.outside.join(ids, "product_id").select(columns)
    events = pl.concat([engaged, outside], how="diagonal").collect().sort(*columns, "own")
    if not events["own"].count():
        raise InputError(f"No search in {rows.name} has a click on a product of the catalog.")

    def relevant(pairs: pl.DataFrame) -> pl.Series:
        asked = pairs.select("query", product_id=items["product_id"].gather(pairs["item"]))
        done = label(asked, catalog=items, judge=experiment.judge, store=experiment.store)
        return (done.table.select("relevance").collect()[:, 0] >= inputs.relevant_from).fill_null(
            False
        )

    attached = attached_flags(events, searches.drop("key"), activity.window, relevant)
    in_time = pl.col("time") < pl.col("end"), pl.col("time") <= pl.col("start") + activity.window
    own = placed.filter(in_time).select("search", "item", in_search_flags())
    # Held-out searches beyond those that are measured need no samples.
    used = searches.lazy().filter((pl.col("period") == "train") | pl.col("measured"))
    labelled = pl.concat([own, attached.lazy()]).join(used, "search", "semi")
    candidates = candidates[0].join(used, "search", "semi"), candidates[1]
    samples = build_samples(searches, labelled, candidates, teacher, inputs)
    log.info(f"{len(searches):,} searches, {len(samples.records):,} samples, {len(items):,} items.")
    clicks = events.drop_nulls("user").filter(action=Action.CLICK)
    return Corpus(
        items,
        _with_history(searches, clicks),
        np.append(clicks["item"].to_numpy().astype(np.int64), -1),
        samples,
    )


def _searches(activity: Activity) -> pl.DataFrame:
    searches = activity.searches.drop_nulls("query").remove("capped")
    if len(searches) < FEWEST_SEARCHES:
        raise InputError(f"Too few searches: {len(searches)}. Training needs {FEWEST_SEARCHES}.")
    if searches["market"].n_unique() > 1:
        raise InputError(
            "A pre-ranker serves one market. Choose it with --where \"market = 'us'\"."
        )
    searches = searches.rename({"search": "key"}).with_row_index("search")
    parts, start = [], datetime.min
    for period, (share, most) in PERIODS.items():
        end = datetime.max if share == 1 else searches["start"][int(share * len(searches))]
        part = searches.filter(pl.col("start").is_between(start, end, "left"))
        if part.is_empty():
            raise InputError(f"The log's times leave no search for the {period} period.")
        measured = pl.col("search") % (len(part) // most + 1) == 0 if most else pl.lit(False)
        parts.append(part.with_columns(period=pl.lit(period), end=end, measured=measured))
        start = end
    return pl.concat(parts)


def _with_history(searches: pl.DataFrame, clicks: pl.DataFrame) -> pl.DataFrame:
    """`first` and `last` are places in the clicks. Only those before the search count."""
    places = clicks.with_row_index("last").select(
        "user", "time", "last", first=pl.min("last").over("user")
    )
    found = searches.join_asof(
        places.sort("time", "last"),
        left_on="start",
        right_on="time",
        by="user",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    bounds = (
        pl.col("first").cast(pl.Int64).fill_null(0),
        pl.col("last").cast(pl.Int64).fill_null(-1),
    )
    return found.select("search", "query", "period", "measured", *bounds).rechunk()
