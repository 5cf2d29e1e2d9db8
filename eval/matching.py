"""Line a system's rows up with human judgments."""

import logging
from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.reader import Rows
from ..core.judgments import Judgments
from ..core.numbers import as_flag, as_number
from ..core.scales import Scale, infer_scale
from ..core.tables import Table

log = logging.getLogger(__name__)

PAIR = ["topic", "product_id"]
# The queries that a judge, named as in a labels table, was trained on.
TrainedOn = Callable[[str], Collection[str]]


def topic(*frames: pl.DataFrame) -> pl.Expr:
    """A query, within its market where every table has one."""
    if all("market" in frame and frame["market"].count() for frame in frames):
        return pl.concat_str("query_key", "market", separator=" @", ignore_nulls=True).alias(
            "topic"
        )
    return pl.col("query_key").alias("topic")


def pooled(judgments: Judgments, by: pl.Expr) -> pl.DataFrame:
    """One row a pair, with the raters' mean `level` and `gain`."""
    frame, gains = judgments.frame, judgments.scale.gains
    gain = np.interp(frame["level"], range(len(gains)), gains)
    opinions = frame.with_columns(by, gain=gain)
    opinions = opinions.unique([*PAIR, "level", *{"rater"} & {*frame.columns}], maintain_order=True)
    means = pl.col("level", "gain")
    return opinions.group_by(PAIR, maintain_order=True).agg(
        means.mean(), pl.exclude("level", "gain").first()
    )


def chances_of(labels: pl.DataFrame, scale: Scale) -> np.ndarray | None:
    """(pairs, grades), where the labels have probabilities."""
    wanted = Table("labels", (), {f"p_{name}": "" for name in scale.names})
    found = wanted.match(labels.columns, {}, "the labels")
    if len(found) < len(scale.names):
        return None
    columns = map(found.__getitem__, wanted.aliases)
    return labels.select(as_number(labels.schema, name).fill_null(0) for name in columns).to_numpy()


def common_scale(labels: Rows, judgments: Rows) -> Scale:
    """A judge may never give some grade, so both tables and the `p_` columns tell the scale."""
    theirs, ours = (
        set(rows.frame.select("grade").drop_nulls().unique().collect()["grade"])
        for rows in (labels, judgments)
    )
    if "judge" in labels.columns:
        theirs |= {name[2:] for name in labels.columns if name.startswith("p_")}
    scale = infer_scale(theirs | ours)
    for rows, spellings in ((labels, theirs), (judgments, ours)):
        own = infer_scale(spellings)
        # Numbers fit any scale that is long enough, which doesn't make them that scale's grades.
        if own.names[-1].isdigit() and not scale.names[-1].isdigit():
            raise InputError(
                f"{rows.name} looks like the {own.name} scale, and the other file like "
                f"{scale.name}. If they are one scale, name it with --scale."
            )
    return scale


def unseen(
    judgments: Judgments, systems: Sequence[pl.DataFrame], trained_on: TrainedOn | None
) -> tuple[Judgments, int]:
    """The judgments without the queries that any of the models learnt from, and how many went."""
    named = (frame["judge"].cast(pl.String) for frame in systems if "judge" in frame)
    judges = {name for names in named for name in names.drop_nulls().unique()}
    seen = {query for name in judges for query in trained_on(name)} if trained_on else set()
    for frame in (frame for frame in systems if "trained_on" in frame):  # a ranker's run
        seen.update(frame.filter(as_flag("trained_on"))["query_key"].unique())
    left_out = seen.intersection(judgments.frame["query_key"].unique())
    if left_out:
        log.warning(f"Left out {len(left_out):,} queries that a model was trained on.")
        judgments = judgments.where(~pl.col("query_key").is_in(list(left_out)))
        if judgments.frame.is_empty():
            raise InputError(f"A model was trained on every query of {judgments.name}.")
    return judgments, len(left_out)
