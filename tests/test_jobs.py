import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from models import COMMAND, make_encoder
from polars.testing import assert_frame_equal

from shelfjudge.core.errors import InputError, PromptError
from shelfjudge.labeling import JudgeOptions, Store, label
from shelfjudge.labeling.engines.causal import CausalEngine
from shelfjudge.labeling.engines.encoder import EncoderEngine
from shelfjudge.labeling.judge import Judge, open_judge

CHANCES = ["p_exact", "p_substitute", "p_complement", "p_irrelevant"]


def inline(*rows):
    return pl.DataFrame(rows, ["query", "product_id", "title"], orient="row")


def stored_labels():
    with Store(create=False) as store:
        return sum(j["labels"] for j in store.status()["judges"]) if store.path.exists() else 0


@pytest.mark.parametrize("kind", ["llm", "encoder"])
def test_each_row_gets_its_own_label_and_a_second_run_loads_no_model(
    cli, shop, kind, request, monkeypatch
):
    source = request.getfixturevalue(kind)
    words = "label", shop.judgments, "--catalog", shop.catalog, "--json", "--out"
    first = cli(*words, "first.parquet", "--judge", source).json
    assert [first[key] for key in ("pairs", "scored", "reused", "failed")] == [320, 320, 0, 0]
    labels, judge = pl.read_parquet("first.parquet"), open_judge(source)
    assert labels.columns == [
        "query",
        "product_id",
        "input_grade",
        "relevance",
        "grade",
        *CHANCES,
        "judge",
    ]
    assert labels[:, :3].rows() == shop.rows.drop("title").rows()
    logits = judge.load().logits(
        judge.prompter(shop.rows["query"].to_list(), shop.rows["title"].to_list())
    )
    assert_frame_equal(labels[:, 3:], judge.labels(logits), abs_tol=1e-4)
    assert labels[CHANCES].to_numpy() @ [1, 0.5, 0.1, 0] == pytest.approx(labels["relevance"])
    monkeypatch.delattr(Judge, "load")
    assert cli(*words, "second.parquet").json["reused"] == 320
    assert_frame_equal(pl.read_parquet("second.parquet"), labels)


def test_labels_follow_the_text_that_the_judge_sees(encoder):
    pairs = inline(("oak desk", "1", "Desk"), ("OAK  desk", "2", "Desk"))
    assert label(pairs.with_columns(price=1), judge=encoder).scored == 1
    assert label(pairs.with_columns(price=2)).scored == 0
    assert label(pairs.with_columns(title=pl.lit("Lamp"))).scored == 1


def test_new_weights_under_an_old_name_never_get_old_labels():
    pairs = inline(("desk", "1", "Desk"))
    old = label(pairs, judge=make_encoder("judge"))
    make_encoder("judge", seed=1)
    with pytest.raises(InputError, match="no longer holds"):
        label(inline(("lamp", "1", "Desk")))
    new = label(pairs, judge="judge")
    assert new.scored == 1
    assert new.labels["relevance"][0] != old.labels["relevance"][0]


def test_bad_rows_are_named_and_the_rest_are_labelled(cli, shop, encoder):
    Path("pairs.csv").write_text("Search Term,ASIN,error\ndesk,001,mine\n  ,001,\ndesk,1,\n")
    words = "label", "pairs.csv", "--catalog", shop.catalog, "--judge", encoder, "--out", "out.csv"
    result = cli(*words, status=1)
    assert "pairs.csv, row 3: the query is empty" in result.err
    assert "pairs.csv, row 4: product 1 is not in the catalog" in result.err
    out = pl.read_csv("out.csv")
    assert (
        out["relevance"].is_null().to_list()
        == out["error"].is_not_null().to_list()
        == [False, True, True]
    )
    assert out["input_error"][0] == "mine"
    Path("pairs.csv").write_text("query,product_id\ndesk,1\n")
    assert "No pair can be labelled. pairs.csv, row 2" in cli(*words, status=2).err
    assert "--catalog" in cli("label", "pairs.csv", status=2).err
    Path("pairs.csv").write_text("query,product_id\n")
    assert "0 pairs" in cli(*words).out


def test_markets_keep_ids_apart(encoder):
    catalog = pl.DataFrame(
        {"product_locale": ["us", "es"], "product_id": "1", "title": ["Desk", "Mesa"]}
    )
    pairs = pl.DataFrame({"query": "desk", "product_id": "1", "market": ["es", "us"]})
    by_market = label(pairs, catalog=catalog, judge=encoder).labels["relevance"]
    by_text = label(inline(("desk", "1", "Mesa"), ("desk", "1", "Desk"))).labels["relevance"]
    assert by_market.to_list() == by_text.to_list()
    with pytest.raises(InputError, match=r"row 2: product 1 has other text.*market column"):
        label(pairs.drop("market"), catalog=catalog)


def test_a_failed_pair_is_never_a_zero_and_is_tried_again(encoder, monkeypatch):
    pairs = inline(*[("desk", str(n), "oak " * n) for n in (1, 2, 20, 30)])
    real = EncoderEngine.logits

    def faulty(engine, prompts):
        if any(len(prompt) > 30 for prompt in prompts):
            raise PromptError("too long")
        return np.where([[len(prompt) == 24] for prompt in prompts], np.nan, real(engine, prompts))

    with monkeypatch.context() as patch:
        patch.setattr(EncoderEngine, "logits", faulty)
        result = label(pairs, judge=encoder)
    assert result.labels["error"].to_list() == [None, None, "the model gave no number", "too long"]
    assert result.labels["relevance"].null_count() == result.failed == 2
    again = label(pairs)
    assert (again.scored, again.failed) == (2, 0)
    assert Store().status()["judges"][0]["failed"] == 0


@pytest.mark.parametrize(
    ("order", "shared"), [("product-first", "title"), ("query-first", "query")]
)
def test_work_is_sorted_by_its_shared_part_across_the_job(llm, shop, monkeypatch, order, shared):
    seen, real = [], CausalEngine.logits
    monkeypatch.setattr(
        CausalEngine, "logits", lambda e, batch: seen.extend(batch) or real(e, batch)
    )
    options = JudgeOptions(judge=llm, order=order)
    label(shop.rows.sample(fraction=1, shuffle=True, seed=0), judge=options)
    prompter = open_judge(llm, options).prompter
    starts = pl.Series(
        [prompter.tokenizer.decode(p).rpartition(prompter.prompt.between)[0] for p in seen[-320:]]
    )
    assert len(starts.rle()) == shop.rows[shared].n_unique()


def test_a_dry_run_counts_and_writes_nothing(cli, llm, shop):
    words = (
        "label",
        shop.judgments,
        "--catalog",
        shop.catalog,
        "--judge",
        llm,
        "--dry-run",
        "--json",
    )
    plan = cli(*words, "--out", "out.csv").json
    prompts = open_judge(llm).prompter(shop.rows["query"].to_list(), shop.rows["title"].to_list())
    assert (plan["new"], plan["tokens"]) == (320, sum(map(len, prompts)))
    assert 0 < plan["distinct_tokens"] < plan["tokens"] / 4
    assert plan["seconds"] > 0
    assert not list(Path().iterdir())
    label(shop.rows[:20], judge=llm)
    assert cli(*words).json["new"] == 300


def start_job(name, encoder, count):
    pairs = inline(*[(f"{name} {n}", str(n), "oak desk " * 30) for n in range(count)])
    pairs.write_csv(f"{name}.csv")
    words = ["label", f"{name}.csv", "--judge", encoder, "--out", f"{name}.parquet"]
    return subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_job_goes_on_from_what_it_stored(encoder, how, status):
    job = start_job("job", encoder, 6000)
    while job.poll() is None and stored_labels() < 100:
        time.sleep(0.05)
    job.send_signal(how)
    assert "Traceback" not in job.communicate()[1]
    assert job.returncode == status
    assert not list(Path().glob("*parquet*"))
    kept = stored_labels()
    result = label("job.csv")
    assert 100 <= kept == result.reused < result.pairs == stored_labels()


def test_two_jobs_share_a_new_store(encoder):
    jobs = [start_job(name, encoder, 500) for name in ("first", "second")]
    errors = [job.communicate()[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0], errors
    assert stored_labels() == 1000
