import json
import os
import random
import sys
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import settings
from models import make_encoder, make_llm
from processes import PG_CTL, postgres_server

from shelfjudge.app.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_a_clean_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SHELFJUDGE_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. `.json` is what `--json` printed."""

    def run(*words, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["shelfjudge", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        parsed = json.loads(out) if "--json" in words and out else None
        return SimpleNamespace(out=out, err=err, json=parsed)

    return run


@pytest.fixture(scope="session")
def data():
    if not Path(os.environ.get("TEST_DATA") or "none").is_dir():
        pytest.skip("TEST_DATA does not name the folder of public test files")
    return Path(os.environ["TEST_DATA"])


@pytest.fixture(scope="session")
def postgres():
    if not PG_CTL:
        pytest.skip("PostgreSQL's server is not installed")
    with postgres_server() as server:
        yield server


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, monkeypatch, in_a_clean_folder):
    """An empty store on each database. Commands use it by default."""
    location = "shelfjudge.db" if request.param == "sqlite" else request.getfixturevalue("url")
    monkeypatch.setenv("SHELFJUDGE_STORE", location)
    return location


@pytest.fixture(scope="session")
def llm(tmp_path_factory):
    return str(make_llm(tmp_path_factory.mktemp("models") / "tiny-llm", "mistral"))


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return str(make_encoder(tmp_path_factory.mktemp("models") / "tiny-encoder"))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Made-up pairs whose grades even a tiny model can learn: a word in the title tells."""
    folder, draw = tmp_path_factory.mktemp("shop"), random.Random(0)
    signs = {"exact": "best", "substitute": "good", "complement": "extra", "irrelevant": "wrong"}
    things = ["desk", "lamp", "chair", "sofa", "mug", "pan", "boots", "coat"]
    queries = [
        f"{color} {thing}"
        for color in ("red", "blue", "green", "black", "white")
        for thing in things
    ]
    products = [
        {
            "product_id": f"{n:03}",
            "title": f"{signs[grade]} {draw.choice(things)} {n}",
            "grade": grade,
        }
        for n, grade in enumerate(list(signs) * 20)
    ]
    rows = [
        {"query": query, **product} for query in queries for product in draw.sample(products, 8)
    ]
    pl.DataFrame(products).drop("grade").write_csv(folder / "catalog.csv")
    pl.DataFrame(rows).drop("title").write_csv(folder / "judgments.csv")
    return SimpleNamespace(
        catalog=folder / "catalog.csv", judgments=folder / "judgments.csv", rows=pl.DataFrame(rows)
    )


@pytest.fixture(scope="session")
def tuned_llm(tmp_path_factory, llm, shop):
    from shelfjudge.labeling import Tuning, train_judge

    out, tuning = tmp_path_factory.mktemp("judges") / "tuned", Tuning(epochs=5, learning_rate=5e-3)
    return train_judge(shop.judgments, catalog=shop.catalog, base=llm, out=out, tuning=tuning)


@pytest.fixture(scope="session")
def simulated():
    from shelfjudge.eval.shop import simulate

    return simulate(products=300, queries=90, list_size=100, searches=12_000, seed=1)
