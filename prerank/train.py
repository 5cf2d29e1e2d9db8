"""Train the towers, and save a pre-ranker."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from accelerate import PartialState
from transformers import Trainer, TrainingArguments

from ..core.origins import Origin
from ..eval.intervals import mean_interval
from ..labeling.manifest import CHECKPOINTS
from ..labeling.options import Tuning
from ..labeling.training import workshop
from ..labeling.training.loop import Recipe, arguments, fit
from .corpus import Experiment, build_corpus
from .feeding import Diet, Feeder, vectors
from .model import MANIFEST, PreRanker, PreRankerManifest, save
from .options import KS, Objective
from .towers import Towers

log = logging.getLogger(__name__)

RECIPE = Recipe(epochs=3, learning_rate=1e-2, batch_size=256, seed=0)


def fit_towers(
    feeder: Feeder, objective: Objective, diet: Diet, recipe: Recipe, work: Path
) -> Towers:
    searches = feeder.train.tolist()
    asked = arguments(recipe, searches, len(searches), work)
    asked["bf16"] = False  # too coarse for a cosine over a temperature
    settings = TrainingArguments(**asked)
    torch.manual_seed(recipe.seed)
    towers = Towers(feeder.encoding, text_size(feeder), objective)

    def validation_loss() -> float:
        """The share of purchases missed; of clicks, in a log with none."""
        found = feeder.measure(feeder.scorer(towers, "validation"), "validation", KS)
        means = [values.mean() for name, values in found.items() if name.startswith("ASPH")]
        return 1 - float(np.mean(means or [values.mean() for values in found.values()] or 0))

    fit(
        Trainer(towers, settings, partial(feeder.batch, diet=diet), searches, searches),
        validation_loss,
    )
    return towers


def text_size(feeder: Feeder) -> int:
    return feeder.items["text"].shape[1] if "text" in feeder.items else 0


def train_preranker(
    experiment: Experiment,
    out: str | Path,
    objective: Objective | None = None,
    tuning: Tuning | None = None,
) -> PreRanker | None:
    """A run that was killed goes on. Under `accelerate launch`, the first process returns it."""
    out, objective = Path(out).expanduser(), objective or Objective()
    recipe = RECIPE.tuned(tuning)
    trained = workshop.signature_in(out, MANIFEST)
    feeder = Feeder(build_corpus(experiment), experiment.inputs.encoder)
    if not feeder.has_teacher:
        log.warning("With no p_click, p_purchase or --teacher, nothing is distilled.")
    data = feeder.corpus.samples.digest, feeder.encoding.model_dump_json()
    signature = workshop.signature_of(data, objective, recipe)
    state = PartialState(cpu=not torch.cuda.is_available())
    if workshop.start(out, signature, trained, state):
        towers = fit_towers(feeder, objective, Diet(), recipe, out / CHECKPOINTS)
        if state.is_main_process:
            found = feeder.measure(feeder.scorer(towers, "test"), "test", KS)
            report = {
                "test": {
                    name: mean_interval(values, 0, 1)._asdict() for name, values in found.items()
                },
                "searches": {
                    p: len(feeder.corpus.numbers(p)) for p in ("train", "validation", "test")
                },
                "derived_candidates": experiment.inputs.candidates is None,
                "origin": Origin.of(experiment.inputs.events).model_dump(),
                "recipe": asdict(recipe),
                "signature": signature,
            }
            manifest = PreRankerManifest(
                objective=objective,
                text_size=text_size(feeder),
                report=report,
                encoding=feeder.encoding,
            )
            items = feeder.corpus.items.select(
                "product_id", vector=vectors(towers.item, feeder.items, towers)
            )
            save(out, manifest, towers, items)
            workshop.clear(out)
    return PreRanker.load(out) if state.is_main_process else None
