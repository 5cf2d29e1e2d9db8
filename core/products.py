"""A product as the one text that a judge reads, from a catalog or from a table's own columns."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from .errors import InputError
from .files.reader import Reader, Rows, Source, as_text
from .files.spool import BATCH_ROWS, batches_of
from .queries import stable_hash
from .tables import CATALOG, FILE, PRODUCT_FIELDS, ROW, Table

DEFAULT_FIELDS = tuple(PRODUCT_FIELDS)
_BATCH_ROWS = 10_000  # products are long


def read_with_products(
    reader: Reader, source: Source, table: Table, catalog: Source | None, fields: Sequence[str]
) -> tuple[Rows, "Products"]:
    rows = reader.read(source, table.with_fields(fields) if catalog is None else table)
    listed = None if catalog is None else reader.read(catalog, CATALOG.with_fields(fields))
    return rows, Products(rows, listed, fields)


def text_of(schema: pl.Schema, fields: Sequence[str], origin: str = "the products") -> pl.Expr:
    """`Oak desk | brand: Northgrain | ...`, from the fields that are there and not empty."""
    parts = [
        (f"{field.replace('_', ' ')}: " if number else "") + as_text(field, schema[field], origin)
        for number, field in enumerate(fields)
        if field in schema
    ]
    if not parts:
        raise InputError(f"{origin}: no {fields[0]} column.")
    text = pl.concat_str(parts, separator=" | ", ignore_nulls=True)
    return text.replace("", None).alias("_text")


class Products:
    """The products of a table of pairs. Only their ids and hashes are kept in memory."""

    def __init__(self, pairs: Rows, catalog: Rows | None, fields: Sequence[str]) -> None:
        self.source, self.inline = catalog or pairs, catalog is None
        self.fields = self.source.among(fields)
        self.batch_rows = _BATCH_ROWS if self.inline else BATCH_ROWS  # for reading the pairs
        by_market = "market" in pairs.columns and "market" in self.source.columns
        self.ids = ["market", "product_id"] if by_market else ["product_id"]
        self._text = text_of(self.source.frame.collect_schema(), fields, self.source.name)
        self._wanted = self.source.frame
        if catalog:
            ids = pairs.frame.select(self.ids).unique().collect().lazy()
            self._wanted = catalog.frame.join(ids, self.ids, "semi", nulls_equal=True)
            self._index = self._index_catalog()

    @classmethod
    def of(cls, pairs: pl.DataFrame, catalog: Rows, fields: Sequence[str]) -> "Products":
        """For pairs that come from the program itself. A store's have a market, maybe empty."""
        if "market" in pairs and not pairs["market"].count():
            pairs = pairs.drop("market")
        return cls(Rows(pairs.lazy(), "the pairs", {}), catalog, fields)

    def hashed(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Add `_hash` to a batch of the pairs: null for an unknown product or one without text."""
        if self.inline:
            return pairs.with_columns(_hashes(pairs.select(self._text).to_series()))
        return pairs.join(self._index, self.ids, "left", maintain_order="left", nulls_equal=True)

    def with_texts(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Add `_hash` and `_text` to pairs that fit in memory."""
        texts = pl.concat(self.texts()).unique("_hash")
        return self.hashed(pairs).join(texts, "_hash", "left", maintain_order="left")

    def texts(self) -> Iterator[pl.DataFrame]:
        """Batches of `_text` and `_hash`."""
        return self._batches()

    @cached_property
    def table(self) -> pl.DataFrame:
        """The catalog's row and `_hash` for each of the pairs' products, in memory."""
        rows = self._wanted.filter(self._text.is_not_null()).sort(FILE, ROW).drop(FILE, ROW)
        return self.hashed(rows.unique(self.ids, keep="first", maintain_order=True).collect())

    def _batches(self, *columns: str) -> Iterator[pl.DataFrame]:
        # A shop's export repeats a product's id, without its text, for each variant.
        rows = self._wanted.select(*columns, self._text).drop_nulls("_text")
        for batch in batches_of(rows, _BATCH_ROWS):
            yield batch.with_columns(_hashes(batch["_text"]))

    def _index_catalog(self) -> pl.DataFrame:
        batches = self._batches(*self.ids, FILE, ROW)
        index = pl.concat(batch.drop("_text") for batch in batches).drop_nulls("product_id")
        index = index.unique([*self.ids, "_hash"], keep="first", maintain_order=True)
        if len(twice := index.filter(pl.len().over(self.ids) > 1).sort(*self.ids, FILE, ROW)):
            first, second = twice.head(2).rows(named=True)
            by_market = "market" in self.source.columns and "market" not in self.ids
            raise InputError(
                f"{second[FILE]}, row {second[ROW]}: product {first['product_id']} has other text "
                f"in {first[FILE]}, row {first[ROW]}. "
                + ("Give the pairs a market column too." if by_market else "Keep one of them.")
            )
        return index.select(*self.ids, "_hash")


def _hashes(texts: pl.Series) -> pl.Series:
    hashes = [None if text is None else stable_hash(text) for text in texts]
    return pl.Series("_hash", hashes, pl.Int64)
