"""A cross-encoder in this process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification

from .onednn import pack_linears
from .packs import Packer, padded
from .tree import Tokens
from .weights import load_model

CPU_TOKENS, GPU_TOKENS = 1536, 65536


def load_encoder(folder: Path, precision: str) -> Any:
    return load_model(AutoModelForSequenceClassification, folder, precision).eval()


def encoder_inputs(model: Any, prompts: Sequence[Tokens], separator: int) -> dict[str, Tensor]:
    tokens, mask = padded(prompts, model.config.pad_token_id or 0)
    inputs = {"input_ids": tokens, "attention_mask": mask}
    if getattr(model.config, "type_vocab_size", 0) > 1:
        # Users' text never holds the separator, so the first one ends the query.
        second = torch.arange(tokens.shape[1]) > (tokens == separator).long().argmax(1)[:, None]
        inputs["token_type_ids"] = second * mask
    return {name: tensor.to(model.device) for name, tensor in inputs.items()}


class EncoderEngine:
    lanes = 1

    def __init__(self, model: Any, separator: int) -> None:
        self._model, self._separator = model, separator
        self.packer = Packer(CPU_TOKENS if model.device.type == "cpu" else GPU_TOKENS)
        pack_linears(model.base_model)

    @torch.inference_mode()
    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        def work(pack: Sequence[int]) -> np.ndarray:
            inputs = encoder_inputs(self._model, [prompts[n] for n in pack], self._separator)
            return self._model(**inputs).logits.float().cpu().numpy()

        order = sorted(range(len(prompts)), key=lambda n: len(prompts[n]))
        return self.packer.run(order, [len(prompts[n]) for n in order], work)
