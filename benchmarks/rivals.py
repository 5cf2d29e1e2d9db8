"""The usual ways to score and tune an LLM, done as well as their libraries allow."""

from typing import Any

import numpy as np
import torch

from shelfjudge.labeling.engines.packs import padded
from shelfjudge.labeling.engines.tree import Tokens


def left_padded(prompts: list[Tokens], device: Any) -> dict[str, torch.Tensor]:
    tokens, mask = (part.flip(1).to(device) for part in padded([p[::-1] for p in prompts]))
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    return {"input_ids": tokens, "attention_mask": mask, "position_ids": positions}


@torch.inference_mode()
def padded_scores(model: Any, prompts: list[Tokens], labels: list[int], batch: int) -> np.ndarray:
    """Length-sorted batches, with logits at the last position only."""
    order = np.argsort([len(prompt) for prompt in prompts])
    parts = []
    for start in range(0, len(order), batch):
        inputs = left_padded([prompts[n] for n in order[start : start + batch]], model.device)
        logits = model(**inputs, logits_to_keep=1, use_cache=False).logits[:, -1, labels]
        parts.append(logits.float().softmax(1).cpu().numpy())
    return np.concatenate(parts)[np.argsort(order)]


def layer_parameters(model: Any) -> int:
    return sum(parameter.numel() for parameter in model.get_decoder().layers.parameters())
