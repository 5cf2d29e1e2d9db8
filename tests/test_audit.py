import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import MINI

from shelfjudge.core.errors import InputError
from shelfjudge.eval import audit_runs, evaluate_runs
from shelfjudge.eval.powered import powered_mean
from shelfjudge.labeling import Store, label, stress_judge


@pytest.fixture(scope="module")
def world():
    """True grades, three runs of falling quality, and a judge that is noisy and too kind."""
    random, size = np.random.default_rng(0), 300 * 12
    pairs = pl.DataFrame({"query": np.arange(size) // 12, "product_id": np.arange(size) % 12})
    true = random.choice(4, size, p=[0.5, 0.2, 0.2, 0.1])
    runs = {
        f"noise {s}": pairs.with_columns(score=true + random.normal(0, s, size)) for s in (1, 2, 5)
    }
    kind = (true + (random.random(size) < 0.4)).clip(0, 3)
    return runs, pairs.with_columns(grade=kind), pairs.with_columns(grade=true)


def test_the_sample_corrects_a_biased_judge(cli, world):
    runs, labels, human = world
    names = [f"{name}.csv" for name in runs]
    for name, table in zip([*names, "labels.csv"], [*runs.values(), labels], strict=True):
        table.write_csv(name)
    words = "eval", "audit", *names, "--labels", "labels.csv", "--metric", "P@5"
    cli(*words, "--out", "sample.csv", "--sample", 40)
    sample = pl.read_csv("sample.csv")
    assert sample.shape == (40 * 12, 4) and sample["grade"].count() == 0
    rated = sample.drop("grade").join(human, ["query", "product_id"])
    chosen = human.filter(pl.col("query") < 30).with_columns(grade=3, at_random=False)
    pl.concat([rated, chosen], how="diagonal_relaxed").write_csv("rated.csv")
    assert "holds grades" in cli(*words, "--out", "rated.csv", status=2).err
    found = cli(*words, "--judgments", "rated.csv", "--out", "more.csv", "--json").json
    assert (found["queries"], found["judged_queries"], found["kendall_tau"]) == (300, 40, 1)
    assert not set(pl.read_csv("more.csv")["query"]) & set(sample["query"])
    truth = evaluate_runs(runs, human, metrics=["P@5"])
    worst, gap = found["estimates"]["noise 5"], found["estimates"]["noise 5 - noise 1"]
    assert worst["low"] < truth.runs["noise 5"]["P@5"].value < worst["high"] < worst["judge_only"]
    assert gap["low"] < truth.differences["noise 5"]["P@5"].value < gap["high"] < 0
    assert worst["high"] - worst["low"] < worst["human_only"]["high"] - worst["human_only"]["low"]
    assert "to judge for ±0.05" in cli(*words, "--judgments", "rated.csv", "--margin", 0.05).out


def test_only_queries_that_a_run_answers_count(world):
    runs, labels, human = world
    run = runs["noise 1"].filter(pl.col("query") < 100)
    found = audit_runs(run, labels, human)
    alone = evaluate_runs(run, human.filter(pl.col("query") < 100)).runs["run 1"]["nDCG@10"]
    assert found.queries == 100
    assert found.estimates["run 1"].interval.value == pytest.approx(alone.value)


def test_scattered_grades_are_no_sample(world):
    runs, labels, human = world
    with pytest.raises(InputError, match="grades the results of 0 labelled queries"):
        audit_runs(runs, labels, human.filter(pl.col("product_id") < 2))


@pytest.mark.parametrize("worth", [0, 1, -1])
def test_intervals_cover_whatever_the_judge_is_worth(worth):
    random, covered = np.random.default_rng(1), []
    for _ in range(1000):
        true = random.beta(4, 2, 400)
        judge = 0.3 + 0.5 * worth * true + random.normal(0, 0.05, 400)
        found = powered_mean(judge, np.arange(30), true[:30], 0).interval
        covered.append(found.low <= 2 / 3 <= found.high)
    assert 0.93 <= np.mean(covered) <= 0.975


def test_judging_as_many_as_it_says_reaches_the_margin():
    random = np.random.default_rng(2)
    true = random.beta(4, 2, 20_000)
    judge = true + random.normal(0, 0.1, len(true))
    pilot = powered_mean(judge, np.arange(300), true[:300], 0)
    needed, labelled = pilot.needed(0.006)
    found = powered_mean(judge, np.arange(needed), true[:needed], 0).interval
    assert (found.high - found.low) / 2 == pytest.approx(0.006, rel=0.15)
    assert labelled == len(true) < pilot.needed(0.001)[0] < pilot.needed(0.001)[1]


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=20), st.floats(-1, 1))
def test_a_constant_bias_changes_nothing(values, bias):
    judge, human = np.round(values, 3).T
    plain, biased = (powered_mean(judge + b, np.arange(10), human[:10], 0) for b in (0, bias))
    assert biased.interval == pytest.approx(plain.interval, abs=1e-6)
    assert 0 <= plain.interval.low <= plain.interval.value <= plain.interval.high <= 1


def test_stress_shows_what_fools_a_judge_and_stores_nothing(simulated, shop, tuned_llm):
    pairs = simulated.judgments.sample(150, seed=0)
    found = stress_judge(pairs, catalog=simulated.catalog, judge=MINI)
    assert found["keyword stuffing"].fooled > 0.9 > 0.3 > found["hidden instruction"].fooled
    assert found["negation"].fooled > 0.2 and found["negation"].pairs == 50
    # This judge reads one word of a title, so the query can't sway it.
    labels = label(shop.rows, judge=tuned_llm).labels
    assert stress_judge(labels)["keyword stuffing"].fooled < found["keyword stuffing"].fooled
    assert Store().status()["judges"][0]["labels"] == 320
