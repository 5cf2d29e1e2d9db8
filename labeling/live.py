"""Labels for many small concurrent requests: stored ones at once, new ones in shared batches."""

import asyncio
from collections.abc import Sequence
from itertools import compress, islice

import numpy as np
import polars as pl

from ..core.errors import ShelfjudgeError
from ..core.queries import normalise, stable_hash
from .backlog import Work
from .cascade import AnyJudge, Cascade, member_options, merged
from .judge import Judge
from .options import JudgeOptions
from .scoring import Outcome, prompts_of, score, to_save
from .shared import SharedEngine
from .store.labels import StoredLabels
from .store.store import Store

Key = tuple[str, int]  # a normalised query and a product's hash


class Busy(ShelfjudgeError):
    """The queue of pairs to score is full."""


class LiveJudge:
    """A labeler for each member. It belongs to one event loop, where its `work` must be running."""

    def __init__(
        self, judge: AnyJudge, options: JudgeOptions, store: Store, most_waiting: int
    ) -> None:
        self._judge = judge
        self.engines = [
            SharedEngine(member, own, store.judges)
            for member, own in member_options(judge, options)
        ]
        self.labelers = [
            LiveLabeler(member, store.labels(member), engine, most_waiting)
            for member, engine in zip(judge.members, self.engines, strict=True)
        ]

    def connect(self) -> None:
        for engine in self.engines:
            engine.connect()

    def close(self) -> None:
        for engine in self.engines:
            engine.close()

    async def work(self) -> None:
        await asyncio.gather(*(labeler.work() for labeler in self.labelers))

    async def label(self, query: str, texts: Sequence[str]) -> pl.DataFrame:
        found = await self.labelers[0].label(query, texts)
        if isinstance(self._judge, Cascade) and (unsure := self._judge.unsure(found)).any():
            later = await self.labelers[1].label(query, list(compress(texts, unsure)))
            return merged(found, unsure, later)
        return found


class LiveLabeler:
    """One model's queue."""

    def __init__(
        self, judge: Judge, stored: StoredLabels, engine: SharedEngine, most_waiting: int
    ) -> None:
        self._judge, self._stored, self._engine, self._most = judge, stored, engine, most_waiting
        self._waiting: dict[Key, Work] = {}
        self._unfinished: dict[Key, asyncio.Future[Outcome | Exception]] = {}
        self._arrived = asyncio.Event()
        self.scored = self.reused = 0

    @property
    def depth(self) -> int:
        return len(self._unfinished)

    async def label(self, query: str, texts: Sequence[str]) -> pl.DataFrame:
        """The labels table's columns with `error` and `product_hash`. They are stored by now."""
        query_key, hashes = normalise(query), [stable_hash(text) for text in texts]
        # Nothing is awaited from the look-up to the queue, so no pair can slip between the two.
        found: dict[int, Outcome | Exception] = dict(self._stored.of_query(query_key, hashes))
        absent = {h: text for h, text in zip(hashes, texts, strict=True) if h not in found}
        new = {h: text for h, text in absent.items() if (query_key, h) not in self._unfinished}
        if new and self.depth and self.depth + len(new) > self._most:
            raise Busy(f"{self.depth:,} pairs are waiting to be scored.")
        for product_hash, text in new.items():
            self._waiting[query_key, product_hash] = Work(query_key, product_hash, text)
            self._unfinished[query_key, product_hash] = asyncio.Future()
            self._arrived.set()
        self.reused += len(hashes) - len(new)
        futures = {h: self._unfinished[query_key, h] for h in absent}
        for product_hash, future in futures.items():
            # A client that leaves must not cancel the pair for others.
            found[product_hash] = await asyncio.shield(future)
        logits, errors = np.full((len(hashes), self._judge.outputs), np.nan), []
        for row, outcome in enumerate(map(found.__getitem__, hashes)):
            if isinstance(outcome, Exception):
                raise outcome.with_traceback(None)
            errors.append(outcome if isinstance(outcome, str) else None)
            if not isinstance(outcome, str):
                logits[row] = np.frombuffer(outcome, "<f4")
        more = pl.Series("error", errors, pl.String), pl.Series("product_hash", hashes, pl.Int64)
        return self._judge.labels(logits).hstack(list(more))

    async def work(self) -> None:
        # One more than the engine has lanes, so that it never waits for a commit.
        await asyncio.gather(*(self._drain() for _ in range(self._engine.lanes + 1)))

    async def _drain(self) -> None:
        while True:
            await self._arrived.wait()
            keys = list(islice(self._waiting, self._engine.turn))
            if not keys:
                self._arrived.clear()
                continue
            chunk = [self._waiting.pop(key) for key in keys]
            try:
                outcomes = await asyncio.to_thread(self._score_and_store, chunk)
                self.scored += len(keys)
            except Exception as error:  # it belongs to the requests, and the loop must live on
                outcomes = [error] * len(keys)
            for key, outcome in zip(keys, outcomes, strict=True):
                self._unfinished.pop(key).set_result(outcome)

    def _score_and_store(self, chunk: list[Work]) -> list[Outcome]:
        outcomes = score(self._engine, prompts_of(chunk, self._judge.prompter))
        self._stored.save(to_save(chunk, outcomes))
        return outcomes
