"""TREC qrels and runs: fields between spaces, and no header."""

import re
from collections.abc import Iterator
from urllib.parse import quote, unquote

import polars as pl

from ..errors import InputError
from ..queries import map_distinct
from ..tables import ROW

_QRELS = re.compile(r"\S+\s+Q?\d\s+\S+\s+-?\d+(\.\d+)?\s*")
_RUN = re.compile(r"\S+\s+(Q0|0)\s+\S+\s+\d+\s+\S+\s+\S.*\s*")
_ID = r"^\w{0,5}[-_]?\d+$"


def is_trec(line: str) -> bool:
    return bool(_QRELS.fullmatch(line) or _RUN.fullmatch(line))


def read_trec(lines: Iterator[str], path: str) -> pl.DataFrame:
    fields = (
        pl.DataFrame({"line": list(lines)})
        .with_row_index(ROW, 1)
        .filter(~pl.col("line").str.contains(r"^\s*(#|$)"))
        .select(pl.col(ROW).cast(pl.Int64), fields=pl.col("line").str.extract_all(r"\S+"))
    )
    field, count = pl.col("fields").list, pl.col("fields").list.len()
    is_qrels = len(fields["fields"][0]) == 4
    if len(bad := fields.filter(count != 4 if is_qrels else count < 6)):
        raise InputError(f"{path}, row {bad[ROW][0]}: expected {4 if is_qrels else 6} fields.")
    # A negative grade marks a document that was pooled but never judged.
    grade = pl.when(~field.get(3).str.starts_with("-")).then(field.get(3))
    table = fields.select(
        ROW,
        query=map_distinct(field.get(0), unquote),
        product_id=map_distinct(field.get(2), unquote),
        **({"grade": grade} if is_qrels else {"score": field.get(4)}),
    )
    only_ids = table["query"].str.contains(_ID).all()
    return table.rename({"query": "query_id"}) if only_ids else table


def trec_field(column: str) -> pl.Expr:
    """Text as one field: spaces, and the marks that reading would misread, are percent-encoded."""
    return map_distinct(column, lambda text: re.sub(r"[\s%#]", lambda m: quote(m[0]), text))
