"""One reader for every command: any source in, a table with our column names out."""

import glob
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import polars as pl

from ..errors import InputError
from ..options import Reading
from ..tables import EVENTS, FILE, QUERIES, ROW, Table, fold
from .documents import read_json
from .grids import HEADER_WITHIN, Missing, read_delimited, read_workbook
from .spool import BATCH_ROWS, spool
from .text import is_remote, read_lines, suffix_of
from .trec import is_trec, read_trec

# A path, folder, glob or URL; a Polars, pandas or Arrow table; a `datasets` object; or dicts.
Source = Any

_JSON, _PARQUET, _WORKBOOK = (".json", ".jsonl", ".ndjson"), (".parquet", ".pq"), (".xlsx", ".xls")
_SHARDS = (*_JSON, *_PARQUET, *_WORKBOOK, ".csv", ".tsv")
_TEXT_COLUMNS = ("query", "query_id", "product_id", "market", "grade", "rater")
_TEXT_COLUMNS += ("user_id", "search_id", "scenario", "action")


@dataclass(frozen=True)
class Rows:
    """A table under our column names, with `FILE` and `ROW` added."""

    frame: pl.LazyFrame
    name: str
    spelled: dict[str, str]  # the source's name for each column that we know

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.collect_schema() if name not in (FILE, ROW)]

    def among(self, wanted: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in wanted if name in self.columns)


class Reader:
    """Reads the tables of one command. On leaving, it reports a `--column` that nothing used."""

    def __init__(self, options: Reading | None = None) -> None:
        self._options = options or Reading()
        self._chosen: dict[str, str] = {}
        self._used: set[str] = set()
        for choice in self._options.column:
            ours, _, theirs = (part.strip() for part in choice.partition("="))
            if not theirs:
                raise InputError(f"--column takes OURS=THEIRS, as in title=Name, not {choice!r}.")
            self._chosen[ours.lower()] = theirs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for ours, theirs in self._chosen.items():
            if ours not in self._used and not failure:
                raise InputError(f"--column {ours}={theirs} matches no column of any input.")

    def read(self, source: Source, table: Table) -> Rows:
        if not isinstance(source, str | os.PathLike):
            return self._conform(_from_memory(source), table, f"the {table.name}")
        shards = [self._read_file(path, table) for path in _expand(os.fspath(source))]
        frame = pl.concat([shard.frame for shard in shards], how="diagonal_relaxed")
        return Rows(frame, os.fspath(source), shards[0].spelled)

    def _read_file(self, path: str, table: Table) -> Rows:
        def missing(names: Sequence[str]) -> list[str]:
            lacking = self._by_id(table, names).missing(names, self._chosen)
            return [] if _is_book(names, lacking) else lacking

        with naming(path):
            return self._conform(_scan(path, table, missing, self._options.encoding), table, path)

    def _by_id(self, table: Table, names: Sequence[str]) -> Table:
        """With `--queries`, a table that has no query text needs the query's id."""
        ids = QUERIES.aliases["query_id"].partition("|")[0]
        if self._options.queries is None or table is QUERIES or "query" not in table.required:
            return table
        if "query" in QUERIES.candidates(names, self._chosen):
            return table
        required = tuple("query_id" if name == "query" else name for name in table.required)
        aliases = {name: a for name, a in table.aliases.items() if name != "query"}
        return replace(table, required=required, aliases={"query_id": ids, **aliases})

    def _conform(self, frame: pl.LazyFrame, table: Table, origin: str) -> Rows:
        names = [name for name in frame.collect_schema() if name != ROW]
        if _is_book(names, table.missing(names, self._chosen)):
            frame = frame.unpivot(
                index=[ROW, *names[:2]], variable_name="rater", value_name="grade"
            )
            names = [*names[:2], "rater", "grade"]
        contract = self._by_id(table, names)
        spelled = contract.match(names, self._chosen, origin)
        self._used |= {o for o, t in self._chosen.items() if fold(spelled.get(o, "")) == fold(t)}
        displaced = {n: f"input_{n}" for n in spelled if n in names and n not in spelled.values()}
        frame = frame.rename({**displaced, **{theirs: ours for ours, theirs in spelled.items()}})
        schema = frame.collect_schema()
        texts = [as_text(name, schema[name], origin) for name in _TEXT_COLUMNS if name in spelled]
        frame = frame.with_columns(*texts, pl.lit(origin).alias(FILE))
        if contract is not table:
            queries = self.read(self._options.queries, QUERIES).frame.select("query_id", "query")
            frame = frame.join(
                queries.unique("query_id", keep="first"), "query_id", "left", maintain_order="left"
            )
        return Rows(frame, origin, spelled)


def as_text(column: str, dtype: pl.DataType, origin: str) -> pl.Expr:
    """A column as trimmed text, null where blank."""
    value = pl.col(column)
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        value = value.cast(pl.List(pl.String)).list.join("; ")
    elif dtype.is_nested() or dtype == pl.Object:
        raise InputError(f"{origin}: the {column} column holds {dtype}, where text is expected.")
    elif dtype.is_float():
        # pandas turns whole numbers into floats as soon as one is missing.
        value = value.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = value.cast(pl.String).str.replace_all("\0", " ", literal=True)  # PostgreSQL refuses NUL
    return text.str.strip_chars().replace("", None)


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Turn a library's failure to read or write into a message about the file."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}: {cause}") from None


def _is_book(names: Sequence[str], missing: list[str]) -> bool:
    """A Quepid book's export has a column of grades for each rater."""
    return missing == ["grade"] and len(names) > 2 and list(names[:2]) == ["query", "docid"]


def _expand(source: str) -> list[str]:
    if is_remote(source):
        return [source]
    path = Path(source).expanduser()
    if path.is_dir():
        # Spark and editors leave files such as _SUCCESS, .part.crc and ~$book.xlsx.
        shards = (p for p in path.rglob("*") if p.name[0] not in "._~" and p.is_file())
        paths = [str(p) for p in shards if suffix_of(p.name) in _SHARDS]
    elif path.is_file():
        paths = [str(path)]
    elif path.exists():
        raise InputError(f"{source} is a pipe or a device. Save it to a file first.")
    else:
        paths = glob.glob(str(path), recursive=True)  # noqa: PTH207
    if not paths:
        raise InputError(f"{source}: no such file, and no table files there.")
    return sorted(paths)


def _scan(path: str, table: Table, missing: Missing, encoding: str | None) -> pl.LazyFrame:
    suffix = suffix_of(path)
    if suffix in _PARQUET or (is_remote(path) and not suffix):
        return _numbered(pl.scan_parquet(path, glob=is_remote(path)))
    if suffix in _WORKBOOK:
        return spool(read_workbook(path, missing))
    lines = read_lines(path, encoding)
    top = list(islice(lines, HEADER_WITHIN))
    first = next((line for line in top if line.strip() and not line.startswith("#")), "")
    lines = chain(top, lines)
    if not "".join(top).strip():
        raise InputError(f"{path} is empty.")
    if suffix in _JSON:
        return spool(read_json(lines, path, as_events=table is EVENTS))
    if is_trec(first):
        return read_trec(lines, path).lazy()
    return spool(read_delimited(lines, missing, path))


def _from_memory(source: Any) -> pl.LazyFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _numbered(source.lazy())
    if hasattr(source, "with_format") and not hasattr(source, "features"):
        raise InputError(f"Choose one split of the data set: {', '.join(map(str, source))}.")
    try:
        if hasattr(source, "with_format"):  # a `datasets` object, which may exceed memory
            batches = source.with_format("arrow").iter(BATCH_ROWS)
            return _numbered(spool(map(pl.DataFrame, batches)))
        return _numbered(pl.DataFrame(source, strict=False, infer_schema_length=None).lazy())
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"Can't read a {type(source).__name__} as a table: {error}") from None


def _numbered(frame: pl.LazyFrame) -> pl.LazyFrame:
    frame = frame.drop(FILE, ROW, strict=False).with_row_index(ROW, 1)
    return frame.cast({ROW: pl.Int64})
