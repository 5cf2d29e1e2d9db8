"""The service under load from this process, beside a batch job and a plain FastAPI handler."""

import asyncio
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import httpx
import numpy as np
import polars as pl
from workload import free_port, parser, read_examples, serving

from shelfjudge.labeling import label
from shelfjudge.labeling.choice import SMALL_MODEL
from shelfjudge.labeling.judge import Judge

CLIENTS, PRODUCTS, SECONDS, STORED, ASKED = 32, 10, 12, 1_000_000, 50
PLAIN = """
import sys, uvicorn
from fastapi import FastAPI
from sentence_transformers import CrossEncoder
app, model = FastAPI(), CrossEncoder(sys.argv[1], max_length=72)  # about our prompts' length
app.get("/health")(lambda: {})
@app.post("/v1/labels")
def labels(body: dict):
    return model.predict([(body["query"], p["title"]) for p in body["products"]]).tolist()
uvicorn.run(app, port=int(sys.argv[2]), log_level="error")
"""
Result = list[tuple[int, float]]  # each request's status and seconds


async def client(port: int, body: Callable[[], dict], until: float, pause: float = 0) -> Result:
    """Bare HTTP, since a client library would take the processor from the service."""
    (reader, writer), results = await asyncio.open_connection("127.0.0.1", port), []
    while time.perf_counter() < until:
        content = json.dumps(body()).encode()
        head = f"POST /v1/labels HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n"
        start = time.perf_counter()
        writer.write(f"{head}Content-Type: application/json\r\n\r\n".encode() + content)
        answer = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(answer.split(b"content-length: ")[1].split()[0]))
        results.append((int(answer.split()[1]), time.perf_counter() - start))
        await asyncio.sleep(max(0, pause - results[-1][1]))
    writer.close()
    return results


def load(port: int, *groups: tuple[int, Callable[[], dict], float]) -> tuple[list[Result], float]:
    async def run() -> list[Result]:
        tasks = [
            asyncio.gather(*(client(port, body, start + SECONDS, pause) for _ in range(n)))
            for n, body, pause in groups
        ]
        return [[one for results in await task for one in results] for task in tasks]

    start = time.perf_counter()
    return asyncio.run(run()), time.perf_counter() - start


def fill(store: Path) -> None:
    """A million labels, from an engine that returns zeros."""
    number = pl.int_range(STORED)
    pairs = pl.select(query=pl.format("stored {}", number // ASKED), product_id=number % ASKED)
    zeros = SimpleNamespace(lanes=1, logits=lambda prompts: np.zeros((len(prompts), 1), "f4"))
    with patch.object(Judge, "prompter", lambda _, queries, __: queries):
        titled = pairs.with_columns(title=pl.format("Desk {}", "product_id"))
        label(titled, judge=SMALL_MODEL, store=store, engines=[zeros])


def main() -> None:
    texts = read_examples(parser(__doc__).parse_args()).texts[1]
    numbers, random = count(), np.random.default_rng(0)

    def new(products: int = PRODUCTS) -> dict:
        chosen = random.choice(len(texts), products, replace=False).tolist()
        return {
            "query": f"oak desk {next(numbers)}",
            "products": [{"product_id": n, "title": texts[n][:600]} for n in chosen],
        }

    def stored() -> dict:
        products = [{"product_id": n, "title": f"Desk {n}"} for n in range(ASKED)]
        return {"query": f"stored {random.integers(STORED // ASKED)}", "products": products}

    def rate(port: int) -> float:
        (results,), seconds = load(port, (CLIENTS, new, 0))
        return PRODUCTS * sum(status == 200 for status, _ in results) / seconds

    def p99(results: Result) -> str:
        return f"{np.quantile([seconds for _, seconds in results], 0.99) * 1000:.0f} ms"

    def memory(url: str) -> str:
        line = next(
            x for x in httpx.get(f"{url}/metrics").text.splitlines() if x.startswith("process_res")
        )
        return f"{float(line.split()[1]) / 1e9:.2f} GB"

    with tempfile.TemporaryDirectory() as scratch:
        fill(store := Path(scratch) / "store.db")
        pairs = [
            {"query": b["query"], **p} for b in (new() for _ in range(250)) for p in b["products"]
        ]
        done = label(pairs, store=store)
        print(f"Batch job: {done.scored / done.scoring_seconds:.0f} pairs/s")
        with serving([sys.executable, "-c", PLAIN, SMALL_MODEL, str(port := free_port())], port):
            print(f"Plain handler, {CLIENTS} clients: {rate(port):.0f} pairs/s")
        command = [sys.executable, "-m", "shelfjudge.app", "serve", "--store", str(store)]
        with serving([*command, "--port", str(port := free_port())], port) as url:
            print(f"Service, {CLIENTS} clients: {(capacity := rate(port)):.0f} pairs/s")
            print(f"{ASKED} stored labels: p99 {p99(load(port, (1, stored, 0))[0][0])}")
            busy = load(port, (1, stored, 0.03), (CLIENTS, new, 0))[0][0]
            print(f"The same while the model is busy: p99 {p99(busy)}; memory {memory(url)}")
            for _ in range(2):
                # A client that is accepted waits, so the others have to ask more often.
                (results,), _ = load(port, (400, new, 400 * PRODUCTS / (18 * capacity)))
                times = len(results) * PRODUCTS / SECONDS / capacity
                statuses = dict(Counter(status for status, _ in results))
                print(f"At {times:.0f}x its capacity: {statuses}; memory {memory(url)}")
            print(f"Afterwards: {rate(port):.0f} pairs/s")


if __name__ == "__main__":
    main()
