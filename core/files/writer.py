"""Write a table in the format that its name asks for, whole or not at all."""

import gzip
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from ..errors import InputError
from .grids import FORMULA
from .reader import naming
from .spool import batches_of
from .text import is_remote, suffix_of

EXCEL_ROWS, EXCEL_CELL = 1_048_575, 32_767
Destination = str | os.PathLike[str]


def check_destination(out: Destination, *inputs: object, any_format: bool = False) -> None:
    """Refuse, before any work, a place that can't be written or that would replace an input."""
    name, path = os.fspath(out), Path(out).expanduser()
    suffix = suffix_of(name)
    packed = name.lower().endswith(".gz") and suffix in (".parquet", ".xlsx")
    if not any_format and (suffix not in _WRITERS or packed):
        raise InputError(f"{name}: end the name in one of {', '.join(_WRITERS)}; text may add .gz.")
    if is_remote(name):
        if suffix != ".parquet":
            raise InputError(f"{name}: only Parquet can be written to object storage.")
        return
    if path.is_dir():
        raise InputError(f"{name} is a folder. Name a file.")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{name}: can't write in {parent}.")
    for source in inputs:
        if isinstance(source, str | Path) and Path(source).resolve() == path.resolve():
            raise InputError(f"{name} is also an input. Write to another name.")


@contextmanager
def whole_file(out: Destination) -> Iterator[IO[bytes]]:
    """A file that takes its name only once it is complete. A name in `.gz` is compressed."""
    path = Path(out).expanduser().resolve()
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with naming(out):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if path.suffix.lower() == ".gz":
                    with gzip.GzipFile("", "wb", 3, file) as packed:
                        yield packed  # pyright: ignore[reportReturnType]
                else:
                    yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_table(table: pl.LazyFrame | pl.DataFrame, out: Destination) -> None:
    check_destination(out)
    if is_remote(name := os.fspath(out)):
        with naming(name):
            table.lazy().sink_parquet(name)
    else:
        with whole_file(out) as file:
            _WRITERS[suffix_of(name)](table.lazy(), file)


def write_figure(figure: Any, out: Destination) -> None:
    with whole_file(out) as file:
        figure.savefig(file, format="png", dpi=120)


def _flat(table: pl.LazyFrame) -> pl.LazyFrame:
    """Lists and structures as JSON text, for formats that have only cells."""
    nested = [name for name, dtype in table.collect_schema().items() if dtype.is_nested()]
    return table.with_columns(
        pl.struct(v=name).struct.json_encode().str.slice(5).str.head(-1).replace("null", None)
        .alias(name)
        for name in nested
    ).with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))  # fmt: skip


def _delimited(separator: str) -> Callable[[pl.LazyFrame, IO[bytes]], None]:
    def defuse(text: pl.Expr) -> pl.Expr:
        runs = text.str.contains(f"^{FORMULA}") & ~text.str.contains(r"^[+-]\d+([.,]\d+)?$")
        return pl.when(runs).then("'" + text).otherwise(text)

    def write(table: pl.LazyFrame, file: IO[bytes]) -> None:
        table = _flat(table).with_columns(defuse(pl.col(pl.String)).name.keep())
        names = pl.Series(table.collect_schema().names())
        table = table.rename(dict(zip(names, pl.select(defuse(pl.lit(names)))[:, 0], strict=True)))
        for number, batch in enumerate(batches_of(table)):
            file.write(batch.write_csv(separator=separator, include_header=number == 0).encode())

    return write


def _json_lines(table: pl.LazyFrame, file: IO[bytes]) -> None:
    for batch in batches_of(table):
        file.write(batch.write_ndjson().encode())


def _json(table: pl.LazyFrame, file: IO[bytes]) -> None:
    write_json_array((batch.write_json()[1:-1] for batch in batches_of(table)), file)


def write_json_array(parts: Iterator[str], file: IO[bytes]) -> None:
    file.write(b"[")
    for number, part in enumerate(filter(None, parts)):
        file.write((",\n" * bool(number) + part).encode())
    file.write(b"]")


def _workbook(table: pl.LazyFrame, file: IO[bytes]) -> None:
    import xlsxwriter

    frame = _flat(table).head(EXCEL_ROWS + 1).collect()
    lengths = [frame[n].str.len_chars().max() for n, t in frame.schema.items() if t == pl.String]
    if len(frame) > EXCEL_ROWS or any(length and length > EXCEL_CELL for length in lengths):  # pyright: ignore[reportOperatorIssue]
        raise InputError(
            f"A workbook holds {EXCEL_ROWS:,} rows and {EXCEL_CELL:,} characters a cell, "
            "and this table has more. Write .csv or .parquet."
        )
    options: dict[str, Any] = {"strings_to_formulas": False, "strings_to_urls": False}
    options |= {"nan_inf_to_errors": True, "remove_timezone": True, "constant_memory": True}
    with xlsxwriter.Workbook(file, {**options, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        # Without this, text in the form {=...} becomes an array formula whatever the options say.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, row in enumerate([frame.columns, *frame.iter_rows()]):
            sheet.write_row(number, 0, row)


_WRITERS: dict[str, Callable[[pl.LazyFrame, IO[bytes]], object]] = {
    ".parquet": lambda table, file: table.sink_parquet(file),
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".xlsx": _workbook,
}
