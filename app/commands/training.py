"""`shelfjudge judge train` and `judge distill`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ... import labeling
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, MOST_TAUGHT, Shape, Tuning
from .options import Catalog, Json, StoreOption, with_groups
from .output import report

if TYPE_CHECKING:
    from ...labeling.judge import Judge

Out = Annotated[str, Option(help="A new folder for the judge.")]
Base = Annotated[str | None, Option(help="The model to start from: an id or a folder.")]


@with_groups
def train(
    out: Out,
    shape: Shape,
    tuning: Tuning,
    reading: Reading,
    judgments: Annotated[str | None, Argument(help="Human grades; else the store's.")] = None,
    catalog: Catalog = None,
    base: Base = None,
    layers: Annotated[int | None, Option(help="Keep only an LLM's first layers.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Tune an LLM or a cross-encoder on human judgments, and say how well it agrees with them."""
    judge = labeling.train_judge(
        judgments,
        out=out,
        catalog=catalog,
        base=base,
        layers=layers,
        shape=shape,
        tuning=tuning,
        store=store,
        reading=reading,
    )
    _print_card(judge, json)


@with_groups
def distill(
    out: Out,
    shape: Shape,
    tuning: Tuning,
    reading: Reading,
    judge: Annotated[str | None, Option(help="The teacher: one of the store's judges.")] = None,
    catalog: Catalog = None,
    base: Base = None,
    most_pairs: Annotated[int, Option(min=1, help="Sample the teacher's labels.")] = MOST_TAUGHT,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Teach a cross-encoder from a judge's stored labels and the store's human judgments."""
    student = labeling.distill_judge(
        judge,
        out=out,
        catalog=catalog,
        base=base,
        most_pairs=most_pairs,
        shape=shape,
        tuning=tuning,
        store=store,
        reading=reading,
    )
    _print_card(student, json)


def _print_card(judge: "Judge | None", json: bool) -> None:
    if judge:
        result = {"judge": judge.name, "out": judge.source, **(judge.manifest.report or {})}
        card = (judge.folder / "README.md").read_text("utf-8")
        report(json, result, f"{card}\nLabel with it: --judge {judge.source}")
