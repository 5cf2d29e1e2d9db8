"""A judge actor: it takes shards of work, and answers with a receipt for each."""

import io
import logging
import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
import ray

from ...core.errors import ServerError, ShelfjudgeError
from ..backlog import Work
from ..canaries import check_canaries, sing
from ..engines import Engine
from ..judge import Judge
from ..manifest import Canaries
from ..scoring import score_in_chunks
from ..store.database import patient
from ..store.labels import StoredLabels
from ..store.store import Store

log = logging.getLogger(__name__)

MOST_ATTEMPTS = 5


def packed(table: pl.DataFrame) -> bytes:
    """Product text repeats within a shard, and the whole backlog waits in Ray's object store."""
    return table.write_ipc(None, compression="zstd").getvalue()


def unpacked(blob: bytes) -> pl.DataFrame:
    return pl.read_ipc(io.BytesIO(blob))


class Attempts:
    """Ray Data runs a lost shard again without end, even one that kills every worker."""

    def __init__(self) -> None:
        self._counts = Counter[int]()

    def begin(self, shard: int) -> int:
        self._counts[shard] += 1
        return self._counts[shard]


@dataclass
class Worker:
    judge: Judge
    canaries: Canaries | None
    on_vllm: bool
    store: str | None  # without one, the outcomes go back for the driver to save
    attempts: Any  # an actor of `Attempts`

    def __call__(self, shard: Any) -> Any:
        """A fault travels as data: raised, it would reach the user inside Ray's tracebacks."""
        try:
            if ray.get(self.attempts.begin.remote(shard["number"][0].as_py())) > MOST_ATTEMPTS:  # pyright: ignore[reportOperatorIssue]
                raise ServerError(f"one shard killed it {MOST_ATTEMPTS} times. Is memory short?")
            receipt = self._score(unpacked(shard["work"][0].as_py()))
        except Exception as error:
            log.exception("The shard failed.")  # into the worker's own log
            receipt = {"fault": str(error) if isinstance(error, ShelfjudgeError) else repr(error)}
        blank = {"pairs": 0, "failed": 0, "seconds": 0.0, "unsaved": b"", "fault": ""}
        return pl.DataFrame([blank | receipt]).to_arrow(compat_level=pl.CompatLevel.oldest())

    def _score(self, work: pl.DataFrame) -> dict[str, Any]:
        engine, start, parts = self._engine, time.perf_counter(), []
        for outcomes in score_in_chunks(map(Work._make, work.rows()), self.judge.prompter, engine):
            if self.store:
                self._labels.save(outcomes)
            parts.append(outcomes)
        outcomes = pl.concat(parts)
        return {
            "pairs": len(outcomes),
            "failed": outcomes["reason"].count(),
            "seconds": time.perf_counter() - start,
            "unsaved": b"" if self.store else packed(outcomes),
        }

    @cached_property
    def _engine(self) -> Engine:
        if self.on_vllm:
            from ..serving.offline import OfflineEngine

            engine = OfflineEngine(self.judge)
        else:
            engine = self.judge.load()
        if self.canaries:
            check_canaries(self.judge, sing(self.judge, engine), self.canaries, "Its engine")
        return engine

    @cached_property
    @patient
    def _labels(self) -> StoredLabels:
        return Store(self.store or "").labels(self.judge)
