"""The store on a real PostgreSQL, which these tests start themselves."""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import polars as pl
import psycopg
import pytest
from polars.testing import assert_frame_equal
from processes import free_port, running

from shelfjudge.labeling import Store, export, import_judgments, label, use_judge

FOLDERS = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
CONTROL = shutil.which("pg_ctl", path=os.pathsep.join(FOLDERS))
pytestmark = pytest.mark.skipif(not CONTROL, reason="PostgreSQL's server is not installed")


@pytest.fixture(scope="module")
def server():
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it won't run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*words):
            subprocess.run([CONTROL, "-D", "data", "-s", *words], user=user, cwd=folder, check=True)

        control("init", "-o", "--username=test --auth=trust --encoding=UTF8 --no-locale --no-sync")
        control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        yield f"postgresql://test:secret@127.0.0.1:{port}"
        control("stop", "-m", "immediate")


@pytest.fixture
def url(server, tmp_path):
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {tmp_path.name}")
    return f"{server}/{tmp_path.name}"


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
