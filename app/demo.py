"""The demo's shop, and the commands that take it through the whole system."""

from pathlib import Path

import polars as pl

from ..core.errors import InputError
from ..core.files.reader import naming
from ..core.files.writer import write_table
from ..core.queries import map_distinct, split_of
from ..eval.shop import simulate

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHOP = {"products": 2000, "queries": 1000, "list_size": 100, "searches": 12_000}
A_GRADE = 4  # judgments of each grade under a training query; test queries are judged in full
DONE = Path(".shelfjudge-demo")  # lists the finished commands, and marks the folder as ours

_LOGS = "--events events.parquet --catalog catalog.csv"
_STAGES = f"{_LOGS} --candidates candidates.parquet"
STEPS = {
    "Put the judgments in the store.": "store import judgments.csv --catalog catalog.csv",
    "Tune an LLM judge with LoRA. Four layers of a small model will do for this shop.": (
        f"judge train --catalog catalog.csv --base {LLM} --layers 4 --fields title "
        "--learning-rate 1e-3 --epochs 3 --out judge"
    ),
    "Label the judged pairs.": (
        "label judgments.csv --catalog catalog.csv --judge judge --out labels.csv"
    ),
    "Check it on queries that it never saw.": "eval agreement labels.csv --judgments judgments.csv",
    "Take some of the pairs that shoppers saw.": (
        "events pairs events.parquet --sample 100 --out pairs.csv"
    ),
    "Label those too, into the store.": "label pairs.csv --catalog catalog.csv",
    "Distil the judge into a cross-encoder, which is fast enough to be a ranking feature.": (
        "judge distill --catalog catalog.csv --epochs 1 --out cross-encoder"
    ),
    "Train a ranker on σ(C)·E. The judge first labels what shoppers saw.": (
        f"ranker train {_LOGS} --cross-encoder cross-encoder --out ranker"
    ),
    "See what other labels would trade between relevance and engagement.": (
        f"ranker sweep {_LOGS} --cross-encoder cross-encoder --engagement-loss 0.1 --out sweep"
    ),
    "Train a two-tower pre-ranker.": f"prerank train {_STAGES} --out preranker",
    "Compare it with simpler ones.": (
        f"prerank ablate {_STAGES} --only full --only ex-only --only baseline --only bm25 "
        "--out ablation"
    ),
    "Put it all on one page.": "report --catalog catalog.csv --out report.html",
}


def stock(folder: Path) -> None:
    """Write the four files that stand for a user's own. They are the same every time."""
    with naming(folder):
        if folder.exists() and any(folder.iterdir()) and not (folder / DONE).exists():
            raise InputError(f"{folder} holds other files. Choose a new folder for --out.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DONE).touch()
    shop = simulate(**SHOP)  # pyright: ignore[reportArgumentType]
    tested = map_distinct("query", split_of) == "test"
    few = pl.int_range(pl.len()).shuffle(seed=0).over("query", "grade") < A_GRADE
    shop.mark(folder)
    write_table(shop.catalog, folder / "catalog.csv")
    write_table(shop.judgments.filter(tested | few), folder / "judgments.csv")
    write_table(shop.events, folder / "events.parquet")
    write_table(shop.candidates, folder / "candidates.parquet")
