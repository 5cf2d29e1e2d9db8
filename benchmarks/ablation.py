"""ASMOL's ablation on the simulated shop. The baseline and the full model each get the same grid
of settings, chosen on the validation period; the other variants take the full model's."""

import argparse
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from shelfjudge.eval.intervals import mean_interval
from shelfjudge.eval.shop import simulate
from shelfjudge.labeling import Tuning
from shelfjudge.prerank import Experiment, Inputs, Objective, ablate
from shelfjudge.prerank.ablation import CURVE, UNTRAINED, variants
from shelfjudge.prerank.corpus import build_corpus
from shelfjudge.prerank.feeding import Feeder
from shelfjudge.prerank.options import KS
from shelfjudge.prerank.train import RECIPE, fit_towers

FORMS = [
    Objective("paper", temperature=0.05),
    Objective("paper", temperature=0.2),
    Objective("summary"),
]
RATES, SEEDS = (0.01, 0.03), 3


def tune(feeder: Feeder, variant: str) -> tuple[Objective, float]:
    results = {}
    for objective, rate in product(FORMS, RATES):
        with tempfile.TemporaryDirectory() as work:
            recipe = replace(RECIPE, learning_rate=rate)
            towers = fit_towers(feeder, *variants(objective)[variant], recipe, Path(work))
        found = feeder.measure(feeder.scorer(towers, "validation"), "validation", KS)
        results[objective, rate] = np.mean([found[f"ASPH@{k}"].mean() for k in KS])
        print(
            variant,
            objective.form,
            objective.temperature,
            rate,
            f"{results[objective, rate]:.4f}",
            flush=True,
        )
    return max(results, key=results.__getitem__)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--work", type=Path, required=True, help="Keeps the labels and plots.")
    work = options.parse_args().work
    shop = simulate(products=20_000, queries=1000, list_size=500, searches=30_000)
    experiment = Experiment(
        Inputs(shop.events, shop.catalog, shop.candidates), store=work / "store.db"
    )
    feeder, results = Feeder(build_corpus(experiment), None), {}
    for variant in ("baseline", "full"):
        objective, rate = tune(feeder, variant)
        others = [name for name in (*variants(objective), *UNTRAINED) if name != "baseline"]
        only = others if variant == "full" else [variant]
        tuning = Tuning(learning_rate=rate)
        results |= ablate(
            experiment, work / variant, only=only, seeds=SEEDS, objective=objective, tuning=tuning
        ).per_search
    k = min(CURVE, key=lambda k: abs(results["baseline"][f"ASPH@{k}"].mean() - 0.85))
    names = [f"ASPH@{k}", f"ISPH@{k}", "PAUC@10"]
    print(f"{len(results['full'][names[0]]):,} searches with a purchase")
    print(f"| | {' | '.join(names)} | {names[0]} minus full's |")
    for variant, found in results.items():
        gap = mean_interval(found[names[0]] - results["full"][names[0]])
        print(f"| {variant} | {' | '.join(f'{found[n].mean():.3f}' for n in names)} | {gap:+.3f} |")


if __name__ == "__main__":
    main()
