"""Engines turn token ids into logits. The in-process ones need only torch and transformers."""

from typing import Protocol

import numpy as np

from .tree import Tokens

SERVER_LANES = 4  # requests in flight to each server: it batches across them, and never waits


class Engine(Protocol):
    lanes: int  # how many calls should be in flight to keep it busy

    def logits(self, prompts: list[Tokens]) -> np.ndarray:
        """(prompts, outputs) in float32. Raises `PromptError` if some prompt can't be scored."""
        ...
