"""Timestamps as logs spell them, in UTC."""

import polars as pl

from ..errors import InputError

_ZONED = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z")
_PLAIN = ("%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")
_DOTTED = r"^(\d{1,2})\.(\d{1,2})\.(\d{4})"  # always the day first, unlike 01/02/2024
_UTC = pl.Datetime("us")
ADVICE = "Write times as 2026-03-01T10:00:00Z, or in seconds or milliseconds since 1970."


def as_time(values: pl.Series) -> pl.Series:
    """Null where a value is no time. One without a zone is taken as UTC."""
    if values.dtype.is_temporal():
        return values.cast(_UTC)
    text = values.cast(pl.String).str.strip_chars()
    times = _since_1970(text.cast(pl.Float64, strict=False))
    text = text.str.replace(_DOTTED, "${3}-${2}-${1}").str.replace(r" ?UTC$", "Z")
    text = text.str.replace(r"^(\d{4})[-/](\d+)[-/](\d+)", "${1}-${2}-${3}").str.replace(" ", "T")
    for layout in (*_ZONED, *_PLAIN):
        if times.null_count() > text.null_count():
            parsed = text.str.to_datetime(layout, time_unit="us", strict=False)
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
