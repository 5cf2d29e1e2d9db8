import json
import shutil
from dataclasses import replace
from datetime import datetime, timedelta
from math import exp, log
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from shelfjudge.core.errors import InputError
from shelfjudge.core.events.cleaning import Action
from shelfjudge.eval.hit_rates import hit_rates, purchase_auc
from shelfjudge.labeling import Store, Tuning, train_judge
from shelfjudge.prerank import (
    Experiment,
    Inputs,
    Objective,
    PreRanker,
    losses,
    samples,
    train_preranker,
)
from shelfjudge.prerank.corpus import build_corpus
from shelfjudge.prerank.feeding import Feeder
from shelfjudge.prerank.labels import Flag, attached_flags

NOON = datetime(2026, 3, 1, 12)
TWO = torch.tensor([[True, True, False, False]])
THREE = torch.tensor([[True, True, True, False]])
LOGITS = torch.tensor([[2.0, 1.0, 0.0, 9.0]])  # the last is padding


@pytest.fixture(scope="module")
def experiment(simulated, encoder, tmp_path_factory):
    inputs = Inputs(simulated.events, simulated.catalog, simulated.candidates, dropped_samples=15)
    return Experiment(inputs, encoder, store=tmp_path_factory.mktemp("prerank") / "store.db")


@pytest.fixture(scope="module")
def corpus(experiment):
    return build_corpus(experiment)


@pytest.fixture(scope="module")
def folder(experiment, tmp_path_factory):
    out = tmp_path_factory.mktemp("prerank") / "model"
    train_preranker(experiment, out)
    return out


def changed(experiment, **inputs):
    return replace(experiment, inputs=replace(experiment.inputs, **inputs))


def test_each_term_of_the_loss_by_hand():
    total = log(exp(2) + exp(1) + 1)
    chances = torch.tensor([[0.3, 0.1, 0.9, 0.9]])
    first, second = log(1 + exp(-1)), log(1 + exp(1))  # -log softmax among the first two
    expected = {
        losses.multi_positive(LOGITS, TWO, THREE): log(1 + exp(-2)) + log(1 + exp(-1)),
        losses.mean_softmax(LOGITS, TWO, THREE): total - 1.5,
        losses.point_wise(LOGITS, TWO, THREE): (log(1 + exp(-2)) + log(1 + exp(-1)) + log(2)) / 3,
        losses.weighted_softmax(LOGITS, chances, TWO): 0.3 * first + 0.1 * second,
        losses.divergence(LOGITS, chances, TWO): 0.75 * (log(0.75) + first)
        + 0.25 * (log(0.25) + second),
    }
    assert [float(found) for found in expected] == pytest.approx(list(expected.values()), abs=1e-5)


def test_only_the_papers_form_lets_two_positives_both_win():
    apart = torch.tensor([[50.0, 50.0, -50.0, 0.0]])
    assert losses.multi_positive(apart, TWO, THREE) < 1e-6
    assert float(losses.mean_softmax(apart, TWO, THREE)) == pytest.approx(log(2))


def test_each_term_has_its_own_weight_and_distillation_skips_what_was_dropped():
    one, chances = torch.tensor([[True, False, False, False]]), torch.full((1, 4), 0.2)
    batch = {"real": THREE, "exposed": one, "ranked": TWO & ~one, "clicked": TWO, "purchased": one}
    batch |= {"p_click": chances, "p_purchase": chances / 2}
    weights = Objective("paper", 2, 3, 5, distill_weight=7, unshown_weight=0.25)
    distilled = 0.3 * log(1 + exp(-1)) + 0.3 * 0.25 * log(1 + exp(1))
    tasks = 2 * losses.multi_positive(LOGITS, one, THREE) + (3 + 5) * losses.multi_positive(
        LOGITS, TWO, THREE
    )
    assert float(losses.total(LOGITS, batch, weights)) == pytest.approx(
        float(tasks) + 7 * distilled
    )


def test_outside_events_attach_once_to_the_latest_earlier_relevant_query():
    hours = [NOON + timedelta(hours=n) for n in range(9)]
    asked = [("desk", 0), ("desk", 1), ("lamp", 2), ("desk", 7)]
    searches = pl.DataFrame(
        [(n, 1, q, hours[h], hours[5]) for n, (q, h) in enumerate(asked)],
        ["search", "user", "query", "start", "end"],
        orient="row",
    )
    did = [
        (1, hours[3], 10, Action.CLICK, None),
        (1, hours[4], 10, Action.PURCHASE, None),
        (1, hours[3], 11, Action.CLICK, "lamp"),  # from another query
        (1, hours[6], 12, Action.PURCHASE, None),  # in the next period
        (2, hours[3], 13, Action.PURCHASE, None),  # another user
    ]
    events = pl.DataFrame(did, ["user", "time", "item", "action", "own"], orient="row")
    found = attached_flags(
        events, searches, timedelta(days=1), lambda pairs: pairs["query"] == "desk"
    )
    assert set(found.rows()) == {
        (1, 10, Flag.CLICKED | Flag.PURCHASED),
        (1, 11, Flag.CLICKED),
        (2, 10, Flag.CLICKED_UNTESTED | Flag.PURCHASED_UNTESTED),
        (1, 11, Flag.CLICKED_UNTESTED),
    }


def test_samples_are_disjoint_counted_and_nested(corpus):
    records, owner = corpus.samples.of(corpus.numbers("train"))
    has = {flag: records["flags"] & flag > 0 for flag in Flag}
    counts = [np.bincount(owner, has[kind]) for kind in (Flag.EXPOSED, Flag.RANKED, Flag.DROPPED)]
    assert (
        [count.max() for count in counts] == [np.median(count) for count in counts] == [20, 10, 15]
    )
    assert (has[Flag.EXPOSED].astype(int) + has[Flag.RANKED] + has[Flag.DROPPED]).max() == 1
    assert (has[Flag.PURCHASED_HERE] <= has[Flag.PURCHASED]).all()
    assert (has[Flag.PURCHASED] <= has[Flag.CLICKED]).all()
    assert (has[Flag.CLICKED_UNTESTED] & ~has[Flag.EXPOSED]).any()
    assert np.diff(corpus.samples.offsets)[corpus.numbers("test")].mean() > 50  # whole sets


def test_no_later_event_reaches_training_however_the_work_is_cut(experiment, corpus, monkeypatch):
    events = experiment.inputs.events
    starts = (
        events.filter(scenario="search").group_by("search_id").agg(pl.min("timestamp")).collect()
    )
    cut = starts["timestamp"].sort()[int(0.75 * len(starts))]
    monkeypatch.setattr(samples, "PART_ROWS", 100_000)
    late = (pl.col("timestamp") >= cut) & (pl.col("action") != "impression")
    other, train = (
        build_corpus(changed(experiment, events=events.remove(late))),
        corpus.numbers("train"),
    )
    np.testing.assert_array_equal(other.samples.of(train)[0], corpus.samples.of(train)[0])
    np.testing.assert_array_equal(other.histories(train), corpus.histories(train))
    assert (corpus.histories(train) >= 0).any()
    assert other.samples.digest != corpus.samples.digest


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=12), st.integers(1, 5))
def test_hit_rates_and_auc_by_their_definitions(rows, k):
    scores, bought = map(np.array, zip((1, True), (2, False), *rows, strict=True))
    table = pl.DataFrame(
        {
            "search": 0,
            "score": scores,
            "clicked": True,
            "purchased": bought,
            "purchased_here": bought,
        }
    )
    inside = [np.clip((k - (scores > s).sum()) / (scores == s).sum(), 0, 1) for s in scores[bought]]
    found = hit_rates(table, [k])
    assert found[f"ASPH@{k}"] == pytest.approx([np.mean(inside)])
    assert found[f"ASH@{k}"] == pytest.approx([min(1, k / len(scores))])
    assert purchase_auc(table) == pytest.approx([roc_auc_score(bought, scores)])


def test_a_stopped_run_goes_on_to_the_same_model(experiment, folder, monkeypatch):
    real, calls = Feeder.batch, []

    def failing(feeder, numbers, diet):
        calls.append(len(numbers))
        if len(calls) == 60:
            raise KeyboardInterrupt
        return real(feeder, numbers, diet)

    monkeypatch.setattr(Feeder, "batch", failing)
    with pytest.raises(KeyboardInterrupt):
        train_preranker(experiment, "again")
    again = train_preranker(experiment, "again")
    assert len(calls) < 60 + 80  # a whole run has 108 steps
    np.testing.assert_allclose(
        again.items["vector"], PreRanker.load(folder).items["vector"], atol=1e-3
    )


def test_selecting_from_the_catalog_from_candidates_and_with_faiss(folder, simulated):
    shutil.copytree(folder, "moved")
    model, asked = (
        PreRanker.load("moved"),
        simulated.hidden.select("query").unique().sort("query")[:20],
    )
    whole = model.select(asked, 10)
    every = asked.join(simulated.catalog.select("product_id"), how="cross")
    assert (
        model.select(every, 10)
        .sort("query", "product_id")[:, :2]
        .equals(whole.sort("query", "product_id")[:, :2])
    )
    assert model.top(asked[0, 0], 10)["product_id"].equals(whole["product_id"][:10])
    assert len(model.select(asked, 10, approximate=True).join(whole, ["query", "product_id"])) > 160
    with_history = model.select(asked[:1].with_columns(history=pl.lit("000001 000002")), 10)
    assert not with_history["score"].equals(whole["score"][:10])
    with pytest.raises(InputError, match="row 1: the product is unknown"):
        model.select([{"query": "desk", "product_id": "new"}], 5)


def test_new_products_and_new_queries_are_placed_by_their_text(folder, simulated):
    renamed = simulated.catalog.with_columns(product_id="new-" + pl.col("product_id"))
    run = PreRanker.load(folder).select([{"query": "Cheap DESK please"}], 8, catalog=renamed)
    assert (
        run.join(renamed, "product_id")["category"].str.contains("desk").mean() > 0.5
    )  # by chance, 0.05


def test_the_onnx_tower_and_item_vectors_give_the_same_scores(cli, folder):
    cli("prerank", "export", folder, "--out", "parts")
    known = json.loads(Path("parts/vocabulary.json").read_text())
    inputs = {
        "words": [[known["words"]["red"], known["words"]["desk"], 0]],
        "history": [[known["history"]["000001"]]],
    }
    vector = onnxruntime.InferenceSession("parts/query_tower.onnx").run(None, inputs)[0][0]
    scores = pl.read_parquet("parts/item_vectors.parquet")["vector"].to_numpy() @ vector
    expected = PreRanker.load(folder).top("red desks", 5, ["000001"])["score"].to_list()
    assert np.sort(scores)[::-1][:5] == pytest.approx(expected, abs=1e-4)


def test_the_ablation_compares_variants_on_the_same_positives(cli, simulated, experiment, encoder):
    simulated.save("shop")
    words = [
        "prerank",
        "ablate",
        "--events",
        "shop/events.parquet",
        "--catalog",
        "shop/catalog.parquet",
    ]
    words += ["--store", experiment.store, "--epochs", 1, "--k", 20, "--json"]
    assert "only distils" in cli(*words, "--only", "baseline", status=2).err
    only = [
        word
        for name in ("baseline", "full", "no-relevance-test", "popularity", "bm25")
        for word in ("--only", name)
    ]
    found = cli(*words, "--candidates", "shop/candidates.parquet", *only, "--out", "plots").json[
        "variants"
    ]
    assert found["full"]["ASPH@20"] > max(found[name]["ASPH@20"] for name in ("popularity", "bm25"))
    assert found["baseline"] != found["full"] != found["no-relevance-test"]
    assert {path.name for path in Path("plots").iterdir()} == {
        "ablation.csv",
        "ablation.png",
        "origin.json",
    }


def test_the_whole_cascade_on_one_store(cli, simulated, encoder):
    simulated.save("shop")
    settings = {name: f"shop/{name}.parquet" for name in ("catalog", "judgments")}
    Path("shelfjudge.toml").write_text(
        "".join(f"{name} = '{path}'\n" for name, path in settings.items())
    )
    cli("store", "import", "shop/judgments.parquet")
    train_judge(catalog="shop/catalog.parquet", base=encoder, out="judge", tuning=Tuning(2, 3e-3))
    cli("events", "pairs", "shop/events.parquet", "--out", "pairs.csv")
    cli("label", "pairs.csv", "--judge", "judge")
    cli("ranker", "train", "--events", "shop/events.parquet", "--variant", "L", "--out", "ranker")
    cli("ranker", "rank", "ranker", "pairs.csv", "--out", "teacher.csv")
    words = (
        "--teacher",
        "teacher.csv",
        "--encoder",
        encoder,
        "--form",
        "summary",
        "--out",
        "preranker",
    )
    assert (
        "they are derived" in cli("prerank", "train", "--events", "shop/events.parquet", *words).err
    )
    simulated.judgments.select("query").unique().write_csv("queries.csv")
    cli("prerank", "select", "preranker", "queries.csv", "--k", 30, "--out", "selected.csv")
    cli("ranker", "rank", "ranker", "selected.csv", "--out", "final.csv")
    cli("events", "run", "shop/events.parquet", "--out", "production.csv")
    runs = cli("eval", "run", "production.csv", "final.csv", "--json").json["runs"]
    assert runs["final"]["nDCG@10"] > runs["production"]["nDCG@10"]
    assert len(Store().judges.all()) == 1
