"""`shelfjudge store ...`."""

from typing import Annotated

from typer import Argument, Option, Typer

from ... import labeling
from ...core.errors import InputError
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, ExportFormat, without_password
from .options import Catalog, Json, ScaleOption, StoreOption, with_groups
from .output import report, table

app = Typer(help="Look into the label store, fill it and export from it.", no_args_is_help=True)


@app.command()
def status(store: StoreOption = DEFAULT_STORE, json: Json = False) -> None:
    """Count each judge's labels, and the human judgments."""
    with labeling.Store(store, create=False) as opened:
        found = opened.status()
    parts = [f"{found['store']}: {found['bytes'] / 1e6:,.1f} MB, format {found['format_version']}"]
    for rows in filter(None, (found["judges"], found["judgments"])):
        parts.append(table(list(rows[0]), [list(row.values()) for row in rows]))
    report(json, found, "\n\n".join(parts))


@app.command("import")
@with_groups
def import_judgments(
    judgments: Annotated[str, Argument(help="A table of grades, qrels, or a Quepid export.")],
    reading: Reading,
    scale: ScaleOption = None,
    catalog: Catalog = None,
    rater: Annotated[str | None, Option(help="Who gave the grades that name no rater.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Add human judgments."""
    done = labeling.import_judgments(
        judgments, scale=scale, catalog=catalog, rater=rater, store=store, reading=reading
    )
    text = f"Imported {done['imported']:,} judgments on the {done['scale']} scale."
    if done["not_in_catalog"]:
        text += f" Skipped {done['not_in_catalog']:,} whose product is not in the catalog."
    report(json, done, text)


@app.command()
def export(
    out: Annotated[str, Option(help="The file to write.")],
    format: Annotated[ExportFormat | None, Option(help="For another tool to import.")] = None,
    human: Annotated[bool, Option("--human", help="Export the human judgments.")] = False,
    judge: Annotated[str | None, Option(help="Whose labels to export.")] = None,
    scale: Annotated[
        str | None, Option(help="Which judgments, if there are several scales.")
    ] = None,
    market: Annotated[str | None, Option(help="Export only this market.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Write a judge's labels, or the human judgments."""
    rows = labeling.export(
        out, format=format, human=human, judge=judge, scale=scale, market=market, store=store
    )
    report(json, {"rows": rows, "out": out}, f"Wrote {rows:,} rows to {out}.")


@app.command()
def copy(
    target: Annotated[str, Argument(help="An empty store: a PostgreSQL URL, or a new file.")],
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Copy the whole store into another. The first is left as it is."""
    with labeling.Store(store, create=False) as opened:
        rows = opened.copy_to(target)
    text = (
        f"Copied {rows['labels']:,} labels of {rows['judges']} judges and "
        f"{rows['judgments']:,} judgments to {without_password(target)}."
    )
    report(json, rows, text)


@app.command()
def prune(
    judge: Annotated[str, Argument(help="The retired judge, as `store status` names it.")],
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Delete a retired judge's labels. Human judgments stay."""
    with labeling.Store(store, create=False) as opened:
        retired = opened.judges.get(judge)
        if retired.name in [pinned.name for pinned in opened.judges.all(pinned=True)]:
            raise InputError(f"{retired.name} is pinned. Pin another with `judge use` first.")
        removed = opened.judges.prune(retired)
    text = f"Removed {removed:,} labels of {retired.name}."
    report(json, {"judge": retired.name, "removed": removed}, text)
