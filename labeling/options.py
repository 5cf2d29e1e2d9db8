"""Options that choose and shape a judge. The command line takes its flags from these fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from ..core.errors import InputError

DEFAULT_STORE = "shelfjudge.db"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
AGREEMENT, CASCADE_SAMPLE = (
    0.97,
    10_000,
)  # a cascade's share of equal grades, and pairs to fit it on
MOST_TAUGHT = 100_000  # how many of a teacher's labels a student learns from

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

    @property
    def field_names(self) -> tuple[str, ...]:
        names = (name.strip().lower() for name in (self.fields or "").split(","))
        return tuple(dict.fromkeys(filter(None, names)))

    def check_fields(self, present: Sequence[str]) -> None:
        """A default field may be absent. One that was asked for may not."""
        if absent := [name for name in self.field_names if name not in present]:
            raise InputError(f"--fields: the products have no {' or '.join(absent)} column.")


@dataclass(frozen=True)
class JudgeOptions(Shape):
    judge: Annotated[str | None, "A folder, a model id, or one of the store's judges."] = None
    precision: Annotated[Precision | None, "The arithmetic; each has its own labels."] = None
    server: Annotated[Sequence[str], "Score on this vLLM server. Repeat it for several."] = ()
    server_key: Annotated[str | None, "The server's API key; VLLM_API_KEY does too."] = field(
        default=None, repr=False
    )


@dataclass(frozen=True)
class Cluster:
    """Without `ray`, a job scores in its own process."""

    ray: Annotated[str | None, "Score on Ray: local, auto, or the head's host:port."] = None
    workers: Annotated[int | None, "Judge actors; by default one a GPU, or one a node."] = None
    engine: Annotated[Literal["own", "vllm"], "What runs an LLM in each actor."] = "own"

    def __post_init__(self) -> None:
        if not self.ray and (self.workers is not None or self.engine != "own"):
            raise InputError("--workers and --engine go with --ray.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be 1 or more, not {self.workers}.")
        if "://" in (self.ray or ""):
            raise InputError("Ray Data has no client mode. Run on a node, with --ray auto.")


@dataclass(frozen=True)
class Tuning:
    """Each kind of model has its own defaults."""

    epochs: Annotated[float | None, "Passes over the training examples."] = None
    learning_rate: Annotated[float | None, "The peak learning rate."] = None
    batch_size: Annotated[int | None, "Pairs, or searches, in a step of each process."] = None
    seed: Annotated[int | None, "For the order of the examples and new weights."] = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (0 < value < 2**32 or (name, value) == ("seed", 0)):
                raise InputError(f"--{name.replace('_', '-')} must be above 0, not {value}.")


def without_password(store: str) -> str:
    """A store's location, fit to print."""
    return (
        re.sub(r"(://[^:/@]*):.*@|\?.*", lambda m: f"{m[1]}@" if m[1] else "", store)
        if "://" in store
        else store
    )
