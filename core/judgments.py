"""Human grades, read onto a scale."""

import logging
from dataclasses import dataclass, replace

import polars as pl

from .errors import InputError
from .files.reader import Rows
from .queries import QUERY_KEY
from .scales import Scale, infer_scale, load_scale
from .tables import FILE, ROW

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Judgments:
    """Graded rows, with `query_key` and `level`: 0 for the worst grade, and maybe a fraction."""

    frame: pl.DataFrame
    scale: Scale
    name: str

    @classmethod
    def of(cls, rows: Rows, scale: str | Scale | None = None) -> "Judgments":
        """Rows without a grade are not judged yet, and are left out."""
        frame = rows.frame.with_columns(QUERY_KEY).collect()
        if ungraded := frame["grade"].null_count():
            log.info(f"{rows.name}: left out {ungraded:,} rows without a grade.")
            frame = frame.drop_nulls("grade")
        if frame.is_empty():
            raise InputError(f"{rows.name} holds no grades.")
        for column in ("query", "product_id"):
            refuse(frame.filter(pl.col(column).is_null()), f"the {column} is empty.")
        spellings = frame["grade"].unique()
        scale = load_scale(scale) if scale else infer_scale(spellings)
        levels = {spelling: scale.level(spelling) for spelling in spellings}
        frame = frame.with_columns(
            level=pl.col("grade").replace_strict(levels, return_dtype=pl.Float64)
        )
        if len(unknown := frame.filter(pl.col("level").is_null())):
            refuse(
                unknown,
                f"{unknown['grade'][0]!r} is not a grade of the {scale.name} scale "
                f"({', '.join(scale.names)}). Correct it, or choose a scale with --scale.",
            )
        return cls(frame, scale, rows.name)

    def where(self, keep: pl.Expr) -> "Judgments":
        return replace(self, frame=self.frame.filter(keep))


def refuse(bad_rows: pl.DataFrame, problem: str) -> None:
    """Stop at the first of these rows, if there is any."""
    if len(bad_rows):
        more = f" {len(bad_rows) - 1:,} more rows are like it." if len(bad_rows) > 1 else ""
        raise InputError(f"{bad_rows[FILE][0]}, row {bad_rows[ROW][0]}: {problem}{more}")
