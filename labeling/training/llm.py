"""Tune an LLM's adapter."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import Trainer, TrainingArguments

from ..engines.causal import keep_layers, load_causal
from ..engines.lora import Learner
from ..engines.tree import Tokens
from ..manifest import Manifest
from ..prompts import Prompter
from .examples import Examples
from .loop import Recipe, Validate, arguments, fit, grouped

RECIPE = Recipe(epochs=2, learning_rate=2e-4, batch_size=16, seed=0)
RANK = 16  # the most that vLLM serves without a flag
GROUP = 4  # pairs that share a prefix; more would make a step's examples too alike


def tune(
    manifest: Manifest,
    base: Path,
    train: Examples,
    validate: Validate,
    recipe: Recipe,
    work: Path,
    layers: int | None = None,
) -> Callable[[Path], None]:
    """Returns a function that saves the best adapter, or with `layers` the merged model."""
    prompter = Prompter(manifest.prompt, base)
    queries, products = train.texts
    prompts, targets = prompter(queries, products), torch.tensor(train.targets, dtype=torch.float32)
    shared = queries if manifest.prompt.order == "query-first" else products
    groups = grouped(shared, GROUP, recipe.seed)
    # Made first: under `accelerate launch` it picks this process's GPU.
    settings = TrainingArguments(**arguments(recipe, groups, len(train), work))
    torch.manual_seed(recipe.seed)
    model = load_causal(base, manifest.precision)
    if layers:
        keep_layers(model, layers)
    learner = Learner(model, prompter.label_token_ids, prompter.longest, RANK)

    def collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
        numbers = [number for row in rows for number in row["examples"]]
        return {"prompts": [prompts[number] for number in numbers], "targets": targets[numbers]}

    def logits(batch: list[Tokens]) -> np.ndarray:
        return learner.log_probabilities(batch).cpu().numpy()

    trainer = Trainer(learner.model, settings, collate, groups, groups)
    trainer.model_accepts_loss_kwargs = False
    fit(trainer, lambda: validate(prompter, logits))
    if layers:  # the adapter fits no published model
        return lambda folder: learner.model.merge_and_unload().save_pretrained(folder)
    config = learner.model.peft_config["default"]
    config.base_model_name_or_path, config.revision = manifest.base, manifest.revision
    return lambda folder: learner.model.save_pretrained(folder, save_embedding_layers=False)
