"""How often the audit's interval covers the value that all the human judgments give."""

import argparse
import tempfile

import numpy as np
import polars as pl

from shelfjudge.core.retrieval import Retriever
from shelfjudge.eval import audit_runs
from shelfjudge.eval.powered import powered_mean
from shelfjudge.labeling import label, stress_judge

RESAMPLES = 4000


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("judgments", nargs="+")
    options.add_argument("--catalog", required=True)
    options.add_argument("--judge")
    given = options.parse_args()
    human = pl.concat(pl.read_csv(path, infer_schema=False) for path in given.judgments)
    with tempfile.TemporaryDirectory() as scratch:
        asked = {"catalog": given.catalog, "judge": given.judge, "store": f"{scratch}/db"}
        labels = label(human.drop("grade"), **asked).labels
        for name, found in stress_judge(labels, **asked).items():
            print(f"{name}: fooled on {found.fooled:.0%}, C {found.shift:+.2f}")
    runs = rival_runs(human, given.catalog)
    whole = audit_runs(runs, labels, human)
    print(f"{whole.queries} queries; Kendall's tau over {len(runs)} runs {whole.kendall_tau:.2f}")
    random = np.random.default_rng(0)
    for name, (judge, people) in whole.per_query.items():
        print(
            f"\n{name}: people {people.mean():.3f}, judge {judge.mean():.3f}, "
            f"correlation {np.corrcoef(judge, people)[0, 1]:.2f}"
        )
        for size in (10, 20, 30, 50):
            covered, widths = [], []
            for _ in range(RESAMPLES):
                drawn = np.sort(random.choice(len(judge), size, replace=False))
                found = powered_mean(judge, drawn, people[drawn], -1)
                ends = np.array([found.interval[1:], found.human_only[1:]])
                covered.append((ends[:, 0] <= people.mean()) & (people.mean() <= ends[:, 1]))
                widths.append(ends[:, 1] - ends[:, 0])
            (ours, alone), (narrow, wide) = np.mean(covered, 0), np.mean(widths, 0)
            print(
                f"  {size} judged: covers {ours:.1%} (people alone {alone:.1%}), "
                f"{1 - narrow / wide:.0%} narrower"
            )


def rival_runs(pairs: pl.DataFrame, catalog: str) -> dict[str, pl.DataFrame]:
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
