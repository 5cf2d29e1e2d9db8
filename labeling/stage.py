"""One model's part of a job: the pairs that it has yet to score, and scoring them."""

import time
from collections.abc import Generator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from .backlog import Backlog
from .engines import Engine
from .engines.tree import new_token_counts
from .judge import Judge
from .loading import checked_engine
from .options import Cluster, JudgeOptions
from .scoring import Committed, prompts_of, score_in_chunks
from .store.store import Store

TRIAL_SECONDS = 3  # how long a dry run scores for
TRIAL_PAIRS = 20_000  # how many prompts a dry run counts the tokens of


@dataclass(eq=False)
class Stage:
    judge: Judge
    options: JudgeOptions
    store: Store
    backlog: Backlog

    def ask(self, keys: pl.DataFrame, remember: bool) -> None:
        self.backlog.add(self.store.labels(self.judge).missing(keys, remember))

    def score(self, lent: Engine | None) -> Generator[Committed]:
        labels = self.store.labels(self.judge)
        own = checked_engine(self.judge, self.options, self.store.judges, keep=True)
        with nullcontext(lent) if lent else own as engine:
            start = time.perf_counter()
            for outcomes in score_in_chunks(self.backlog, self.judge.prompter, engine):
                labels.save(outcomes)
                failed = outcomes["reason"].count()
                yield Committed(len(outcomes), failed, time.perf_counter() - start)

    def score_on(self, cluster: Cluster) -> Generator[Committed]:
        from .cluster.driver import score_on_ray

        yield from score_on_ray(self.backlog, self.judge, self.store, cluster)

    def trial(self) -> np.ndarray:
        """A pair's mean tokens, distinct tokens and seconds, from the start of the backlog."""
        sample = list(islice(self.backlog, TRIAL_PAIRS))
        prompts = prompts_of(sample, self.judge.prompter)
        lengths = [len(prompt) for prompt in prompts]
        costs = new_token_counts(prompts) if self.judge.manifest.kind == "llm" else lengths
        with checked_engine(self.judge, self.options, self.store.judges, keep=False) as engine:
            start, done, seconds = time.perf_counter(), 0, 0.0
            for outcomes in score_in_chunks(sample, self.judge.prompter, engine):
                done, seconds = done + len(outcomes), time.perf_counter() - start
                if seconds > TRIAL_SECONDS:
                    break
        totals = sum(lengths), sum(costs), seconds * sum(costs) / sum(costs[:done])
        return np.array(totals) / len(sample)
