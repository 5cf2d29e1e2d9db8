import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from models import COMMAND, make_llm
from polars.testing import assert_frame_equal
from processes import free_port
from safetensors.torch import load_file

from shelfjudge.core.errors import InputError
from shelfjudge.core.files.reader import Reader
from shelfjudge.core.queries import split_of
from shelfjudge.labeling import JudgeOptions, Tuning, import_judgments, label, train_judge
from shelfjudge.labeling.judge import open_judge
from shelfjudge.labeling.training import card, losses, quantize
from shelfjudge.labeling.training.examples import from_file

QUICK = "--epochs", "5", "--learning-rate", "5e-3"


def train_words(shop, base, out="judge"):
    return [
        str(w)
        for w in (
            "judge",
            "train",
            shop.judgments,
            "--catalog",
            shop.catalog,
            "--base",
            base,
            "--out",
            out,
            *QUICK,
        )
    ]


def test_a_tuned_llm_beats_its_base_and_says_so(tuned_llm):
    report = tuned_llm.manifest.report
    assert report["after"]["accuracy"]["value"] > 0.9 > 0.6 > report["before"]["accuracy"]["value"]
    assert report["change"]["nDCG"]["low"] > 0
    assert "Training helped" in (tuned_llm.folder / "README.md").read_text()
    assert tuned_llm.manifest.calibration.fitted
    assert tuned_llm.manifest.fields == ("title",)
    assert tuned_llm.prompter.longest < 32 + 128 + 12
    assert not (tuned_llm.folder / "checkpoints").exists()


def test_a_moved_judge_scores_the_same_in_a_new_process(tuned_llm, shop):
    here = label(shop.rows, judge=tuned_llm.source).labels.drop("title", "judge")
    shutil.copytree(tuned_llm.folder, "moved")
    words = ["label", shop.judgments, "--catalog", shop.catalog, "--judge", "moved"]
    subprocess.run([*COMMAND, *words, "--store", "new.db", "--out", "out.parquet"], check=True)
    assert_frame_equal(pl.read_parquet("out.parquet").drop("judge"), here, abs_tol=1e-4)
    assert label(shop.rows, judge="moved").scored == 0


def test_a_judge_refuses_another_base_shape_or_format(tuned_llm):
    shutil.copytree(tuned_llm.folder, "copy")
    manifest = json.loads(Path("copy/judge.json").read_text())
    with pytest.raises(InputError, match="was trained with"):
        open_judge("copy", JudgeOptions(order="query-first"))
    changes = {
        "not the model": {"base": make_llm("other", "mistral", seed=1)},
        "Upgrade": {"format_version": 2},
    }
    for message, change in changes.items():
        Path("copy/judge.json").write_text(json.dumps(manifest | change))
        with pytest.raises(InputError, match=message):
            open_judge("copy").load()


def test_a_killed_run_goes_on_to_the_same_judge(cli, tuned_llm, llm, shop):
    words = train_words(shop, llm)
    run = subprocess.Popen([*COMMAND, *words])
    while run.poll() is None and len(list(Path("judge").glob("*/*/trainer_state.json"))) < 2:
        time.sleep(0.02)
    run.kill()
    run.wait()
    Path("judge/checkpoints/checkpoint-999").mkdir()  # as a kill in mid-save leaves it
    assert "Going on from checkpoint-" in cli(*words).err
    weights = (
        load_file(f"{folder}/adapter_model.safetensors") for folder in ("judge", tuned_llm.folder)
    )
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)
    assert "trained already" in cli(*words).err
    assert "holds another model" in cli(*words, "--seed", "1", status=2).err


@pytest.mark.parametrize("kind", ["llm", "encoder"])
def test_two_processes_train_one_judge(kind, request, shop):
    port = free_port()
    # Without a GPU or MPI, this is the launcher's mode that starts several processes itself.
    launch = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes",
        "2",
    ]
    launch += [
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        port,
        "-m",
        "shelfjudge.app",
    ]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    words = [*train_words(shop, request.getfixturevalue(kind)), "--batch-size", "8", "--json"]
    done = subprocess.run(
        [*launch, *words], env=variables, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout[done.stdout.index("{") :])
    assert report["processes"] == 2
    assert report["after"]["nDCG"]["value"] > 0.97


def test_a_student_learns_from_the_store_within_its_splits(cli, tuned_llm, encoder, shop):
    rows = pl.concat([shop.rows, shop.rows.with_columns(query="new " + pl.col("query"))])
    label(rows, judge=tuned_llm.source)
    import_judgments(shop.rows[:100], catalog=shop.catalog)
    words = "judge", "distill", "--catalog", shop.catalog, "--base", encoder, "--out", "student"
    result = cli(*words, *QUICK, "--json")
    assert result.json["after"]["nDCG"]["value"] > 0.97 > result.json["before"]["nDCG"]["value"]
    manifest = open_judge("student").manifest
    assert {split_of(query) for query in manifest.training_queries} == {"train", "validation"}
    assert any(query.startswith("new ") for query in manifest.training_queries)


def test_a_cross_encoder_from_the_store_with_its_int8_twin(cli, encoder, shop, monkeypatch):
    # Rounding reorders a tiny model's near ties, which a real model doesn't have.
    monkeypatch.setattr(quantize, "LEAST_CORRELATION", 0.9)
    import_judgments(shop.judgments, catalog=shop.catalog)
    edited = pl.read_csv(shop.catalog, infer_schema=False)
    edited[0, "title"] = "Something else now"
    edited.write_csv("catalog.csv")
    result = cli(
        "judge",
        "train",
        "--catalog",
        "catalog.csv",
        "--base",
        encoder,
        "--out",
        "judge",
        *QUICK,
        "--json",
    )
    assert "whose text has changed" in result.err
    assert result.json["split"] == "test"
    assert result.json["after"]["accuracy"]["value"] > 0.9
    judge, exact = (
        open_judge("judge", JudgeOptions(precision="int8")),
        open_judge("judge", JudgeOptions(precision="float32")),
    )
    prompts = judge.prompter(shop.rows["query"].to_list(), shop.rows["title"].to_list())
    engine = judge.load()
    assert engine.logits(prompts)[7] == engine.logits(prompts[7:8])[0]
    assert engine.logits(prompts) == pytest.approx(exact.load().logits(prompts), abs=0.3)
    label(shop.rows, judge="judge", out="labels.csv")
    found = cli("eval", "run", "labels.csv", "--judgments", shop.judgments, "--json").json
    assert found["queries"] == sum(
        split_of(query) == "test" for query in shop.rows["query"].unique()
    )
    assert found["left_out"] == len(judge.manifest.training_queries)


def test_an_int8_model_that_disagrees_is_not_kept(tuned_llm):
    calibration = tuned_llm.manifest.calibration.neutral(4, ordinal=True)
    exact = np.linspace(-4, 4, 200)[:, None]
    noise = np.random.default_rng(0).normal(size=exact.shape)
    verdicts = [
        quantize.compare(exact, other, calibration)["kept"]
        for other in (exact + noise / 100, exact + noise, exact + 1)
    ]
    assert verdicts == [True, False, False]


def test_fractions_and_raters_make_soft_targets():
    rows = {
        "query": "q",
        "product_id": ["1", "2", "2"],
        "title": ["a", "b", "b"],
        "grade": [2.25, 0, 3],
    }
    examples = from_file(Reader(), pl.DataFrame(rows), None, ["title"], "0-3")
    assert examples.targets.tolist() == [[0, 0, 0.75, 0.25], [0.5, 0, 0, 0.5]]


def test_the_card_says_plainly_when_training_did_not_help(shop):
    examples = from_file(Reader(), shop.rows, None, ["title"], None)
    good, blind = examples.targets * 0.8 + 0.05, np.full((len(examples), 4), 0.25)
    assert card.compare(examples, good, blind)["verdict"].startswith("Training did not help")
    assert card.compare(examples, good, good)["verdict"].startswith("Training did not help")


def test_the_losses_by_hand():
    logits, same = torch.tensor([1.0, 0.0, 5.0]), torch.tensor([0, 0, 1])
    together = same[:, None] == same
    assert losses.pair_wise(logits, torch.tensor([1.0, 0, 0]), together) == pytest.approx(
        np.log(1 + np.exp(-1))
    )
    assert losses.margin_mse(logits, torch.tensor([7.0, 4.0, -9.0]), together) == pytest.approx(4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:20], "Too few judgments: 20 pairs"),
        (lambda rows: rows.with_columns(grade=pl.lit("exact")), "only one grade, exact"),
        (
            lambda rows: rows.with_columns(pl.col("grade").replace("exact", "great")),
            "'great' is not a grade",
        ),
    ],
)
def test_hopeless_judgments_are_refused_before_any_work(shop, change, message):
    with pytest.raises(InputError, match=message):
        train_judge(change(shop.rows), base="./never/opened/here", out="judge")
    assert not Path("judge").exists()


def test_a_folder_of_other_files_is_never_written_into(shop, llm):
    Path("notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        train_judge(shop.rows, base=llm, out=".", tuning=Tuning(epochs=1))
