"""What requests and answers look like."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, StringConstraints

from ...core.queries import normalise
from .options import LONGEST_ID, LONGEST_QUERY, LONGEST_TEXT, MOST_PRODUCTS


def _has_words(query: str) -> str:
    if not normalise(query):
        raise ValueError("the query is empty")
    return query


_NO_NUL = r"^[^\x00]*$"
Short = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=LONGEST_ID, pattern=_NO_NUL)
]
Id = Annotated[Annotated[Short, Field(min_length=1)] | StrictInt, AfterValidator(str)]
Query = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=LONGEST_QUERY, pattern=_NO_NUL),
    AfterValidator(_has_words),
]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
_DESK = {"product_id": "001", "title": "Solid oak writing desk", "color": "natural"}


def _example(extra: Literal["forbid", "ignore"] = "forbid", **fields: Any) -> ConfigDict:
    return ConfigDict(extra=extra, json_schema_extra={"examples": [fields]})


class Product(BaseModel):
    """With a `title` and any other fields, by the catalog's names."""

    model_config = ConfigDict(extra="allow")
    product_id: Id


class LabelRequest(BaseModel):
    model_config = _example(query="oak desk", products=[_DESK])
    query: Query
    products: list[Product] = Field(max_length=MOST_PRODUCTS)
    market: Short = ""


class Label(BaseModel):
    """Also has `p_<grade>` for each grade. A pair that failed has an `error` and no relevance."""

    model_config = ConfigDict(extra="allow")
    query: str
    product_id: str
    relevance: float | None
    grade: str | None
    judge: str


class Labels(BaseModel):
    labels: list[Label]


class LabelPage(Labels):
    next: str | None


class RerankRequest(BaseModel):
    model_config = _example(
        "ignore", query="oak desk", documents=["Steel lamp", "Oak desk"], top_n=1
    )
    query: Query
    documents: list[Text | dict[str, Any]] = Field(max_length=MOST_PRODUCTS)
    top_n: Annotated[int, Field(ge=0)] | None = None
    return_documents: bool | None = None


class Rated(BaseModel):
    model_config = ConfigDict(extra="forbid")
    query: Query
    product_id: Id
    market: Short = ""
    rater: Short = ""


class Judgment(Rated):
    grade: Annotated[Short, Field(min_length=1)] | Annotated[float, Field(allow_inf_nan=False)]
    at_random: bool = Field(default=False, description="Whether the pair was drawn uniformly.")


class JudgmentRequest(BaseModel):
    model_config = _example(
        judgments=[{"query": "oak desk", "product_id": "001", "grade": 1, "rater": "qa"}]
    )
    judgments: list[Judgment] = Field(min_length=1, max_length=MOST_PRODUCTS)


class JobState(BaseModel):
    id: str
    status: Literal["queued", "running", "done", "failed", "cancelled"] = "queued"
    to_score: int | None = None
    progress: int = 0
    result: dict[str, Any] | None = None
    error: str | None = None
