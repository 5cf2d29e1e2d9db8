"""A labeling job's steps: find what the store lacks, score it, and read it all back."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Rows, Source
from ..core.files.spool import batches_of
from ..core.options import Reading
from ..core.products import Products, read_with_products
from ..core.queries import QUERY_KEY
from ..core.tables import FILE, PAIRS, ROW
from .backlog import Backlog
from .cascade import AnyJudge, Cascade, member_options
from .choice import choose_judge
from .options import JudgeOptions
from .stage import Stage
from .store.store import Store, StorePath

log = logging.getLogger(__name__)

_PAIR_COLUMNS = ("query", "product_id", "market")


@contextmanager
def open_job(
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
    absent = {*judge.manifest.fields} - {*products.fields}
    if absent and judge.manifest.training_queries:
        log.warning(
            f"The judge was trained with {', '.join(sorted(absent))}, which is absent here."
        )
    log.info(f"Product fields: {', '.join(products.fields)}")
    with Store(path, create=not dry) as store, ExitStack() as stack:
        stages = [
            Stage(member, own, store, stack.enter_context(Backlog(member.manifest.prompt.order)))
            for member, own in member_options(judge, options)
        ]
        yield Job(rows, products, judge, store, stages, dry)


@dataclass
class Job:
    rows: Rows
    products: Products
    judge: AnyJudge
    store: Store
    stages: list[Stage]  # one for each member of the judge
    dry: bool
    count: int = 0
    unusable: int = 0

    def plan(self, as_feature: bool = False) -> int:
        """Fill the backlogs, and say how many distinct pairs have no label yet."""
        first_fault = ""
        for batch, keys in self._batches():
            usable = keys.filter(pl.col("error").is_null())
            if len(usable) and self.count == self.unusable and not self.dry:
                self.store.judges.add(self.judge, as_feature=as_feature)
            if len(batch) and not self.count:
                first_fault = f"{batch[FILE][0]}, row {batch[ROW][0]}: {keys['error'][0]}"
            self.count += len(batch)
            self.unusable += len(batch) - len(usable)
            self.stages[0].ask(usable, remember=not self.dry)
            self._pass_on(usable)
        if self.count and self.count == self.unusable:
            raise InputError(f"No pair can be labelled. {first_fault}.")
        new = sum(stage.backlog.size for stage in self.stages)
        log.info(f"{self.count:,} pairs, {new:,} to score.")
        return new

    def stages_with_work(self) -> Iterator[Stage]:
        """The caller scores each before it takes the next, whose work depends on those labels."""
        for stage in self.stages:
            if stage is not self.stages[0] and self.stages[0].backlog.size and not self.dry:
                for _, keys in self._batches():
                    self._pass_on(keys.filter(pl.col("error").is_null()))
                log.info(f"{stage.backlog.size:,} pairs go on to {stage.judge.name}.")
            if stage.backlog.size:
                stage.backlog.add_texts(self.products.texts())
                yield stage

    def _pass_on(self, keys: pl.DataFrame) -> None:
        if isinstance(self.judge, Cascade):
            first, last = self.stages
            unsure = self.judge.unsure(self.store.labels(first.judge).lookup(keys))
            last.ask(keys.filter(unsure), remember=not self.dry)

    def results(self) -> Iterator[pl.DataFrame]:
        labels = self.store.labels(self.judge)
        spelled = self.rows.spelled
        kept_names = {ours: spelled[ours] for ours in spelled if ours not in _PAIR_COLUMNS}
        for batch, keys in self._batches():
            found = labels.lookup(keys)
            lost = pl.when(found["relevance"].is_null()).then(pl.lit("its label was pruned"))
            error = pl.coalesce(keys["error"], found["error"], lost).alias("_error")
            found = found.drop("error")
            batch = making_room(batch.lazy().rename(kept_names), found.columns).collect()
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
            .when(pl.col("query_key").str.len_bytes() > (longest := self.store.longest_query))
            .then(pl.lit(f"the query is longer than the {longest:,} bytes that the store holds"))
            .when(pl.col("product_hash").is_null())
            .then(product + absent)
        )
        for batch in batches_of(self.rows.frame, self.products.batch_rows):
            keys = self.products.hashed(batch).select(
                "query", "product_id", QUERY_KEY, market=market, product_hash="_hash"
            )
            yield batch, keys.with_columns(error=error)


def making_room(table: pl.LazyFrame, wanted: list[str]) -> pl.LazyFrame:
    """Move the input's columns out of the way of ours: `grade` becomes `input_grade`."""
    taken = set(table.collect_schema())
    moves = {}
    for name in taken & set(wanted):
        moves[name] = f"input_{name}"
        while moves[name] in taken:
            moves[name] = f"input_{moves[name]}"
    return table.rename(moves)
