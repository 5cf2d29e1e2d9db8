"""Everything about a judge but its weights. A trained judge keeps it in `judge.json`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ..core.files.writer import whole_file
from ..core.records import Record
from ..core.scales import Scale
from .calibration import Calibration
from .options import Precision
from .prompts import Prompt

MANIFEST = "judge.json"
CHECKPOINTS = "checkpoints"  # in a judge's folder until its training has finished
FORMAT_VERSION = 1

Kind = Literal["llm", "cross-encoder"]
Canaries = list[list[float]]  # the logits of a few fixed prompts


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    kind: Kind
    base: str  # a model id, or a folder's absolute path
    revision: str | None = None
    base_digest: str | None = None  # set where the judge's own folder holds only an adapter
    scale: Scale
    fields: tuple[str, ...]
    prompt: Prompt
    precision: Precision
    calibration: Calibration
    canaries: dict[Precision, Canaries] = Field(default_factory=dict)
    training_queries: tuple[str, ...] = ()  # normalised; validation queries too
    report: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls.read_versioned(folder / MANIFEST, FORMAT_VERSION)

    def write(self, folder: Path) -> None:
        with whole_file(folder / MANIFEST) as file:
            file.write(self.model_dump_json(indent=1).encode())
