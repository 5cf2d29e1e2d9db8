"""User Behavior Insights records, plain or in an OpenSearch bulk file, as rows of events."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import polars as pl

from ..tables import ROW
from .spool import BATCH_ROWS

# A query's record gives these two: its text, and what it returned.
SEARCH, HIT = "ubi:search", "ubi:hit"
_COLUMNS = (
    "timestamp",
    "user_id",
    "search_id",
    "query",
    "application",
    "product_id",
    "position",
    "action",
)


def is_ubi(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    record = record.get("_source", record)
    bulk = any(isinstance(record.get(verb), dict) for verb in ("index", "create"))
    flat = "product_id" in record  # our own table, under UBI's names
    return bulk or (not flat and ("action_name" in record or "user_query" in record))


def read_ubi(records: Iterable[tuple[int, Any]]) -> Iterator[pl.DataFrame]:
    rows = ((number, *row) for number, record in records for row in _rows(record))
    schema = {ROW: pl.Int64, **dict.fromkeys(_COLUMNS, pl.String)}
    yield pl.DataFrame(schema=schema)
    while batch := list(islice(rows, BATCH_ROWS)):
        yield pl.DataFrame(batch, schema, orient="row")


def _rows(record: Any) -> Iterator[list[str | None]]:
    record = _inside(record, "_source") or record
    if not isinstance(record, dict):
        return
    # `client_id` is on queries and on events alike; `user_id` comes and goes with a login.
    user = record.get("client_id") or record.get("user_id") or record.get("session_id")
    search = record.get("query_id"), record.get("user_query"), record.get("application")
    rows = []
    if "action_name" in record:
        ordinal = _inside(record, "event_attributes", "position", "ordinal")
        ordinal = ordinal.get("index") if isinstance(ordinal, dict) else ordinal  # before 1.3
        product = _inside(record, "event_attributes", "object", "object_id")
        rows = [(product, ordinal, record["action_name"])]
    elif "user_query" in record:
        hits = record.get("query_response_hit_ids")
        listed = enumerate(hits if isinstance(hits, list) else [], 1)
        rows = [(None, None, SEARCH), *((hit, place, HIT) for place, hit in listed)]
    for row in rows:
        values = record.get("timestamp"), user, *search, *row
        yield [None if value is None else str(value) for value in values]


def _inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
