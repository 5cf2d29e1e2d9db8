"""Numbers in users' tables, however a file spelled them."""

from collections.abc import Collection

import polars as pl

from .tables import FILE, PAIRS, ROW

_CODES = ("id", "sku", "ean", "upc", "gtin", "barcode")


def as_number(schema: pl.Schema, column: str) -> pl.Expr:
    """Null where a text is not a number. `$1,299.50` and `1.299,5 €` are one number.

    `1,299` alone is a thousand, unless its column has a comma that can only be a decimal one.
    """
    value = pl.col(column)
    if schema[column] == pl.String:
        text = value.str.replace_all(r"[\p{Sc}\s]", "")
        grouped = text.str.contains(r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
        decimal = (text.str.contains(r"^[+-]?[\d.]*,\d+([eE].*)?$") & ~grouped).any()
        pointed = text.str.replace_all(r"\.(\d{3})", "${1}").str.replace(",", ".")
        value = (
            pl.when(decimal).then(pointed).when(grouped).then(text.str.replace_all(",", ""))
            .otherwise(text).alias(column)
        )  # fmt: skip
    return value.cast(pl.Float64, strict=False).fill_nan(None)


def as_flag(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).str.to_lowercase().is_in(["true", "1"]).fill_null(False)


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
