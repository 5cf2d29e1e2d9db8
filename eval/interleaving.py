"""Team-draft interleaving: mix two runs into one list, and credit each for what shoppers took."""

import random
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.events import read_log
from ..core.files.reader import Reader, Source
from ..core.options import Logging, Reading
from .intervals import Interval, bootstrap_interval
from .runs import read_run

Credit = Literal["clicks", "carts", "purchases"]
_QUERY = ["market", "query"]


@dataclass(frozen=True)
class Preference:
    credit: dict[str, int]  # for team `a` and team `b`
    share_of_b: Interval  # 0.5 is a tie
    queries: int
    winner: str | None  # None while the interval holds 0.5


def interleave(
    a: Source, b: Source, *, depth: int = 20, seed: int = 0, reading: Reading | None = None
) -> pl.DataFrame:
    """`query`, `product_id`, `position` and `team` for each query of both runs."""
    with Reader(reading) as reader:
        return _interleave(reader, a, b, depth, seed)


def credit_teams(
    a: Source,
    b: Source,
    events: Source,
    *,
    count: Credit = "carts",
    depth: int = 20,
    seed: int = 0,
    logging: Logging | None = None,
    reading: Reading | None = None,
) -> Preference:
    """The events are those of serving `interleave`'s lists, made with the same depth and seed."""
    with Reader(reading) as reader:
        lists = _interleave(reader, a, b, depth, seed)
        daily = read_log(reader, events, logging).daily
    if not (lists["market"] != "").any():
        daily = daily.with_columns(market=pl.lit(""))
    shown = daily.join(lists.lazy(), [*_QUERY, "product_id"], suffix="_listed").collect()
    in_place = shown.filter(
        pl.col("position").fill_null(pl.col("position_listed")) == pl.col("position_listed")
    )
    if in_place["impressions"].sum() <= 0.5 * shown["impressions"].sum():  # pyright: ignore[reportOperatorIssue]
        raise InputError(
            "These events don't show the interleaved lists. Use the runs, --depth and --seed that "
            "made them, and --since for the day that serving began."
        )
    teams = (pl.col(count).filter(pl.col("team") == team).sum().alias(team) for team in "ab")
    by_query = shown.group_by(_QUERY).agg(teams).sort(_QUERY).select("a", "b").to_numpy()
    if not by_query.any():
        raise InputError(f"The interleaved lists got no {count}. Try --count clicks.")
    # A query's coin tosses are the same for all its searches, so queries are what is resampled.
    share = bootstrap_interval(by_query, lambda n: float(n[1] / n.sum()) if n.any() else 0.5)
    low, high = (0, 1) if share.low is None or share.high is None else (share.low, share.high)
    credit = dict(zip("ab", np.sum(by_query, axis=0).tolist(), strict=True))
    return Preference(
        credit, share, len(by_query), "b" if low > 0.5 else "a" if high < 0.5 else None
    )


def team_draft(a: list[str], b: list[str], depth: int, coin: random.Random) -> dict[str, str]:
    """Products in order, with their teams. It ends when either has none left, to stay fair."""
    picked: dict[str, str] = {}
    while len(picked) < depth:
        for team, ranking in coin.sample([("a", a), ("b", b)], 2):
            best = next((product for product in ranking if product not in picked), None)
            if best is None or len(picked) == depth:
                return picked
            picked[best] = team
    return picked


def _interleave(reader: Reader, a: Source, b: Source, depth: int, seed: int) -> pl.DataFrame:
    def rankings(source: Source) -> pl.DataFrame:
        run = read_run(reader, source).rename({"query_key": "query"})
        market = pl.col("market").fill_null("") if "market" in run else pl.lit("")
        run = run.with_columns(market=market).sort("score", "product_id", descending=True)
        return run.group_by(_QUERY).agg(
            pl.col("product_id").unique(maintain_order=True).head(depth)
        )

    both = rankings(a).join(rankings(b), _QUERY).sort(_QUERY)
    if both.is_empty():
        raise InputError("The two runs have no query in common.")
    rows = [
        (market, query, product, position, team)
        for market, query, first, second in both.rows()
        for position, (product, team) in enumerate(
            team_draft(first, second, depth, random.Random(f"{seed} {query}")).items(), 1
        )
    ]
    return pl.DataFrame(rows, [*_QUERY, "product_id", "position", "team"], orient="row")
