"""Raw events to compact ones: known actions, real times, and keys for searches and users."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

import polars as pl

from ..errors import InputError
from ..files.reader import Rows
from ..files.spool import batches_of
from ..files.ubi import HIT, SEARCH
from ..judgments import refuse
from ..options import Logging
from ..queries import QUERY_KEY, map_distinct
from ..tables import fold
from .times import ADVICE, as_time, parse_time, with_plain_dates

BATCH_ROWS = 250_000


class Action(IntEnum):
    IGNORE = 0
    SEARCH = 1  # carries only a search's text
    HIT = 2  # an impression from the engine's own list, whose position is sure
    IMPRESSION = 3
    CLICK = 4
    CART = 5
    PURCHASE = 6


_SPELLINGS = {
    Action.SEARCH: f"search query {SEARCH}",
    Action.HIT: HIT,
    Action.IMPRESSION: "impression impressions",
    Action.CLICK: "click clicked item_click product_click",
    Action.CART: "cart add_to_cart atc",
    Action.PURCHASE: "purchase purchased order buy",
}


def clean(rows: Rows, options: Logging, summary: Counter[str]) -> Iterator[pl.DataFrame]:
    """`search` is null for a click, cart or purchase that names none."""
    actions = _actions(options)
    absent = {"user_id", "search_id", "scenario", "query", "position", "market"} - {*rows.columns}
    if {"user_id", "search_id"} <= absent:
        raise InputError(f"{rows.name} needs a search_id or a user_id, to tell searches apart.")
    for batch in batches_of(with_plain_dates(rows), BATCH_ROWS):
        summary["events"] += len(batch)
        batch = _within(batch, options, summary).with_columns(
            *(pl.lit(None, pl.String).alias(name) for name in absent)
        )
        code = map_distinct("action", fold).replace_strict(
            actions, default=None, return_dtype=pl.Int8
        )
        batch = batch.with_columns(QUERY_KEY, code=code)
        for name, count in batch.filter(pl.col("code").is_null())["action"].value_counts().rows():
            summary[f"unknown action {name}"] += count
        action, query = pl.col("code"), pl.col("query_key").replace("", None)
        elsewhere = ~pl.col("scenario").str.contains("(?i)search").fill_null(True)
        unplaced = pl.col("search_id").is_null() & (query.is_null() | pl.col("user_id").is_null())
        dropped = {
            "ignored actions": action == Action.IGNORE,
            "without a product": pl.col("product_id").is_null() & (action != Action.SEARCH),
            "outside search": (elsewhere | unplaced) & (action < Action.CLICK),
        }
        batch = batch.drop_nulls("code")
        for reason, condition in dropped.items():
            batch = drop(batch, condition, reason, summary)
        summary["outside search"] += len(batch.filter(elsewhere | unplaced, action == Action.CLICK))
        # Without an id, a search is one user's query on one day.
        made_up = pl.struct("user_id", "query_key", pl.col("timestamp").dt.date()).hash()
        position = pl.col("position").cast(pl.Float64, strict=False).cast(pl.Int32, strict=False)
        yield batch.select(
            "product_id",
            "market",
            time="timestamp",
            query=query,
            action=action,
            position=pl.when(position >= 0).then(position),
            user=pl.when(pl.col("user_id").is_not_null()).then(pl.col("user_id").hash()),
            search=pl.when(pl.col("search_id").is_not_null() & ~elsewhere)
            .then(pl.col("search_id").hash())
            .when(action < Action.CART, ~elsewhere, ~unplaced)
            .then(made_up),
        )


def drop(
    frame: pl.DataFrame, condition: pl.Expr, reason: str, summary: Counter[str]
) -> pl.DataFrame:
    kept = frame.remove(condition)
    summary[reason] += len(frame) - len(kept)
    return kept


def _within(batch: pl.DataFrame, options: Logging, summary: Counter[str]) -> pl.DataFrame:
    times = as_time(batch["timestamp"])
    if len(bad := batch.filter(times.is_null() & batch["timestamp"].is_not_null())):
        refuse(bad, f"{bad['timestamp'][0]!r} is not a time. {ADVICE}")
    time = pl.col("timestamp")
    batch = drop(batch.with_columns(timestamp=times), time.is_null(), "without a time", summary)
    if options.since:
        batch = drop(
            batch, time < parse_time(options.since, "--since"), "outside the period", summary
        )
    if options.until:
        batch = drop(
            batch, time >= parse_time(options.until, "--until"), "outside the period", summary
        )
    if options.where:
        try:
            # As in SQL, a row whose condition is null is not kept.
            batch = drop(
                batch, ~pl.sql_expr(options.where).fill_null(False), "filtered out", summary
            )
        except pl.exceptions.PolarsError as error:
            raise InputError(f"--where: {str(error).splitlines()[0]}") from None
    return batch


def _actions(options: Logging) -> dict[str, int]:
    known = {fold(name): code for code, names in _SPELLINGS.items() for name in names.split()}
    targets = {
        name: Action[name.upper()] for name in ("impression", "click", "cart", "purchase", "ignore")
    }
    for mapping in options.action:
        theirs, _, ours = mapping.rpartition("=")
        if not theirs or ours.strip().lower() not in targets:
            raise InputError(f"--action takes NAME=one of {', '.join(targets)}, not {mapping!r}.")
        known[fold(theirs)] = targets[ours.strip().lower()]
    return {name: int(code) for name, code in known.items()}
