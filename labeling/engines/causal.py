"""A causal LLM in this process, read at its grade tokens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from ...core.errors import InputError
from .decoder import KeysValues, fits_tree, read_tree
from .onednn import pack_linears
from .packs import Packer, padded
from .tree import Tokens, Tree, new_token_counts, shared_length
from .weights import load_model

# A CPU is fastest while a pack's activations stay in its cache; a GPU wants larger products.
CPU_TOKENS, GPU_TOKENS = 1536, 16384


def load_causal(folder: Path, precision: str, adapter: Path | None = None) -> Any:
    model = load_model(AutoModelForCausalLM, folder, precision)
    if adapter:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, adapter).merge_and_unload()  # pyright: ignore[reportCallIssue]
    return model.eval()


def keep_layers(model: Any, count: int) -> None:
    """Drop the later layers. What is left saves as an ordinary, shallower checkpoint."""
    del model.get_decoder().layers[count:]
    model.config.num_hidden_layers = count
    if kinds := getattr(model.config, "layer_types", None):
        model.config.layer_types = kinds[:count]


class GradeReader:
    """The log-probability of each grade after a prompt. Scoring and training both go through it."""

    def __init__(self, model: Any, label_token_ids: list[int], longest: int) -> None:
        config, head = model.config, model.get_output_embeddings()
        scaled = ("final_logit_softcapping", "logit_scale", "logits_scaling")
        if head.bias is not None or any(getattr(config, name, None) for name in scaled):
            raise InputError(
                f"{config.model_type} models can't be judges. Use Mistral, Llama or Qwen."
            )
        self.decoder = model.get_decoder()
        self.on_tree = fits_tree(config, longest)
        # In float32 whatever the model's precision: bfloat16 logits tie.
        self._rows = head.weight.detach()[label_token_ids].float()

    def grades(self, hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            return (hidden.float() @ self._rows.T).log_softmax(-1)

    def read_padded(self, prompts: Sequence[Tokens]) -> Tensor:
        """The last hidden states by the model's own forward pass, where a tree would be wrong."""
        tokens, mask = (part.to(self._rows.device) for part in padded(prompts))
        hidden = self.decoder(tokens, attention_mask=mask, use_cache=False).last_hidden_state
        return hidden[torch.arange(len(prompts)), mask.sum(1) - 1]


class CausalEngine:
    """Computes each distinct prefix once. The last prompt's keys and values outlive a call, so
    sorted work never repeats the instruction, nor a product whose queries span two calls."""

    lanes = 1

    def __init__(self, model: Any, label_token_ids: list[int], longest: int) -> None:
        self._reader = GradeReader(model, label_token_ids, longest)
        self.packer = Packer(CPU_TOKENS if model.device.type == "cpu" else GPU_TOKENS)
        pack_linears(self._reader.decoder)
        self._last: Tokens = []
        self._held: list[KeysValues] = []

    @torch.inference_mode()
    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        on_tree = self._reader.on_tree
        order = sorted(
            range(len(prompts)), key=lambda n: prompts[n] if on_tree else len(prompts[n])
        )
        ordered = [prompts[n] for n in order]
        read = self._read_tree if on_tree else self._reader.read_padded

        def work(pack: Sequence[int]) -> np.ndarray:
            return self._reader.grades(read([prompts[n] for n in pack])).cpu().numpy()

        costs = new_token_counts(ordered) if on_tree else [len(prompt) for prompt in ordered]
        return self.packer.run(order, costs, work)

    def _read_tree(self, prompts: Sequence[Tokens]) -> Tensor:
        held = min(shared_length(self._last, prompts[0]), len(prompts[0]) - 1)
        hidden, self._held = read_tree(self._reader.decoder, Tree.of(prompts, held), self._held)
        self._last = prompts[-1]
        return hidden
