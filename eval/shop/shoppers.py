"""How the shop's imperfect cascade ranks, and what its shoppers do. No model may see these values.

A product's *appeal* is independent of its relevance. Production mistakes each pair's worth by a
lasting error, and jitters from search to search. A shopper looks at position k with chance
k^-0.8, and clicks by relevance, appeal and a personal taste.
"""

from datetime import datetime

import numpy as np
import polars as pl
from scipy.special import expit

from .world import World

RANKED_SHARE, MOST_RANKED, SHOWN, TASTES = 0.6, 100, 20, 12
START, DAY = datetime(2026, 3, 1), 86_400_000_000  # microseconds


def examination(position: np.ndarray) -> np.ndarray:
    return position**-0.8


class Shoppers:
    def __init__(self, world: World, users: int, days: int, random: np.random.Generator) -> None:
        self._world, self._random, self._days = world, random, days
        self.appeal = random.normal(size=len(world.catalog))
        self._style, self._taste = (
            random.integers(TASTES, size=n) for n in (len(world.catalog), users)
        )
        self._product, self._relevance = (
            world.lists[c].to_numpy() for c in ("product", "relevance")
        )
        appeal = self.appeal[self._product]
        # One row for each pair of `world.lists`.
        self.attraction = -3.6 + 2.5 * self._relevance + 0.7 * appeal
        self._cart = expit(-2.0 + 1.5 * self._relevance + 0.4 * appeal)
        worth = 1.5 * self._relevance + 0.4 * appeal
        self._beliefs = [worth + random.normal(0, error, len(worth)) for error in (1.2, 0.8)]
        self._sizes = world.lists["query"].rle().struct.field("len").to_numpy().astype(int)
        self._starts = np.cumsum(self._sizes) - self._sizes
        traffic = random.permutation(1 / np.arange(1, len(self._sizes) + 1) ** 0.8)
        self._traffic = traffic / traffic.sum()

    def search(self, first: int, count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The events and candidates of `count` searches. Arrays are (searches, longest list)."""
        random = self._random
        query = random.choice(len(self._sizes), count, p=self._traffic)
        user = random.integers(len(self._taste), size=count)
        time = random.integers(self._days * DAY, size=count)
        size, place = self._sizes[query, None], np.arange(self._sizes[query].max())
        pairs = self._starts[query, None] + np.minimum(place, size - 1)
        ranked = np.minimum(np.ceil(RANKED_SHARE * size), MOST_RANKED)
        for beliefs, kept in zip(self._beliefs, (size, ranked), strict=True):
            scores = np.where(
                place < kept, beliefs[pairs] + random.normal(0, 0.5, pairs.shape), -np.inf
            )
            pairs = np.take_along_axis(pairs, np.argsort(-scores, kind="stable"), 1)
        liked = self._style[self._product[pairs]] == self._taste[user, None]
        wanted = expit(self.attraction[pairs] + liked)
        shown = place < np.minimum(ranked, SHOWN)
        clicked = shown & (random.random(pairs.shape) < wanted * examination(place + 1.0))
        rows, places = np.nonzero(shown)
        search = {"user": user[rows], "time": time[rows], "product": self._product[pairs[shown]]}
        search |= {"search": first + rows, "pair": pairs[shown], "position": places + 1}
        events = self._funnel(search, "search", clicked[shown], self._cart[pairs[shown]])
        # Later, a feed offers something from the whole list; ads ignore the query.
        fed = np.flatnonzero(random.random(count) < 0.5)
        pick = np.where(
            place < size, np.log(wanted) + random.gumbel(size=pairs.shape), -np.inf
        ).argmax(1)[fed]
        later = time[fed] + random.integers(DAY, size=len(fed))
        feed = {"user": user[fed], "time": later, "product": self._product[pairs[fed, pick]]}
        events += self._funnel(
            feed, "feed", random.random(len(fed)) < wanted[fed, pick], self._cart[pairs[fed, pick]]
        )
        product = random.integers(len(self.appeal), size=count)
        keen = expit(-3 + 0.7 * self.appeal[product] + (self._style[product] == self._taste[user]))
        ads = {"user": user, "time": time + random.integers(DAY, size=count), "product": product}
        events += self._funnel(ads, "ads", random.random(count) < keen, np.full(count, 0.25))
        return self._named(pl.concat(events, how="diagonal")), self._candidates(
            first, pairs, place < size, place < ranked
        )

    def _funnel(
        self, shown: dict[str, np.ndarray], scenario: str, clicked: np.ndarray, cart: np.ndarray
    ) -> list[pl.DataFrame]:
        random, frame = self._random, pl.DataFrame(shown).with_columns(scenario=pl.lit(scenario))
        carted = clicked & (random.random(len(frame)) < cart)
        bought = carted & (random.random(len(frame)) < 0.5)
        steps = [frame.with_columns(action=pl.lit("impression"))]
        for action, did, seconds in (
            ("click", clicked, 20),
            ("cart", carted, 120),
            ("purchase", bought, 3600),
        ):
            step = frame.filter(did).with_columns(
                pl.col("time") + seconds * 1_000_000, action=pl.lit(action)
            )
            if action != "click" and scenario == "search":
                # The product page and the checkout often forget which search led to them.
                forgot = random.random(len(step)) < 0.4
                steps.append(step.filter(forgot).drop("search", "pair", "position", "scenario"))
                step = step.filter(~forgot)
            steps.append(step)
        return steps

    def _named(self, events: pl.DataFrame) -> pl.DataFrame:
        return events.select(
            timestamp=pl.lit(START) + pl.duration(microseconds="time"),
            user_id=pl.format("u{}", "user"),
            search_id=pl.format("s{}", "search"),
            scenario=pl.col("scenario").fill_null("checkout"),
            query=self._world.lists["query"].gather(events["pair"]),
            product_id=self._world.catalog["product_id"].gather(events["product"]),
            position="position",
            action="action",
        )

    def _candidates(
        self, first: int, pairs: np.ndarray, real: np.ndarray, ranked: np.ndarray
    ) -> pl.DataFrame:
        belief = self._beliefs[1][pairs[real]]
        reached = pl.lit(pl.Series(ranked[real]))
        return pl.select(
            search_id=pl.format("s{}", pl.Series(first + np.nonzero(real)[0])),
            product_id=self._world.catalog["product_id"].gather(self._product[pairs[real]]),
            stage=pl.when(reached).then(pl.lit("rank")).otherwise(pl.lit("prerank")),
            p_click=pl.when(reached).then(pl.Series(expit(belief - 3.5), dtype=pl.Float32)),
            p_purchase=pl.when(reached).then(
                pl.Series(expit(1.5 * belief - 6.5), dtype=pl.Float32)
            ),
        )
