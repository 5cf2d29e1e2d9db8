import json
import shutil
from dataclasses import replace
from datetime import datetime
from math import log
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from shelfjudge.core.errors import InputError
from shelfjudge.core.queries import split_of
from shelfjudge.labeling import Store
from shelfjudge.labeling.judge import open_judge
from shelfjudge.ranker import Designing, Ranker, Sources, Study, export_ranker, train_ranker
from shelfjudge.ranker import lists as listing
from shelfjudge.ranker.boosting import fit, label_levels
from shelfjudge.ranker.features import HISTORY
from shelfjudge.ranker.lists import build_lists
from shelfjudge.ranker.matching import Statistics, field_words, text_features
from shelfjudge.ranker.measuring import ENGAGEMENT, JUDGED, JUDGED_ONLY, RELEVANCE, measure
from shelfjudge.ranker.options import VARIANTS
from shelfjudge.ranker.sweeping import choose
from shelfjudge.ranker.targets import levels, regions, sigma

DEFAULT = VARIANTS["sigma-c"]


@pytest.fixture(scope="module")
def study(simulated, encoder, tmp_path_factory):
    sources = Sources(
        simulated.events, simulated.catalog, simulated.judgments, cross_encoder=encoder
    )
    return Study(sources, encoder, store=tmp_path_factory.mktemp("ranker") / "store.db")


@pytest.fixture(scope="module")
def lists(study):
    return build_lists(study, [DEFAULT])


@pytest.fixture(scope="module")
def ranker(study, tmp_path_factory):
    return train_ranker(study, tmp_path_factory.mktemp("ranker") / "model")


def changed(study, **sources):
    return replace(study, sources=replace(study.sources, **sources))


def matched(query, *products):
    frame = pl.DataFrame(products)
    pairs = frame.with_columns(*field_words(frame), query=pl.lit(query))
    return text_features(pairs, Statistics.of([frame]))


def test_bm25_by_hand():
    found = matched("oak desk", {"title": "Oak oak desk"}, {"title": "Oak lamp"}, {"title": "Rug"})
    norm, idf = (
        1.2 * (0.25 + 0.75 * 3 / 2),
        lambda holders: log(1 + (3.5 - holders) / (holders + 0.5)),
    )
    assert found["title_bm25"][0] == pytest.approx(
        idf(2) * 2 * 2.2 / (2 + norm) + idf(1) * 2.2 / (1 + norm)
    )
    assert found.select("title_coverage", "title_phrase", "body_coverage").rows() == [
        (1, 1, None),
        (0.5, 0, None),
        (0, 0, None),
    ]


def test_brands_numbers_units_and_plurals():
    products = [
        {"title": '27" Desks, 16 Ounces', "brand": "Fell"},
        {"title": "Desk 16 inch, 270", "brand": "Fellside"},
    ]
    found = matched("fell desk 27 inches 16oz", *products)
    assert found.select("brand_in_query", "numbers_met", "quantities_met").rows() == [
        (1, 1, 1),
        (0, 0.5, 0),
    ]
    assert matched("desks", *products)["title_coverage"].to_list() == [1, 1]


@pytest.mark.parametrize(
    ("query", "hit", "miss"),
    [("ﾃﾞｽｸライト", "LEDデスクライト白", "クラスデイトス"), ("办公桌", "实木办公桌子", "桌公办")],
)
def test_japanese_and_chinese_match_by_pairs_of_characters(query, hit, miss):
    coverage = matched(query, {"title": hit}, {"title": miss})["title_coverage"]
    assert coverage[0] == 1 and coverage[1] < 0.5


@given(st.text(max_size=12), st.lists(st.text(max_size=20), min_size=1, max_size=3))
def test_any_text_gives_finite_or_missing_features(query, titles):
    found = matched(query, *({"title": title} for title in titles))
    assert len(found) == len(titles)
    assert found.select(pl.all_horizontal(pl.all().is_finite().all())).item()


def test_the_sigmoid_and_its_regions():
    assert regions(12, 0.5) == pytest.approx((0.309, 0.691), abs=5e-4)
    assert regions(4, 0.5) is None
    assert sigma(np.array([0.7, 1]), 10, 0.7) == pytest.approx([0.5, 0.9526], abs=1e-4)


def test_small_labels_stay_apart_and_a_failed_one_is_no_zero():
    found = levels(np.array([0.5, 0.004, 0.002, np.nan, 0.01]), pl.Series([0, 0, 0, 0, 1]))
    np.testing.assert_array_equal(found, [1000, 8, 4, np.nan, 1000])


def test_content_orders_the_unengaged_and_the_never_shown(lists):
    rows = lists.rows.with_columns(label=label_levels(lists, DEFAULT))
    never = rows.filter(pl.col("looks").is_null())
    assert never["engagement"].unique().to_list() == [0.1]
    assert 0 < never.group_by("topic").len()["len"].max() <= 10
    graded = rows.filter(pl.col("engagement") == 0.1, split="train")
    assert graded.filter(value=1)["label"].min() > graded.filter(value=0)["label"].max()


def test_human_grades_win_on_training_queries_and_never_reach_the_others(lists):
    flipped = replace(lists, rows=lists.rows.with_columns(value=1 - pl.col("value")))
    moved = lists.rows.filter(label_levels(lists, DEFAULT) != label_levels(flipped, DEFAULT))
    assert set(moved["split"]) == {"train", "validation"}
    assert {split_of(query) for query in fit(lists, DEFAULT)[1]["query"]} == {"train"}


def test_engagement_features_know_nothing_of_the_labels_window(study, lists):
    late = (pl.col("timestamp") > datetime(2026, 3, 20)) & (pl.col("action") != "impression")
    fixed = replace(study, engaging=replace(study.engaging, propensities="1,0.5"))
    first, second = (
        build_lists(changed(fixed, events=e), [DEFAULT])
        for e in (study.sources.events, study.sources.events.remove(late))
    )
    assert_frame_equal(first.matrix[HISTORY], second.matrix[HISTORY])
    assert not first.rows["rate"].equals(second.rows["rate"])


def test_a_models_own_training_queries_neither_train_nor_test(study, lists, encoder):
    judge, seen = open_judge(encoder), tuple(lists.rows["query"].unique().sort()[:40])
    judge = replace(judge, manifest=judge.manifest.changed(training_queries=seen))

    def splits(study):
        return set(build_lists(study, [DEFAULT]).rows.filter(pl.col("query").is_in(seen))["split"])

    assert splits(changed(study, cross_encoder=judge)) == {"unused"}
    assert splits(replace(study, judge=judge)) == {"train", "validation", "unused"}


def test_relevance_is_measured_by_people_alone_and_shows_what_is_unjudged(study, lists):
    scores = lists.rows.filter(split="test").with_columns(score=pl.col("value").fill_null(0))
    assert measure(replace(lists, rows=lists.rows.drop("content")), scores)[RELEVANCE].mean() > 0.9
    found = measure(replace(lists, human=lists.human.gather_every(2)), scores)
    assert found[JUDGED].mean() < 0.7
    assert found[JUDGED_ONLY].mean() > found[RELEVANCE].mean()
    assert list(measure(build_lists(changed(study, judgments=None), [DEFAULT]), scores)) == [
        ENGAGEMENT
    ]


def test_lightgbms_own_traps(study, lists, monkeypatch):
    rows = fit(lists, DEFAULT)[1]
    assert abs(rows.select(pl.corr("label", pl.int_range(pl.len()).over("topic"))).item()) < 0.1
    first = pl.col("topic") == rows["topic"][0]
    flat = lists.rows.with_columns(
        pl.when(first).then(0.5).otherwise(c).alias(c) for c in ("value", "engagement")
    )
    assert fit(replace(lists, rows=flat), DEFAULT)[1].filter(first).is_empty()
    monkeypatch.setattr(listing, "LONGEST_LIST", 15)
    cut = build_lists(study, [DEFAULT]).rows
    assert cut["topic"].unique_counts().max() == 15
    assert cut["rate"].max() == lists.rows["rate"].max()


def test_a_ranker_beats_production_and_training_again_gives_the_same(ranker, study):
    report = ranker.manifest.report
    assert (
        report["test"]["ranker"][RELEVANCE]["value"]
        > report["test"]["production"][RELEVANCE]["value"]
    )
    assert set(report["importance"]) >= {"title_bm25", "cross_encoder", "pair_rate", "price"}
    assert (
        train_ranker(study, "again").model.booster.model_to_string()
        == ranker.model.booster.model_to_string()
    )


def test_training_ranking_and_serving_share_their_features(ranker, lists, simulated):
    shutil.copytree(ranker.folder, "moved")
    moved, pairs = Ranker.load("moved"), lists.rows.select("query", "product_id")[:300]
    inline = pairs.join(simulated.catalog, "product_id", maintain_order="left")
    run = moved.rank(pairs, catalog=simulated.catalog)
    assert_frame_equal(moved.rank(inline), run)
    one = inline.filter(query=pairs["query"][0])
    assert moved.score(pairs["query"][0].upper(), one.drop("query")) == pytest.approx(
        run["score"][: len(one)].to_list()
    )
    latest = lists.matrix[:300].with_columns(
        lists.features._history_of(lists.rows[:300]).cast(pl.Float32)
    )
    assert ranker.model.scores(latest) == pytest.approx(run["score"].to_list())
    assert Store().judges.find(None) is None  # the dense feature's model is not the store's judge


def test_the_commands_from_events_to_a_measured_run(cli, simulated, study, encoder):
    simulated.save("shop")
    cli("events", "engagement", "shop/events.parquet", "--out", "days.parquet")
    cli("events", "run", "days.parquet", "--out", "production.csv")
    given = "--catalog", "shop/catalog.parquet", "--store", study.store
    cli("ranker", "train", "--events", "days.parquet", *given, "--variant", "L", "--out", "model")
    assert "dense" not in Ranker.load("model").manifest.groups
    cli("ranker", "rank", "model", "shop/judgments.parquet", *given, "--out", "run.csv")
    found = cli(
        "eval",
        "run",
        "production.csv",
        "run.csv",
        "--judgments",
        "shop/judgments.parquet",
        "--json",
    ).json
    assert found["queries"] == sum(
        split_of(q) == "test" for q in simulated.judgments["query"].unique()
    )
    Path("new.csv").write_text("query,product_id\nnever seen,000001\ndesk,gone\n")
    assert (
        "row 3"
        in cli("ranker", "rank", "model", "new.csv", *given, "--out", "run.csv", status=1).err
    )
    assert pl.read_csv("run.csv")["score"].is_null().to_list() == [False, True]
    assert (
        "holds other files"
        in cli("ranker", "train", "--events", "days.parquet", *given, "--out", "shop", status=2).err
    )
    words = (
        "--judgments",
        "shop/judgments.parquet",
        "--cross-encoder",
        encoder,
        "--alpha",
        8,
        "--beta",
        0.4,
    )
    swept = cli(
        "ranker", "sweep", "--events", "days.parquet", *given, *words, "--out", "sweep", "--json"
    ).json
    assert [row["design"] for row in swept["designs"]] == [
        "production",
        *VARIANTS,
        "engagement only",
        "alpha 8, beta 0.4",
    ]
    assert {path.name for path in Path("sweep").iterdir()} == {
        "sweep.csv",
        "to_judge.csv",
        "front.png",
        "origin.json",
        "curves.png",
    }
    assert (
        pl.read_csv("sweep/to_judge.csv", infer_schema=False)
        .join(simulated.judgments, ["query", "product_id"])
        .is_empty()
    )


def test_a_missing_column_or_a_newer_format_is_refused(ranker, simulated):
    with pytest.raises(InputError, match="also needs price"):
        ranker.score("desk", simulated.catalog.drop("price"))
    shutil.copytree(ranker.folder, "newer")
    Path("newer/ranker.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        Ranker.load("newer")


def test_the_pick_is_the_best_relevance_within_the_loss_or_nothing():
    def results(judged=0.9, queries=20):
        points = {
            "production": (0.5, 0.8),
            "strict": (0.9, 0.7),
            "lenient": (0.7, 0.8),
            "worse": (0.6, 0.7),
        }
        return {
            name: {
                title: np.full(queries, v)
                for title, v in zip((RELEVANCE, ENGAGEMENT, JUDGED), (*point, judged), strict=True)
            }
            for name, point in points.items()
        }

    assert choose(results(), 0.01)[:2] == (["strict", "lenient"], "lenient")
    assert choose(results(), 0.15)[1] == "strict"
    assert choose(results(judged=0.4), 0.15)[1] is choose(results(queries=5), 0.15)[1] is None


@pytest.fixture(scope="module")
def on_logged(study, simulated, tmp_path_factory):
    noise = np.random.default_rng(0).normal(size=len(simulated.hidden))
    bm25 = pl.when(pl.Series(noise) < 1).then(10 * pl.col("attractiveness") + noise)
    features = simulated.hidden.select(
        "query", "product_id", bm25.alias("title: bm25"), sales=noise.round()
    )
    out = tmp_path_factory.mktemp("logged") / "desks"
    return train_ranker(changed(study, features=features), out, Designing(feature_groups="logged"))


def probes(ranker):
    """Training rows, and rows with a value at and on either side of each threshold."""
    rows = pl.read_parquet(ranker.folder / "training.parquet")["features"].to_numpy()[:400].copy()
    splits = ranker.model.booster.trees_to_dataframe().dropna(subset="threshold")
    names, draw = ranker.model.booster.feature_name(), np.random.default_rng(0)
    at = []
    for name, threshold in zip(splits["split_feature"][:150], splits["threshold"], strict=False):
        with np.errstate(over="ignore"):
            value = np.float32(threshold)
        for near in (
            np.nextafter(value, np.float32(-np.inf)),
            value,
            np.nextafter(value, np.float32(np.inf)),
        ):
            at.append(rows[draw.integers(len(rows))].copy())
            at[-1][names.index(name)] = near
    return np.vstack([rows, *at])


@pytest.mark.parametrize("missing_is_zero", [True, False])
def test_the_plugin_export_scores_as_lightgbm_by_the_plugins_rules(on_logged, missing_is_zero):
    export_ranker(on_logged, "opensearch", "request.json")
    model = json.loads(Path("request.json").read_text())["model"]
    assert (model["name"], model["model"]["type"]) == ("desks", "model/xgboost+json")

    def walk(node, values):
        if "leaf" in node:
            assert node["leaf"] >= 0
            return np.float32(node["leaf"])
        value, (yes, no) = values[node["split"]], node["children"]
        assert (yes["nodeid"], no["nodeid"]) == (node["yes"], node["no"])
        if np.isnan(value) and not missing_is_zero:
            return walk(yes if node["missing"] == node["yes"] else no, values)
        return walk(
            yes if np.nan_to_num(value) < np.float32(node["split_condition"]) else no, values
        )

    rows, trees = probes(on_logged), json.loads(model["model"]["definition"])
    assert np.isnan(rows).any()
    theirs = [
        sum(walk(tree, dict(zip(["title: bm25", "sales"], row, strict=True))) for tree in trees)
        for row in rows
    ]
    assert np.ptp(theirs - on_logged.model.booster.predict(rows)) < 1e-4


def test_the_vespa_export_scores_as_lightgbm_by_its_rules(ranker):
    export_ranker(ranker, "lightgbm", "model.json")
    dump = json.loads(Path("model.json").read_text())

    def walk(node, row):
        if "leaf_value" in node:
            return node["leaf_value"]
        value = float(row[node["split_feature"]])
        by_default = np.isnan(value) and node["missing_type"] == "NaN"
        left = node["default_left"] if by_default else np.nan_to_num(value) <= node["threshold"]
        return walk(node["left_child" if left else "right_child"], row)

    rows = probes(ranker)
    assert dump["feature_names"] == ranker.model.names
    assert [
        sum(walk(t["tree_structure"], row) for t in dump["tree_info"]) for row in rows
    ] == pytest.approx(ranker.model.booster.predict(rows))


def test_ranklib_lines_hold_the_training_lists(on_logged):
    from sklearn.datasets import load_svmlight_file

    export_ranker(on_logged, "ranklib", "lines.txt")
    features, grades, queries = load_svmlight_file("lines.txt", query_id=True, zero_based=False)
    rows = pl.read_parquet(on_logged.folder / "training.parquet")
    booster = on_logged.model.booster
    assert booster.predict(features.toarray().astype("f4")) == pytest.approx(
        booster.predict(rows["features"].to_numpy())
    )
    assert set(grades) == {0, 1, 2, 3, 4}
    assert queries.min() > 0 and (np.diff(queries) >= 0).all()


def test_a_plugin_export_of_our_own_features_is_refused(ranker):
    with pytest.raises(InputError, match="--feature-groups logged"):
        export_ranker(ranker, "elasticsearch", "request.json")
    assert not list(Path().iterdir())
