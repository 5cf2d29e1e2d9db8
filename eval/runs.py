"""Score runs against human judgments, and compare them."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Reader, Source
from ..core.judgments import Judgments, refuse
from ..core.numbers import as_number
from ..core.options import Reading
from ..core.queries import QUERY_KEY
from ..core.scales import Scale
from ..core.tables import FILE, GRADES, ROW, RUN
from .intervals import Interval, mean_interval
from .matching import PAIR, TrainedOn, pooled, topic, unseen
from .metrics import DEFAULT_METRICS, Metric, per_query

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    runs: dict[str, dict[str, Interval]]  # by run, then by metric
    differences: dict[str, dict[str, Interval]]  # each later run minus the first, paired by query
    per_query: pl.DataFrame
    scale: Scale
    queries: int
    left_out: int  # queries that a judge was trained on


def evaluate_runs(
    runs: Source | Sequence[Source] | Mapping[str, Source],
    judgments: Source,
    *,
    metrics: Sequence[str] = (),
    scale: str | Scale | None = None,
    trained_on: TrainedOn | None = None,
    reading: Reading | None = None,
) -> Evaluation:
    """Means over all judged queries; one that a run lacks counts as 0. Labels are a valid run."""
    wanted = [Metric.parse(name) for name in dict.fromkeys(metrics or DEFAULT_METRICS)]
    with Reader(reading) as reader:
        human = Judgments.of(reader.read(judgments, GRADES), scale)
        tables = {name: read_run(reader, run) for name, run in named(runs).items()}
    human, left_out = unseen(human, list(tables.values()), trained_on)
    by = topic(human.frame, *tables.values())
    grades = pooled(human, by).select(*PAIR, "level", "gain")
    levels = {metric: relevant_from(metric, human.scale) for metric in wanted}
    values = {
        name: per_query(ranking(name, table.with_columns(by), grades), grades, levels)
        for name, table in tables.items()
    }
    first, *others = values

    def intervals(frame: pl.DataFrame, least: float) -> dict[str, Interval]:
        return {column.name: mean_interval(column.to_numpy(), least, 1) for column in frame}

    numbers = {name: frame.drop("topic") for name, frame in values.items()}
    return Evaluation(
        runs={name: intervals(frame, 0) for name, frame in numbers.items()},
        differences={name: intervals(numbers[name] - numbers[first], -1) for name in others},
        per_query=pl.concat(
            frame.select(pl.lit(name).alias("run"), pl.all()).rename({"topic": "query"})
            for name, frame in values.items()
        ),
        scale=human.scale,
        queries=len(values[first]),
        left_out=left_out,
    )


def named(runs: Source) -> dict[str, Source]:
    """A file goes by its name without the extension, unless another run has that name too."""
    if isinstance(runs, Mapping):
        return dict(runs)
    runs = runs if isinstance(runs, list | tuple) else [runs]
    paths = [
        os.fspath(run) if isinstance(run, str | os.PathLike) else f"run {number}"
        for number, run in enumerate(runs, 1)
    ]
    stems = [Path(path.removesuffix(".gz")).stem for path in paths]
    return dict(zip(stems if len(set(stems)) == len(set(paths)) else paths, runs, strict=True))


def read_run(reader: Reader, source: Source) -> pl.DataFrame:
    rows = reader.read(source, RUN)
    kept = [name for name in ("market", "judge", "trained_on") if name in rows.columns]
    frame = rows.frame.select(FILE, ROW, QUERY_KEY, "product_id", "score", *kept).collect()
    if unscored := frame["score"].null_count():
        log.warning(f"{rows.name}: left out {unscored:,} rows without a score.")
    frame = frame.drop_nulls("score").with_columns(as_number(frame.schema, "score"))
    refuse(frame.filter(pl.col("score").is_null()), "the score is not a number.")
    return frame.drop_nulls("product_id")


def ranking(name: str, run: pl.DataFrame, grades: pl.DataFrame) -> pl.DataFrame:
    run = run.join(grades, "topic", "semi").unique([*PAIR, "score"]).sort(FILE, ROW)
    hint = " If that is by market, every file needs a market column." * ("market" in run)
    twice = run.filter(~pl.struct(PAIR).is_first_distinct())
    refuse(twice, f"this pair has two different scores.{hint}")
    if run.join(grades, PAIR, "semi").is_empty():
        raise InputError(
            f"No pair of {name} is judged. Do both files use the same queries and ids?"
        )
    if absent := grades["topic"].n_unique() - run["topic"].n_unique():
        log.warning(f"{name} lacks {absent:,} of the judged queries. They count as 0.")
    return run.select(*PAIR, "score")


def relevant_from(metric: Metric, scale: Scale) -> float:
    level = 1 if metric.relevant_from is None else scale.level(metric.relevant_from)
    if level is None:
        raise InputError(f"{metric.name}: the {scale.name} scale has {', '.join(scale.names)}.")
    return level
