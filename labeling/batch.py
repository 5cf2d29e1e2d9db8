"""Label a table of pairs of any size, or say what that would cost."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Source
from ..core.files.spool import BATCH_ROWS, spool
from ..core.files.writer import Destination, check_destination, write_table
from ..core.options import Reading
from ..core.progress import progress_bar
from ..core.tables import FILE, ROW
from .cascade import Cascade
from .choice import JudgeChoice, as_options
from .engines import Engine
from .job import Job, making_room, open_job
from .options import DEFAULT_STORE, Cluster
from .store.store import StorePath

log = logging.getLogger(__name__)

FAILURES_SHOWN = 10

Watch = Callable[[int, int], None]  # after each commit: pairs done, and pairs to score in all


@dataclass(frozen=True)
class Labeled:
    """`pairs` is `scored + reused + failed`. A repeat within the job counts as reused."""

    pairs: int
    scored: int
    reused: int
    failed: int
    scoring_seconds: float  # without loading the model
    judge: str
    by_member: dict[str, int]  # the rows that each model labelled; a cascade has two
    table: pl.LazyFrame = field(repr=False)  # on disk, so it may be larger than memory

    @property
    def labels(self) -> pl.DataFrame:
        return self.table.collect()

    @property
    def counts(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "table"}


@dataclass(frozen=True)
class Estimate:
    pairs: int
    new: int
    reused: int
    failed: int
    tokens: int  # in the new pairs' prompts
    distinct_tokens: int  # those left to compute once shared prefixes count once
    seconds: float
    judge: str


def label(
    pairs: Source,
    *,
    catalog: Source | None = None,
    judge: JudgeChoice = None,
    store: StorePath = DEFAULT_STORE,
    out: Destination | None = None,
    reading: Reading | None = None,
    cluster: Cluster | None = None,
    as_feature: bool = False,
    engines: Sequence[Engine] = (),
    watch: Watch | None = None,
) -> Labeled:
    """One output row for each pair, in order. What the store already has is not scored again.

    A judge that is only ever used `as_feature` doesn't become the store's judge. A caller that
    has its members' `engines` loaded may lend them. `watch` may raise, to stop the job.
    """
    if out is not None:
        check_destination(out, pairs, catalog, store)
    options, cluster = as_options(judge), cluster or Cluster()
    if cluster.ray and options.server:
        raise InputError("Choose --server or --ray. On Ray, vLLM runs with --engine vllm.")
    with open_job(pairs, catalog, options, store, reading, dry=False) as job:
        new = job.plan(as_feature)
        unscored, seconds = _score(job, cluster, engines, watch)
        table = spool(job.results())
    failures = table.filter(pl.col("_error").is_not_null())
    failed = failures.select(pl.len()).collect().item()
    for file, row, error in (
        failures.select(FILE, ROW, "_error").head(FAILURES_SHOWN).collect().rows()
    ):
        log.warning(f"{file}, row {row}: {error}")
    if failed:
        log.warning(f"{failed:,} pairs failed. The error column says why.")
        table = making_room(table, ["error"]).with_columns(error="_error")
    table = table.drop(FILE, ROW, "_error")
    if out is not None:
        write_table(table, out)
    given = dict(table.group_by("judge").agg(pl.count("grade")).collect().rows())
    by_member = {member.name: given.get(member.name, 0) for member in job.judge.members}
    scored = new - unscored
    reused = job.count - scored - failed
    return Labeled(job.count, scored, reused, failed, seconds, job.judge.name, by_member, table)


def estimate(
    pairs: Source,
    *,
    catalog: Source | None = None,
    judge: JudgeChoice = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> Estimate:
    """What `label` would cost. It times a few seconds of real scoring, and writes nothing."""
    with open_job(pairs, catalog, as_options(judge), store, reading, dry=True) as job:
        new, costs = job.plan(), np.zeros(3)
        sizes = [float(stage.backlog.size) for stage in job.stages]
        if isinstance(job.judge, Cascade):
            # Which of the new pairs will reach the LLM is not known yet, but their share is.
            sizes[1] += sizes[0] * job.judge.manifest.report.share_to_llm
            for shard in job.stages[0].backlog.shards(BATCH_ROWS):
                job.stages[1].backlog.add(shard)
        for stage in job.stages_with_work():
            costs += sizes[job.stages.index(stage)] * stage.trial()
    reused, (tokens, distinct, seconds) = job.count - new - job.unusable, costs.tolist()
    counts = job.count, new, reused, job.unusable, round(tokens), round(distinct)
    return Estimate(*counts, seconds, job.judge.name)


def _score(
    job: Job, cluster: Cluster, engines: Sequence[Engine], watch: Watch | None
) -> tuple[int, float]:
    """Score and commit the backlogs. Returns how many pairs failed, and the time that it took."""
    failed, seconds = 0, 0.0
    with ExitStack() as stack:
        for stage in job.stages_with_work():
            if cluster.ray:
                from .cluster.session import connected  # first, since it says what to install

                stack.enter_context(connected(cluster.ray))
                commits = stage.score_on(cluster)
            else:
                commits = stage.score(engines[job.stages.index(stage)] if engines else None)
            done, earlier = 0, seconds
            with progress_bar(stage.backlog.size, "pairs") as bar, closing(commits):
                for commit in commits:
                    done, failed = done + commit.pairs, failed + commit.failed
                    seconds = earlier + commit.seconds
                    bar.update(commit.pairs)
                    if watch:
                        watch(done, stage.backlog.size)
    return failed, seconds
