"""The seven variants on real judgments with simulated shoppers, over three folds of queries.

Each fold in turn tunes the judge, trains the rankers, or tests them. The human grades of the
rankers' training queries are hidden. The dense feature is the published cross-encoder.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from shelfjudge.core.queries import normalise, stable_hash
from shelfjudge.eval.intervals import mean_interval
from shelfjudge.eval.shop import simulate
from shelfjudge.labeling import train_judge
from shelfjudge.labeling.choice import SMALL_MODEL
from shelfjudge.ranker import Sources, Study, sweep
from shelfjudge.ranker.measuring import ENGAGEMENT, JUDGED, RELEVANCE

FOLDS = 3
CONTRASTS = [("sigma-c", "baseline"), ("sigma-c", "engagement only"), ("sigma-r", "sigma-l")]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("judgments", nargs="+")
    options.add_argument("--catalog", required=True)
    options.add_argument("--work", type=Path, required=True, help="Keeps the judges and labels.")
    arguments = options.parse_args()
    judgments = pl.concat(pl.read_csv(path, infer_schema=False) for path in arguments.judgments)
    shop = simulate(judgments, arguments.catalog, searches=60_000)
    queries = sorted({normalise(query) for query in judgments["query"]}, key=stable_hash)
    results = []
    for turn in range(FOLDS):
        for_judge, for_ranker, for_test = (
            queries[(turn + n) % FOLDS :: FOLDS] for n in range(FOLDS)
        )
        splits = dict.fromkeys(for_judge, "unused") | dict.fromkeys(for_test, "test")
        splits |= {query: "train" if n % 5 else "validation" for n, query in enumerate(for_ranker)}
        taught = shop.judgments.filter(pl.col("query").is_in(for_judge))
        judge = train_judge(
            taught, catalog=shop.catalog, base=SMALL_MODEL, out=arguments.work / f"judge-{turn}"
        )
        visible = shop.judgments.remove(pl.col("query").is_in(for_ranker))
        study = Study(
            Sources(shop.events, shop.catalog, visible),
            judge,
            store=arguments.work / "store.db",
            split=splits.__getitem__,
        )
        results.append(
            sweep(study, arguments.work / f"sweep-{turn}", alphas=(), betas=()).per_query
        )

    def pooled(name: str, measure: str) -> np.ndarray:
        return np.concatenate([result[name][measure] for result in results])

    print(f"| | {RELEVANCE} | {JUDGED} | {ENGAGEMENT} |")
    for name in results[0]:
        cells = (f"{mean_interval(pooled(name, m)):.3f}" for m in (RELEVANCE, JUDGED, ENGAGEMENT))
        print(f"| {name} | {' | '.join(cells)} |")
    for a, b in CONTRASTS:
        cells = (
            f"{mean_interval(pooled(a, m) - pooled(b, m)):+.3f}"
            for m in (RELEVANCE, JUDGED, ENGAGEMENT)
        )
        print(f"| {a} - {b} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
