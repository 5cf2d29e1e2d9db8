"""Options that choose and shape a judge. The command line takes its flags from these fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

DEFAULT_STORE = "shelfjudge.db"

Order = Literal["query-first", "product-first"]
Precision = Literal["float32", "bfloat16", "int8"]
ExportFormat = Literal["table", "qrels", "quepid", "workbench", "esci", "wands"]


@dataclass(frozen=True)
class Shape:
    """What a judge reads and answers. Training fixes it; for a model id, you choose."""

    scale: Annotated[str | None, "esci, wands, binary, a range such as 0-3, or a TOML file."] = None
    fields: Annotated[str | None, "Product columns that the judge reads: title,brand,..."] = None
    order: Annotated[Order | None, "What an LLM's prompt starts with."] = None
    product_tokens: Annotated[int | None, "Cut each product's text to this many tokens."] = None


@dataclass(frozen=True)
class JudgeOptions(Shape):
    judge: Annotated[str | None, "A folder, a model id, or one of the store's judges."] = None
    precision: Annotated[Precision | None, "The arithmetic; each has its own labels."] = None
    server: Annotated[Sequence[str], "Score on this vLLM server. Repeat it for several."] = ()
