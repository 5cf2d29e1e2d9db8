"""Take ASMOL apart: train without each of its parts, and measure all on the same later period."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.files.writer import check_destination, write_figure, write_table
from ..core.origins import Origin
from ..core.products import DEFAULT_FIELDS, text_of
from ..core.retrieval import Retriever
from ..eval.intervals import Interval, mean_interval
from ..labeling.options import Tuning
from .corpus import Experiment, build_corpus
from .encoding import embed, load_encoder
from .feeding import Diet, Feeder, Scorer, dot_scorer
from .labels import Flag
from .options import KS, Objective
from .train import RECIPE, fit_towers

log = logging.getLogger(__name__)

UNTRAINED = ("bm25", "popularity", "encoder")
REFERENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CURVE = (5, 10, 15, 20, 25, 30, 40, 50, 70, 100, 150, 200, 300, 500, 1000, 3000)


def variants(full: Objective) -> dict[str, tuple[Objective, Diet]]:
    other = "summary" if full.form == "paper" else "paper"
    alone = replace(full, purchase_weight=0, click_weight=0, exposure_weight=0, distill_weight=1)
    untested = Diet(clicked=Flag.CLICKED_UNTESTED, purchased=Flag.PURCHASED_UNTESTED)
    changes = {
        "no-aspl": {"purchase_weight": 0},
        "no-ascl": {"click_weight": 0},
        "no-ael": {"exposure_weight": 0},
        f"{other}-form": {"form": other},
        "no-distillation": {"distill_weight": 0},
        "weak-distillation": {"distill_weight": full.distill_weight / 10},
        "strong-distillation": {"distill_weight": full.distill_weight * 10},
    }
    return {
        "baseline": (alone, Diet(Flag.EXPOSED, Flag(0), Flag(0))),
        "ex-only": (full, Diet(Flag.EXPOSED)),
        "no-rc": (full, Diet(Flag.EXPOSED | Flag.DROPPED)),
        "no-prc": (full, Diet(Flag.EXPOSED | Flag.RANKED)),
        "full": (full, Diet()),
        "no-relevance-test": (full, untested),
        **{name: (replace(full, **change), Diet()) for name, change in changes.items()},
    }


@dataclass(frozen=True)
class Ablation:
    per_search: dict[str, dict[str, np.ndarray]]  # by variant and metric; averaged over the seeds
    ks: Sequence[int]

    @property
    def measures(self) -> dict[str, dict[str, Interval]]:
        """At the asked depths. Intervals are over searches, and leave out the seeds' spread."""
        wanted = [*(f"{name}@{k}" for name in ("ASPH", "ISPH", "ASH") for k in self.ks), "PAUC@10"]
        return {
            variant: {name: mean_interval(found[name], 0, 1) for name in wanted if name in found}
            for variant, found in self.per_search.items()
        }

    def table(self) -> pl.DataFrame:
        rows = [
            {"variant": variant, "metric": name, **mean_interval(values, 0, 1)._asdict()}
            for variant, found in self.per_search.items()
            for name, values in found.items()
        ]
        return pl.DataFrame(rows)


def ablate(
    experiment: Experiment,
    out: str | Path | None = None,
    *,
    only: Sequence[str] = (),
    ks: Sequence[int] = KS,
    seeds: int = 1,
    objective: Objective | None = None,
    tuning: Tuning | None = None,
) -> Ablation:
    trained, recipe = variants(objective or Objective()), RECIPE.tuned(tuning)
    names = list(dict.fromkeys(name.lower() for name in only)) or [*trained, *UNTRAINED]
    if unknown := [name for name in names if name not in (*trained, *UNTRAINED)]:
        raise InputError(
            f"Unknown variant {unknown[0]!r}. Give {', '.join([*trained, *UNTRAINED])}."
        )
    if out is not None:
        check_destination(Path(out) / "ablation.csv")
    feeder = Feeder(build_corpus(experiment), experiment.inputs.encoder)
    if not feeder.has_teacher:
        if "baseline" in only:
            raise InputError(
                "The baseline only distils. Give candidates with p_click, or --teacher."
            )
        log.warning("With no p_click, p_purchase or --teacher, nothing that distils is compared.")
        names = [name for name in names if name != "baseline" and "distillation" not in name]
    depths, results = sorted({*CURVE, *ks}), {}
    for name in names:
        log.info(f"Variant {name}")
        if name in UNTRAINED:
            results[name] = feeder.measure(_untrained(name, feeder, experiment), "test", depths)
            continue
        runs = []
        for seed in range(recipe.seed, recipe.seed + seeds):
            with tempfile.TemporaryDirectory() as work:
                towers = fit_towers(feeder, *trained[name], replace(recipe, seed=seed), Path(work))
            runs.append(feeder.measure(feeder.scorer(towers, "test"), "test", depths))
        results[name] = {
            metric: np.mean([run[metric] for run in runs], axis=0) for metric in runs[0]
        }
    if not any(results.values()):
        raise InputError("The later period has no click to measure by.")
    found = Ablation(results, ks)
    if out is not None:
        from .plots import plot_ablation

        table = found.table()
        write_table(table, Path(out) / "ablation.csv")
        write_figure(plot_ablation(table, ks[0]), Path(out) / "ablation.png")
        Origin.of(experiment.inputs.events).write(Path(out))
    return found


def _untrained(name: str, feeder: Feeder, experiment: Experiment) -> Scorer:
    items, asked = feeder.corpus.items, feeder.query_of[feeder.corpus.numbers("test")]
    if name == "popularity":
        return lambda _, item: feeder.clicks[item]
    if name == "encoder":
        model = load_encoder(experiment.inputs.encoder or REFERENCE_ENCODER)
        texts = items.select(text_of(items.schema, DEFAULT_FIELDS)).to_series()
        return dot_scorer(embed(model, feeder.distinct).numpy()[asked], embed(model, texts).numpy())

    def bm25(owner: np.ndarray, item: np.ndarray) -> np.ndarray:
        rows = pl.DataFrame({"query": asked[owner]}).with_row_index().group_by("query").agg("index")
        every = Retriever(items["title"].cast(pl.String)).scores(
            feeder.distinct.gather(rows["query"])
        )
        scores = np.zeros(len(item))
        for places, by_item in zip(rows["index"], every, strict=True):
            scores[places.to_numpy()] = by_item[item[places.to_numpy()]]
        return scores

    return bm25
