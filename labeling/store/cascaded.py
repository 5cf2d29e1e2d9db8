"""A cascade's labels. It has none of its own: each is stored under the member that gave it."""

from collections.abc import Iterator

import polars as pl
from sqlalchemy import Select

from ...core.queries import QUERY_KEY
from ..cascade import Cascade, merged
from .database import Database
from .labels import StoredLabels


class CascadeLabels(StoredLabels):
    """Reads the cross-encoder's, and where it is unsure the LLM's, which may not be there yet."""

    def __init__(
        self, database: Database, cascade: Cascade, first_id: int | None, later: StoredLabels
    ) -> None:
        super().__init__(database, cascade.members[0], first_id)
        self._cascade, self._later = cascade, later

    def lookup(self, batch: pl.DataFrame) -> pl.DataFrame:
        return self._completed(super().lookup(batch), batch)

    def remember(self, query: str, market: str, hashes: dict[str, int]) -> None:
        self._later.remember(query, market, hashes)
        super().remember(query, market, hashes)

    def _frames(self, query: Select) -> Iterator[pl.DataFrame]:
        for frame in super()._frames(query):
            yield self._completed(frame, frame.select(QUERY_KEY, "product_hash"))

    def _completed(self, labels: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
        unsure = self._cascade.unsure(labels)
        return merged(labels, unsure, self._later.lookup(keys.filter(unsure)))
