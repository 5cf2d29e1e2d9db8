"""The `label` command on pairs that are all stored already: its time and peak memory.

The pairs are made up, and the store is filled by a judge whose engine returns zeros.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch


def fill(folder: Path, pairs: int) -> None:
    import numpy as np
    import polars as pl

    from shelfjudge.labeling import label
    from shelfjudge.labeling.judge import Judge

    random, products = np.random.default_rng(0), max(1, pairs // 5)
    number = pl.int_range(products).cast(pl.String)
    words = pl.lit("sturdy oak desk with two drawers and a cable tray, " * 10)
    pl.select(product_id="P" + number, title="Desk " + number, description=words).write_parquet(
        folder / "catalog.parquet"
    )
    asked = {
        "query": random.integers(pairs // 50 + 1, size=pairs),
        "id": random.integers(products, size=pairs),
    }
    pl.DataFrame(asked).select(
        query=pl.format("oak desk {}", "query"), product_id=pl.format("P{}", "id")
    ).write_csv(folder / "pairs.csv")
    engine = SimpleNamespace(lanes=1, logits=lambda prompts: np.zeros((len(prompts), 1), "f4"))
    with (
        patch.object(Judge, "load", lambda _: engine),
        patch.object(Judge, "prompter", lambda _, queries, __: queries),
    ):
        done = label(
            folder / "pairs.csv", catalog=folder / "catalog.parquet", store=folder / "shelfjudge.db"
        )
    print(f"Stored at {done.scored / done.scoring_seconds:,.0f} labels/s")


def run(folder: Path, *words: str) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "shelfjudge.app", *words]
    child = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    took, gigabytes = time.perf_counter() - start, usage.ru_maxrss / 1e6
    print(f"{took:6.2f} s {gigabytes:5.2f} GB  shelfjudge {' '.join(words)}")


def apart(function: object, *arguments: object) -> None:
    """In its own process: a child's peak memory starts from its parent's."""
    process = get_context("spawn").Process(target=function, args=arguments)
    process.start()
    process.join()


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--pairs", type=int, default=1_000_000)
    pairs = options.parse_args().pairs
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(fill, folder, pairs)
        run(folder, "--help")
        run(folder, "label", "pairs.csv", "--catalog", "catalog.parquet", "--out", "out.parquet")
        run(folder, "store", "export", "--out", "export.parquet")


if __name__ == "__main__":
    main()
