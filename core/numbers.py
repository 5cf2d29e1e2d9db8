"""Numbers in users' tables, however a file spelled them."""

from collections.abc import Collection

import polars as pl

from .tables import FILE, PAIRS, ROW

_CODES = ("id", "sku", "ean", "upc", "gtin", "barcode")


def as_number(schema: pl.Schema, column: str) -> pl.Expr:
    """Null where a text is not a number. A decimal comma is a point."""
    value = pl.col(column)
    if schema[column] == pl.String:
        value = value.str.strip_chars().str.replace(",", ".")
    return value.cast(pl.Float64, strict=False).fill_nan(None)


def numeric_columns(frame: pl.DataFrame, taken: Collection[str]) -> list[str]:
    """Columns that are nearly all numbers. Codes such as `category_id` don't count."""
    reserved, schema = {*taken, *PAIRS.aliases, FILE, ROW}, frame.schema
    return [
        name
        for name, dtype in schema.items()
        if name not in reserved
        and name.lower().replace(" ", "_").rpartition("_")[2] not in _CODES
        and (dtype.is_numeric() or dtype in (pl.String, pl.Boolean))
        and frame.select(as_number(schema, name).count()).item() > 0.9 * frame[name].count()
    ]
