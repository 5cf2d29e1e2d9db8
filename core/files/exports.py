"""Grades in the formats that other tools import."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import IO

import polars as pl

from ..errors import InputError
from ..scales import Scale
from .grids import FORMULA
from .spool import batches_of
from .trec import trec_field
from .writer import Destination, check_destination, whole_file, write_json_array, write_table


def export_grades(grades: pl.LazyFrame, scale: Scale, format: str, out: Destination) -> None:
    """`grades` has one row a pair, sorted by query: `query`, `product_id`, `market` and `level`."""
    level = (pl.col("level") + 0.5).floor().cast(pl.Int64)
    if format in ("esci", "wands"):
        if scale.name != format:
            raise InputError(f"The {format} format needs the {format} scale, not {scale.name}.")
        names = [name[0].upper() if format == "esci" else name.title() for name in scale.names]
        name = level.replace_strict(dict(enumerate(names)), return_dtype=pl.String)
        columns = {"product_locale": "market", "esci_label": name}
        columns = columns if format == "esci" else {"label": name}
        write_table(grades.select("query", "product_id", **columns), out)
        return
    check_destination(out, any_format=True)
    if grades.select(pl.col("market").n_unique()).collect().item() > 1:
        raise InputError(f"The {format} format has no market column. Choose one with --market.")
    # Whole grades only: trec_eval reads 0.9 as 0, and Workbench takes anything above 0 as relevant.
    rated = grades.select("query", "product_id", rating=level + scale.lowest)
    with whole_file(out) as file:
        _WRITERS[format](rated, file, Path(out).stem)


def _qrels(rated: pl.LazyFrame, file: IO[bytes], _name: str) -> None:
    line = pl.format("{} 0 {} {}\n", trec_field("query"), trec_field("product_id"), "rating")
    for batch in batches_of(rated.select(line)):
        file.write("".join(batch.to_series()).encode())


def _quepid(rated: pl.LazyFrame, file: IO[bytes], _name: str) -> None:
    # Quepid keeps a formula as text with a space, which its import trims.
    text = pl.col("query", "product_id").str.replace(f"^({FORMULA})", " ${1}")
    rows = rated.with_columns(text).rename({"product_id": "docid"})
    for number, batch in enumerate(batches_of(rows)):
        file.write(batch.write_csv(include_header=number == 0).encode())


def _workbench(rated: pl.LazyFrame, file: IO[bytes], name: str) -> None:
    rating = pl.struct(docId="product_id", rating=pl.col("rating").cast(pl.String))
    lists = rated.group_by("query", maintain_order=True).agg(ratings=rating)
    head = f'{{"name": {json.dumps(name)}, "type": "IMPORT_JUDGMENT", "judgmentRatings": '
    file.write(head.encode())
    write_json_array((batch.write_json()[1:-1] for batch in batches_of(lists)), file)
    file.write(b"}\n")


_WRITERS: dict[str, Callable[[pl.LazyFrame, IO[bytes], str], None]] = {
    "qrels": _qrels,
    "quepid": _quepid,
    "workbench": _workbench,
}
