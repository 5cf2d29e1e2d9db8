"""Delimited files and workbooks: rows of text under a header that has to be found."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import polars as pl

from ..errors import InputError
from ..tables import ROW
from .spool import BATCH_ROWS

HEADER_WITHIN = 50  # rows
LONGEST_CELL = 1_000_000  # characters
BATCH_CHARACTERS = 30_000_000
# What a spreadsheet would run. `write_table` puts an apostrophe before it, and reading undoes that.
FORMULA = r"'*[=+\-@\t\r]"

Missing = Callable[[Sequence[str]], list[str]]  # the needed columns that a header lacks


def read_delimited(lines: Iterator[str], missing: Missing, path: str) -> Iterator[pl.DataFrame]:
    """The header is the first line that holds the table's columns, under any usual separator."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    top = list(islice(lines, HEADER_WITHIN))
    choices = [
        (number, separator, next(csv.reader([line[:LONGEST_CELL]], delimiter=separator), []))
        for number, line in enumerate(top, 1)
        for separator in ",\t;|"
    ]
    start, separator, header = min(choices, key=lambda c: _rank(c[0], c[2], missing))

    def rows() -> Iterator[tuple[int, list[str]]]:
        # Polars' own parser can't tell the line of a fault, and stops at an inch mark (27" desk).
        reader = csv.reader(
            chain(top[start:], lines), delimiter=separator, skipinitialspace=True, strict=True
        )
        number = start + 1
        try:
            for cells in reader:
                yield number, cells
                number = start + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, row {number}: {error}. Check its quote marks.") from None

    for batch in _tabulate(header, () if missing(header) else rows(), path):
        yield batch.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "${1}"))


def read_workbook(path: str, missing: Missing) -> Iterator[pl.DataFrame]:
    """Reads the one sheet that holds the table's columns."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path} is not a workbook: {str(error).splitlines()[0]}") from None
    choices: list[tuple[int, str, list[str]]] = [
        (number, name, [cell or "" for cell in cells])
        for name, sheet in sheets.items()
        for number, cells in enumerate(sheet.head(HEADER_WITHIN).rows() or [()], 1)
    ]
    if len(fitting := sorted({name for _, name, cells in choices if not missing(cells)})) > 1:
        raise InputError(f"{path}: sheets {', '.join(fitting)} all fit. Save one on its own.")
    start, name, header = min(choices, key=lambda c: _rank(c[0], c[2], missing))
    rows = map(list, sheets[name][start:].fill_null("").iter_rows())
    return _tabulate(header, enumerate(rows, start + 1), path)


def _rank(number: int, cells: list[str], missing: Missing) -> tuple[int, bool, int]:
    # A title such as "Products" can spell a column's name, but it stands alone on its line.
    return len(missing(cells)), sum(map(bool, cells)) < 2, number


def _tabulate(
    header: list[str], rows: Iterable[tuple[int, list[str]]], path: str
) -> Iterator[pl.DataFrame]:
    names = _distinct_names(header)
    width = len(names)
    numbers, kept, size = [], [], 0

    def batch() -> pl.DataFrame:
        columns = list(zip(*kept, strict=True)) or [[]] * width
        frame = pl.DataFrame(columns, schema=dict.fromkeys(names, pl.String), orient="col")
        return frame.with_columns(pl.all().replace("", None), pl.Series(ROW, numbers, pl.Int64))

    for number, cells in rows:
        text = "".join(cells)
        if cells == header or not text.strip():
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, row {number}: {len(cells)} values under {width} columns. "
                    "Put quote marks around a value that holds the separator."
                )
            cells = (cells + [""] * width)[:width]
        numbers.append(number)
        kept.append(cells)
        size += len(text)
        if len(kept) == BATCH_ROWS or size > BATCH_CHARACTERS:
            yield batch()
            numbers, kept, size = [], [], 0
    yield batch()


def _distinct_names(header: list[str]) -> list[str]:
    cells = [cell.strip().strip('"') for cell in header]
    while cells and not cells[-1]:
        cells.pop()
    names = [cell or f"column_{place}" for place, cell in enumerate(cells, 1)]
    totals, seen = Counter(names), Counter[str]()
    for place, name in enumerate(names):
        # Repeats still spell the same column, so that a needed one is reported as ambiguous.
        seen[name] += totals[name] > 1
        names[place] += "_" * seen[name]
    return names
