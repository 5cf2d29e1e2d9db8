"""What every model here asks of transformers' Trainer: groups, checkpoints, the best one."""

import json
import logging
import math
from collections.abc import Callable, Hashable, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from transformers import PrinterCallback, Trainer, TrainerCallback
from transformers.utils.logging import disable_progress_bar

from ...core.progress import progress_bar
from ..engines.tree import Tokens
from ..options import Tuning
from ..prompts import Prompter

log = logging.getLogger(__name__)

CHECKPOINTS, MOST_STEPS_APART = 6, 500

# Given how to make prompts and how to score a batch of them, the loss on the validation part.
Validate = Callable[[Prompter, Callable[[list[Tokens]], np.ndarray]], float]


@dataclass(frozen=True)
class Recipe:
    epochs: float
    learning_rate: float
    batch_size: int  # pairs in a step of one process
    seed: int

    def tuned(self, tuning: Tuning | None) -> "Recipe":
        asked = vars(tuning or Tuning())
        return replace(self, **{name: value for name, value in asked.items() if value is not None})


def grouped(keys: Sequence[Hashable], size: int, seed: int) -> Dataset:
    """Rows of up to `size` example numbers that have the same key."""
    members: dict[Hashable, list[int]] = {}
    for number in np.random.default_rng(seed).permutation(len(keys)).tolist():
        members.setdefault(keys[number], []).append(number)
    groups = [
        part.tolist()
        for numbers in members.values()
        for part in np.array_split(numbers, math.ceil(len(numbers) / size))
    ]
    return Dataset.from_dict({"examples": groups})


def arguments(recipe: Recipe, groups: Sized, pairs: int, folder: Path) -> dict[str, Any]:
    disable_progress_bar()
    on_gpu = torch.cuda.is_available()
    batch = max(1, round(recipe.batch_size * len(groups) / pairs))
    steps = recipe.epochs * len(groups) / batch
    return {
        "output_dir": str(folder),
        "num_train_epochs": recipe.epochs,
        "learning_rate": recipe.learning_rate,
        "warmup_steps": 0.1,
        "per_device_train_batch_size": batch,
        "seed": recipe.seed,
        "use_cpu": not on_gpu,
        "bf16": on_gpu and torch.cuda.is_bf16_supported(),
        "ddp_find_unused_parameters": False,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "eval_strategy": "steps",
        **dict.fromkeys(
            ("eval_steps", "save_steps"), min(1 / CHECKPOINTS, MOST_STEPS_APART / steps)
        ),
        "save_total_limit": 3,
        "load_best_model_at_end": True,
        "metric_for_best_model": "loss",
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def fit(trainer: Trainer, validation_loss: Callable[[], float]) -> None:
    """Train from the last whole checkpoint, and leave the model at the best one."""

    def evaluate(*_: Any, **__: Any) -> dict[str, float]:
        model: Any = trainer.model
        model.eval()
        with torch.no_grad():
            metrics = {"eval_loss": validation_loss()}
        trainer.control = trainer.callback_handler.on_evaluate(
            trainer.args, trainer.state, trainer.control, metrics
        )
        return metrics

    vars(trainer)["evaluate"] = evaluate
    trainer.remove_callback(PrinterCallback)
    if trainer.is_world_process_zero():
        trainer.add_callback(_Progress())
    if checkpoint := _last_whole(Path(str(trainer.args.output_dir))):
        log.info(f"Going on from {checkpoint.name}.")
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))


def _last_whole(folder: Path) -> Path | None:
    steps = {}
    # Trainer writes its state last, so a checkpoint with one is complete.
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            steps[json.loads(state.read_bytes())["global_step"]] = state.parent
        except ValueError:
            continue
    return steps[max(steps)] if steps else None


class _Progress(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar = progress_bar(state.max_steps, "steps", done=state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.update()

    def on_evaluate(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        self._bar.set_postfix_str(f"validation loss {more['metrics']['eval_loss']:.4f}")

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._bar.close()
