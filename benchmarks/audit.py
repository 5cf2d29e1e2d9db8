"""How often the audit's interval covers the value that all the human judgments give."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from shelfjudge.core.files.reader import Reader
from shelfjudge.core.retrieval import Retriever
from shelfjudge.core.tables import GRADES
from shelfjudge.eval import Audit, audit_runs
from shelfjudge.eval.powered import powered_mean
from shelfjudge.labeling import label, stress_judge

RESAMPLES = 4000


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("esci", type=Path, help="The folder of the ESCI files.")
    options.add_argument("llmjudge", type=Path, help="The folder of LLMJudge's qrels.")
    given = options.parse_args()
    print_coverage(on_esci(given.esci), (10, 20, 30))
    print_coverage(on_llmjudge(given.llmjudge), (10, 15))


def on_esci(folder: Path) -> Audit:
    """The default judge, which was trained on none of these queries."""
    human = pl.concat(pl.read_csv(folder / name) for name in ("train.csv", "test.csv"))
    with tempfile.TemporaryDirectory() as scratch:
        asked = {"catalog": folder / "products.parquet", "store": f"{scratch}/db"}
        labels = label(human.drop("grade"), **asked).labels
        for name, found in stress_judge(labels, **asked).items():
            print(f"{name}: fooled on {found.fooled:.0%}, C {found.shift:+.2f}")
    return audit_runs(rival_runs(human, asked["catalog"]), labels, human)


def on_llmjudge(folder: Path) -> Audit:
    """One large LLM's published labels are the judge, and two others' are the runs."""
    runs = {
        name: Reader()
        .read(folder / f"{name}.qrels", GRADES)
        .frame.select("query", "product_id", score="grade")
        for name in ("TREMA-nuggets", "Olz-gpt4o")
    }
    return audit_runs(runs, folder / "willia-umbrela1.qrels", folder / "human.qrels")


def print_coverage(whole: Audit, sizes: tuple[int, ...]) -> None:
    print(f"\n{whole.queries} queries; Kendall's tau {whole.kendall_tau:.2f}")
    random = np.random.default_rng(0)
    for name, (judge, people) in whole.per_query.items():
        truth, correlation = people.mean(), np.corrcoef(judge, people)[0, 1]
        print(f"{name}: people {truth:.3f}, judge {judge.mean():.3f}, correlated {correlation:.2f}")
        for size in sizes:
            samples = (random.choice(len(judge), size, replace=False) for _ in range(RESAMPLES))
            found = [powered_mean(judge, drawn, people[drawn], -1) for drawn in samples]
            low, high = np.array([(one.interval[1:], one.human_only[1:]) for one in found]).T
            (ours, alone), widths = ((low <= truth) & (truth <= high)).mean(1), (high - low).mean(1)
            print(
                f"  {size} judged: covers {ours:.1%} (people alone {alone:.1%}), "
                f"{1 - widths[0] / widths[1]:.0%} narrower"
            )


def rival_runs(pairs: pl.DataFrame, catalog: Path) -> dict[str, pl.DataFrame]:
    """BM25 on titles, with more and more noise."""
    products = pl.read_parquet(catalog).with_row_index()
    rows = pairs.join(products, "product_id").sort("query")
    lists = rows.partition_by("query")
    every = Retriever(products["title"]).scores(rows["query"].unique(maintain_order=True))
    bm25 = np.concatenate([s[part["index"]] for part, s in zip(lists, every, strict=True)])
    noise = np.random.default_rng(0).normal(size=(4, len(rows))) * bm25.std()
    return {
        f"bm25 + noise {size}": rows.select("query", "product_id", score=bm25 + size * draws)
        for size, draws in zip((0, 0.5, 1, 5), noise, strict=True)
    }


if __name__ == "__main__":
    main()
