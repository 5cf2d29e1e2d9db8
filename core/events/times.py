"""Timestamps as logs and spreadsheets spell them, in UTC."""

import polars as pl

from ..errors import InputError
from ..files.reader import Rows

_ZONED = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z")
_PLAIN = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")
_TYPED = ("%Y-%m-%dT%I:%M:%S %p", "%Y-%m-%dT%I:%M %p", "%Y-%b-%dT%I:%M:%S %p", "%Y-%b-%dT%I:%M %p")
_TYPED += tuple(layout.replace("%m", "%b") for layout in _PLAIN)
_SLASHED = r"^\s*(\d{1,2})[/-](\d{1,2})[/-](\d{4})"
# Each puts the year first.
_RESPELLED = {
    r"^(\d{1,2})\.(\d{1,2})\.(\d{4})": "${3}-${2}-${1}",  # always the day first, unlike 01/02/2024
    r"^(\d{1,2})[ -]([A-Za-z]{3})[a-z]*[ ,.-]+(\d{4}),?": "${3}-${2}-${1}",
    r"^([A-Za-z]{3})[a-z]*\.? (\d{1,2}),? (\d{4}),?": "${3}-${1}-${2}",
    r"^(\d{4})/(\d+)/(\d+)": "${1}-${2}-${3}",
    r" ?UTC$": "Z",
}
_UTC = pl.Datetime("us")
ADVICE = "Write times as 2026-03-01T10:00:00Z, or in seconds or milliseconds since 1970."


def with_plain_dates(rows: Rows) -> pl.LazyFrame:
    """Put the year first in 25/03/2026 and 03/25/2026. Only the whole file tells which it has."""
    time = pl.col("timestamp").cast(pl.String)
    top = rows.frame.head(100).select(time.filter(time.str.contains(_SLASHED))).collect()
    if top.is_empty():
        return rows.frame
    parts = (time.str.extract(_SLASHED, n).cast(pl.Int8).max().alias(str(n)) > 12 for n in (1, 2))
    day_first, month_first = rows.frame.select(parts).collect().row(0)
    if day_first == month_first:
        raise InputError(
            f"{rows.name}: {top[0, 0]!r} could have the day or the month first. {ADVICE}"
        )
    order = "${3}-${2}-${1}" if day_first else "${3}-${1}-${2}"
    return rows.frame.with_columns(time.str.replace(_SLASHED, order))


def as_time(values: pl.Series) -> pl.Series:
    """Null where a value is no time. One without a zone is taken as UTC."""
    if values.dtype.is_temporal():
        return values.cast(_UTC)
    text = values.cast(pl.String).str.strip_chars()
    times = _since_1970(text.cast(pl.Float64, strict=False))
    # What programs write comes first, since that is what large logs hold.
    for respelled, layouts in (({}, _ZONED + _PLAIN), (_RESPELLED, _ZONED + _PLAIN + _TYPED)):
        if times.null_count() == text.null_count():
            break
        for pattern, plain in respelled.items():
            text = text.str.replace(pattern, plain)
        # Without four digits first, 01-02-26 would be read as the year 1.
        dated = text.str.extract(r"^(\d{4}-.*)").str.replace(r"^([^ T]*) ", "${1}T")
        for layout in layouts:
            if times.null_count() > text.null_count():
                parsed = dated.str.to_datetime(layout, time_unit="us", strict=False)
                times = times.fill_null(parsed.cast(_UTC))
    return times


def _since_1970(numbers: pl.Series) -> pl.Series:
    # From 1973 to 2286, a number's size tells seconds, milli-, micro- and nanoseconds apart.
    number = pl.col("n")
    microseconds = (
        pl.when(number.is_between(1e8 * unit, 1e10 * unit)).then(number * (1e6 / unit))
        for unit in (1, 1e3, 1e6, 1e9)
    )
    return numbers.to_frame("n").select(pl.coalesce(microseconds).cast(pl.Int64).cast(_UTC))[:, 0]


def parse_time(text: str, option: str) -> pl.Series:
    time = as_time(pl.Series([text]))
    if time.null_count():
        raise InputError(f"{option}: {text!r} is not a time. {ADVICE}")
    return time
