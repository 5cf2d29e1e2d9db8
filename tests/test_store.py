import json
import shlex
import shutil
import sqlite3
import subprocess
from pathlib import Path

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from models import COMMAND
from polars.testing import assert_frame_equal

from shelfjudge.labeling import Store, export, import_judgments, label
from shelfjudge.labeling.store import schema

GRADED = pl.DataFrame(
    [("=oak, 50% #1", "007", "exact"), ("=oak, 50% #1", "a b", "irrelevant"), ("机", "8", "exact")],
    ["query", "product_id", "grade"],
    orient="row",
)


def judged(store, *more):
    with Store(store) as opened:
        return opened.judgments.all().frame.select("query", "product_id", "level", *more).rows()


def test_the_migrations_build_todays_schema(store):
    with Store(store) as opened, opened._database.connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
        if opened.path:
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
def test_judgments_come_back_through_every_format(store, cli, format, name, scale):
    import_judgments(GRADED, scale=scale, store=store)
    cli("store", "export", "--human", "--format", format, "--out", name)
    cli("store", "import", name, "--scale", scale, "--store", "copy.db")
    assert judged("copy.db") == judged(store)
    assert len(judged(store)) == 3


def test_exports_are_spelled_as_the_other_tools_need(store):
    import_judgments(GRADED, store=store)
    for format in ("qrels", "quepid", "workbench"):
        export(format, format=format, store=store)
    assert Path("qrels").read_text().splitlines()[0] == "=oak,%2050%25%20%231 0 007 3"
    assert Path("quepid").read_text().startswith('query,docid,rating\n" =oak, 50% #1",007,3\n')
    ratings = json.loads(Path("workbench").read_text())["judgmentRatings"]
    assert ratings[1] == {"query": "机", "ratings": [{"docId": "8", "rating": "3"}]}


def test_each_raters_opinion_is_kept_and_a_repeat_adds_nothing(store):
    rows = pl.DataFrame(
        {
            "query": "q",
            "product_id": "1",
            "grade": [3.0, 2.5, 1, 0],
            "rater": ["a", "b", None, None],
        }
    )
    for _ in range(2):
        import_judgments(rows, store=store)
    import_judgments(rows[:1].with_columns(grade=2), scale="0-3", store=store)
    assert {r: level for *_, level, r in judged(store, "rater")} == {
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


def test_a_bad_import_stores_nothing(store, cli):
    import_judgments(GRADED, store=store)
    Path("typo.csv").write_text("query,product_id,grade\na,1,exact\nb,2,exakt\n")
    Path("numbers.csv").write_text("query,product_id,grade\na,1,3\n")
    assert (
        "typo.csv, row 3: 'exakt' is not a grade"
        in cli("store", "import", "typo.csv", status=2).err
    )
    assert "--scale" in cli("store", "import", "numbers.csv", status=2).err
    assert len(judged(store)) == 3


def test_delisted_products_are_counted_and_skipped(store):
    done = import_judgments(GRADED, catalog=[{"product_id": "007", "title": "Desk"}], store=store)
    assert (done["imported"], done["not_in_catalog"]) == (1, 2)


def test_exported_labels_are_the_latest_of_each_pair(store, shop, encoder):
    label(shop.rows.with_columns(title=pl.lit("old")), judge=encoder, store=store)
    labels = label(shop.rows, store=store).labels.drop("title", "input_grade")
    assert export("out.parquet", store=store) == 320
    assert_frame_equal(pl.read_parquet("out.parquet"), labels.sort("query", "product_id"))


def test_several_judges_need_a_choice_and_a_retired_one_can_be_pruned(
    store, cli, shop, encoder, llm
):
    shop.rows[:5].write_csv("pairs.csv")
    import_judgments(GRADED, store=store)
    names = [label("pairs.csv", judge=judge, store=store).judge for judge in (encoder, llm)]
    assert "several judges" in cli("label", "pairs.csv", status=2).err
    cli("judge", "use", "tiny-llm")
    assert cli("label", "pairs.csv", "--json").json["judge"] == names[1]
    assert "is pinned" in cli("store", "prune", names[1], status=2).err
    assert cli("store", "prune", names[0], "--json").json["removed"] == 5
    status = cli("store", "status", "--json").json
    assert [(judge["judge"], judge["labels"]) for judge in status["judges"]] == [(names[1], 5)]
    assert status["judgments"][0]["judgments"] == 3


def test_a_full_disk_is_named_and_the_store_still_opens(encoder):
    pairs = pl.DataFrame({"query": [f"desk {n}" for n in range(6000)]})
    pairs.with_columns(product_id=pl.lit("1"), title=pl.lit("Desk")).write_csv("pairs.csv")
    Path("disk").mkdir()
    # The small disk lives and dies with this shell, whose mounts nobody else sees.
    shell, mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"], "mount -t tmpfs none disk"
    if not shutil.which("unshare") or subprocess.run([*shell, mount]).returncode:
        pytest.skip("This user can't mount a small disk")
    program = shlex.join(COMMAND)
    script = f"""
        {mount} -o size=580k
        {program} label pairs.csv --judge {encoder} --store disk/labels.db; echo $?
        {program} store status --store disk/labels.db --json
        cp disk/* .
    """
    done = subprocess.run([*shell, script], capture_output=True, text=True)
    status, report = done.stdout.splitlines()
    assert status == "2" and "Traceback" not in done.stderr
    assert "disk/labels.db: database or disk is full" in done.stderr
    kept = json.loads(report)["judges"][0]["labels"]
    assert 0 < kept == label("pairs.csv", store="labels.db").reused < 6000
