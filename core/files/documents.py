"""JSON: records in an array or one to a line, Workbench judgment lists and Quepid books."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import polars as pl

from ..errors import InputError
from ..tables import ROW
from .spool import BATCH_ROWS
from .ubi import is_ubi, read_ubi


def read_json(lines: Iterator[str], path: str, as_events: bool) -> Iterator[pl.DataFrame]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    number, first = next(numbered, (1, "[]"))
    if _is_record(first):
        numbered = chain([(number, first)], numbered)
    else:
        document = _parse("\n" * (number - 1) + first + "".join(lines), path)
        try:
            records = [json.dumps(record) for record in _records(document)] or ["null"]
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is not a Workbench list or Quepid book: {error!r}.") from None
        numbered, first = enumerate(records, 1), records[0]
    if as_events and is_ubi(_parse(first, path)):
        return read_ubi((number, _parse(line, path, number)) for number, line in numbered)
    return _tabulate(numbered, path)


def _is_record(line: str) -> bool:
    try:
        record = json.loads(line) if line.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return False
    return isinstance(record, dict) and _records(record) == [record]


def _records(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if "judgmentRatings" in document:
        lists = document["judgmentRatings"]
        return [{"query": one["query"], **rating} for one in lists for rating in one["ratings"]]
    if "query_doc_pairs" in document:
        return [
            {"query": pair["query_text"], "product_id": pair["doc_id"]}
            | {"grade": judgment.get("rating"), "rater": judgment.get("user_email")}
            for pair in document["query_doc_pairs"]
            for judgment in pair.get("judgements") or [{}]
        ]
    # An envelope, such as {"products": [...]}.
    only = next(iter(document.values())) if len(document) == 1 else None
    return only if isinstance(only, list) else [document]


def _parse(text: str, path: str, number: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        row = number + text.count("\n", 0, min(error.pos, len(text.rstrip())))
        raise InputError(f"{path}, row {row}: not JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path}, row {number}: the JSON is nested too deeply.") from None


def _tabulate(lines: Iterable[tuple[int, str]], path: str) -> Iterator[pl.DataFrame]:
    batch: dict[int, str] = {}
    for number, line in lines:
        if len(batch) == BATCH_ROWS:
            yield _frame(batch, path)
            batch = {}
        batch[number] = line.strip()
    yield _frame(batch, path)


def _frame(lines: dict[int, str], path: str) -> pl.DataFrame:
    if list(lines.values()) == ["null"]:
        raise InputError(f"{path} holds no records.")
    try:
        frame = pl.read_ndjson(io.StringIO("\n".join(lines.values())), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in lines.items():
            if not isinstance(_parse(line, path, number), dict):
                raise InputError(f"{path}, row {number}: expected an object.") from None
        raise
    return frame.with_columns(pl.Series(ROW, list(lines), pl.Int64))
