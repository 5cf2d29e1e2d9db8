"""Whether an LLM learns better with the query or the product first, on made-up exact grades."""

import tempfile

import polars as pl
from workload import LLM

from shelfjudge.core.queries import split_of
from shelfjudge.eval import evaluate_agreement, evaluate_runs
from shelfjudge.eval.shop import simulate
from shelfjudge.labeling import Shape, Tuning, label, train_judge

A_GRADE = 2  # pairs kept for each query and grade


def main() -> None:
    shop = simulate(queries=1200, list_size=100, searches=1)
    shuffled = shop.judgments.sample(fraction=1, shuffle=True, seed=0)
    pairs = shuffled.filter(pl.int_range(pl.len()).over("query", "grade") < A_GRADE)
    held = pl.Series([split_of(query) == "test" for query in pairs["query"]])
    train, test, runs = pairs.filter(~held), pairs.filter(held), {}
    with tempfile.TemporaryDirectory() as scratch:
        for order in ("query-first", "product-first"):
            shape, tuning = Shape(order=order, fields="title"), Tuning(epochs=2)
            judge = train_judge(
                train,
                catalog=shop.catalog,
                base=LLM,
                shape=shape,
                tuning=tuning,
                out=f"{scratch}/{order}",
            )
            runs[order] = label(
                test, catalog=shop.catalog, judge=judge, store=f"{scratch}/db"
            ).labels
            print(
                f"{order}: accuracy {evaluate_agreement(runs[order], test).accuracy:.3f}",
                flush=True,
            )
    found = evaluate_runs(runs, test, metrics=["nDCG"])
    print(f"{len(train):,} training pairs; {len(test):,} test pairs of {found.queries} queries")
    for order, values in found.runs.items():
        print(f"{order}: nDCG {values['nDCG']:.3f}")
    print(f"product-first minus query-first: {found.differences['product-first']['nDCG']:+.3f}")


if __name__ == "__main__":
    main()
