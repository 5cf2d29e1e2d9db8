"""Options for the pre-ranker. The command line takes its flags from these fields."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ..core.errors import InputError

KS = (20, 50, 100)
Form = Literal["paper", "summary"]


def _refuse_negative(options: object) -> None:
    for name, value in vars(options).items():
        if isinstance(value, int | float) and not 0 <= value < 1e9:
            raise InputError(f"--{name.replace('_', '-')} can't be {value}.")


@dataclass(frozen=True)
class Inputs:
    """What a pre-ranker is trained from. In Python, each table may also be in memory."""

    events: Annotated[str, "Raw events of search and other scenarios, with user ids."]
    catalog: Annotated[str, "The products."]
    candidates: Annotated[str | None, "What each search's stages saw; else BM25 stands in."] = None
    teacher: Annotated[str | None, "A ranker's run, in place of the candidates' chances."] = None
    encoder: Annotated[str | None, "A sentence-transformers model to start from."] = None
    ranked_samples: Annotated[int, "RC: ranked but unshown products for each search."] = 10
    dropped_samples: Annotated[int, "PRC: products that pre-ranking dropped."] = 40
    relevant_from: Annotated[float, "The C from which an outside event attaches to a query."] = 0.5

    __post_init__ = _refuse_negative


@dataclass(frozen=True)
class Objective:
    """The loss and its weights."""

    form: Annotated[Form, "Which of the two published forms of the loss."] = "paper"
    purchase_weight: Annotated[float, "Of ASPL: purchased in any scenario."] = 1.0
    click_weight: Annotated[float, "Of ASCL: clicked in any scenario."] = 1.0
    exposure_weight: Annotated[float, "Of AEL: exposed in this search."] = 0.1
    distill_weight: Annotated[float, "Of following the ranker."] = 1.0
    unshown_weight: Annotated[float, "Of RC within distillation; exposures have 1."] = 0.5
    point_weight: Annotated[float, "Of the summary form's point-wise term."] = 1.0
    temperature: Annotated[float, "What the paper form's cosine is divided by."] = 0.2

    def __post_init__(self) -> None:
        _refuse_negative(self)
        if not self.temperature:
            raise InputError("--temperature must be above 0.")
