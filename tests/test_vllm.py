"""Against a real vLLM. TEST_VLLM names its program, unless `vllm` is on the path."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from sysconfig import get_path

import polars as pl
import pytest
from models import COMMAND
from polars.testing import assert_frame_equal, assert_series_equal
from processes import running

from shelfjudge.core.errors import ShelfjudgeError
from shelfjudge.labeling import JudgeOptions, Store, Tuning, label, train_judge

VLLM = os.environ.get("TEST_VLLM") or shutil.which("vllm")
KEY = "a-key-for-tests"
pytestmark = pytest.mark.skipif(not VLLM, reason="no vLLM: install one, or set TEST_VLLM")


def served(judge, scratch, *flags):
    variables = {"SHELFJUDGE_SERVER_KEY": KEY, "XDG_CACHE_HOME": str(scratch)}
    return running(["judge", "serve", judge.source, "--vllm", VLLM], scratch, variables, flags)


def through(url, judge):
    return JudgeOptions(judge=judge, server=[url], server_key=KEY, precision="float32")


def assert_equal_to_in_process(pairs, options):
    here = label(pairs, judge=replace(options, server=()), store="here.db").labels
    there = label(pairs, judge=options, store="there.db")
    assert there.scored == len(pairs)
    assert_frame_equal(there.labels.drop("grade"), here.drop("grade"), abs_tol=1e-3)


@pytest.fixture(scope="module")
def with_adapter(tuned_llm, tmp_path_factory):
    flags = "--adapter", "--", "--max-model-len", "200"
    with served(tuned_llm, tmp_path_factory.mktemp("vllm"), *flags) as (url, _):
        yield url


def test_the_adapter_and_the_base_equal_in_process_scoring(with_adapter, tuned_llm, llm, shop):
    for judge in (tuned_llm.source, llm):
        assert_equal_to_in_process(shop.rows[:60], through(with_adapter, judge))


def test_the_wrong_adapter_is_refused(cli, with_adapter, llm, shop):
    train_judge(
        shop.rows, base=llm, out="other", tuning=Tuning(epochs=1, learning_rate=5e-3, seed=1)
    )
    with pytest.raises(ShelfjudgeError, match="does not score as other@"):
        label(shop.rows, judge=through(with_adapter, "other"))
    assert Store().status()["judges"][0]["labels"] == 0
    checked = cli(
        "judge", "check", "other", "--server", with_adapter, "--server-key", KEY, status=2
    )
    assert "will not do" in checked.out
    assert "--lora-modules other-" in checked.out


def test_check_passes_the_right_server_and_names_what_is_wrong(cli, with_adapter, tuned_llm, llm):
    words = "judge", "check", "--server", f"{with_adapter}/v1/"
    assert cli(*words, tuned_llm.source, "--server-key", KEY, "--json").json["ok"]
    assert "--server-key" in cli(*words, tuned_llm.source, status=2).out
    assert "maximum context length" in cli(*words, llm, "--server-key", KEY, status=2).out


def test_a_prompt_that_is_too_long_fails_alone(with_adapter, llm):
    titles = ["oak desk " * 100 if n == 5 else f"desk {n}" for n in range(12)]
    pairs = pl.DataFrame({"query": "desk", "product_id": range(12), "title": titles})
    result = label(pairs, judge=through(with_adapter, llm))
    assert (result.scored, result.failed) == (11, 1)
    assert "maximum context length" in result.labels["error"][5]


def test_a_merged_judge_is_served_and_a_shortened_one_runs_under_ray(
    llm, tuned_llm, shop, tmp_path
):
    """Together, since each vLLM takes half a minute of one core to start."""
    judge = train_judge(shop.rows, base=llm, layers=1, out="short", tuning=Tuning(epochs=1))
    # vLLM's environment comes first, and ours lends it Ray and shelfjudge.
    Path("sitecustomize.py").write_text(f"import site; site.addsitedir({get_path('purelib')!r})")
    python = Path(VLLM).with_name("python")
    program = [python] if python.exists() else [VLLM, "python"]
    words = ["label", shop.judgments, "--catalog", shop.catalog, "--judge", "short"]
    words += ["--ray", "local", "--engine", "vllm", "--out", "there.parquet"]
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    with (
        subprocess.Popen([*program, *COMMAND[1:], *words], env=variables) as offline,
        served(tuned_llm, tmp_path) as (url, _),
    ):
        assert_equal_to_in_process(shop.rows, through(url, tuned_llm.source))
    assert offline.returncode == 0
    here = label(shop.rows, judge=judge, store="here.db").labels["relevance"]
    assert_series_equal(pl.read_parquet("there.parquet")["relevance"], here, abs_tol=1e-3)
