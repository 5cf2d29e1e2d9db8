"""The `shelfjudge judge` commands that make a judge: `train`, `distill` and `cascade`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ... import labeling
from ...core.options import Reading
from ...labeling.options import (
    AGREEMENT,
    CASCADE_SAMPLE,
    DEFAULT_STORE,
    MOST_TAUGHT,
    JudgeOptions,
    Shape,
    Tuning,
)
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


@with_groups
def cascade(
    pairs: Annotated[str, Argument(help="Pairs like those that it will label.")],
    first: Annotated[str, Option(help="The cross-encoder that sees every pair.")],
    out: Out,
    judging: JudgeOptions,
    reading: Reading,
    agreement: Annotated[float, Option(help="The share of grades to equal the LLM's.")] = AGREEMENT,
    sample: Annotated[int, Option(min=1, help="Pairs to fit and check on.")] = CASCADE_SAMPLE,
    catalog: Catalog = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Let a cross-encoder settle the pairs that it is sure of, and the LLM --judge the rest."""
    made = labeling.fit_cascade(
        pairs,
        first=first,
        judge=judging,
        out=out,
        agreement=agreement,
        sample=sample,
        catalog=catalog,
        store=store,
        reading=reading,
    )
    found = made.manifest.report
    text = (
        f"On {found.checked_pairs:,} other pairs than it was fitted on, {found.agreement:.1%} of "
        f"its grades are the LLM's, and {found.share_to_llm:.1%} of pairs reach the LLM.\n"
        f"Label with it: --judge {made.source}"
    )
    report(json, {"judge": made.name, "out": made.source, **found.model_dump()}, text)


def _print_card(judge: "Judge | None", json: bool) -> None:
    if judge:
        result = {"judge": judge.name, "out": judge.source, **(judge.manifest.report or {})}
        card = (judge.folder / "README.md").read_text("utf-8")
        report(json, result, f"{card}\nLabel with it: --judge {judge.source}")
