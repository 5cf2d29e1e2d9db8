"""Count, for each day, query, product and position, the searches that showed it and engaged."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from ..errors import InputError
from ..files.reader import Reader, Rows, Source
from ..files.spool import Spool, batches_of, spool
from ..judgments import refuse
from ..numbers import as_number
from ..options import Logging
from ..queries import QUERY_KEY
from ..tables import COUNTS, EVENTS
from .cleaning import BATCH_ROWS, Action, drop
from .searches import Activity, read_activity
from .times import as_time, parse_time, with_plain_dates

log = logging.getLogger(__name__)

PAIR = ["market", "query", "product_id"]
PART_EVENTS = 1_000_000  # how many are in memory at once


@dataclass(frozen=True)
class Log:
    """`daily` has `day`, `PAIR`, `position` and `COUNTS`, and its rows add up.

    Queries are normalised, positions count from 1, and `market` is empty where there is none.
    """

    daily: pl.LazyFrame
    summary: dict[str, int]


def read_log(reader: Reader, events: Source, options: Logging | None = None) -> Log:
    """Raw events, UBI records, or the daily counts that `events engagement` wrote."""
    options, summary = options or Logging(), Counter[str]()
    rows = reader.read(events, EVENTS)
    if "action" in rows.columns:
        daily = spool(_count(read_activity(rows, options, summary), summary))
    elif {"query", *COUNTS} <= {*rows.columns}:
        daily = spool(_counted_already(rows, options))
    else:
        raise InputError(f"{rows.name}: no action column. Use --column action=NAME.")
    summary.update(daily.select(pl.sum(*COUNTS)).collect().row(0, named=True))
    found = {name: count for name, count in summary.items() if count}
    text = ", ".join(f"{name} {count:,}" for name, count in found.items()) or "no events"
    if not summary["impressions"]:
        raise InputError(
            f"{rows.name} has no search with a query and results ({text}). "
            "--action and --column map other names."
        )
    log.info(f"{rows.name}: {text}.")
    return Log(daily, found)


def _count(activity: Activity, summary: Counter[str]) -> Iterator[pl.DataFrame]:
    # Each part holds whole queries, so it can be counted alone.
    parts = [Spool() for _ in range(summary["events"] // PART_EVENTS + 1)]
    joined = activity.placed.join(activity.searches.lazy().drop("user"), "search", "left")
    for batch in batches_of(joined, BATCH_ROWS):
        batch = drop(batch, pl.col("query").is_null(), "of a search without a query", summary)
        batch = drop(batch, pl.col("capped"), "over a user's cap", summary)
        batch = drop(batch, pl.col("time") > pl.col("start") + activity.window, "too late", summary)
        numbers = batch["query"].hash() % len(parts)
        for number, part in enumerate(parts):
            part.add(batch.filter(numbers == number).drop("time", "capped"))
    for part in parts:
        yield _count_part(part.scan().collect(), summary)


def _count_part(events: pl.DataFrame, summary: Counter[str]) -> pl.DataFrame:
    action, position = pl.col("action"), pl.col("position")
    did = {kind.name: (action == kind).max() for kind in Action if kind >= Action.HIT}
    showings = events.group_by("search", "product_id").agg(
        pl.col("market", "query", "start").first(),
        listed=pl.when(action == Action.HIT).then(position).min(),
        shown=pl.when(action == Action.IMPRESSION).then(position).min(),
        position=position.min(),
        **did,
    )
    summary["repeats"] += len(events) - sum(showings.select(did.keys()).sum().row(0))
    summary["engaged without an impression"] += len(
        showings.remove(pl.col("HIT") | pl.col("IMPRESSION"))
    )
    place = pl.coalesce("listed", "shown", position).alias("position")
    return showings.group_by(pl.col("start").dt.date().alias("day"), *PAIR, place).agg(
        impressions=pl.len().cast(pl.Int64),
        clicks=pl.col("CLICK").sum().cast(pl.Int64),
        carts=pl.col("CART").sum().cast(pl.Int64),
        purchases=pl.col("PURCHASE").sum().cast(pl.Int64),
    )


def _counted_already(rows: Rows, options: Logging) -> Iterator[pl.DataFrame]:
    if options.where or options.action:
        raise InputError(f"{rows.name} holds daily counts. --where and --action are for events.")
    absent = [pl.lit(None, pl.String).alias(n) for n in {"market", "position"} - {*rows.columns}]
    for batch in batches_of(with_plain_dates(rows).with_columns(absent), BATCH_ROWS):
        numbers = (
            as_number(batch.schema, name, whole=True).cast(pl.Int64, strict=False)
            for name in ("position", *COUNTS)
        )
        batch = batch.with_columns(*numbers, QUERY_KEY, day=as_time(batch["timestamp"]))
        sound = pl.all_horizontal(
            pl.col("day", "query", "product_id").is_not_null(), pl.col(COUNTS) >= 0
        )
        wanted = "a day such as 2026-03-01, a query, a product and four counts"
        refuse(batch.filter(~sound.fill_null(False)), f"expected {wanted}.")
        if options.since:
            batch = batch.filter(pl.col("day") >= parse_time(options.since, "--since"))
        if options.until:
            batch = batch.filter(pl.col("day") < parse_time(options.until, "--until"))
        yield batch.select(
            pl.col("day").dt.date(),
            pl.col("market").fill_null(""),
            pl.col("query_key").alias("query"),
            "product_id",
            pl.col("position").clip(1).cast(pl.Int32),
            *COUNTS,
        )
