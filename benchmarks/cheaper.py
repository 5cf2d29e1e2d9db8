"""Each step that makes a label cheaper: its speed beside the usual recipe, and what it costs in
quality. On a made-up shop, or with --esci on real judgments."""

import argparse
import statistics
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
from workload import LLM, vllm_server

from shelfjudge.core.files.reader import Reader
from shelfjudge.core.queries import split_of
from shelfjudge.core.tables import PAIRS
from shelfjudge.eval import evaluate_runs
from shelfjudge.eval.shop import simulate
from shelfjudge.labeling import (
    JudgeOptions,
    Shape,
    Tuning,
    distill_judge,
    fit_cascade,
    label,
    train_judge,
)

SHAPE, ROUNDS = Shape(fields="title"), 3
AGREEMENT = 0.975  # for each of the two steps that give some up, so that 95% is left


@dataclass(frozen=True)
class Data:
    catalog: pl.DataFrame
    train: pl.DataFrame
    tuning: Tuning
    taught: pl.DataFrame  # pairs that the LLM labels for the cross-encoder
    spare: pl.DataFrame  # pairs of other queries, to choose the layers and thresholds on
    test: pl.DataFrame


def made_up() -> Data:
    shop = simulate(queries=2000, list_size=100, searches=1)
    graded = shop.judgments.sample(fraction=1, shuffle=True, seed=0)
    held = pl.col("query").map_elements(split_of, pl.String) == "test"
    train = graded.filter(pl.int_range(pl.len()).over("query", "grade") < 3).filter(~held)
    others = shop.hidden.join(graded, "query", "anti").sample(fraction=1, shuffle=True, seed=0)
    others = others.filter(~held).select("query", "product_id")
    for_taught = pl.col("query").rank("dense") % 3 > 0
    taught, spare = others.filter(for_taught)[:5000], others.filter(~for_taught)[:4000]
    tuning = Tuning(epochs=2, learning_rate=1e-3)
    return Data(shop.catalog, train, tuning, taught, spare, graded.filter(held))


def real(folder: Path) -> Data:
    graded, tested = (pl.read_csv(folder / name) for name in ("train.csv", "test.csv"))
    spare = Reader().read(folder / "scattered_pairs.csv", PAIRS).frame.filter(market="us").collect()
    listed = pl.read_parquet(folder / "products.parquet")
    catalog = pl.concat(t.select("product_id", "title") for t in (listed, spare))
    catalog = catalog.unique("product_id", keep="first")
    return Data(catalog, graded, Tuning(), graded, spare.select("query", "product_id"), tested)


def build(data: Data, layers: list[int], work: Path) -> dict[str, JudgeOptions]:
    """Each step adds to the one before it."""
    store, common = work / "labels.db", {"catalog": data.catalog, "tuning": data.tuning}
    grades = {}
    for count in (None, *layers):
        out = work / f"layers-{count or 'all'}"
        train_judge(data.train, base=LLM, layers=count, shape=SHAPE, out=out, **common)
        grades[count] = label(data.spare, catalog=data.catalog, judge=out, store=store).labels[
            "grade"
        ]
    same = {count: (grades[count] == grades[None]).mean() for count in layers}
    print("Agreement with all layers on spare pairs:", {n: f"{s:.1%}" for n, s in same.items()})
    fewest = min((count for count in layers if same[count] >= AGREEMENT), default=max(layers))
    short = JudgeOptions(judge=str(work / f"layers-{fewest}"))
    rounded = replace(short, precision="bfloat16")
    teaching = {"catalog": data.catalog, "store": work / f"taught-{fewest}.db"}
    label(data.taught, judge=short, **teaching)
    student = distill_judge(out=work / f"student-{fewest}", **teaching)
    cascade = fit_cascade(
        data.spare, catalog=data.catalog, first=student, judge=rounded, agreement=AGREEMENT,
        out=work / "cascade", store=store,
    )  # fmt: skip
    print(cascade.manifest.report)
    return {
        "trained, product first": JudgeOptions(judge=str(work / "layers-all")),
        f"+ {fewest} layers": short,
        "+ bfloat16": rounded,
        "+ cascade": JudgeOptions(judge=cascade.source),
        "the cross-encoder alone": JudgeOptions(judge=student.source),
    }


def print_quality(data: Data, steps: dict[str, JudgeOptions], store: Path) -> None:
    runs = {
        n: label(data.test, catalog=data.catalog, judge=j, store=store) for n, j in steps.items()
    }
    found = evaluate_runs(
        {name: run.table for name, run in runs.items()}, data.test, metrics=["nDCG"]
    )
    full = next(iter(runs.values())).labels["grade"]
    print(f"\n{len(full):,} test pairs of {found.queries} queries")
    for name, run in runs.items():
        given, change = run.labels, found.differences.get(name, {}).get("nDCG")
        print(
            f"  {name:26} right {(given['grade'] == given['input_grade']).mean():.1%}  "
            f"as the full judge {(given['grade'] == full).mean():.1%}  "
            f"nDCG {found.runs[name]['nDCG'].value:.4f} {format(change, '+.4f') if change else ''}"
            f"  {run.by_member}"
        )


def fresh_sets(data: Data, repeats: int, size: int) -> list[pl.DataFrame]:
    """A set for each round, of held-out pairs. No two share a product, or a cache would help."""
    pairs = data.test.select("query", "product_id").sample(fraction=1, shuffle=True, seed=0)
    if pairs["product_id"].n_unique() * 2 > len(pairs):  # these products don't recur by themselves
        others = (pairs.with_columns(pl.col("query").shuffle(seed)) for seed in range(2 * repeats))
        pairs = pl.concat([pairs, *others]).unique(maintain_order=True)
    turn = pl.int_range(pl.len()).over("product_id")
    pairs = pairs.filter(pl.len().over("product_id") >= repeats, turn < repeats).sort("product_id")
    return list(pairs.iter_slices(size))[:ROUNDS]


def print_speeds(data: Data, steps: dict[str, JudgeOptions], size: int) -> None:
    for repeats in (5, 1):
        rates: dict[str, list[float]] = {name: [] for name in steps}
        reached = []
        for pairs in fresh_sets(data, repeats, size):
            for name, judge in steps.items():
                with tempfile.TemporaryDirectory() as scratch:
                    done = label(pairs, catalog=data.catalog, judge=judge, store=f"{scratch}/db")
                rates[name].append(done.scored / done.scoring_seconds)
                reached += [rows / done.pairs for rows in list(done.by_member.values())[1:]]
        usual = statistics.median(next(iter(rates.values())))
        print(f"\n{repeats} queries a product; {statistics.mean(reached):.1%} reach the LLM")
        for name, found in rates.items():
            rate = statistics.median(found)
            print(f"  {name:26}{rate:9,.1f} pairs/s {rate / usual:6.1f}x")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--esci", type=Path, help="The folder of the ESCI files.")
    options.add_argument("--work", type=Path, required=True, help="Keeps the trained judges.")
    options.add_argument("--layers", type=int, nargs="+", default=[4, 8, 15])
    options.add_argument("--pairs", type=int, default=500, help="In each timed round.")
    options.add_argument("--vllm", help="The vllm program. Without it, nothing is timed.")
    given = options.parse_args()
    data = real(given.esci) if given.esci else made_up()
    steps = build(data, given.layers, given.work)
    print_quality(data, steps, given.work / "labels.db")
    if given.vllm:
        with vllm_server(given.vllm, LLM) as url:
            usual = JudgeOptions(
                judge=LLM,
                server=[url],
                order="query-first",
                precision="float32",
                fields=SHAPE.fields,
            )
            print_speeds(data, {"the usual recipe on vLLM": usual} | steps, given.pairs)


if __name__ == "__main__":
    main()
