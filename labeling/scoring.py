"""Keep an engine busy with work, and hand back the results a few seconds' worth at a time."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np

from ..core.errors import PromptError
from .backlog import Work
from .engines import SERVER_LANES, Engine
from .engines.tree import Tokens
from .prompts import Prompter
from .store.labels import Outcome

CHUNK_SECONDS = 2.0  # about what a kill loses
FIRST_CHUNK, LARGEST_CHUNK = 8, 1024  # vLLM takes no more prompts in a request


def score_in_chunks(
    work: Iterable[Work], prompter: Prompter, engine: Engine
) -> Iterator[tuple[list[Work], list[Outcome]]]:
    """The engine runs on other threads, while this one tokenizes and its caller commits."""
    work, size = iter(work), FIRST_CHUNK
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
            size = max(1, int(min(len(chunk) * min(8, wanted / seconds), LARGEST_CHUNK)))
            yield chunk, outcomes
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def prompts_of(chunk: list[Work], prompter: Prompter) -> list[Tokens]:
    return prompter([work.query_key for work in chunk], [work.text for work in chunk])


def score(engine: Engine, prompts: list[Tokens]) -> list[Outcome]:
    """Halve a refused batch until each bad prompt fails alone."""
    try:
        logits = engine.logits(prompts)
    except PromptError as error:
        if len(prompts) == 1:
            return [str(error)]
        half = len(prompts) // 2
        return score(engine, prompts[:half]) + score(engine, prompts[half:])
    finite = [np.isfinite(row).all() for row in logits]
    return [
        row if ok else "the model gave no number" for row, ok in zip(logits, finite, strict=True)
    ]
