"""A corpus as tensors: batches for training, and scores of whole candidate sets for measuring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ..eval.hit_rates import hit_rates, purchase_auc
from .corpus import Corpus
from .encoding import Encoding
from .labels import CANDIDATE, Flag
from .towers import Towers

# Given each candidate's search (a place in the period's) and item, its score.
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Diet:
    """Which samples and labels a model is fed. Only an ablation holds any back."""

    kinds: Flag = CANDIDATE
    clicked: Flag = Flag.CLICKED
    purchased: Flag = Flag.PURCHASED


class Feeder:
    def __init__(self, corpus: Corpus, encoder: str | None) -> None:
        self.corpus, self.train = corpus, corpus.numbers("train")
        queries = corpus.searches["query"]
        self.distinct = queries.unique().sort()
        self.query_of = queries.rank("dense").to_numpy().astype(np.int64) - 1
        records = corpus.samples.records[: corpus.samples.offsets[len(self.train)]]
        self.clicks = np.bincount(
            records["item"][records["flags"] & Flag.CLICKED > 0], minlength=len(corpus.items)
        )
        seen = np.zeros(len(corpus.items), bool)
        seen[records["item"]] = True
        self.has_teacher = bool(records["p_click"].any() or records["p_purchase"].any())
        trained = queries[: len(self.train)].unique()
        self.encoding = Encoding.of(corpus.items, trained, np.flatnonzero(seen), encoder)
        self.queries, self.items = (
            self.encoding.queries(self.distinct),
            self.encoding.items(corpus.items),
        )
        self._product_of = torch.cat([self.items["product"], torch.zeros(1, dtype=torch.long)])

    def batch(self, numbers: Sequence[int], diet: Diet) -> dict[str, Any]:
        searches = np.array(numbers)
        records, owner = self.corpus.samples.of(searches)
        kept = records["flags"] & (diet.kinds | diet.clicked) > 0
        records, owner = records[kept], owner[kept]
        sizes = np.bincount(owner, minlength=len(searches))
        real = np.arange(max(1, sizes.max())) < sizes[:, None]
        present = np.zeros(len(self.corpus.items), bool)
        present[records["item"]] = present[0] = True

        def padded(values: np.ndarray) -> Tensor:
            grid = np.zeros(real.shape, values.dtype)
            grid[real] = values
            return torch.from_numpy(grid)

        marks = {"exposed": Flag.EXPOSED, "ranked": Flag.RANKED & diet.kinds}
        marks |= {"clicked": diet.clicked, "purchased": diet.purchased}
        flags = padded(records["flags"].astype(np.int32))
        batch = {name: flags & int(flag) > 0 for name, flag in marks.items()}
        batch |= {name: padded(records[name]) for name in ("p_click", "p_purchase")}
        batch |= {
            "real": torch.from_numpy(real),
            "slots": padded((present.cumsum() - 1)[records["item"]]),
        }
        distinct = torch.from_numpy(np.flatnonzero(present))
        items = {name: tensor.index_select(0, distinct) for name, tensor in self.items.items()}
        return {"queries": self._queries(searches), "items": items, "batch": batch}

    def _queries(self, searches: np.ndarray) -> dict[str, Tensor]:
        found = {name: tensor[self.query_of[searches]] for name, tensor in self.queries.items()}
        return found | {"history": self._product_of[self.corpus.histories(searches)]}

    def scorer(self, towers: Towers, period: str) -> Scorer:
        queries = vectors(towers.query, self._queries(self.corpus.numbers(period)), towers)
        return dot_scorer(queries, vectors(towers.item, self.items, towers))

    def measure(self, scorer: Scorer, period: str, ks: Sequence[int]) -> dict[str, np.ndarray]:
        """Over whole candidate sets, with the positives that the corpus fixed for every model."""
        records, owner = self.corpus.samples.of(self.corpus.numbers(period))
        flags = records["flags"]
        engaged = np.bincount(owner, flags & Flag.CLICKED) > 0
        kept = (flags & CANDIDATE > 0) & engaged[owner]
        marks = {"clicked": Flag.CLICKED, "purchased": Flag.PURCHASED}
        marks |= {"purchased_here": Flag.PURCHASED_HERE, "top": Flag.TOP_TEN}
        table = pl.DataFrame({name: flags[kept] & flag > 0 for name, flag in marks.items()})
        table = table.with_columns(
            search=owner[kept], score=scorer(owner[kept], records["item"][kept])
        )
        found = hit_rates(table, ks) | {"PAUC@10": purchase_auc(table.filter("top"))}
        return {name: values for name, values in found.items() if len(values)}


@torch.no_grad()
def vectors(tower: Callable[..., Tensor], inputs: dict[str, Tensor], towers: Towers) -> np.ndarray:
    towers.eval()
    device = towers.words.weight.device
    parts = zip(*(tensor.split(50_000) for tensor in inputs.values()), strict=True)
    found = [
        tower(**{n: t.to(device) for n, t in zip(inputs, part, strict=True)}) for part in parts
    ]
    return torch.cat(found).float().cpu().numpy()


def dot_scorer(queries: np.ndarray, items: np.ndarray) -> Scorer:
    def score(owner: np.ndarray, item: np.ndarray) -> np.ndarray:
        steps = range(0, len(owner) + 1, 20_000)
        pairs = ((queries[owner[n : n + 20_000]], items[item[n : n + 20_000]]) for n in steps)
        return np.concatenate([np.einsum("nd,nd->n", *pair) for pair in pairs])

    return score
