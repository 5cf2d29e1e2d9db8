"""Keep an engine busy with work, and hand back the results a few seconds' worth at a time."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from ..core.errors import PromptError
from .backlog import Work
from .engines import SERVER_LANES, Engine
from .engines.tree import Tokens
from .prompts import Prompter

CHUNK_SECONDS = 2.0  # about what a kill loses
FIRST_CHUNK, LARGEST_CHUNK = 8, 16_384
LARGEST_REQUEST = 1024  # vLLM takes no more prompts at once

Outcome = bytes | str  # logits in little-endian float32, or why there are none


class Committed(NamedTuple):
    pairs: int
    failed: int
    seconds: float  # since scoring began


def score_in_chunks(
    work: Iterable[Work], prompter: Prompter, engine: Engine
) -> Iterator[pl.DataFrame]:
    """The engine runs on other threads, while this one tokenizes and its caller commits."""
    work, size = iter(work), FIRST_CHUNK
    largest = LARGEST_CHUNK if engine.lanes == 1 else LARGEST_REQUEST
    # Chunks that share a server take longer each, and smaller ones would starve its batches.
    wanted = CHUNK_SECONDS * min(engine.lanes, SERVER_LANES)
    running: deque[tuple[list[Work], Future[tuple[list[Outcome], float]]]] = deque()

    def timed(prompts: list[Tokens]) -> tuple[list[Outcome], float]:
        start = time.perf_counter()
        return score(engine, prompts), time.perf_counter() - start

    pool = ThreadPoolExecutor(engine.lanes)
    try:
        while True:
            while len(running) <= engine.lanes and (chunk := list(islice(work, size))):
                running.append((chunk, pool.submit(timed, prompts_of(chunk, prompter))))
            if not running:
                return
            chunk, future = running.popleft()
            outcomes, seconds = future.result()
            size = max(1, int(min(len(chunk) * min(8, wanted / seconds), largest)))
            yield to_save(chunk, outcomes)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prompts_of(chunk: list[Work], prompter: Prompter) -> list[Tokens]:
    return prompter([work.query_key for work in chunk], [work.text for work in chunk])


def to_save(chunk: list[Work], outcomes: list[Outcome]) -> pl.DataFrame:
    columns = {
        "query_key": [work.query_key for work in chunk],
        "product_hash": [work.product_hash for work in chunk],
        "logits": [None if isinstance(outcome, str) else outcome for outcome in outcomes],
        "reason": [outcome if isinstance(outcome, str) else None for outcome in outcomes],
    }
    return pl.DataFrame(columns, schema_overrides={"logits": pl.Binary, "reason": pl.String})


def score(engine: Engine, prompts: list[Tokens]) -> list[Outcome]:
    """Halve a refused batch until each bad prompt fails alone."""
    try:
        logits = engine.logits(prompts)
    except PromptError as error:
        if len(prompts) == 1:
            return [str(error)]
        half = len(prompts) // 2
        return score(engine, prompts[:half]) + score(engine, prompts[half:])
    rows = zip(logits.astype("<f4"), np.isfinite(logits).min(axis=1), strict=True)
    return [row.tobytes() if finite else "the model gave no number" for row, finite in rows]
