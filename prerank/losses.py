"""ASMOL's losses, in both published forms. Tensors are (searches, samples), and padded."""

import torch
from torch import Tensor
from torch.nn import functional

from .options import Objective

_ABSENT = -1e4  # a logit that no softmax sees; infinity would give NaN gradients


def multi_positive(logits: Tensor, positive: Tensor, real: Tensor) -> Tensor:
    """The paper's form: each positive against the non-positives alone, so they don't compete."""
    rivals = logits.masked_fill(positive | ~real, _ABSENT).logsumexp(1, keepdim=True)
    return (functional.softplus(rivals - logits) * positive).sum(1).mean()


def mean_softmax(logits: Tensor, positive: Tensor, real: Tensor) -> Tensor:
    """The summary's form: the positives' mean negative log softmax."""
    losses = -_log_softmax(logits, real) * positive
    return (losses.sum(1) / positive.sum(1).clamp(min=1)).mean()


def point_wise(logits: Tensor, positive: Tensor, real: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, positive.float(), reduction="none")
    return (losses * real).sum() / real.sum().clamp(min=1)


def weighted_softmax(logits: Tensor, chances: Tensor, taught: Tensor) -> Tensor:
    """The paper's distillation: -Σ p · log softmax, over the taught samples alone."""
    return -(chances * _log_softmax(logits, taught) * taught).sum(1).mean()


def divergence(logits: Tensor, chances: Tensor, taught: Tensor) -> Tensor:
    """The summary's distillation: KL(ranker ‖ pre-ranker) over the taught samples."""
    shares = functional.normalize(chances * taught, p=1, dim=1)
    return (torch.xlogy(shares, shares) - shares * _log_softmax(logits, taught)).sum(1).mean()


def _log_softmax(logits: Tensor, among: Tensor) -> Tensor:
    return logits.masked_fill(~among, _ABSENT).log_softmax(1)


def total(logits: Tensor, batch: dict[str, Tensor], objective: Objective) -> Tensor:
    real, paper = batch["real"], objective.form == "paper"
    # The ranker is a poor teacher for what it never showed, and none for what it never saw.
    trust = batch["exposed"] + objective.unshown_weight * batch["ranked"]
    taught = real & (trust > 0) & (batch["p_click"] + batch["p_purchase"] > 0)
    distil = weighted_softmax if paper else divergence
    loss = sum(distil(logits, trust * batch[name], taught) for name in ("p_click", "p_purchase"))
    loss = objective.distill_weight * torch.as_tensor(loss)
    tasks = [
        (objective.purchase_weight, batch["purchased"]),
        (objective.click_weight, batch["clicked"]),
        (objective.exposure_weight, batch["clicked"] | batch["exposed"]),
    ]
    for weight, positive in tasks:
        if weight and paper:
            loss = loss + weight * multi_positive(logits, positive, real)
        elif weight:
            point = objective.point_weight * point_wise(logits, positive, real)
            loss = loss + weight * (mean_softmax(logits, positive, real) + point)
    return loss
