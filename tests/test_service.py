import asyncio
import io
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import cohere
import httpx
import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from polars.testing import assert_frame_equal
from processes import free_port, running

from shelfjudge.app.service.desk import Desk
from shelfjudge.app.service.options import Serving
from shelfjudge.app.service.server import create_app
from shelfjudge.core.errors import InputError
from shelfjudge.labeling import JudgeOptions, Store, Tuning, label, train_judge
from shelfjudge.labeling.engines.encoder import EncoderEngine

KEY = "a-key-for-tests"


def asking(query, *titles):
    return {"query": query, "products": [{"product_id": title, "title": title} for title in titles]}


@pytest.fixture(scope="module")
def service(encoder, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    words = ["serve", "--judge", encoder, "--catalog", shop.catalog]
    with running(words, folder, {"SHELFJUDGE_API_KEY": KEY}) as (url, _):
        client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, timeout=60)
        client.url, client.folder = url, folder
        yield client


def in_process(judge, scenario, **options):
    """Runs `scenario(client)` against the app in this process, where faults can be injected."""

    async def run():
        app = create_app(Desk(Serving(**options), judge, Store(), None), None)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
        async with app.router.lifespan_context(app):
            await asyncio.wait_for(scenario(client), 60)

    asyncio.run(run())


def finished(client, job):
    while (state := client.get(f"/v1/jobs/{job}").json())["status"] in ("queued", "running"):
        time.sleep(0.05)
    return state


def test_the_service_and_a_batch_job_share_their_labels(service, encoder):
    products = [
        {
            "product_id": 7,
            "Product Title": " Desk ",
            "bullet_points": ["oak", "wide"],
            "colour": 5.0,
        }
    ]
    products += [
        {"product_id": "007", "Product Title": "Lamp", "bullet_points": None, "colour": None}
    ]
    answer = service.post("/v1/labels", json={"query": "Oak Desk", "products": products}).json()[
        "labels"
    ]
    pairs = [{"query": "Oak Desk", **product} for product in products]
    assert label(pairs, store=service.folder / "shelfjudge.db").scored == 0
    assert_frame_equal(
        pl.DataFrame(answer), label(pairs, judge=encoder).labels[list(answer[0])], abs_tol=1e-4
    )


def test_paging_gives_each_label_once(service):
    titles = [f"page {n}" for n in range(7)]
    service.post("/v1/labels", json=asking("paging", *titles))
    seen, page = [], {"next": ""}
    while page["next"] is not None:
        page = service.get(
            "/v1/labels", params={"query": "paging", "limit": 3, "after": page["next"]}
        ).json()
        seen += [row["product_id"] for row in page["labels"]]
    assert seen == titles
    assert service.get("/v1/labels", params={"after": "nonsense"}).status_code == 422


def test_the_real_cohere_client_reranks(service):
    documents = ["Steel lamp", "Oak desk", "Rug"]
    labels = service.post("/v1/labels", json=asking("desk", *documents)).json()["labels"]
    best = sorted(enumerate(row["relevance"] for row in labels), key=lambda pair: -pair[1])[:2]
    for client in (
        cohere.ClientV2(KEY, base_url=service.url),
        cohere.Client(KEY, base_url=service.url),
    ):
        results = client.rerank(model="any", query="desk", documents=documents, top_n=2).results
        assert [(result.index, result.relevance_score) for result in results] == best


def test_all_but_health_needs_the_key_and_logs_hold_no_text(service):
    for path in ("/v1/judge", "/v1/labels", "/metrics", "/review", "/docs", "/openapi.json"):
        assert (
            httpx.get(service.url + path, headers={"Authorization": "Bearer wrong"}).status_code
            == 401
        )
        assert (
            service.get(path).status_code
            == httpx.get(service.url + path, auth=("", KEY)).status_code
            == 200
        )
    assert httpx.get(f"{service.url}/health/ready").status_code == 200
    answer = service.post(
        "/v1/labels", json=asking("private words", "x"), headers={"X-Request-ID": "r-1"}
    )
    service.get("/v1/labels", params={"query": "private words"})
    assert answer.headers["x-request-id"] == "r-1"
    assert 'route="/v1/labels",status="200"' in service.get("/metrics").text
    log = (service.folder / "log").read_text()
    assert "private" not in log and KEY not in log
    assert json.loads(next(line for line in log.splitlines() if "r-1" in line))["status"] == 200


def test_limits_are_refused_with_their_status(service):
    bodies = [
        asking(" ", "a"),
        asking("q" * 1001, "a"),
        asking("q", *"a" * 1001),
        {**asking("q"), "judge": "other"},
    ]
    bodies += [
        {"query": "q", "products": [{"product_id": "1", "title": t}]}
        for t in ("", "x" * 100_001, {"a": 1})
    ]
    assert [service.post("/v1/labels", json=body).status_code for body in bodies] == [422] * 7
    for content in (b" " * (9 << 20), iter([b" " * (1 << 20)] * 9)):
        assert (
            service.post(
                "/v1/labels", content=content, headers={"content-type": "application/json"}
            ).status_code
            == 413
        )
    wrong = {"judgments": [{"query": "q", "product_id": "1", "grade": "great"}]}
    assert "not a grade" in service.post("/v1/judgments", json=wrong).text


def test_the_docs_examples_work_and_schemathesis_finds_no_500(service):
    schemas = service.get("/openapi.json").json()["components"]["schemas"]
    for path, name in {"labels": "Label", "rerank": "Rerank", "judgments": "Judgment"}.items():
        assert (
            service.post(f"/v1/{path}", json=schemas[f"{name}Request"]["examples"][0]).status_code
            == 200
        )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    command += [
        "-H",
        f"Authorization: Bearer {KEY}",
        "--checks",
        "not_a_server_error",
        "--seed",
        "1",
    ]
    done = subprocess.run(
        [*command, "--max-examples", "15", "--phases", "examples,coverage,fuzzing"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]


def test_a_job_labels_an_upload_and_names_what_is_wrong(service, shop, encoder):
    job = service.post(
        "/v1/jobs", files={"file": ("../../pairs.CSV", shop.judgments.read_bytes())}
    ).json()["id"]
    assert finished(service, job)["result"]["pairs"] == 320
    result = pl.read_parquet(io.BytesIO(service.get(f"/v1/jobs/{job}/result").content))
    assert_frame_equal(
        result, label(shop.judgments, catalog=shop.catalog, judge=encoder).labels, abs_tol=1e-4
    )
    assert len(service.get(f"/v1/jobs/{job}/result?format=csv").text.splitlines()) == 321
    assert service.delete(f"/v1/jobs/{job}").status_code == 204
    assert not (service.folder / "shelfjudge.db.jobs" / job).exists()
    bad = service.post("/v1/jobs", files={"file": ("a.csv", b"x,y\n1,2\n")}).json()["id"]
    assert finished(service, bad)["error"].startswith("pairs.csv: no query")
    assert service.get(f"/v1/jobs/{bad}/result").status_code == 409


def test_a_keyless_service_stays_local(cli, encoder):
    assert "needs a key" in cli("serve", "--host", "0.0.0.0", status=2).err

    async def scenario(client):
        for headers in (
            {"Origin": "https://shop.example"},
            {"Origin": "null"},
            {"Host": "shop.example"},
        ):
            assert (
                await client.post("/v1/labels", json=asking("q", "a"), headers=headers)
            ).status_code == 403
        assert (
            await client.post(
                "/v1/labels", json=asking("q", "a"), headers={"Origin": "http://localhost"}
            )
        ).is_success

    in_process(JudgeOptions(judge=encoder), scenario)


def test_requests_share_batches_and_stored_labels_never_wait(encoder, monkeypatch):
    batches, gate, real = [], threading.Event(), EncoderEngine.logits

    def held(engine, prompts):
        batches.append(len(prompts))
        gate.wait(30)
        return real(engine, prompts)

    async def scenario(client):
        def post(*words):
            return client.post("/v1/labels", json=asking(*words))

        await post("old", "a")
        monkeypatch.setattr(EncoderEngine, "logits", held)
        waiting = [asyncio.create_task(post(f"new {n % 12}", "a")) for n in range(24)]
        while "shelfjudge_pairs_waiting 12.0" not in (await client.get("/metrics")).text:
            await asyncio.sleep(0.01)
        shed = await post("one too many", "a")
        assert (shed.status_code, shed.headers["retry-after"]) == (429, "2")
        assert (await post("old", "a")).is_success and not any(task.done() for task in waiting)
        waiting.pop().cancel()
        gate.set()
        assert all(answer.is_success for answer in await asyncio.gather(*waiting))
        assert sum(batches) == 12 and len(batches) <= 4
        assert (await post("one too many", "a")).is_success

    in_process(JudgeOptions(judge=encoder), scenario, most_waiting=12)


def test_a_dead_model_server_gives_503_only_for_new_pairs(llm):
    label([{"query": "old", "product_id": "a", "title": "a"}], judge=llm)

    async def scenario(client):
        new, old = [
            await client.post("/v1/labels", json=asking(query, "a")) for query in ("new", "old")
        ]
        assert (new.status_code, old.status_code) == (503, 200)
        assert "127.0.0.1" not in new.text
        assert (await client.get("/health/ready")).status_code == 503

    in_process(JudgeOptions(server=[f"http://127.0.0.1:{free_port()}"]), scenario)


def test_what_was_acknowledged_survives_a_kill_and_jobs_go_on(encoder, tmp_path):
    upload = pl.DataFrame(
        {"query": [f"job {n}" for n in range(8000)], "product_id": "1", "title": "oak desk " * 30}
    )
    labelled, judged, numbers = [], [], count()

    def load(url):
        with suppress(httpx.TransportError), httpx.Client(base_url=url, timeout=30) as client:
            for query in map(str, numbers):
                client.post("/v1/labels", json=asking(query, "a")).raise_for_status()
                labelled.append(query)
                client.post(
                    "/v1/judgments",
                    json={"judgments": [{"query": query, "product_id": "a", "grade": 3}]},
                ).raise_for_status()
                judged.append(query)

    with (
        running(["serve", "--judge", encoder], tmp_path) as (url, server),
        ThreadPoolExecutor() as pool,
    ):
        files = {"file": ("pairs.csv", upload.write_csv())}
        job, other = (httpx.post(f"{url}/v1/jobs", files=files).json()["id"] for _ in range(2))
        assert httpx.post(f"{url}/v1/jobs/{other}/cancel").json()["status"] == "cancelled"
        clients = [pool.submit(load, url) for _ in range(4)]
        while len(judged) < 8 or not httpx.get(f"{url}/v1/jobs/{job}").json()["progress"]:
            assert not any(client.done() for client in clients)
            time.sleep(0.02)
        assert httpx.get(f"{url}/v1/jobs/{job}").json()["status"] == "running"  # it starved nobody
        server.kill()
    assert label([{"query": q, "product_id": "a", "title": "a"} for q in labelled]).scored == 0
    assert set(judged) <= set(Store().judgments.all().frame["query"])
    with (
        running(["serve"], tmp_path) as (url, server),
        httpx.Client(base_url=url, timeout=60) as client,
    ):
        result = finished(client, job)["result"]
        assert result["pairs"] == 8000 and min(result["scored"], result["reused"]) > 0
        assert finished(client, other)["status"] == "cancelled"
        with ThreadPoolExecutor() as pool:
            last = pool.submit(
                client.post,
                "/v1/labels",
                json=asking("last", *(f"{n} " + "oak " * 60 for n in range(1000))),
            )
            while "shelfjudge_pairs_waiting 0.0" in httpx.get(f"{url}/metrics").text:
                assert not last.done()
            server.terminate()
            assert len(last.result().json()["labels"]) == 1000


def test_a_judge_trains_on_what_the_service_was_sent(encoder, shop):
    with pytest.raises(InputError, match="--catalog"):
        train_judge(base=encoder, out="judge")

    async def scenario(client):
        for (query,), rows in shop.rows.group_by("query"):
            await client.post(
                "/v1/labels",
                json={"query": query, "products": rows.select("product_id", "title").to_dicts()},
            )
        assert (
            await client.post(
                "/v1/judgments", json={"judgments": shop.rows.drop("title").to_dicts()}
            )
        ).json() == {"stored": 320}

    in_process(JudgeOptions(judge=encoder), scenario)
    judge = train_judge(base=encoder, out="judge", tuning=Tuning(5, 5e-3))
    assert judge.manifest.report["after"]["accuracy"]["value"] > 0.9


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on the path")
def test_the_review_page_in_a_browser(encoder, tmp_path):
    trap = "<img src=x onerror=\"document.title='run'\"> Oak desk"
    products = [
        {
            "product_id": n,
            "title": f"{trap} {n}",
            "brand": "Northgrain",
            "description": "Two drawers. " * 9,
        }
        for n in range(8)
    ]
    with (
        running(["serve", "--judge", encoder], tmp_path) as (url, _),
        sync_playwright() as playwright,
    ):
        labels = httpx.post(
            f"{url}/v1/labels", json={"query": "oak desk", "products": products}
        ).json()["labels"]
        offered = httpx.get(f"{url}/v1/review").json()["pairs"]
        assert sum(pair["at_random"] for pair in offered) == 2
        assert set(offered[0]) == {"query", "market", "product_id", "product", "at_random"}
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{url}/review")
        expect(page.locator("#title")).to_contain_text(trap)
        page.keyboard.press("1")
        expect(page.locator("#notice")).to_contain_text("Enter your name")
        page.keyboard.type("qa\n")
        first = page.locator("#id").inner_text().strip()
        page.keyboard.press("4")
        expect(page.locator("#last")).to_contain_text(
            f"you said irrelevant, the model {labels[int(first)]['grade']}"
        )
        page.keyboard.press("u")
        expect(page.locator("#id")).to_have_text(first)
        assert Store().judgments.all().frame.is_empty()
        for number in range(1, 9):
            page.keyboard.press("1")
            expect(page.locator("#agreement")).to_contain_text(f" of {number};")
            if number == 3 and (shot := os.environ.get("TEST_SCREENSHOT")):
                page.screenshot(path=shot)
        expect(page.locator("#notice")).to_contain_text("Nothing to review")
        assert page.title() == "shelfjudge review"
        assert all(address.startswith(url) for address in asked)
    stored = Store().judgments.all().frame
    assert (set(stored["rater"]), set(stored["level"]), stored["at_random"].sum()) == (
        {"qa"},
        {3},
        2,
    )
    assert stored["product_hash"].count() == 8
