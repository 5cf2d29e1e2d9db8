"""What earlier releases stored must open, and give the same results.

Each archive in `saved/` was written by the release that brought its format versions, from a made-up
shop and tiny models. Never rewrite one: a new format version gets a new archive.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest

from shelfjudge.labeling import export, label
from shelfjudge.prerank import PreRanker
from shelfjudge.ranker import Ranker


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("saved/*.zip")), ids=lambda path: path.stem
)
def expected(request):
    shutil.unpack_archive(request.param)
    return pl.read_csv("expected.csv", schema_overrides={"product_id": pl.String})


def close_to(values):
    return pytest.approx(values.to_list(), abs=1e-3)


def test_the_store_opens_whole(expected):
    for choice, judge in ((None, "llm"), ("encoder", "encoder")):
        done = label(expected[:, :2], catalog="catalog.csv", judge=choice)
        assert done.scored == 0 and done.labels["relevance"].to_list() == close_to(expected[judge])
    assert (export("labels.csv"), export("human.csv", human=True)) == (12, 163)


@pytest.mark.parametrize("judge", ["llm", "encoder", "cascade"])
def test_judges_score_as_they_did(expected, judge):
    done = label(expected[:, :2], catalog="catalog.csv", judge=judge, store="new.db")
    assert done.labels["relevance"].to_list() == close_to(expected[judge])


def test_rankers_score_as_they_did(expected):
    run = Ranker.load("ranker").rank(expected[:, :2], catalog="catalog.csv", store="new.db")
    assert run["score"].to_list() == close_to(expected["ranker"])
    kept = PreRanker.load("preranker").select(expected[:, :2], 100).sort("product_id")
    assert kept["score"].to_list() == close_to(expected["preranker"])
