"""The lines of a text file, wherever it is kept."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer
import polars as pl

from ..errors import InputError
from .spool import batches_of

# Larger files come from programs, not spreadsheets, and are streamed as UTF-8.
LARGEST_DETECTED = 64 << 20


def is_remote(path: str) -> bool:
    return "://" in path


def suffix_of(path: str) -> str:
    """The extension that gives the format: `.csv` for `Pairs.CSV.gz`."""
    return Path(path.lower().removesuffix(".gz")).suffix


def read_lines(path: str, encoding: str | None) -> Iterator[str]:
    """Lines with their endings."""
    if is_remote(path):
        for batch in batches_of(pl.scan_lines(path)):
            yield from (line.removeprefix("\ufeff") + "\n" for line in batch.to_series())
        return
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rb") as file:
            encoding = encoding or _encoding_of(file.read(LARGEST_DETECTED + 1), path)
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{path}: {error}. Name its encoding with --encoding.") from None


def _encoding_of(content: bytes, path: str) -> str:
    # Valid UTF-8 is not left to a guess, which takes a short file of it for cp1252.
    if len(content) > LARGEST_DETECTED or content.decode(errors="ignore").encode() == content:
        return "utf_8"
    if best := charset_normalizer.from_bytes(content, cp_isolation=["utf_16", "cp1252"]).best():
        return best.encoding
    raise InputError(f"{path} is not UTF-8, UTF-16 or cp1252 text. Name it with --encoding.")
