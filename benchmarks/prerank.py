"""The pre-ranker's costs on the simulated shop: samples' memory, loading's share, and selecting.

The relevance test is answered by a judge whose engine returns noise.
"""

import argparse
import resource
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

from children import apart

ITEMS, K, QUERIES = 100_000, 1000, 1000


def make_shop(folder: Path, searches: int) -> None:
    from shelfjudge.eval.shop import simulate

    simulate(products=ITEMS, queries=2000, list_size=100, searches=searches).save(folder)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--searches", type=int, default=1_000_000)
    searches = options.parse_args().searches
    with tempfile.TemporaryDirectory() as scratch:
        apart(make_shop, Path(scratch), searches)
        selecting(*training(building(Path(scratch)), Path(scratch)))


def building(folder: Path) -> object:
    import numpy as np

    from shelfjudge.labeling.judge import Judge
    from shelfjudge.prerank.corpus import Experiment, Inputs, build_corpus

    random = np.random.default_rng(0)
    engine = SimpleNamespace(lanes=1, logits=lambda prompts: random.normal(0, 4, (len(prompts), 1)))
    inputs = Inputs(*(str(folder / f"{n}.parquet") for n in ("events", "catalog", "candidates")))
    start = time.perf_counter()
    with (
        patch.object(Judge, "load", lambda _: engine),
        patch.object(Judge, "prompter", lambda _, q, __: q),
    ):
        corpus = build_corpus(Experiment(inputs, store=folder / "store.db"))
    peak, took = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        time.perf_counter() - start,
    )
    print(f"{len(corpus.samples.records):,} samples of {len(corpus.searches):,} searches")
    print(f"Built in {took:.0f} s and {peak:.2f} GB")
    return corpus


def training(corpus: object, folder: Path) -> tuple:
    from shelfjudge.prerank.feeding import Diet, Feeder
    from shelfjudge.prerank.options import Objective
    from shelfjudge.prerank.train import RECIPE, fit_towers

    feeder, loads = Feeder(corpus, None), []

    def timed(*arguments: object, **options: object) -> object:
        start = time.perf_counter()
        batch = Feeder.batch(feeder, *arguments, **options)
        loads.append((start, time.perf_counter() - start))
        return batch

    with patch.object(feeder, "batch", timed):
        recipe = replace(RECIPE, epochs=100 * RECIPE.batch_size / len(feeder.train))
        towers = fit_towers(feeder, Objective(), Diet(), recipe, folder / "work")
    load = median(took for _, took in loads)
    step = median(b - a for (a, _), (b, _) in pairwise(loads))
    print(f"A step takes {step * 1000:.0f} ms, of which loading {load / step:.0%}")
    return feeder, towers


def selecting(feeder: object, towers: object) -> None:
    import numpy as np
    from timing import race

    from shelfjudge.prerank import index
    from shelfjudge.prerank.feeding import vectors
    from shelfjudge.prerank.model import PreRanker, PreRankerManifest

    matrix, asked = vectors(towers.item, feeder.items, towers), feeder.distinct[:QUERIES]
    manifest = PreRankerManifest(
        objective=towers.objective, text_size=0, report={}, encoding=feeder.encoding
    )
    model = PreRanker(manifest, towers, feeder.corpus.items.select("product_id", vector=matrix))
    ready = model.query_vectors(asked)

    def bare(queries: np.ndarray) -> None:
        for start in range(0, len(queries), 200):
            for scores in queries[start : start + 200] @ matrix.T:
                np.argpartition(scores, -K)[-K:]

    many = {"ours": lambda: model.select(asked.to_frame(), K), "bare": lambda: bare(ready)}
    one = {"ours": lambda: model.top(asked[0], K), "bare": lambda: bare(ready[:1])}
    for title, seconds in ((f"{QUERIES:,} queries", race(many, 5)), ("One query", race(one, 100))):
        ours, least = seconds["ours"], seconds["bare"]
        print(
            f"{title}, {K:,} of {ITEMS:,}: {ours * 1000:.1f} ms, {ours / least:.2f}x the bare work"
        )
    both = zip(index.exact(ready, matrix, K), index.approximate(ready, matrix, K), strict=True)
    print(
        f"FAISS finds {np.mean([np.isin(a[0], b[0]).mean() for a, b in both]):.1%} of the exact top"
    )


if __name__ == "__main__":
    main()
