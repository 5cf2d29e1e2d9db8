"""Options for engagement, labels and features. The command line takes its flags from these."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from ..core.errors import InputError

Variant = Literal["baseline", "X", "L", "LX", "sigma-c", "sigma-r", "sigma-l"]
Content = Literal["judge", "trees", "none"]
ExportFormat = Literal["lightgbm", "opensearch", "elasticsearch", "ranklib"]
ALPHAS, BETAS = (6.0, 20.0), (0.3, 0.5, 0.7)  # a sweep's grid, beside the variants
FEATURE_GROUPS = ("text", "dense", "engagement", "catalog", "logged")


@dataclass(frozen=True)
class Engaging:
    """E = floor + (1 - floor) × a pair's weighted rate ÷ the best rate under its query."""

    click_weight: Annotated[float, "What a click adds to engagement."] = 1.0
    cart_weight: Annotated[float, "What an add-to-cart adds."] = 3.0
    purchase_weight: Annotated[float, "What a purchase adds."] = 5.0
    floor: Annotated[float, "E of a product that nobody engaged with."] = 0.1
    smoothing: Annotated[float, "Unengaged views added to each pair."] = 5.0
    propensities: Annotated[str | None, "How often each position is looked at: 1,0.6,0.4"] = None

    def __post_init__(self) -> None:
        weights = self.click_weight, self.cart_weight, self.purchase_weight
        if not 0 < self.floor < 1:
            raise InputError("--floor lies between 0 and 1. At 0, C says nothing of most rows.")
        if not all(0 <= value < 1e9 for value in (*weights, self.smoothing)) or not any(weights):
            raise InputError("Weights and smoothing can't be negative, nor all weights 0.")


@dataclass(frozen=True)
class Design:
    """The label, σ(content; α, β) · E, and the features. They are independent of each other."""

    content: Content
    alpha: float  # 0 leaves the content score as it is
    beta: float
    groups: tuple[str, ...]


_SPARSE = tuple(group for group in FEATURE_GROUPS if group != "dense")
VARIANTS: dict[str, Design] = {
    "baseline": Design("trees", 0, 0.5, _SPARSE),
    "X": Design("trees", 0, 0.5, FEATURE_GROUPS),
    "L": Design("judge", 0, 0.5, _SPARSE),
    "LX": Design("judge", 0, 0.5, FEATURE_GROUPS),
    "sigma-c": Design("judge", 12, 0.5, FEATURE_GROUPS),
    "sigma-r": Design("judge", 10, 0.7, FEATURE_GROUPS),
    "sigma-l": Design("judge", 10, 0.3, FEATURE_GROUPS),
}


@dataclass(frozen=True)
class Designing:
    """A variant is a preset; the other fields override its parts."""

    variant: Annotated[Variant, "A preset of the label and the features."] = "sigma-c"
    content: Annotated[Content | None, "The label's content score; none is engagement only."] = None
    alpha: Annotated[float | None, "The sigmoid's steepness; 0 for no sigmoid."] = None
    beta: Annotated[float | None, "The C at the sigmoid's middle."] = None
    feature_groups: Annotated[str | None, f"Some of {','.join(FEATURE_GROUPS)}."] = None

    def design(self) -> Design:
        groups = self.feature_groups and tuple(
            g.strip().lower() for g in self.feature_groups.split(",")
        )
        asked = {"content": self.content, "alpha": self.alpha, "beta": self.beta, "groups": groups}
        design = replace(
            VARIANTS[self.variant], **{k: v for k, v in asked.items() if v is not None}
        )
        if not design.groups or not set(design.groups) <= set(FEATURE_GROUPS):
            raise InputError(f"--feature-groups takes some of {', '.join(FEATURE_GROUPS)}.")
        if not (0 <= design.alpha <= 100 and 0 <= design.beta <= 1):
            raise InputError("--alpha is from 0 to 100, and --beta from 0 to 1.")
        return design


@dataclass(frozen=True)
class Sources:
    """What a ranker is trained from. In Python, each may also be a table in memory."""

    events: Annotated[str, "Search events, UBI logs, or daily counts."]
    catalog: Annotated[str, "The products."]
    judgments: Annotated[str | None, "Human grades; else the store's, if it has any."] = None
    judgments_scale: Annotated[str | None, "Their scale. Inferred if not given."] = None
    features: Annotated[str | None, "Your own numbers for each query and product_id."] = None
    cross_encoder: Annotated[str | None, "The judge whose score is the dense feature."] = None
    unshown: Annotated[int, "Never-shown products retrieved for each query."] = 10
