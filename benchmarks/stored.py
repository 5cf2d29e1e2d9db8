"""The `label` command on pairs that are all stored already: its time and peak memory.

The pairs are made up, and the store is filled by a judge whose engine returns zeros.
"""

import argparse
import tempfile
from pathlib import Path

from children import apart, run


def fill(folder: Path, pairs: int) -> None:
    from scale import FreeJudge, write_pairs

    from shelfjudge.labeling import label
    from shelfjudge.labeling.choice import SMALL_MODEL
    from shelfjudge.labeling.judge import open_judge

    real = open_judge(SMALL_MODEL)
    judge = FreeJudge(real.source, real.manifest, real.fingerprint)
    label(**write_pairs(folder, pairs), judge=judge, store=folder / "shelfjudge.db")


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
