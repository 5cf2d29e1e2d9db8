"""`shelfjudge report`."""

from typing import Annotated

from typer import Argument, Option

from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE
from . import output
from .options import Json, StoreOption, with_groups


@with_groups
def report(
    reading: Reading,
    project: Annotated[str, Argument(help="The folder that holds the models and sweeps.")] = ".",
    out: Annotated[str, Option(help="The page to write.")] = "report.html",
    judge: Annotated[str | None, Option(help="One of the store's judges.")] = None,
    judgments: Annotated[str | None, Option(help="Human grades; else the store's.")] = None,
    catalog: Annotated[str | None, Option(help="The products, to show their text.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Write one HTML page on whatever the project has so far."""
    from ..report import write_report

    titles = write_report(
        out,
        project=project,
        judge=judge,
        judgments=judgments,
        catalog=catalog,
        store=store,
        reading=reading,
    )
    output.report(json, {"out": out, "sections": titles}, f"The report is in {out}.")
