"""Label a table of pairs of any size: find what the store lacks, score it, and read it all back."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Rows, Source
from ..core.files.spool import batches_of, spool
from ..core.files.writer import Destination, check_destination, write_table
from ..core.options import Reading
from ..core.products import Products, read_with_products
from ..core.progress import progress_bar
from ..core.queries import QUERY_KEY
from ..core.tables import FILE, PAIRS, ROW
from .backlog import Backlog
from .choice import JudgeChoice, as_options, choose_judge
from .engines import Engine
from .engines.tree import new_token_counts
from .judge import Judge
from .loading import checked_engine
from .options import DEFAULT_STORE, JudgeOptions
from .scoring import prompts_of, score_in_chunks
from .store.store import Store, StorePath

log = logging.getLogger(__name__)

FAILURES_SHOWN = 10
TRIAL_SECONDS = 3  # how long a dry run scores for
TRIAL_PAIRS = 20_000  # how many prompts a dry run counts the tokens of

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
    as_feature: bool = False,
    engine: Engine | None = None,
    watch: Watch | None = None,
) -> Labeled:
    """One output row for each pair, in order. What the store already has is not scored again.

    A judge that is only ever used `as_feature` doesn't become the store's judge. A caller that
    has the judge's `engine` loaded may lend it. `watch` may raise, to stop the job.
    """
    if out is not None:
        check_destination(out, pairs, catalog, store)
    with _open_job(pairs, catalog, as_options(judge), store, reading, dry=False) as job:
        job.plan(dry=False, as_feature=as_feature)
        scored, seconds = job.score(engine, watch)
        table = spool(job.results())
    failures = table.filter(pl.col("_error").is_not_null())
    failed = failures.select(pl.len()).collect().item()
    for file, row, error in (
        failures.select(FILE, ROW, "_error").head(FAILURES_SHOWN).collect().rows()
    ):
        log.warning(f"{file}, row {row}: {error}")
    if failed:
        log.warning(f"{failed:,} pairs failed. The error column says why.")
        table = _making_room(table, ["error"]).with_columns(error="_error")
    table = table.drop(FILE, ROW, "_error")
    if out is not None:
        write_table(table, out)
    reused = job.count - scored - failed
    return Labeled(job.count, scored, reused, failed, seconds, job.judge.name, table)


def estimate(
    pairs: Source,
    *,
    catalog: Source | None = None,
    judge: JudgeChoice = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> Estimate:
    """What `label` would cost. It times a few seconds of real scoring, and writes nothing."""
    with _open_job(pairs, catalog, as_options(judge), store, reading, dry=True) as job:
        job.plan(dry=True)
        new = job.backlog.size
        costs = job.trial() if new else (0, 0, 0.0)
    reused = job.count - new - job.unusable
    return Estimate(job.count, new, reused, job.unusable, *costs, job.judge.name)


@contextmanager
def _open_job(
    pairs: Source,
    catalog: Source | None,
    options: JudgeOptions,
    path: StorePath,
    reading: Reading | None,
    dry: bool,
) -> Iterator["Job"]:
    with Store(path, create=False) as store:
        judge = choose_judge(store.judges, options)
    with Reader(reading) as reader:
        rows, products = read_with_products(reader, pairs, PAIRS, catalog, judge.manifest.fields)
    options.check_fields(products.fields)
    if judge.manifest.report and (absent := {*judge.manifest.fields} - {*products.fields}):
        log.warning(
            f"The judge was trained with {', '.join(sorted(absent))}, which is absent here."
        )
    log.info(f"Product fields: {', '.join(products.fields)}")
    with Store(path, create=not dry) as store, Backlog(judge.manifest.prompt.order) as backlog:
        yield Job(rows, products, judge, options, store, backlog)


@dataclass
class Job:
    rows: Rows
    products: Products
    judge: Judge
    options: JudgeOptions
    store: Store
    backlog: Backlog
    count: int = 0
    unusable: int = 0

    def plan(self, dry: bool, as_feature: bool = False) -> None:
        """Fill the backlog with the pairs that have no label yet."""
        labels, first_fault = self.store.labels(self.judge), ""
        for batch, keys in self._batches():
            usable = keys.filter(pl.col("error").is_null())
            if len(usable) and self.count == self.unusable and not dry:
                self.store.judges.add(self.judge, as_feature=as_feature)
                labels = self.store.labels(self.judge)
            if len(batch) and not self.count:
                first_fault = f"{batch[FILE][0]}, row {batch[ROW][0]}: {keys['error'][0]}"
            self.count += len(batch)
            self.unusable += len(batch) - len(usable)
            self.backlog.add(labels.missing(usable, remember=not dry))
        if self.count and self.count == self.unusable:
            raise InputError(f"No pair can be labelled. {first_fault}.")
        log.info(f"{self.count:,} pairs, {self.backlog.size:,} to score.")
        if self.backlog.size:
            self.backlog.add_texts(self.products.texts())

    def score(self, lent: Engine | None, watch: Watch | None) -> tuple[int, float]:
        """Score and commit the backlog. Returns how many labels that made, and in what time."""
        if not self.backlog.size:
            return 0, 0.0
        labels, scored, done = self.store.labels(self.judge), 0, 0
        own = checked_engine(self.judge, self.options, self.store.judges, keep=True)
        with (
            nullcontext(lent) if lent else own as engine,
            progress_bar(self.backlog.size, "pairs") as bar,
        ):
            start = time.perf_counter()
            for chunk, outcomes in score_in_chunks(self.backlog, self.judge.prompter, engine):
                labels.save([work[:2] for work in chunk], outcomes)
                scored += sum(not isinstance(outcome, str) for outcome in outcomes)
                done += len(chunk)
                bar.update(len(chunk))
                if watch:
                    watch(done, self.backlog.size)
        return scored, time.perf_counter() - start

    def trial(self) -> tuple[int, int, float]:
        """The backlog's tokens, distinct tokens and seconds, scaled up from its start."""
        sample = list(islice(self.backlog, TRIAL_PAIRS))
        prompts = prompts_of(sample, self.judge.prompter)
        lengths = [len(prompt) for prompt in prompts]
        costs = new_token_counts(prompts) if self.judge.manifest.kind == "llm" else lengths
        with checked_engine(self.judge, self.options, self.store.judges, keep=False) as engine:
            start, done, seconds = time.perf_counter(), 0, 0.0
            for chunk, _ in score_in_chunks(sample, self.judge.prompter, engine):
                done, seconds = done + len(chunk), time.perf_counter() - start
                if seconds > TRIAL_SECONDS:
                    break
        whole = self.backlog.size / len(sample)
        distinct = round(sum(costs) * whole)
        return round(sum(lengths) * whole), distinct, seconds * distinct / sum(costs[:done])

    def results(self) -> Iterator[pl.DataFrame]:
        labels = self.store.labels(self.judge)
        spelled = self.rows.spelled
        kept_names = {ours: spelled[ours] for ours in spelled if ours not in _PAIR_COLUMNS}
        for batch, keys in self._batches():
            found = labels.lookup(keys)
            lost = pl.when(found["relevance"].is_null()).then(pl.lit("its label was pruned"))
            error = pl.coalesce(keys["error"], found["error"], lost).alias("_error")
            found = found.drop("error")
            batch = _making_room(batch.lazy().rename(kept_names), found.columns).collect()
            yield batch.hstack(found).with_columns(error)

    def _batches(self) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Each batch of the input, and its keys in the store or the reason that a row has none."""
        market = "market" if "market" in self.rows.columns else pl.lit(None, pl.String)
        product = pl.format("product {}", pl.col("product_id").fill_null("without an id"))
        inline = self.products.inline
        absent = " has no text" if inline else " is not in the catalog, or has no text there"
        error = (
            pl.when(pl.col("query_key").fill_null("") == "")
            .then(pl.lit("the query is empty"))
            .when(pl.col("product_hash").is_null())
            .then(product + absent)
        )
        for batch in batches_of(self.rows.frame, self.products.batch_rows):
            keys = self.products.hashed(batch).select(
                "query", "product_id", QUERY_KEY, market=market, product_hash="_hash"
            )
            yield batch, keys.with_columns(error=error)


_PAIR_COLUMNS = ("query", "product_id", "market")


def _making_room(table: pl.LazyFrame, wanted: list[str]) -> pl.LazyFrame:
    """Move the input's columns out of the way of ours: `grade` becomes `input_grade`."""
    taken = set(table.collect_schema())
    moves = {}
    for name in taken & set(wanted):
        moves[name] = f"input_{name}"
        while moves[name] in taken:
            moves[name] = f"input_{moves[name]}"
    return table.rename(moves)
