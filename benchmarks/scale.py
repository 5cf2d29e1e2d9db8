"""Where the driver and the store saturate: whole jobs with a judge that costs nothing."""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl

from shelfjudge.labeling import Cluster, Store, label
from shelfjudge.labeling.choice import SMALL_MODEL
from shelfjudge.labeling.judge import Judge, open_judge


class FreeJudge(Judge):
    """It neither tokenizes nor computes, so only the job's own work is timed."""

    def prompter(self, queries: list[str], _: list[str]) -> list[str]:
        return queries

    def load(self) -> Any:
        return SimpleNamespace(lanes=1, logits=lambda prompts: np.zeros((len(prompts), 1), "f4"))


def write_pairs(folder: Path, pairs: int) -> dict[str, Path]:
    """Fifty products a query, five queries a product, and 500 characters a product."""
    random, products = np.random.default_rng(0), max(1, pairs // 5)
    number = pl.int_range(products).cast(pl.String)
    words = pl.lit("sturdy oak desk with two drawers and a cable tray, " * 10)
    catalog = pl.select(product_id="P" + number, title="Desk " + number, description=words)
    catalog.write_parquet(folder / "catalog.parquet")
    asked = {
        "query": random.integers(pairs // 50 + 1, size=pairs),
        "id": random.integers(products, size=pairs),
    }
    pl.DataFrame(asked).select(
        query=pl.format("oak desk {}", "query"), product_id=pl.format("P{}", "id")
    ).write_csv(folder / "pairs.csv")
    return {"pairs": folder / "pairs.csv", "catalog": folder / "catalog.parquet"}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--pairs", type=int, default=1_000_000)
    options.add_argument("--store", help="A PostgreSQL URL to fill; else a new SQLite file.")
    options.add_argument("--ray", help="Such as local.")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files, store = write_pairs(Path(scratch), given.pairs), given.store or f"{scratch}/db"
        judge = FreeJudge("free", open_judge(SMALL_MODEL).manifest, str(time.time_ns()))
        cluster = Cluster(given.ray, given.ray and os.cpu_count())
        with Store(store) as opened:
            before = opened.status()["bytes"]
        for _ in range(2):
            start = time.perf_counter()
            done = label(
                **files, judge=judge, store=store, cluster=cluster, out=f"{scratch}/out.parquet"
            )
            took = time.perf_counter() - start
            saving = (
                f"; saving alone {done.scored / done.scoring_seconds:,.0f}/s" if done.scored else ""
            )
            print(f"{done.scored:,} new: {took:.1f} s, {done.pairs / took:,.0f} pairs/s{saving}")
        with Store(store) as opened:
            size = (opened.status()["bytes"] - before) / given.pairs
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{size:.0f} bytes a label; the driver's memory peaked at {peak:.1f} GB")


if __name__ == "__main__":
    main()
