"""BM25 over product titles, for when a log doesn't say what else a search found."""

import logging
from collections.abc import Iterator

import numpy as np
import polars as pl

from .words import term_lists


class Retriever:
    def __init__(self, titles: pl.Series) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets itself to DEBUG
        self._engine = bm25s.BM25()
        self._engine.index(_tokens(titles), show_progress=False)

    def scores(self, queries: pl.Series) -> Iterator[np.ndarray]:
        """For each query, a score for each title."""
        return map(self._engine.get_scores, _tokens(queries))

    def best(self, queries: pl.Series, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of a query and a title for each match; a query's best come first."""
        found = []
        for scores in self.scores(queries):
            # The library's own top k goes through the whole catalog, though few products match.
            matches = np.flatnonzero(scores > 0)
            found.append(matches[np.argsort(-scores[matches], kind="stable")[:depth]])
        return np.repeat(np.arange(len(found)), [len(f) for f in found]), np.concatenate(found)


def _tokens(texts: pl.Series) -> list[list[str]]:
    return [found or ["?"] for found in term_lists(texts).to_list()]
