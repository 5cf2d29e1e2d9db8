"""Lay prompts out as one sequence in which each distinct prefix stands once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Tokens = list[int]


def shared_length(first: Tokens, second: Tokens) -> int:
    for length, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return length
    return min(len(first), len(second))


def new_token_counts(prompts: Sequence[Tokens]) -> list[int]:
    """How many tokens each prompt adds to the one before it."""
    previous = [[], *prompts]
    return [len(now) - shared_length(old, now) for old, now in zip(previous, prompts, strict=False)]


@dataclass(frozen=True)
class Tree:
    """A trie of prompts, depth first. Node `q` sees node `k` when `k <= q < ends[k]`.

    The first `held` nodes are a prefix whose keys and values the caller already has.
    """

    tokens: np.ndarray  # (nodes,)
    depths: np.ndarray  # (nodes,) a node's position in its prompts
    ends: np.ndarray  # (nodes,) where a node's subtree stops
    reads: np.ndarray  # (prompts,) each prompt's last node
    last_path: np.ndarray  # the last prompt's nodes
    held: int

    @classmethod
    def of(cls, prompts: Sequence[Tokens], held: int = 0) -> "Tree":
        """Any order gives a valid tree; sorted order gives the smallest."""
        previous = prompts[0][:held]
        tokens, depths, path = list(previous), list(range(held)), list(range(held))
        ends = np.empty(sum(map(len, prompts)), dtype=np.int64)
        reads = []
        for prompt in prompts:
            # A held node is not computed, so no prompt can be read at one.
            shared = shared_length(previous, prompt)
            if shared == len(prompt) <= held:
                shared -= 1
            ends[path[shared:]] = len(tokens)
            path[shared:] = range(len(tokens), len(tokens) + len(prompt) - shared)
            tokens += prompt[shared:]
            depths += range(shared, len(prompt))
            reads.append(path[-1])
            previous = prompt
        ends[path] = len(tokens)
        arrays = map(np.array, (tokens, depths, ends[: len(tokens)], reads, path))
        return cls(*arrays, held=held)

    def tiles(self, starts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """For the run of `size` nodes at each start, the few nodes that it can see.

        Whatever a run sees before itself is an ancestor of its first node, so attention costs
        the length of a prompt for each node, where one mask over the tree costs the whole tree.

        Returns node numbers (tiles, keys) and who sees them (tiles, size, keys).
        """
        count = len(self.tokens)
        # GPU attention kernels want rows of a multiple of 8.
        width = -(-int(self.depths[starts].max()) // 8) * 8
        queries = starts[:, None] + np.arange(size)
        keys = np.concatenate([np.full((len(starts), width), count), queries], axis=1)
        for row, start in zip(keys, starts, strict=True):
            row[: self.depths[start]] = np.flatnonzero(self.ends[:start] > start)
        # Padding rows repeat the last node: a row that sees nothing would give NaN.
        seer = np.minimum(queries, count - 1)[:, :, None]
        real_keys = np.minimum(keys, count - 1)
        return real_keys, (keys[:, None] <= seer) & (seer < self.ends[real_keys][:, None])
