"""One engine for a long-lived process: callers take turns, and a lost server is found again."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from ..core.errors import PromptError, ServerError, ShelfjudgeError
from .engines import SERVER_LANES, Engine
from .engines.tree import Tokens
from .judge import Judge
from .loading import checked_engine
from .options import JudgeOptions
from .store.judges import StoredJudges

TURN_SECONDS = 0.5  # about the longest that one caller keeps another waiting
RECONNECT_SECONDS = 2.0


class SharedEngine:
    def __init__(self, judge: Judge, options: JudgeOptions, stored: StoredJudges) -> None:
        self.lanes = SERVER_LANES * len(options.server) or 1
        self.turn = 8  # prompts, adjusted to the engine's speed
        self._open = lambda: checked_engine(judge, options, stored, keep=True)
        self._engine: Engine | None = None
        self._stack, self._lock, self._pool = (
            ExitStack(),
            threading.Lock(),
            ThreadPoolExecutor(self.lanes),
        )
        self._fault, self._failed_at = "", -RECONNECT_SECONDS

    @property
    def ready(self) -> bool:
        return self._engine is not None

    def connect(self) -> Engine:
        with self._lock:
            if self._engine is None:
                if time.monotonic() - self._failed_at < RECONNECT_SECONDS:
                    raise ServerError(self._fault)
                self._stack.close()
                try:
                    self._engine = self._stack.enter_context(self._open())
                except ShelfjudgeError as error:
                    self._fault, self._failed_at = str(error), time.monotonic()
                    raise
            return self._engine

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._stack.close()

    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        parts, start = [], 0
        while start < len(prompts):
            parts.append(
                self._pool.submit(self._take_turn, prompts[start : start + self.turn]).result()
            )
            start += len(parts[-1])
        return np.concatenate(parts)

    def _take_turn(self, prompts: list[Tokens]) -> np.ndarray:
        engine, start = self.connect(), time.perf_counter()
        try:
            logits = engine.logits(prompts)
        except PromptError:
            raise
        except ShelfjudgeError as error:
            with self._lock:
                if self._engine is engine:
                    self._engine, self._fault, self._failed_at = None, str(error), time.monotonic()
            raise
        if len(prompts) >= self.turn / 2:  # a small batch says little of a full one
            fitting = len(prompts) * TURN_SECONDS / (time.perf_counter() - start)
            self.turn = int(np.clip(fitting, 4, min(4 * self.turn, 1024)))
        return logits
