import json
import random
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

from shelfjudge.core.errors import InputError
from shelfjudge.core.events import COUNTS, daily, read_log
from shelfjudge.core.events.times import as_time
from shelfjudge.core.events.views import logged_pairs, production_run
from shelfjudge.core.files.reader import Reader
from shelfjudge.core.options import Logging
from shelfjudge.eval.interleaving import credit_teams, interleave, team_draft
from shelfjudge.eval.shop import shoppers, simulate
from shelfjudge.ranker.engagement import engagement_table
from shelfjudge.ranker.options import Engaging
from shelfjudge.ranker.position import estimate_examination

NOON = datetime(2026, 3, 1, 12)


def event(action, product="p1", hours=0, search="s1", **changes):
    row = {"timestamp": NOON + timedelta(hours=hours), "user_id": "u1", "search_id": search}
    row |= {"scenario": "search", "query": search and "Oak Desk", "product_id": product}
    return row | {"position": search and 1, "action": action} | changes


def counted(events, **options):
    log = read_log(Reader(), events, Logging(**options))
    totals = log.daily.group_by("query", "product_id").agg(pl.sum(*COUNTS)).collect()
    return {row[:2]: row[2:] for row in totals.rows()}, log.summary


def in_order(log):
    return log.daily.sort(pl.all()).collect()


def test_repeats_strays_and_late_events_are_handled_and_counted():
    events = [
        event("click", hours=13),  # out of order, and past midnight
        *[event("impression")] * 2,
        event("Click", "p2"),  # no impression
        event("purchase", hours=24 * 8),
        event("click", "p3", search=None, scenario="feed"),
        event("hover"),
    ]
    totals, summary = counted(events)
    assert totals == {("oak desk", "p1"): (1, 1, 0, 0), ("oak desk", "p2"): (1, 1, 0, 0)}
    for reason in ("repeats", "engaged without an impression", "too late", "outside search"):
        assert summary[reason] == 1
    assert summary["unknown action hover"] == 1
    assert in_order(read_log(Reader(), events))["day"].unique().to_list() == [NOON.date()]
    assert counted(events, action=["hover=cart"])[0]["oak desk", "p1"] == (1, 1, 1, 0)


def test_a_purchase_without_a_search_goes_to_the_users_last_click_within_the_window():
    events = [
        event("click"),
        event("click", hours=1, search="s2", query="desk"),
        event("click", hours=5, search="s3", query="table"),  # after the purchase
        event("purchase", hours=2, search=None),
        event("purchase", hours=2, search=None, user_id="u2"),
        event("add_to_cart", hours=100, search=None),
    ]
    totals, summary = counted(events, credit_days=2)
    assert {query: counts[2:] for (query, _), counts in totals.items()} == {
        "oak desk": (0, 0),
        "desk": (0, 1),
        "table": (0, 0),
    }
    assert (
        summary["of those credited to a click"],
        summary["carts and purchases without a search"],
    ) == (1, 3)


def test_a_filter_a_period_and_a_cap_keep_out_ads_and_bots():
    events = [event("click", "bot", search=f"b{n}", user_id="bot", ad=False) for n in range(300)]
    events += [
        event("click", "ad", ad=True),
        event("click", "old", -48, "s0", ad=False),
        event("click", ad=False),
    ]
    totals, summary = counted(events, where="NOT ad", since="2026-03-01")
    assert {product: counts[1] for (_, product), counts in totals.items()} == {"bot": 200, "p1": 1}
    assert (
        summary["over a user's cap"],
        summary["filtered out"],
        summary["outside the period"],
    ) == (100, 1, 1)
    with pytest.raises(InputError, match="--where"):
        counted(events, where="advert = 1")


def test_a_log_without_search_ids_is_told_apart_by_user_query_and_day():
    events = [event("impression"), event("click"), event("cart"), event("impression", user_id="u2")]
    assert counted(pl.DataFrame(events).drop("search_id"))[0] == {("oak desk", "p1"): (2, 1, 1, 0)}


def test_times_as_logs_spell_them():
    spellings = [
        "2026-03-01T12:00:00Z",
        "2026-03-01 13:00:00.000+01:00",
        "2026-03-01 12:00",
        "2026/3/1 12:00:00",
    ]
    spellings += ["01.03.2026 12:00", "2026-03-01 12:00:00 UTC", "1772366400", "1772366400000"]
    spellings += ["1 Mar 2026 12:00", "01-Mar-2026 12:00:00", "March 1, 2026 12:00 PM"]
    assert as_time(pl.Series(spellings)).to_list() == [NOON] * 11
    with pytest.raises(InputError, match=r"row 1: '01-03-26' is not a time"):
        counted([event("click", timestamp="01-03-26")])


def test_slashed_dates_are_read_where_the_file_shows_their_order():
    def days(*times):
        events = [event("impression", timestamp=time, search_id=time) for time in times]
        return sorted(map(str, read_log(Reader(), events).daily.collect()["day"]))

    assert days("01/03/2026", "25/03/2026 09:30") == ["2026-03-01", "2026-03-25"]
    assert days("3/1/2026 1:05 PM", "3/25/2026") == ["2026-03-01", "2026-03-25"]
    for unclear in (["01/03/2026"], ["25/03/2026", "03/25/2026"]):
        with pytest.raises(InputError, match="the day or the month first"):
            days(*unclear)


def test_ubi_hit_lists_win_and_ordinals_may_count_from_zero():
    def did(action, search, product, ordinal):
        attributes = {"object": {"object_id": product}, "position": {"ordinal": ordinal}}
        return {
            "query_id": search,
            "action_name": action,
            "timestamp": 1772366400000,
            "event_attributes": attributes,
        }

    asked = {"user_query": "desk", "timestamp": "2026-03-01T12:00:00Z"}
    queries = [
        {"query_id": "a", "query_response_hit_ids": ["7", "8"], **asked},
        {"query_id": "b", **asked},
    ]
    events = [
        did("click", "a", 8, 5),
        did("add_to_cart", "b", "9", {"index": 0}),
        did("filter", "b", None, -1),
    ]
    Path("queries.json").write_text(json.dumps(queries))
    Path("events.ndjson").write_text(
        "".join(f'{{"index": {{}}}}\n{json.dumps(e)}\n' for e in events)
    )
    rows = (
        in_order(read_log(Reader(), ".")).select("product_id", "position", "clicks", "carts").rows()
    )
    assert rows == [("7", 1, 0, 0), ("8", 2, 1, 0), ("9", 1, 0, 1)]


def test_opensearchs_ubi_samples(data):
    for name in ("ubi_bulk.ndjson.gz", "ubi_*s.json.gz"):
        totals, summary = counted(data / "ubi" / name)
        assert summary["searches"] >= 473
        assert summary.get("clicks", 0) + summary.get("carts", 0) > 0
        assert all(query and product for query, product in totals)


def test_counts_do_not_depend_on_order_or_on_the_parts(simulated, monkeypatch):
    whole = in_order(read_log(Reader(), simulated.events))
    monkeypatch.setattr(daily, "PART_EVENTS", 30_000)
    shuffled = simulated.events.collect().sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(in_order(read_log(Reader(), shuffled)), whole)


def test_daily_counts_add_up_and_stand_in_for_events(cli, simulated):
    simulated.save("shop")
    cli("events", "engagement", "shop/events.parquet", "--out", "all.csv", "--scores", "e.parquet")
    for name, bound in (("early", "--until"), ("late", "--since")):
        cli("events", "engagement", "all.csv", bound, "2026-03-10", "--out", f"days/{name}.parquet")
    cli("events", "engagement", "days", "--out", "again.csv", "--scores", "again.parquet")
    assert_frame_equal(pl.read_parquet("again.parquet"), pl.read_parquet("e.parquet"))


def test_pairs_and_productions_run(simulated):
    counts = read_log(Reader(), simulated.events).daily
    sample = logged_pairs(counts, queries=9)
    assert Counter(sample.unique("query")["segment"]) == {"head": 3, "torso": 3, "tail": 3}
    assert len(sample) == len(logged_pairs(counts).join(sample, "query", "semi"))
    events = [
        event("impression", p, search=s, position=n) for s in "ab" for n, p in enumerate("xzy", 1)
    ]
    assert production_run(read_log(Reader(), events).daily)["product_id"].to_list() == list("xzy")


def test_engagement_has_tiers_a_floor_and_smoothing():
    funnel = ["impression", "click", "cart", "purchase"]
    events = [event(action, f"p{depth}") for depth in range(4) for action in funnel[: depth + 1]]
    events += [event("click", "often", search=f"t{n}") for n in range(2)]
    found = dict(
        engagement_table(read_log(Reader(), events).daily).select("product_id", "engagement").rows()
    )
    assert 0.1 == found["p0"] < found["p1"] < found["often"] < found["p2"] < found["p3"] == 1
    with pytest.raises(InputError, match="--floor"):
        Engaging(floor=0)


def test_position_bias_is_recovered_and_corrected(simulated):
    counts = read_log(Reader(), simulated.events).daily
    assert estimate_examination(counts) == pytest.approx(
        shoppers.examination(np.arange(1.0, 21)), abs=0.08
    )
    options = (
        Engaging(cart_weight=0, purchase_weight=0),
        Engaging(cart_weight=0, purchase_weight=0, propensities="1"),
    )
    tables = [
        engagement_table(counts, o).join(
            simulated.hidden, ["query", "product_id"], maintain_order="left"
        )
        for o in options
    ]
    seen = tables[1]["looks"] > 100
    corrected, raw = (
        spearmanr(t.filter(seen)["rate"], t.filter(seen)["attractiveness"]).statistic
        for t in tables
    )
    assert corrected > raw


def test_an_order_that_never_varies_is_detected_and_propensities_are_taken(cli):
    events = [
        event("impression", p, search=f"s{n}", position=k, user_id=f"u{n}")
        for n in range(400)
        for k, p in enumerate("ab", 1)
    ]
    events += [
        event("click", p, search=f"s{n}", user_id=f"u{n}")
        for p, clicks in (("a", 200), ("b", 150))
        for n in range(clicks)
    ]
    pl.DataFrame(events).write_csv("events.csv")
    words = "events", "engagement", "events.csv", "--out", "days.csv", "--scores", "e.csv"
    assert "varies too little" in cli(*words).err
    assert pl.read_csv("e.csv")["engagement"].arg_max() == 0
    cli(*words, "--propensities", "1,0.5")
    assert pl.read_csv("e.csv")["engagement"].arg_max() == 1


def test_the_simulated_shop_is_seeded_imperfect_and_hides_its_truth(cli, shop):
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(
            "simulate",
            "--judgments",
            shop.judgments,
            "--catalog",
            shop.catalog,
            "--searches",
            300,
            "--seed",
            seed,
            "--out",
            out,
        )
    a, b, c = (pl.read_parquet(f"{out}/events.parquet") for out in "abc")
    assert a.equals(b) and not a.equals(c)
    assert set(a["scenario"]) == {"search", "feed", "ads", "checkout"}
    assert pl.read_parquet("a/catalog.parquet").columns == ["product_id", "title"]
    candidates, shown = pl.read_parquet("a/candidates.parquet"), a.filter(scenario="search")
    assert set(shown.join(candidates, ["search_id", "product_id"], "left")["stage"]) == {"rank"}
    dropped = candidates.filter(stage="prerank").join(
        shown.select("search_id", "query").unique(), "search_id"
    )
    assert "exact" in dropped.join(shop.rows, ["query", "product_id"])["grade"]
    assert len(simulate(products=100, queries=5, searches=1).judgments)


@given(
    st.permutations("abcdefgh"), st.permutations("efghijkl"), st.integers(2, 12), st.integers(0, 9)
)
def test_a_team_draft_is_balanced_and_keeps_each_teams_order(a, b, depth, seed):
    picked = team_draft(a, b, depth, random.Random(seed))
    teams = list(picked.values())
    assert min(depth, 8) <= len(picked) <= depth
    assert all(abs(2 * teams[:n].count("a") - n) <= 1 for n in range(len(teams) + 1))
    for team, ranking in (("a", a), ("b", b)):
        mine = [product for product in picked if picked[product] == team]
        assert mine == sorted(mine, key=ranking.index)


def test_interleaving_finds_the_better_run_and_no_winner_among_blind_shoppers(cli, simulated):
    good = simulated.hidden.rename({"attractiveness": "score"})
    poor = good.with_columns(pl.col("score").shuffle(0))
    lists = interleave(poor, good, depth=10).join(
        good, ["query", "product_id"], maintain_order="left"
    )
    served = lists.join(
        pl.DataFrame({"n": range(30)}), how="cross", maintain_order="left"
    ).with_columns(
        search_id=pl.format("{} {}", "query", "n"), timestamp=NOON, action=pl.lit("impression")
    )
    luck = np.random.default_rng(0).random(len(served))

    def log(chance):
        return pl.concat([served, served.filter(luck < chance).with_columns(action=pl.lit("cart"))])

    assert credit_teams(poor, good, log(0.2), depth=10).winner is None
    for name, table in {
        "poor": poor,
        "good": good,
        "events": log(served["score"].to_numpy()),
    }.items():
        table.write_parquet(f"{name}.parquet")
    words = "eval", "interleave", "poor.parquet", "good.parquet", "--depth", 10
    assert cli(*words, "--out", "lists.csv", "--json").json["rows"] == len(lists)
    assert "Winner: good.parquet" in cli(*words, "--events", "events.parquet").out
    assert (
        "don't show the interleaved lists"
        in cli(*words, "--events", "events.parquet", "--seed", 1, status=2).err
    )
