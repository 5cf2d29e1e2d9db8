"""Numbers in users' tables, however a file spelled them."""

import logging
from collections.abc import Collection

import polars as pl

from .tables import FILE, PAIRS, ROW

log = logging.getLogger(__name__)

_CODES = ("id", "sku", "ean", "upc", "gtin", "barcode")
_DECIMAL_COMMA = r"^[+-]?[\d.]*,\d+([eE].*)?$"
_COMMA_GROUPS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_GROUPS = r"^[+-]?(0|[1-9]\d{0,2}(\.\d{3})*)$"


def as_number(schema: pl.Schema, column: str, whole: bool = False) -> pl.Expr:
    """Null where a text is not a number. `$1,299.50` and `1.299,5 €` are one number.

    `1,299` alone is a thousand, unless its column has a comma that can only be a decimal one.
    `1.299` is a thousand only if all its column reads as whole numbers that way, and they must be
    `whole` or the table has decimal commas.
    """
    value = pl.col(column)
    if schema[column] == pl.String:
        text = value.str.normalize("NFKC").str.replace_all(r"[\p{Sc}\s]", "")
        text = text.str.replace(r"^(?:−(.*)|\((.*)\)|(.*\d)-)$", "-${1}${2}${3}")
        others = [name for name, dtype in schema.items() if dtype == pl.String]
        foreign = pl.lit(True) if whole else pl.any_horizontal(_has_decimal_comma(pl.col(others)))
        decimal = _has_decimal_comma(text) | (foreign & text.str.contains(_POINT_GROUPS).all())
        value = (
            pl.when(decimal).then(text.str.replace_all(r"\.(\d{3})", "${1}").str.replace(",", "."))
            .when(text.str.contains(_COMMA_GROUPS)).then(text.str.replace_all(",", ""))
            .otherwise(text).alias(column)
        )  # fmt: skip
    return value.cast(pl.Float64, strict=False).fill_nan(None)


def _has_decimal_comma(text: pl.Expr) -> pl.Expr:
    return (text.str.contains(_DECIMAL_COMMA) & ~text.str.contains(_COMMA_GROUPS)).any()


def as_flag(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).str.to_lowercase().is_in(["true", "1"]).fill_null(False)


def numeric_columns(frame: pl.DataFrame, taken: Collection[str]) -> list[str]:
    """Columns that are nearly all numbers. Codes such as `category_id` don't count."""
    reserved, schema = {*taken, *PAIRS.aliases, FILE, ROW}, frame.schema
    shares = {
        name: frame.select(as_number(frame[[name]].schema, name).count()).item()
        / max(1, frame[name].count())
        for name, dtype in schema.items()
        if name not in reserved
        and name.lower().replace(" ", "_").rpartition("_")[2] not in _CODES
        and (dtype.is_numeric() or dtype in (pl.String, pl.Boolean))
    }
    for name in (name for name, share in shares.items() if 0.5 < share <= 0.9):
        log.warning(f"{name} is not used: {1 - shares[name]:.0%} of its values are not numbers.")
    return [name for name, share in shares.items() if share > 0.9]
