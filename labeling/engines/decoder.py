"""Run a Llama-shaped transformers model over a prefix tree, for scoring and for training.

The model's own modules do the arithmetic, so LoRA layers work unchanged. Only the wiring is
ours: attention follows the tree, and the last layer finishes only the nodes that are read.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .onednn import project
from .tree import Tree

FAMILIES = {"llama", "mistral", "qwen2", "qwen3"}
TILE = 64
# A GPU wants one attention call for all tiles; a CPU gains more from not padding their keys.
TILE_BY_TILE = {"cpu"}

KeysValues = tuple[Tensor, Tensor]  # each (nodes, key heads, head size)


def fits_tree(config: Any, longest: int) -> bool:
    """Whether the model's attention is full for prompts of up to `longest` tokens."""
    window = getattr(config, "sliding_window", None)
    family = config.model_type in FAMILIES and config.hidden_act == "silu"
    return family and (window is None or window >= longest)


class Layout(NamedTuple):
    """What every layer needs to know of a tree, on the model's device."""

    cos: Tensor  # (new nodes, 1, head size)
    sin: Tensor  # the same, with the first half negated
    keys: list[Tensor]  # for each attention call: (tiles, keys)
    biases: list[Tensor]  # for each attention call: (tiles, 1, TILE * query heads a key head, keys)
    last_path: Tensor


def read_tree(
    decoder: Any, tree: Tree, held: list[KeysValues] | None = None, *, recompute: bool = False
) -> tuple[Tensor, list[KeysValues]]:
    """The final hidden state of each prompt, and each layer's keys and values for the last one.

    `held` has those of the tree's held prefix. `recompute` is gradient checkpointing.
    """
    device = decoder.embed_tokens.weight.device
    hidden = decoder.embed_tokens(torch.as_tensor(tree.tokens[tree.held :], device=device))
    layout = _lay_out(decoder, tree, hidden)
    reads = torch.as_tensor(tree.reads - tree.held, device=device)
    kept = []
    for number, layer in enumerate(decoder.layers):
        past = tuple(part[: tree.held] for part in held[number]) if held else None
        inputs = layer, hidden, layout, past, reads if layer is decoder.layers[-1] else None
        result: Any = (
            checkpoint(_layer, *inputs, use_reentrant=False) if recompute else _layer(*inputs)
        )
        hidden = result[0]
        kept.append(result[1])
    return _norm(decoder.norm, hidden), kept


def _lay_out(decoder: Any, tree: Tree, hidden: Tensor) -> Layout:
    device, config = hidden.device, decoder.config
    positions = torch.as_tensor(tree.depths[None, tree.held :], device=device)
    cos, sin = (part[0, :, None] for part in decoder.rotary_emb(hidden, positions))
    sin[..., : sin.shape[-1] // 2] *= -1
    starts = np.arange(tree.held, len(tree.tokens), TILE)
    keys, biases = [], []
    for together in starts[:, None] if device.type in TILE_BY_TILE else [starts]:
        nodes, seen = (torch.as_tensor(part, device=device) for part in tree.tiles(together, TILE))
        bias = torch.where(seen, 0.0, -torch.inf).to(hidden.dtype)[:, None]
        keys.append(nodes)
        biases.append(
            bias.repeat_interleave(config.num_attention_heads // config.num_key_value_heads, dim=2)
        )
    return Layout(cos, sin, keys, biases, torch.as_tensor(tree.last_path, device=device))


def _layer(
    layer: Any, hidden: Tensor, layout: Layout, past: Any, reads: Tensor | None
) -> tuple[Tensor, KeysValues]:
    attention, mlp = layer.self_attn, layer.mlp
    normed = _norm(layer.input_layernorm, hidden)
    query, key, value = (
        projection(normed).view(len(hidden), -1, attention.head_dim)
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    if hasattr(attention, "q_norm"):
        query, key = _norm(attention.q_norm, query), _norm(attention.k_norm, key)
    query, key = _rotate(query, layout), _rotate(key, layout)
    if past:
        key, value = torch.cat([past[0], key]), torch.cat([past[1], value])
    mixed = _attend(query, key, value, layout, attention.scaling)
    if reads is not None:
        hidden, mixed = hidden[reads], mixed[reads]
    hidden = project(attention.o_proj, mixed, "add", hidden)
    normed = _norm(layer.post_attention_layernorm, hidden)
    gated = project(mlp.up_proj, normed, "mul", project(mlp.gate_proj, normed, "swish"))
    hidden = project(mlp.down_proj, gated, "add", hidden)
    return hidden, (key.detach()[layout.last_path], value.detach()[layout.last_path])


def _norm(norm: Any, hidden: Tensor) -> Tensor:
    return functional.rms_norm(hidden, norm.weight.shape, norm.weight, norm.variance_epsilon)


def _rotate(heads: Tensor, layout: Layout) -> Tensor:
    return (heads * layout.cos).addcmul_(heads.roll(heads.shape[-1] // 2, -1), layout.sin)


def _attend(query: Tensor, key: Tensor, value: Tensor, layout: Layout, scale: float) -> Tensor:
    nodes, heads, size = query.shape
    query = functional.pad(query, (0, 0, 0, 0, 0, -nodes % TILE))
    # Query heads that share a key head become further rows: larger products, and no copied keys.
    query = query.view(-1, TILE, key.shape[1], heads // key.shape[1], size)
    calls = query.transpose(1, 2).flatten(2, 3).chunk(len(layout.keys))
    mixed = []
    for rows, keys, bias in zip(calls, layout.keys, layout.biases, strict=True):
        seen_key, seen_value = (
            part.index_select(0, keys.flatten()).unflatten(0, keys.shape).transpose(1, 2)
            for part in (key, value)
        )
        result = functional.scaled_dot_product_attention(
            rows, seen_key, seen_value, bias, scale=scale
        )
        mixed.append(result.unflatten(2, (TILE, -1)).transpose(1, 2))
    return torch.cat(mixed).reshape(-1, heads * size)[:nodes]
