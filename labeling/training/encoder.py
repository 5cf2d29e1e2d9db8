"""Tune a cross-encoder, on human grades and on a teacher's labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers.cross_encoder import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
)
from torch import Tensor, nn

from ..engines.encoder import encoder_inputs
from ..engines.onednn import train_through_onednn
from ..engines.tree import Tokens
from ..manifest import Manifest
from ..prompts import Prompter
from .examples import Examples
from .loop import Recipe, Validate, arguments, fit, grouped
from .losses import margin_mse, pair_wise, point_wise

RECIPE = Recipe(epochs=2, learning_rate=1.5e-4, batch_size=32, seed=0)
GROUP = 8  # pairs of one query, for the losses that compare them
SUREST = 1e-3  # a teacher's C is taken as no nearer to 0 or 1
# A published head's logits reach ±10. Unscaled, the first steps would only undo that.
HEAD_SCALE = 0.25


class Loss(nn.Module):
    """The library's losses each run the model again, on text. These share one pass."""

    def __init__(self, model: CrossEncoder) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: list[Any], labels: Tensor, **_: Any) -> Tensor:
        logits = self.model(features[0])["scores"].view(-1).float()
        values, gains, query, human = labels.T
        same = query[:, None] == query
        graded, taught = (same & (human[:, None] == kind) & (human == kind) for kind in (1, 0))
        return (
            point_wise(logits, values)
            + pair_wise(logits, gains, graded)
            + margin_mse(logits, values.logit(SUREST), taught)
        )


def tune(
    manifest: Manifest, base: Path, train: Examples, validate: Validate, recipe: Recipe, work: Path
) -> Callable[[Path], None]:
    """Returns a function that saves the best model."""
    prompter = Prompter(manifest.prompt, base)
    prompts, scale, frame = prompter(*train.texts), manifest.scale, train.frame
    columns = train.targets @ scale.values, train.targets @ scale.gains
    labels = np.column_stack([*columns, frame["query_key"].rank("dense"), frame["human"]])
    labels = torch.tensor(labels, dtype=torch.float32)
    groups = grouped(frame.select("query_key", "human").rows(), GROUP, recipe.seed)
    settings = CrossEncoderTrainingArguments(**arguments(recipe, groups, len(train), work))
    torch.manual_seed(recipe.seed)
    safe = {"use_safetensors": True, "dtype": "float32", "ignore_mismatched_sizes": True}
    model = CrossEncoder(str(base), num_labels=1, device=str(settings.device), model_kwargs=safe)
    inner: Any = model.model
    head = [module for module in inner.modules() if isinstance(module, nn.Linear)][-1]
    head.weight.data *= HEAD_SCALE
    # Tuned word vectors would fit the few words that training shows, at the cost of all others.
    inner.get_input_embeddings().requires_grad_(False)
    train_through_onednn(inner)

    def inputs(batch: list[Tokens]) -> dict[str, Tensor]:
        return encoder_inputs(inner, batch, prompter.between[0])

    def collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
        numbers = [number for row in rows for number in row["examples"]]
        return {"pairs": inputs([prompts[number] for number in numbers]), "label": labels[numbers]}

    def logits(batch: list[Tokens]) -> np.ndarray:
        return inner(**inputs(batch)).logits.float().cpu().numpy()

    vars(collate)["valid_label_columns"] = ["label"]
    trainer = _Trainer(model, settings, groups, groups, Loss(model), data_collator=collate)  # pyright: ignore[reportArgumentType]
    fit(trainer, lambda: validate(prompter, logits))
    return inner.save_pretrained


class _Trainer(CrossEncoderTrainer):
    def add_model_card_callback(self, default_args_dict: dict[str, Any]) -> None:
        """We write our own card. The library's would study the data set and ask the hub."""
