"""Cut work into packs that fit in memory."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from ...core.errors import PromptError


class Packer:
    """Runs prompts in packs of about `budget` tokens, and halves that when memory runs out."""

    def __init__(self, budget: int) -> None:
        self.budget = budget

    def run(
        self,
        order: Sequence[int],
        costs: Sequence[int],
        work: Callable[[Sequence[int]], np.ndarray],
    ) -> np.ndarray:
        """Call `work` on runs of `order`, and give its rows back in the prompts' own order."""
        results, start = [], 0
        totals = np.cumsum([0, *costs])
        while start < len(order):
            # Equal packs, since a small last one would waste most of a pass over the weights.
            left = totals[-1] - totals[start]
            size = left / max(1, round(left / self.budget))
            stop = max(start + 1, int(np.searchsorted(totals, totals[start] + size, "right")) - 1)
            try:
                results.append(work(order[start:stop]))
                start = stop
            except RuntimeError as error:
                # The CPU allocator has no error class of its own.
                if not isinstance(error, torch.OutOfMemoryError) and "allocate" not in str(error):
                    raise
                if stop - start == 1:
                    raise PromptError("out of memory") from None
                self.budget = max(1, int(totals[stop] - totals[start]) // 2)
        return np.concatenate(results)[np.argsort(order)]


def padded(prompts: Sequence[list[int]], filler: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids padded on the right, and the mask of the real ones."""
    lengths = np.array([len(prompt) for prompt in prompts])
    mask = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.full(mask.shape, filler)
    tokens[mask] = np.concatenate(prompts)
    return torch.from_numpy(tokens), torch.from_numpy(mask).long()
