"""Human judgments into the store, and labels or judgments out of it."""

import logging
from dataclasses import replace
from typing import Any

import polars as pl

from ..core.errors import InputError
from ..core.files.exports import export_grades
from ..core.files.reader import Reader, Source
from ..core.files.spool import spool
from ..core.files.text import suffix_of
from ..core.files.writer import Destination, check_destination, write_table
from ..core.judgments import Judgments
from ..core.options import Reading
from ..core.products import DEFAULT_FIELDS, Products
from ..core.tables import CATALOG, GRADES
from .options import DEFAULT_STORE, ExportFormat
from .store.store import Store, StorePath

log = logging.getLogger(__name__)


def import_judgments(
    judgments: Source,
    *,
    scale: str | None = None,
    catalog: Source | None = None,
    rater: str | None = None,
    store: StorePath = DEFAULT_STORE,
    reading: Reading | None = None,
) -> dict[str, Any]:
    """With product text at hand, each judgment notes it, so that an edited product shows."""
    with Reader(reading) as reader:
        rows = reader.read(judgments, GRADES)
        listed = (
            None if catalog is None else reader.read(catalog, CATALOG.with_fields(DEFAULT_FIELDS))
        )
    graded = Judgments.of(rows, scale)
    frame, skipped = graded.frame.drop("product_hash", strict=False), 0
    if "id" in rows.spelled["query"].lower():
        log.warning("The queries are ids. To train on them, give their text with --queries.")
    if listed or "title" in rows.columns:
        frame = (
            Products(rows, listed, DEFAULT_FIELDS).hashed(frame).rename({"_hash": "product_hash"})
        )
    if listed:
        skipped = frame["product_hash"].null_count()
        frame = frame.drop_nulls("product_hash")
        if frame.is_empty():
            raise InputError(f"No product of {rows.name} is in {listed.name}.")
    if rater:
        named = pl.col("rater").fill_null(rater) if "rater" in frame else pl.lit(rater)
        frame = frame.with_columns(rater=named)
    with Store(store) as opened:
        known = opened.judgments.scales()
        if scale is None and known and graded.scale.name not in known:
            raise InputError(
                f"{rows.name} looks like the {graded.scale.name} scale, and the store's judgments "
                f"are on {', '.join(known)}. Say which it is with --scale."
            )
        imported = opened.judgments.add(replace(graded, frame=frame))
    return {"imported": imported, "not_in_catalog": skipped, "scale": graded.scale.name}


def export(
    out: Destination,
    *,
    format: ExportFormat | None = None,
    human: bool = False,
    judge: str | None = None,
    scale: str | None = None,
    market: str | None = None,
    store: StorePath = DEFAULT_STORE,
) -> int:
    """Write a judge's labels, or with `human` the judgments. Returns the number of rows."""
    format = format or ("qrels" if suffix_of(str(out)) == ".qrels" else "table")
    check_destination(out, store, any_format=format in ("qrels", "quepid", "workbench"))
    with Store(store, create=False) as opened:
        if human or (judge is None and not opened.judges.all(as_feature=False)):
            judgments = opened.judgments.all(scale)
            on, levels = judgments.scale, judgments.frame["level"].unique()
            grade = pl.col("level").replace_strict({level: on.spell(level) for level in levels})
            table = judgments.frame.lazy().select(
                "query",
                "product_id",
                "market",
                grade.alias("grade"),
                "rater",
                "at_random",
                "judged_at",
                "level",
            )
            pair = "query", "product_id", "market"
            grades = table.group_by(pair).agg(pl.mean("level")).sort(pair)
        else:
            chosen = opened.judges.get(judge)
            on = chosen.manifest.scale
            level = pl.col("grade").replace_strict(on.names, range(len(on.names)))
            table = grades = (
                spool(opened.labels(chosen).all()).drop("product_hash").with_columns(level=level)
            )
    table = table if format == "table" else grades
    table = table.filter(market=market) if market else table
    rows, markets = table.select(pl.len(), pl.col("market").count()).collect().row(0)
    if format == "table":
        write_table(table.drop("level", *(() if markets else ["market"])), out)
    else:
        export_grades(table, on, format, out)
    return rows
