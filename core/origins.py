"""Which data a result came from, and whether that was simulated."""

import os
import re
from pathlib import Path

import polars as pl

from .files.writer import whole_file
from .records import Record

MARKER = "SIMULATED"  # a file that names the simulated tables in its folder
SIMULATOR = "simulator"  # the rater of made-up judgments, so that they show in a store too
ORIGIN = "origin.json"  # beside results that have no manifest


def by_simulator(judgments: pl.DataFrame) -> bool:
    return "rater" in judgments and SIMULATOR in judgments["rater"].cast(pl.String)


class Origin(Record):
    name: str
    simulated: bool

    @classmethod
    def of(cls, source: object) -> "Origin":
        if not isinstance(source, str | os.PathLike):
            return cls(name="a table in memory", simulated=False)
        # A report is passed around, so it gets no folders, buckets or signed links.
        path = Path(os.fspath(source).partition("?")[0]).expanduser()
        marker = path.parent / MARKER
        tables = re.findall(r"\w+", marker.read_text()) if marker.is_file() else []
        return cls(name=path.name, simulated=path.stem in tables)

    def write(self, folder: Path) -> None:
        with whole_file(folder / ORIGIN) as file:
            file.write(self.model_dump_json().encode())
