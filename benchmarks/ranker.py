"""Events to E, the work around LightGBM, and ranking one list. The shop is simulated.

The store is filled by a judge whose engine returns noise, since stored scores cost the same.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from children import apart, run

EVENTS_A_SEARCH = 23


def make_shop(folder: Path, events: int) -> None:
    from shelfjudge.eval.shop import simulate

    simulate(products=20_000, queries=5000, list_size=100, searches=events // EVENTS_A_SEARCH).save(
        folder
    )


def training_and_ranking(folder: Path) -> None:
    import lightgbm
    import numpy as np
    import polars as pl

    from shelfjudge.labeling.judge import Judge
    from shelfjudge.ranker import Sources, Study, train_ranker

    def noise(prompts: list[list[int]]) -> np.ndarray:
        return np.array([[hash(tuple(prompt)) % 100 / 10 - 3] for prompt in prompts], "f4")

    def timed_training(*arguments: object, **options: object) -> object:
        start = time.perf_counter()
        booster = real(*arguments, **options)
        inside.append(time.perf_counter() - start)
        return booster

    real, inside, engine = lightgbm.train, [], SimpleNamespace(lanes=1, logits=noise)
    sources = Sources(*(str(folder / f"{n}.parquet") for n in ("days", "catalog", "judgments")))
    with (
        patch.object(Judge, "load", lambda _: engine),
        patch.object(lightgbm, "train", timed_training),
    ):
        for _ in range(2):  # the first fills the store
            start = time.perf_counter()
            ranker = train_ranker(Study(sources, store=folder / "store.db"), folder / "ranker")
            around = time.perf_counter() - start - inside[-1]
        rows, trees = (
            len(pl.read_parquet(folder / "ranker/training.parquet")),
            ranker.manifest.report["trees"],
        )
        print(f"{rows:,} training rows, {trees} trees")
        print(f"LightGBM {inside[-1]:.1f} s, everything around it {around:.1f} s")
        words = "sturdy and light, with a <b>5 year</b> guarantee and 2 spare parts. " * 15
        products = pl.read_parquet(sources.catalog)[:200].with_columns(description=pl.lit(words))
        ready = [[0]] * len(products)
        with (
            patch.object(Judge, "prompter", lambda *_: ready),
            patch.object(engine, "logits", lambda _: np.zeros((len(ready), 1))),
        ):
            vars(ranker.cross_encoder).pop("prompter", None)
            times = []
            for _ in range(200):
                start = time.perf_counter()
                ranker.score("red folding desk 120 cm", products)
                times.append(time.perf_counter() - start)
    print(f"200 candidates, without the cross-encoder: {statistics.median(times) * 1000:.1f} ms")


def position_correction() -> None:
    import polars as pl

    from shelfjudge.core.events import read_log
    from shelfjudge.core.files.reader import Reader
    from shelfjudge.eval.shop import simulate
    from shelfjudge.ranker.engagement import engagement_table
    from shelfjudge.ranker.options import Engaging

    shop = simulate(list_size=100, searches=100_000)
    daily = read_log(Reader(), shop.events).daily
    kinds = {
        "E": Engaging(),
        "E without the correction": Engaging(propensities="1"),
        "raw weighted rate": Engaging(propensities="1", smoothing=0),
        "raw click rate": Engaging(cart_weight=0, purchase_weight=0, propensities="1", smoothing=0),
    }
    print("Mean correlation within a query with hidden attractiveness (Pearson, Spearman):")
    for name, options in kinds.items():
        table = engagement_table(daily, options).join(shop.hidden, ["query", "product_id"])
        both = (
            pl.corr("engagement", "attractiveness", method=m).alias(m)
            for m in ("pearson", "spearman")
        )
        means = table.group_by("query").agg(both).drop("query").fill_nan(None).mean().row(0)
        print(f"  {name:28}{means[0]:.3f}  {means[1]:.3f}")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--events", type=int, default=10_000_000)
    events = options.parse_args().events
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(make_shop, folder, events)
        run(
            folder,
            "events",
            "engagement",
            "events.parquet",
            "--out",
            "days.parquet",
            "--scores",
            "e.parquet",
        )
        training_and_ranking(folder)
        position_correction()


if __name__ == "__main__":
    main()
