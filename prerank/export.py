"""A pre-ranker's parts for another serving stack."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..core.files.writer import check_destination, whole_file, write_table
from ..labeling.training.quantize import quiet
from .model import PreRanker
from .towers import Towers


class _QueryTower(nn.Module):
    def __init__(self, towers: Towers) -> None:
        super().__init__()
        self.towers = towers

    def forward(self, words: Tensor, history: Tensor, text: Tensor | None = None) -> Tensor:
        return self.towers.query(words, history, text)


def export_preranker(model: PreRanker, out: str | Path) -> None:
    """`item_vectors.parquet`, `query_tower.onnx`, and `vocabulary.json` for the tower's inputs."""
    out, encoding = Path(out), model.manifest.encoding
    check_destination(out / "item_vectors.parquet")
    example = [torch.zeros(2, 3, dtype=torch.long), torch.zeros(2, 4, dtype=torch.long)]
    free = torch.export.Dim.DYNAMIC
    shapes: list[dict[int, Any]] = [{0: free, 1: free}, {0: free, 1: free}]
    if model.manifest.text_size:
        example.append(torch.zeros(2, model.manifest.text_size))
        shapes.append({0: free})
    with quiet():
        program: Any = torch.onnx.export(
            _QueryTower(model.towers).eval(),
            tuple(example),
            dynamic_shapes=tuple(shapes),
            output_names=["vector"],
            verbose=False,
        )
    vocabulary = {
        "words": {word.strip().replace("  ", ""): n for word, n in encoding.words.items()},
        "history": encoding.products,
    }
    write_table(model.items, out / "item_vectors.parquet")
    with whole_file(out / "query_tower.onnx") as file:
        file.write(program.model_proto.SerializeToString())
    with whole_file(out / "vocabulary.json") as file:
        file.write(json.dumps(vocabulary, ensure_ascii=False).encode())
