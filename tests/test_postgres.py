"""What is particular to a store on PostgreSQL. `test_store.py` runs on both databases."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC

import httpx
import polars as pl
from polars.testing import assert_frame_equal
from processes import running
from sqlalchemy import select

from shelfjudge.labeling import Store, export, import_judgments, label, use_judge
from shelfjudge.labeling.backlog import Work
from shelfjudge.labeling.scoring import to_save
from shelfjudge.labeling.store import schema


def test_it_holds_what_sqlite_holds(url, shop, encoder, llm):
    odd = pl.DataFrame(
        {
            "query": ['a "b",\n\\.', "nul\0", "twice", "twice"],
            "product_id": "1",
            "title": list("wxyz"),
        }
    )
    pairs, results = pl.concat([shop.rows, odd], how="diagonal"), []
    for store in ("shelfjudge.db", url):
        first = label(pairs, judge=encoder, store=store)
        assert label(pairs, store=store).scored == 0
        for _ in range(2):
            import_judgments(shop.rows, store=store)
        retired = use_judge(llm, store=store)
        label(pairs[:9], store=store)
        use_judge(encoder, store=store)
        with Store(store) as opened:
            assert opened.judges.prune(retired) == 9
            status = opened.status()
            human = opened.judgments.all().frame.select(
                "query", "product_id", "level", "product_hash"
            )
        export("labels.parquet", store=store)
        results.append(
            (
                status["judges"],
                status["judgments"],
                first.labels,
                pl.read_parquet("labels.parquet"),
                human,
            )
        )
    assert results[0][:2] == results[1][:2]
    for ours, theirs in zip(results[0][2:], results[1][2:], strict=True):
        assert_frame_equal(ours, theirs, abs_tol=1e-4)


def test_two_replicas_and_a_job_share_it(url, shop, encoder, tmp_path):
    words, asked = (
        ["serve", "--judge", encoder, "--store", url],
        {"query": "q", "products": [{"product_id": "1", "title": "Desk"}]},
    )
    with (
        running(words, tmp_path) as (first, _),
        running(words, tmp_path) as (second, _),
        ThreadPoolExecutor() as pool,
    ):
        job = pool.submit(label, shop.rows, store=url)
        answers = [
            httpx.post(f"{replica}/v1/labels", json=asked).json() for replica in (first, second)
        ]
        assert answers[0] == answers[1]
        assert "shelfjudge_pairs_scored_total 0.0" in httpx.get(f"{second}/metrics").text
        assert job.result().scored == 320
        assert [pair["product"] for pair in httpx.get(f"{second}/v1/review").json()["pairs"]] == [
            {"title": "Desk"}
        ]
        page = httpx.get(f"{first}/v1/labels?limit=300").json()
        assert (
            len(httpx.get(f"{second}/v1/labels", params={"after": page["next"]}).json()["labels"])
            == 21
        )


def test_the_password_is_never_printed(cli, url):
    assert "secret" not in cli("store", "status", "--store", url).out
    refused = cli("store", "status", "--store", f"{url}_absent", status=2).err
    assert "does not exist" in refused and "secret" not in refused


def contents(store):
    with Store(store) as opened, opened._database.connect() as connection:
        tables = {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in schema.metadata.sorted_tables
        }
    times = [row[-1] for row in tables["judgments"]]
    instants = [time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in times]
    return tables | {"judgments": [row[:-1] for row in tables["judgments"]], "times": instants}


def test_a_store_is_copied_whole_there_and_back(cli, url, shop, encoder, llm, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    label(shop.rows, judge=encoder)
    label([{"query": 'a "b",\n\\.', "product_id": "", "title": "x"}])
    import_judgments(shop.rows)
    with Store() as opened:
        opened.products.save({("es", "1"): {"title": "Mesa"}})
        failed = to_save([Work("q", -1, "")], ["too long"])
        opened.labels(opened.judges.get(None)).save(failed)
    before = contents("shelfjudge.db")
    assert all(before.values())
    assert cli("store", "copy", url, "--json").json["labels"] == 321
    cli("store", "copy", "back.db", "--store", url)
    assert contents(url) == contents("back.db") == before
    assert "not empty" in cli("store", "copy", url, status=2).err
    assert label(shop.rows, store=url).scored == 0
    assert label(shop.rows[:3], judge=llm, store=url).scored == 3


def test_a_copy_that_fails_leaves_nothing(cli, url, encoder):
    endless = "".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(100))
    pairs = pl.DataFrame({"query": ["desk", endless], "product_id": "1", "title": "Desk"})
    label(pairs, judge=encoder)
    assert "index row" in cli("store", "copy", url, status=2).err
    assert not any(contents(url).values())
    errors = label(pairs, judge=encoder, store=url).labels["error"]
    assert errors[0] is None and "longer than the 2,000 bytes" in errors[1]


def test_writers_of_the_same_labels_neither_block_nor_double(url, encoder):
    judge = use_judge(encoder, store=url)

    def write(seed):
        keys = random.Random(seed).sample(range(3000), 2000)
        with Store(url) as store:
            work = [Work(f"q{key % 50}", key, "") for key in keys]
            store.labels(judge).save(to_save(work, [bytes(4)] * len(work)))
        return keys

    with ThreadPoolExecutor() as pool:
        written = {key for keys in pool.map(write, range(4)) for key in keys}
    assert len(contents(url)["labels"]) == len(written)
