"""All-scenario labels: what a search's user clicked and bought, in that search or afterwards."""

from collections.abc import Callable
from datetime import timedelta
from enum import IntFlag

import polars as pl

from ..core.events.cleaning import Action

EARLIER_SEARCHES = 10  # of the user's, that an event may attach to

# Given distinct `query` and `item` rows, whether the item is relevant to the query.
Relevant = Callable[[pl.DataFrame], pl.Series]


class Flag(IntFlag):
    """What is known of a product in a search."""

    EXPOSED = 1  # Ex
    RANKED = 2  # RC
    DROPPED = 4  # PRC
    TOP_TEN = 8
    CLICKED = 16  # ASCL
    PURCHASED = 32  # ASPL
    PURCHASED_HERE = 64
    # The same two labels without the relevance test, to measure what that test is worth.
    CLICKED_UNTESTED = 128
    PURCHASED_UNTESTED = 256


CANDIDATE = Flag.EXPOSED | Flag.RANKED | Flag.DROPPED
_TESTED = Flag.CLICKED, Flag.PURCHASED
_UNTESTED = Flag.CLICKED_UNTESTED, Flag.PURCHASED_UNTESTED


def flags(*conditions: tuple[int, pl.Expr]) -> pl.Expr:
    parts = (
        condition.fill_null(False).cast(pl.UInt16) * int(flag) for flag, condition in conditions
    )
    return pl.sum_horizontal(parts).cast(pl.UInt16).alias("flags")


def in_search_flags() -> pl.Expr:
    """The labels nest: a purchase is also a click, and any event means an exposure."""
    action = pl.col("action")
    return flags(
        (Flag.EXPOSED, action.is_not_null()),
        (Flag.TOP_TEN, pl.col("position") <= 10),
        (Flag.CLICKED | Flag.CLICKED_UNTESTED, action >= Action.CLICK),
        (Flag.PURCHASED | Flag.PURCHASED_UNTESTED | Flag.PURCHASED_HERE, action == Action.PURCHASE),
    )


def attached_flags(
    events: pl.DataFrame, searches: pl.DataFrame, window: timedelta, relevant: Relevant
) -> pl.DataFrame:
    """`search`, `item` and `flags` for events of other scenarios and of other queries.

    `events` has `user`, `time`, `item`, `action`, and the `own` query of one from a search.
    `searches` has `search`, `user`, `query`, `start`, and the `end` of its period.
    """
    # A user's searches are neighbours here, so the earlier ones lie just before the latest.
    mine = searches.drop_nulls("user").sort("user", "start", "search").with_row_index("place")
    latest = (
        events.drop_nulls("user")
        .sort("time")
        .with_row_index("event")
        .join_asof(
            mine.select("user", "start", "place").sort("start", "place"),
            left_on="time",
            right_on="start",
            by="user",
            check_sortedness=False,
        )
    )
    latest = latest.drop("start").drop_nulls("place").cast({"place": pl.Int64})
    options = []
    for back in range(EARLIER_SEARCHES):
        latest = latest.filter(pl.col("place") >= back)
        earlier = mine.drop("place").rename({"user": "searcher"})[latest["place"] - back]
        both = latest.hstack(earlier).filter(
            pl.col("user") == pl.col("searcher"), pl.col("time") <= pl.col("start") + window
        )
        latest = both.select(latest.columns)
        # An event of a later period must not reach a search of an earlier one.
        options.append(
            both.filter(pl.col("own").ne_missing(pl.col("query")), pl.col("time") < pl.col("end"))
        )
    every = pl.concat(options)
    pairs = every.select("query", "item").unique().sort("query", "item")
    tested = (
        every.join(pairs.filter(relevant(pairs)), ["query", "item"], "semi")
        if len(pairs)
        else every
    )
    return pl.concat([_attach(tested, *_TESTED), _attach(every, *_UNTESTED)])


def _attach(options: pl.DataFrame, clicked: Flag, purchased: Flag) -> pl.DataFrame:
    """Each event takes its latest search, and a user and item count once: a purchase, if any."""
    chosen = options.sort("start", "search").unique("event", keep="last")
    bought = pl.col("action") == Action.PURCHASE
    once = chosen.sort(~bought, "time", "search").unique(["user", "item", "end"], keep="first")
    return once.select(
        "search", "item", flags((clicked, pl.col("item").is_not_null()), (purchased, bought))
    )
