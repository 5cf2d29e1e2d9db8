"""The top k of many item vectors, by dot product."""

from collections.abc import Iterator
from typing import Any

import numpy as np

SCORES_AT_ONCE = 20_000_000
PROBED_SHARE, FEWEST_PROBED = 0.125, 16  # of FAISS's clusters

Found = Iterator[tuple[np.ndarray, np.ndarray]]  # for each query: items and scores, best first


def top(scores: np.ndarray, k: int) -> np.ndarray:
    best = np.argpartition(scores, -k)[-k:] if k < len(scores) else np.arange(len(scores))
    return best[np.argsort(-scores[best])]


def exact(queries: np.ndarray, items: np.ndarray, k: int) -> Found:
    step = max(1, SCORES_AT_ONCE // len(items))
    for start in range(0, len(queries), step):
        for scores in queries[start : start + step] @ items.T:
            best = top(scores, k)
            yield best, scores[best]


def approximate(queries: np.ndarray, items: np.ndarray, k: int) -> Found:
    """Looks only into the nearest clusters. Building them pays from about a thousand queries."""
    import faiss

    clusters = max(1, min(int(len(items) ** 0.5), len(items) // 40))
    index: Any = faiss.index_factory(
        items.shape[1], f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT
    )
    index.train(items)
    index.add(items)
    share = max(PROBED_SHARE, 4 * k / len(items))  # enough clusters to hold four times k
    index.nprobe = min(clusters, max(FEWEST_PROBED, int(share * clusters)))
    for start in range(0, len(queries), 1000):
        for scores, best in zip(
            *index.search(queries[start : start + 1000], min(k, len(items))), strict=True
        ):
            yield best[best >= 0], scores[best >= 0]
