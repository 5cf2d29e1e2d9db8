"""A judge of two members: a cross-encoder settles what it is sure of, and an LLM gets the rest."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from ..core.files.writer import whole_file
from ..core.records import Record
from ..core.scales import Scale
from ..eval.intervals import Interval
from .judge import Judge, SavedJudge
from .options import JudgeOptions

CASCADE = "cascade.json"
FORMAT_VERSION = 1


class Check(Record):
    """How the thresholds did on other queries than they were fitted on."""

    wanted: float
    fitted_pairs: int
    checked_pairs: int
    agreement: Interval
    share_to_llm: float


class CascadeManifest(Record):
    format_version: int = FORMAT_VERSION
    kind: Literal["cascade"] = "cascade"
    first: SavedJudge
    last: SavedJudge
    thresholds: tuple[float, ...]  # the least probability that settles each grade, worst first
    report: Check

    @property
    def scale(self) -> Scale:
        return self.last.manifest.scale

    @property
    def fields(self) -> tuple[str, ...]:
        return self.last.manifest.fields

    @property
    def training_queries(self) -> tuple[str, ...]:
        return self.first.manifest.training_queries + self.last.manifest.training_queries


@dataclass(frozen=True, eq=False)
class Cascade:
    """Its members have one scale and read the same fields, so a pair has one key under both."""

    source: str  # its folder's absolute path
    manifest: CascadeManifest

    @classmethod
    def read(cls, folder: Path) -> "Cascade":
        folder = folder.resolve()
        manifest = CascadeManifest.read_versioned(folder / CASCADE, FORMAT_VERSION)
        moved = {
            role: member.changed(source=os.path.normpath(folder / member.source))
            for role, member in (("first", manifest.first), ("last", manifest.last))
            if member.source.startswith("..")
        }
        return cls(str(folder), manifest.changed(**moved))

    def write(self) -> None:
        """Members' folders go by relative paths, so that the three can move together."""
        moved = {
            role: member.changed(source=os.path.relpath(member.source, self.source))
            for role, member in (("first", self.manifest.first), ("last", self.manifest.last))
            if Path(member.source).is_absolute()
        }
        with whole_file(Path(self.source) / CASCADE) as file:
            file.write(self.manifest.changed(**moved).model_dump_json(indent=1).encode())

    @cached_property
    def members(self) -> tuple[Judge, Judge]:
        return self.manifest.first.open(), self.manifest.last.open()

    @cached_property
    def fingerprint(self) -> str:
        facts = [member.fingerprint for member in self.members], self.manifest.thresholds
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    @property
    def name(self) -> str:
        return f"{Path(self.source).name}@{self.fingerprint[:12]}"

    def describe(self) -> str:
        return f"{self.name}, which is {', then '.join(m.describe() for m in self.members)}"

    def unsure(self, labels: pl.DataFrame) -> pl.Series:
        """Which of the cross-encoder's labels don't stand. A row without one is not passed on."""
        return falls_short(labels, self.manifest.scale, self.manifest.thresholds)


AnyJudge = Judge | Cascade


def confidence(scale: Scale) -> pl.Expr:
    return pl.max_horizontal(f"p_{name}" for name in scale.names)


def falls_short(labels: pl.DataFrame, scale: Scale, thresholds: tuple[float, ...]) -> pl.Series:
    least = pl.col("grade").replace_strict(scale.names, thresholds, return_dtype=pl.Float64)
    return labels.select((confidence(scale) < least).fill_null(False)).to_series()


def merged(labels: pl.DataFrame, unsure: pl.Series, later: pl.DataFrame) -> pl.DataFrame:
    """The cross-encoder's labels, with the LLM's `later` ones in the unsure rows."""
    passed = labels.filter(unsure).with_columns(c for c in later if c.name in labels)
    settled_first = np.argsort(unsure.to_numpy(), kind="stable")
    return pl.concat([labels.filter(~unsure), passed])[np.argsort(settled_first)]


def member_options(judge: AnyJudge, options: JudgeOptions) -> list[tuple[Judge, JudgeOptions]]:
    """A server is for the last member. A cross-encoder before it runs in process."""
    *earlier, last = judge.members
    return [*((member, replace(options, server=())) for member in earlier), (last, options)]
