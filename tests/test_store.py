import json
import sqlite3
from pathlib import Path

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from polars.testing import assert_frame_equal
from sqlalchemy import create_engine

from shelfjudge.labeling import Store, export, import_judgments, label
from shelfjudge.labeling.store import schema

GRADED = pl.DataFrame(
    [("=oak, 50% #1", "007", "exact"), ("=oak, 50% #1", "a b", "irrelevant"), ("机", "8", "exact")],
    ["query", "product_id", "grade"],
    orient="row",
)


def judged(store="shelfjudge.db", *more):
    with Store(store) as opened:
        return opened.judgments.all().frame.select("query", "product_id", "level", *more).rows()


def test_the_migrations_build_todays_schema():
    Store()
    with create_engine("sqlite:///shelfjudge.db").connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_what_is_not_our_store_is_refused_and_left_alone(cli):
    Store("newer.db")
    sqlite3.connect("newer.db").executescript("UPDATE alembic_version SET version_num = '9999'")
    sqlite3.connect("other.db").executescript("CREATE TABLE orders (id)")
    Path("text.db").write_text("query,product_id\n" * 100)
    before = Path("other.db").read_bytes()
    causes = {
        "newer": "Upgrade",
        "other": "other program",
        "text": "not a database",
        "none": "no such store",
    }
    for name, cause in causes.items():
        assert cause in cli("store", "status", "--store", f"{name}.db", status=2).err
    assert Path("other.db").read_bytes() == before
    assert not Path("none.db").exists()


@pytest.mark.parametrize(
    ("format", "name", "scale"),
    [
        ("table", "out.csv", "esci"),
        ("table", "out.xlsx", "esci"),
        ("qrels", "out.qrels", "esci"),
        ("quepid", "out.csv", "esci"),
        ("workbench", "out.json", "esci"),
        ("esci", "out.parquet", "esci"),
        ("wands", "out.tsv", "wands"),
    ],
)
def test_judgments_come_back_through_every_format(cli, format, name, scale):
    import_judgments(GRADED, scale=scale)
    cli("store", "export", "--human", "--format", format, "--out", name)
    cli("store", "import", name, "--scale", scale, "--store", "copy.db")
    assert judged("copy.db") == judged()
    assert len(judged()) == 3


def test_exports_are_spelled_as_the_other_tools_need():
    import_judgments(GRADED)
    for format in ("qrels", "quepid", "workbench"):
        export(format, format=format)
    assert Path("qrels").read_text().splitlines()[0] == "=oak,%2050%25%20%231 0 007 3"
    assert Path("quepid").read_text().startswith('query,docid,rating\n" =oak, 50% #1",007,3\n')
    ratings = json.loads(Path("workbench").read_text())["judgmentRatings"]
    assert ratings[1] == {"query": "机", "ratings": [{"docId": "8", "rating": "3"}]}


def test_each_raters_opinion_is_kept_and_a_repeat_adds_nothing():
    rows = pl.DataFrame(
        {
            "query": "q",
            "product_id": "1",
            "grade": [3.0, 2.5, 1, 0],
            "rater": ["a", "b", None, None],
        }
    )
    for _ in range(2):
        import_judgments(rows)
    import_judgments(rows[:1].with_columns(grade=2), scale="0-3")
    assert {r: level for *_, level, r in judged("shelfjudge.db", "rater")} == {
        "a": 2,
        "b": 2.5,
        None: 1,
        "#2": 0,
    }


def test_a_quepid_book_keeps_its_raters():
    pair = {
        "query_text": "q",
        "doc_id": "1",
        "judgements": [{"rating": 3.0, "user_email": "a"}, {"unrateable": True}],
    }
    Path("book.json").write_text(json.dumps({"name": "Book", "query_doc_pairs": [pair]}))
    Path("book.csv").write_text("query,docid,a,Anonymous\nq,1,3.0,\n")
    for name in ("book.json", "book.csv"):
        import_judgments(name, store=f"{name}.db")
        assert judged(f"{name}.db", "rater") == [("q", "1", 3, "a")]


def test_a_bad_import_stores_nothing(cli):
    import_judgments(GRADED)
    Path("typo.csv").write_text("query,product_id,grade\na,1,exact\nb,2,exakt\n")
    Path("numbers.csv").write_text("query,product_id,grade\na,1,3\n")
    assert (
        "typo.csv, row 3: 'exakt' is not a grade"
        in cli("store", "import", "typo.csv", status=2).err
    )
    assert "--scale" in cli("store", "import", "numbers.csv", status=2).err
    assert len(judged()) == 3


def test_delisted_products_are_counted_and_skipped():
    done = import_judgments(GRADED, catalog=[{"product_id": "007", "title": "Desk"}])
    assert (done["imported"], done["not_in_catalog"]) == (1, 2)


def test_exported_labels_are_the_latest_of_each_pair(shop, encoder):
    label(shop.rows.with_columns(title=pl.lit("old")), judge=encoder)
    labels = label(shop.rows).labels.drop("title", "input_grade")
    assert export("out.parquet") == 320
    assert_frame_equal(pl.read_parquet("out.parquet"), labels.sort("query", "product_id"))


def test_several_judges_need_a_choice_and_a_retired_one_can_be_pruned(cli, shop, encoder, llm):
    shop.rows[:5].write_csv("pairs.csv")
    import_judgments(GRADED)
    names = [label("pairs.csv", judge=judge).judge for judge in (encoder, llm)]
    assert "several judges" in cli("label", "pairs.csv", status=2).err
    cli("judge", "use", "tiny-llm")
    assert cli("label", "pairs.csv", "--json").json["judge"] == names[1]
    assert "is pinned" in cli("store", "prune", names[1], status=2).err
    assert cli("store", "prune", names[0], "--json").json["removed"] == 5
    status = cli("store", "status", "--json").json
    assert [(judge["judge"], judge["labels"]) for judge in status["judges"]] == [(names[1], 5)]
    assert status["judgments"][0]["judgments"] == 3
