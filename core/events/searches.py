"""Put each event with its search."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from ..files.reader import Rows
from ..files.spool import spool
from ..options import Logging
from .cleaning import Action, clean


@dataclass(frozen=True)
class Activity:
    """Searches and users go by a hash of their ids, which holds only within this process."""

    searches: pl.DataFrame  # search, query, market, user, start, capped; in order of time
    placed: pl.LazyFrame  # search, time, product_id, action, and position from 1
    outside: pl.LazyFrame  # user, time, product_id, action: clicks and more that have no search
    window: timedelta


def read_activity(rows: Rows, options: Logging, summary: Counter[str]) -> Activity:
    events, action = spool(clean(rows, options, summary)), pl.col("action")
    window = timedelta(days=options.credit_days)
    searches = _searches(events, options.user_cap)
    loose = events.filter(pl.col("search").is_null()).select("user", "time", "product_id", "action")
    orders = _credited(loose.filter(action >= Action.CART).collect(), events, window)
    credited = orders.drop_nulls("search")
    summary["searches"] = len(searches)
    summary["carts and purchases without a search"] = len(orders)
    summary["of those credited to a click"] = len(credited)
    # Logs count positions from 0 or from 1.
    lowest = events.filter(action > Action.HIT).select(pl.min("position")).collect().item()
    position = pl.col("position") + (action > Action.HIT) * int(lowest == 0)
    placed = pl.concat([events.drop_nulls("search"), credited.lazy()], how="diagonal")
    placed = placed.filter(action != Action.SEARCH)
    uncredited = orders.filter(pl.col("search").is_null()).drop("search").lazy()
    return Activity(
        searches,
        placed.select("search", "time", "product_id", "action", position=position),
        pl.concat([loose.filter(action == Action.CLICK), uncredited]),
        window,
    )


def _searches(events: pl.LazyFrame, cap: int) -> pl.DataFrame:
    known = pl.col("query", "market", "user").min()  # any value that isn't null, in bounded memory
    searches = events.drop_nulls("search").group_by("search").agg(known, start=pl.min("time"))
    turn = pl.int_range(pl.len()).over("user", pl.col("start").dt.date())
    capped = pl.col("user").is_not_null() & (turn >= cap)
    in_order = searches.collect().sort("start", "search")
    return in_order.with_columns(pl.col("market").fill_null(""), capped=capped)


def _credited(orders: pl.DataFrame, events: pl.LazyFrame, window: timedelta) -> pl.DataFrame:
    """A cart or purchase outside any search goes to the user's last search click on the product."""
    keys = ["user", "product_id"]
    clicks = (
        events.filter(action=Action.CLICK).drop_nulls("search").join(orders.lazy(), keys, "semi")
    )
    clicks = clicks.select(*keys, "time", "search").collect().sort("time", "search")
    return orders.sort("time").join_asof(
        clicks, on="time", by=keys, tolerance=window, check_sortedness=False
    )
