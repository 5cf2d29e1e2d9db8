import shutil
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from processes import running
from transformers import AutoModelForCausalLM

from shelfjudge.core.errors import InputError
from shelfjudge.core.scales import ESCI
from shelfjudge.labeling import (
    JudgeOptions,
    Store,
    Tuning,
    estimate,
    export,
    fit_cascade,
    label,
    train_judge,
)
from shelfjudge.labeling.cascade import Cascade, confidence, falls_short
from shelfjudge.labeling.cascading import fit_thresholds
from shelfjudge.labeling.judge import Judge


@pytest.fixture(scope="module")
def pairs(shop):
    """New queries for the shop's products."""
    return shop.rows.drop("grade").with_columns(query="big " + pl.col("query"))


@pytest.fixture(scope="module")
def cascade(tmp_path_factory, pairs, tuned_llm, encoder):
    """With the tiny members, and a threshold that passes on about half of the pairs."""
    folder, first = tmp_path_factory.mktemp("cascade"), JudgeOptions(judge=encoder, fields="title")
    made = fit_cascade(
        pairs, first=first, judge=tuned_llm, out=folder / "both", store=folder / "db"
    )
    sure = label(pairs, judge=first, store=folder / "db").labels.select(confidence(ESCI))
    made = Cascade(
        made.source, made.manifest.changed(thresholds=(sure.median().item() + 1e-5,) * 4)
    )
    made.write()
    return made


def expected(cascade, pairs):
    cheap, llm = (label(pairs, judge=member, store="apart.db").labels for member in cascade.members)
    least = cascade.manifest.thresholds[0]
    sure = cheap.select(pl.max_horizontal("^p_.*$") >= least).to_series()
    return pl.DataFrame(
        [ours.zip_with(sure, theirs) for ours, theirs in zip(cheap, llm, strict=True)]
    )


def test_each_label_comes_from_its_member_and_is_stored_under_it(
    cli, store, cascade, pairs, monkeypatch
):
    wanted, (cheap, llm) = expected(cascade, pairs), cascade.members
    passed_on = (wanted["judge"] == llm.name).sum()
    assert 100 < passed_on < 220
    label(pairs[:100], judge=cheap, store=store, as_feature=True)
    plan = estimate(pairs, judge=cascade.source, store=store)
    done = label(pairs, judge=cascade.source, store=store)
    assert_frame_equal(done.labels, wanted, abs_tol=1e-4)
    assert done.reused == plan.reused == (wanted[:100]["judge"] == cheap.name).sum()
    assert done.by_member == {cheap.name: 320 - passed_on, llm.name: passed_on}
    counts = {
        row["judge"]: row["labels"] for row in cli("store", "status", "--json").json["judges"]
    }
    assert counts == {cheap.name: 320, llm.name: passed_on, cascade.name: 0}
    monkeypatch.delattr(Judge, "load")
    assert label(pairs, store=store).reused == 320
    export("out.parquet", store=store)
    named = done.labels.drop("title").sort("query", "product_id")
    assert_frame_equal(pl.read_parquet("out.parquet"), named)


def test_a_pair_that_the_llm_has_not_seen_is_never_given_the_unsure_label(cascade, pairs):
    wanted = expected(cascade, pairs)
    label(pairs[:1], judge=cascade)
    label(pairs[1:], judge=cascade.members[0])
    with Store() as store:
        labels, paged, after = store.labels(cascade), [], None
        while not paged or after:
            rows, after = labels.page(after, 7)
            paged.append(rows)
        known = pl.concat(labels.all())
    settled = (wanted[1:]["judge"] == cascade.members[0].name).sum()
    assert len(known) == len(pl.concat(paged)) == 1 + settled


def test_the_service_answers_as_a_job_does(cascade, pairs, tmp_path):
    asked = pairs.with_columns(query=pl.lit("big red desk")).unique("product_id")
    wanted = expected(cascade, asked)
    assert wanted["judge"].n_unique() == 2
    with running(["serve", "--judge", cascade.source], tmp_path) as (url, _):
        body = {"query": "big red desk", "products": asked.drop("query").to_dicts()}
        answer = pl.DataFrame(httpx.post(f"{url}/v1/labels", json=body).json()["labels"])
        assert_frame_equal(answer, wanted.drop("title"), abs_tol=1e-4)
        assert len(httpx.get(f"{url}/v1/labels").json()["labels"]) == len(asked)
        assert httpx.get(f"{url}/v1/judge").json()["kind"] == "cascade"


def test_the_command_fits_checks_and_refuses(cli, cascade, pairs, shop, llm, encoder, tuned_llm):
    shutil.copytree(tuned_llm.source, "project/llm")
    shutil.copytree(encoder, "project/cheap")
    label(pairs[:1], judge=JudgeOptions(judge="project/cheap", fields="title"))
    pairs.write_csv("pairs.csv")
    words = "judge", "cascade", "--judge", "project/llm", "--out", "project/both", "--first"
    found = cli(*words, "cheap", "pairs.csv", "--json").json
    assert found["fitted_pairs"] == found["checked_pairs"] == 160
    assert found["agreement"][0] >= 0.97 and found["share_to_llm"] > 0.8  # it has learnt nothing
    assert "same fields" in cli(*words, encoder, "pairs.csv", status=2).err
    assert "needs a cross-encoder" in cli(*words, llm, "pairs.csv", status=2).err
    assert "--agreement" in cli(*words, "cheap", "pairs.csv", "--agreement", 95, status=2).err
    seen = cli(*words, "cheap", shop.judgments, "--catalog", shop.catalog, status=2).err
    assert "neither judge was trained on" in seen
    Path("project").rename("moved")
    assert label(pairs[:5], judge="moved/both", store="new.db").scored == 5
    assert "thresholds" in cli("judge", "show", "moved/both").out


def made_up_labels(seed, skill):
    """A cross-encoder whose confidence is earned."""
    random = np.random.default_rng(seed)
    chances = random.dirichlet([skill] * 4, 4000)
    columns = {f"p_{name}": chances[:, level] for level, name in enumerate(ESCI.names)}
    return pl.DataFrame(columns).with_columns(
        query_key=random.integers(200, size=4000),
        grade=pl.Series(ESCI.names).gather(chances.argmax(axis=1)),
        differs=random.random(4000) > chances.max(axis=1),
    )


@settings(max_examples=6)
@given(st.integers(0, 1000), st.floats(0.05, 0.3), st.floats(0.9, 0.98))
def test_thresholds_keep_the_agreement_on_new_pairs_without_much_to_spare(seed, skill, wanted):
    thresholds = fit_thresholds(made_up_labels(seed, skill), ESCI, wanted)
    new = made_up_labels(seed + 1, skill)
    agreement = (falls_short(new, ESCI, thresholds) | ~new["differs"]).mean()
    assert wanted - 0.006 < agreement < max(wanted, 1 - new["differs"].mean()) + 0.03


def test_part_of_a_grade_is_settled_where_all_of_it_would_be_too_much():
    # One pair in ten is wrong however sure it is, so no price settles only some.
    table = made_up_labels(0, 0.3).with_columns(grade=pl.lit("exact"))
    table = table.sort(confidence(ESCI)).with_columns(differs=pl.int_range(pl.len()) % 10 == 0)
    assert 0.5 < falls_short(table, ESCI, fit_thresholds(table, ESCI, 0.95)).mean() < 0.65


def test_a_shortened_judge_is_an_ordinary_checkpoint_that_stands_alone(shop, llm, encoder):
    shutil.copytree(llm, "base")
    tuning = Tuning(epochs=5, learning_rate=5e-3)
    judge = train_judge(shop.rows, base="base", layers=1, out="short", tuning=tuning)
    shutil.rmtree("base")
    assert len(AutoModelForCausalLM.from_pretrained("short").model.layers) == 1
    labels = label(shop.rows, judge=judge.source).labels
    assert (labels["grade"] == labels["input_grade"]).mean() > 0.8
    for base, layers in ((llm, 3), (llm, 0), (encoder, 1)):
        with pytest.raises(InputError, match="has 2 layers"):
            train_judge(shop.rows, base=base, layers=layers, out="other")
