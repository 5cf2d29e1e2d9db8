"""Every command on a made-up shop of the usual size and of ten times that, from the command line
and as a call in a Python process that has its libraries loaded."""

import argparse
import io
import shlex
import tempfile
import time
from contextlib import chdir, redirect_stdout
from pathlib import Path

from children import measure

SHOP = "--events events.parquet --catalog catalog.parquet"
STAGES = f"{SHOP} --candidates candidates.parquet"
LISTED, JUDGED = "--catalog catalog.parquet", "--judgments judgments.parquet"


def steps(times: int, judge: str) -> list[str]:
    size = f"--products {2000 * times} --queries {300 * times} --searches {20_000 * times}"
    return [
        f"simulate --seed 11 --list-size 100 {size} --out .",
        "events pairs events.parquet --out pairs.csv",
        "events run events.parquet --out production.csv",
        "events engagement events.parquet --out daily.parquet --scores e.csv",
        f"store import judgments.parquet {LISTED}",
        f"label pairs.csv {LISTED} --judge {judge} --out labels.csv",
        f"label pairs.csv {LISTED} --out again.parquet",
        "store status",
        "store export --out export.csv",
        "store copy copy.db",
        f"eval run production.csv labels.csv {JUDGED}",
        f"eval agreement labels.csv {JUDGED}",
        f"eval audit production.csv again.parquet --labels labels.csv {JUDGED} --out sample.csv",
        "eval interleave production.csv labels.csv --out lists.csv",
        f"ranker train {SHOP} --cross-encoder {judge} --out ranker",
        f"ranker rank ranker pairs.csv {LISTED} --out run.csv",
        "ranker export ranker --out model.json",
        f"ranker sweep {SHOP} --cross-encoder {judge} --alpha 12 --beta 0.5 --out sweep",
        f"prerank train {STAGES} --out preranker",
        f"prerank ablate {STAGES} --only bm25 --out ablation",
        "prerank select preranker pairs.csv --k 10 --out kept.csv",
        "prerank export preranker --out towers",
        f"report {LISTED}",
        f"judge train {LISTED} --base {judge} --epochs 0.2 --out tuned",
        f"judge distill {LISTED} --base {judge} --epochs 0.2 --out student",
        f"store prune {Path(judge).name} --store copy.db",
    ]


def in_process(folder: Path, *words: str) -> float:
    from shelfjudge.app.cli import app

    start = time.perf_counter()
    with chdir(folder), redirect_stdout(io.StringIO()):
        app(words, standalone_mode=False)
    return time.perf_counter() - start


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("judge", type=Path, help="A small cross-encoder, so that the rest shows.")
    judge = str(options.parse_args().judge.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        usual, large, called = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
        for small, big in zip(steps(1, judge), steps(10, judge), strict=True):
            pairs = measure(usual, *shlex.split(small)), measure(large, *shlex.split(big))
            figures = "  ".join(f"{took:6.1f} s {size:4.2f} GB" for took, size in pairs)
            print(f"{figures}  {small[:50]}", flush=True)
        # Last, since a child's peak memory starts from its parent's.
        for step in steps(1, judge):
            print(f"{in_process(called, *shlex.split(step)):6.2f} s in Python  {step[:50]}")


if __name__ == "__main__":
    main()
