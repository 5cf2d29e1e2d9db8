"""A causal LLM with a LoRA adapter, whose forward pass is the loss on the grade tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor

from .causal import GradeReader
from .decoder import read_tree
from .onednn import train_through_onednn
from .tree import Tokens, Tree


class Learner:
    def __init__(self, model: Any, label_token_ids: list[int], longest: int, rank: int) -> None:
        self._reader = GradeReader(model, label_token_ids, longest)
        # Recomputing activations lets a 7B model fit in 24 GB. A CPU has the memory to spare.
        self._recompute = model.device.type == "cuda"
        if self._recompute and not self._reader.on_tree:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        # Projections only, and no DoRA: that is what vLLM serves.
        config = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM"
        )
        self.model: Any = get_peft_model(model, config)
        train_through_onednn(self.model)
        # Trainer and DistributedDataParallel both call the model, and save only its adapter.
        self.model.forward = self.loss

    def log_probabilities(self, prompts: Sequence[Tokens]) -> Tensor:
        if not self._reader.on_tree:
            return self._reader.grades(self._reader.read_padded(prompts))
        order = sorted(range(len(prompts)), key=prompts.__getitem__)
        tree = Tree.of([prompts[number] for number in order])
        recompute = self._recompute and torch.is_grad_enabled()
        hidden, _ = read_tree(self._reader.decoder, tree, recompute=recompute)
        return self._reader.grades(hidden)[torch.tensor(order).argsort()]

    def loss(self, prompts: Sequence[Tokens], targets: Tensor) -> dict[str, Tensor]:
        """Cross-entropy with soft targets, (prompts, grades)."""
        return {"loss": -(targets * self.log_probabilities(prompts)).sum(1).mean()}
