"""What a cross-encoder's one logit is taught."""

import torch
from torch import Tensor
from torch.nn import functional


def point_wise(logits: Tensor, values: Tensor) -> Tensor:
    """The logit's sigmoid should be C, so that labels compare across queries."""
    return functional.binary_cross_entropy_with_logits(logits, values)


def pair_wise(logits: Tensor, gains: Tensor, together: Tensor) -> Tensor:
    """RankNet over the pairs of rows marked `together`, weighted by the gain that a swap loses."""
    weights = (gains[:, None] - gains).clamp(min=0) * together
    losses = functional.softplus(logits - logits[:, None])
    return (weights * losses).sum() / weights.sum().clamp(min=1)


def margin_mse(logits: Tensor, teacher: Tensor, together: Tensor) -> Tensor:
    """Within a query, the student's differences should be the teacher's."""
    errors = logits - teacher
    others = together & ~torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    return ((errors[:, None] - errors) ** 2 * others).sum() / others.sum().clamp(min=1)
