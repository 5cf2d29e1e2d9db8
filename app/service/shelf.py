"""The products that the service knows: those in requests, and those of its catalog."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import polars as pl

from ...core.errors import InputError
from ...core.files.reader import Reader, Source
from ...core.products import DEFAULT_FIELDS, Products, text_of
from ...core.tables import CATALOG
from ...labeling.store.products import Fields, Name, StoredProducts
from .options import LONGEST_TEXT


class Shelf:
    def __init__(
        self, fields: Sequence[str], stored: StoredProducts, catalog: Source | None, reader: Reader
    ) -> None:
        self.fields = tuple(dict.fromkeys([*fields, *DEFAULT_FIELDS]))
        self._stored, self.catalog = stored, None
        if catalog is not None:
            rows = reader.read(catalog, CATALOG.with_fields(self.fields))
            products = Products(rows, rows, self.fields)
            self.catalog = products.table.select(*products.ids, *products.fields)

    def fields_of(self, product: dict[str, Any]) -> Fields:
        """Under our names and as text, as the reader would give them from a file."""
        found = {}
        for ours, theirs in _spellings(tuple(product), self.fields).items():
            values = product[theirs] if isinstance(product[theirs], list) else [product[theirs]]
            if any(isinstance(value, dict | list) for value in values):
                raise InputError(f"A product's {ours} must be text, a number, or a list of those.")
            parts = (
                str(v).removesuffix(".0") if isinstance(v, float) else str(v)
                for v in values
                if v is not None
            )
            if len(text := "; ".join(parts)) > LONGEST_TEXT:
                raise InputError(f"A product's {ours} may have {LONGEST_TEXT:,} characters.")
            found[ours] = text.encode(errors="replace").decode()
        return found

    def get(self, names: Sequence[Name]) -> dict[Name, Fields]:
        """What a request last said of a product wins over the catalog."""
        listed = {}
        if self.catalog is not None:
            rows = self.catalog.filter(pl.col("product_id").is_in([name[1] for name in names]))
            by_id = {(row.get("market") or "", row["product_id"]): row for row in rows.to_dicts()}
            found = {name: by_id.get(name) or by_id.get(("", name[1])) for name in names}
            listed = {name: self.fields_of(row) for name, row in found.items() if row}
        return listed | self._stored.get(names)


def texts_of(products: Sequence[Fields], fields: Sequence[str]) -> list[str | None]:
    frame = pl.DataFrame(
        {f: [product.get(f) for product in products] for f in fields},
        dict.fromkeys(fields, pl.String),
    )
    return frame.select(text_of(frame.schema, fields)).to_series().to_list()


@lru_cache(maxsize=64)
def _spellings(names: tuple[str, ...], fields: tuple[str, ...]) -> dict[str, str]:
    if len(names) > 1000 or sum(map(len, names)) > 50_000:
        raise InputError("A product may have 1,000 fields.")
    found = CATALOG.with_fields(fields).candidates(names, {})
    return {ours: found[ours][0] for ours in fields if ours in found}
