"""The products that the service was sent, for people to review and judges to train on."""

from collections.abc import Sequence

import polars as pl
from sqlalchemy import select, tuple_

from .database import Database, replacing
from .schema import products

Fields = dict[str, str]
Name = tuple[str, str]  # a market, which may be empty, and a product's id


class StoredProducts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, latest: dict[Name, Fields]) -> None:
        rows = [
            {"market": m, "product_id": p, "fields": fields} for (m, p), fields in latest.items()
        ]
        new = self._database.insert(products)
        with self._database.write() as connection:
            connection.execute(replacing(new, fields=new.excluded.fields), rows)

    def get(self, names: Sequence[Name]) -> dict[Name, Fields]:
        key = products.c.market, products.c.product_id
        among = (column.in_({name[n] for name in names}) for n, column in enumerate(key))
        with self._database.connect() as connection:
            rows = connection.execute(select(products).where(*among, tuple_(*key).in_(names)))
            return {(market, product): fields for market, product, fields in rows}

    def catalog(self) -> pl.DataFrame | None:
        with self._database.connect() as connection:
            rows = connection.execute(select(products))
            found = [{"market": m or None, "product_id": p, **fields} for m, p, fields in rows]
        return pl.DataFrame(found, infer_schema_length=None) if found else None
