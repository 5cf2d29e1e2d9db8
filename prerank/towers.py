"""Two towers with no cross features, so that item vectors can be computed ahead."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import losses
from .encoding import Encoding
from .options import Objective

SIZE, HIDDEN = 64, 128
ID_DROPOUT = 0.2  # hiding ids in training teaches the tower to place a new product by its text


class Towers(nn.Module):
    def __init__(self, encoding: Encoding, text_size: int, objective: Objective) -> None:
        super().__init__()
        self.objective = objective
        # Both towers share words, so a query matches a title before any training.
        self.words, self.products, self.clicked, self.categories = (
            nn.Embedding(len(known) + 1, SIZE, padding_idx=0)
            for known in (encoding.words, encoding.products, encoding.products, encoding.categories)
        )
        self.words.weight.data *= 0.3
        for table in (self.products, self.clicked, self.categories):
            nn.init.zeros_(table.weight)
        self.numbers = nn.Linear(len(encoding.numbers) + 1, SIZE, bias=False)
        nn.init.zeros_(self.numbers.weight)
        self.text = nn.Linear(text_size, SIZE, bias=False) if text_size else None
        if self.text:
            nn.init.orthogonal_(self.text.weight, gain=3)
        self.query_layers, self.item_layers = (
            nn.Sequential(nn.Linear(SIZE, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, SIZE)) for _ in "qi"
        )

    def query(self, words: Tensor, history: Tensor, text: Tensor | None = None) -> Tensor:
        """A vector whose dot product with an item's is the logit."""
        vector = self._finish(
            _mean(self.words, words) + _mean(self.clicked, history), text, self.query_layers
        )
        return vector / self.objective.temperature if self.objective.form == "paper" else vector

    def item(
        self,
        words: Tensor,
        product: Tensor,
        category: Tensor,
        numbers: Tensor,
        text: Tensor | None = None,
    ) -> Tensor:
        if self.training:
            product = product * (torch.rand_like(product, dtype=torch.float32) >= ID_DROPOUT)
        inputs = functional.embedding_bag(words, self.words.weight, padding_idx=0)
        inputs = inputs + self.products(product) + self.categories(category) + self.numbers(numbers)
        return self._finish(inputs, text, self.item_layers)

    def _finish(self, inputs: Tensor, text: Tensor | None, layers: nn.Module) -> Tensor:
        inputs = inputs + self.text(text) if self.text else inputs
        vector = inputs + layers(inputs)
        return functional.normalize(vector) if self.objective.form == "paper" else vector

    def forward(
        self, queries: dict[str, Tensor], items: dict[str, Tensor], batch: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """`items` are the batch's distinct ones, and `batch["slots"]` points into them."""
        vectors = functional.embedding(batch["slots"], self.item(**items))
        logits = (vectors @ self.query(**queries)[:, :, None])[:, :, 0]
        return {"loss": losses.total(logits, batch, self.objective)}


def _mean(table: nn.Embedding, numbers: Tensor) -> Tensor:
    """As `embedding_bag`, which ONNX has no operator for."""
    return table(numbers).sum(1) / (numbers > 0).sum(1, keepdim=True).clamp(min=1)
