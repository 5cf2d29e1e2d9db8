from math import log2
from pathlib import Path

import ir_measures
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.metrics import cohen_kappa_score, f1_score

from shelfjudge.core.errors import InputError
from shelfjudge.eval import evaluate_agreement, evaluate_runs

TREC_NAMES = {
    "map": "MAP",
    "recip_rank": "MRR",
    "P_10": "P@10",
    "recall_100": "R@100",
    "ndcg": "nDCG",
    "ndcg_cut_10": "nDCG@10",
}
pairs = st.tuples(st.sampled_from("ab"), st.sampled_from(["p1", "p2", "p9", "p10", "x"]))


def table(values, column):
    return pl.DataFrame(
        [(*pair, v) for pair, v in values.items()], ["query", "product_id", column], orient="row"
    )


@given(
    st.dictionaries(pairs, st.integers(0, 3)),
    st.dictionaries(pairs, st.sampled_from([0.0, 0.5, 1.0])),
)
def test_metrics_equal_ir_measures(grades, scores):
    grades, scores = {**grades, ("a", "p1"): 1}, {**scores, ("a", "p1"): 0.5}
    names = ["nDCG", "nDCG@2", "P@3", "P(rel=2)@2", "R@2", "RR", "AP", "AP@2"]
    ours = evaluate_runs(
        {"r": table(scores, "score")}, table(grades, "grade"), metrics=names, scale="0-3"
    )
    theirs = ir_measures.calc_aggregate(
        map(ir_measures.parse_measure, names),
        [ir_measures.Qrel(*pair, grade) for pair, grade in grades.items()],
        [ir_measures.ScoredDoc(*pair, score) for pair, score in scores.items()],
    )
    expected = {str(measure): value for measure, value in theirs.items()}
    assert {name: found.value for name, found in ours.runs["r"].items()} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("output", "qrels", "run", "level"),
    [
        ("aq", "test", "test", ""),
        ("aqc", "test", "trunc", ""),
        ("aql", "rel_level", "test", "(rel=2)"),
    ],
)
def test_trec_evals_own_results_are_reproduced(data, output, qrels, run, level):
    folder = data / "trec_eval"
    names = {
        theirs: ours
        if "nDCG" in ours
        else level.join([ours.split("@")[0], "@" * ("@" in ours) + ours.partition("@")[2]])
        for theirs, ours in TREC_NAMES.items()
    }
    found = evaluate_runs(
        {"r": folder / f"results.{run}"}, folder / f"qrels.{qrels}", metrics=list(names.values())
    )
    ours = {row["query"]: row for row in found.per_query.to_dicts()}
    ours["all"] = {name: interval.value for name, interval in found.runs["r"].items()}
    lines = [line.split() for line in (folder / f"out.test.{output}").read_text().splitlines()]
    expected = {(query, names[name]): float(value) for name, query, value in lines if name in names}
    assert len(expected) >= 18
    assert {(q, name): ours[q][name] for q, name in expected} == pytest.approx(expected, abs=6e-5)


def test_gains_unjudged_results_and_a_labels_file_as_a_run(cli):
    Path("human.csv").write_text("query;product_id;grade\nDesk;1;exact\ndesk;2;substitute\n")
    Path("labels.csv").write_text(
        "query;product_id;relevance;score\ndesk;1;0,2;9\ndesk;2;0,9;1\ndesk;3;0,5;5\n"
    )
    words = (
        "eval",
        "run",
        "labels.csv",
        "--judgments",
        "human.csv",
        "--metric",
        "nDCG",
        "--metric",
        "judged@2",
    )
    ndcg = (0.1 + 1 / log2(4)) / (1 + 0.1 / log2(3))
    assert cli(*words, "--column", "score=relevance", "--json").json["runs"][
        "labels"
    ] == pytest.approx({"nDCG": ndcg, "judged@2": 0.5})
    assert "Gains: exact 1, substitute 0.1" in cli(*words, "--per-query", "each.csv").out
    assert pl.read_csv("each.csv").columns == ["run", "query", "nDCG", "judged@2"]


def test_differences_are_paired_by_query(shop):
    runs = {
        str(seed): shop.rows.with_columns(score=pl.int_range(320).shuffle(seed)) for seed in (0, 1)
    }
    found = evaluate_runs(runs, shop.judgments, metrics=["nDCG"])
    first, second = (part["nDCG"] for part in found.per_query.partition_by("run"))
    assert found.differences["1"]["nDCG"][1:] == pytest.approx(
        ttest_rel(second, first).confidence_interval()
    )


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        ("a,1,high", "MAP", "row 2: the score is not a number"),
        ("a,1,1\na,1,2", "MAP", "row 3: this pair has two different scores"),
        ("b,1,1", "MAP", "No pair of run is judged"),
        ("a,1,1", "ERR", "Unknown metric"),
    ],
)
def test_a_bad_run_is_refused(rows, metric, message):
    Path("run.csv").write_text(f"query,product_id,score\n{rows}\n")
    with pytest.raises(InputError, match=message):
        evaluate_runs("run.csv", table({("a", "1"): 1}, "grade"), metrics=[metric])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=30))
def test_agreement_equals_scikit_learn(grades):
    ours, theirs = zip((0, 3), (3, 1), *grades, strict=True)
    frames = [
        table({("a", str(n)): g for n, g in enumerate(side)}, "grade") for side in (ours, theirs)
    ]
    found = evaluate_agreement(*frames)
    weighted = cohen_kappa_score(ours, theirs, labels=range(4), weights="quadratic")
    assert found.kappa.value == pytest.approx(cohen_kappa_score(ours, theirs))
    assert found.weighted_kappa.value == pytest.approx(weighted)
    assert found.macro_f1 == pytest.approx(f1_score(theirs, ours, average="macro"))


@pytest.mark.parametrize(
    ("name", "kappa"),
    [("willia-umbrela1", 0.2863), ("Olz-gpt4o", 0.2625), ("TREMA-nuggets", 0.0604)],
)
def test_llmjudges_kappas_are_reproduced(cli, data, name, kappa):
    folder = data / "llmjudge"
    found = cli(
        "eval",
        "agreement",
        folder / f"{name}.qrels",
        "--judgments",
        folder / "human.qrels",
        "--json",
    ).json
    assert (found["pairs"], round(found["kappa"], 4)) == (4423, kappa)
    assert found["intervals"]["kappa"][0] < kappa < found["intervals"]["kappa"][1]


def test_calibration_error_confusion_and_groups(cli):
    Path("labels.csv").write_text(
        "query,product_id,grade,p_relevant,p_irrelevant\na,1,relevant,0.8,0.2\nb,1,relevant,0.8,0.2\n"
    )
    Path("human.csv").write_text("query,product_id,grade,Aisle\na,1,1,desks\nb,1,0,lamps\n")
    words = "eval", "agreement", "labels.csv", "--judgments", "human.csv", "--by", "aisle"
    found = cli(*words, "--json").json
    assert found["calibration_error"] == pytest.approx(0.3)
    assert found["confusion"] == [[0, 1], [0, 1]]
    assert {name: part["accuracy"] for name, part in found["groups"].items()} == {
        "desks": 1,
        "lamps": 0,
    }
    assert "lamps" in cli(*words).out


def test_scales_are_never_mixed_silently():
    named, numbered = (table({("a", "1"): grade}, "grade") for grade in ("substitute", 2))
    with pytest.raises(InputError, match="--scale"):
        evaluate_agreement(named, numbered)
    assert evaluate_agreement(named, numbered, scale="esci").accuracy.value == 1
