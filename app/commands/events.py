"""`shelfjudge events ...` and `shelfjudge simulate`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from ...core.options import Logging, Reading
from ...ranker.options import Engaging
from .options import Catalog, Json, ScaleOption, with_groups
from .output import report

if TYPE_CHECKING:
    import polars as pl

    from ...core.events import Log

app = Typer(help="Turn search logs into pairs, runs and engagement.", no_args_is_help=True)

Events = Annotated[str, Argument(help="Search events, UBI logs, or daily counts.")]
Out = Annotated[str, Option(help="The file to write; the name sets the format.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]


def _read(events: str, logging: Logging, reading: Reading, *outs: str | None) -> "Log":
    from ...core.events import read_log
    from ...core.files.reader import Reader
    from ...core.files.writer import check_destination

    for out in filter(None, outs):
        check_destination(out, events)
    with Reader(reading) as reader:
        return read_log(reader, events, logging)


def _write(table: "pl.DataFrame | pl.LazyFrame", out: str) -> int:
    import polars as pl

    from ...core.events.views import for_users
    from ...core.files.writer import write_table

    write_table(for_users(table), out)
    return table.lazy().select(pl.len()).collect().item()


def _report(json: bool, log: "Log", rows: int, out: str) -> None:
    report(
        json, {"rows": rows, "out": out, "events": log.summary}, f"Wrote {rows:,} rows to {out}."
    )


@app.command()
@with_groups
def pairs(
    events: Events,
    out: Out,
    logging: Logging,
    reading: Reading,
    sample: Annotated[
        int | None, Option(min=1, help="This many head, torso and tail queries.")
    ] = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """The query-product pairs that shoppers saw, most shown first."""
    from ...core.events.views import logged_pairs

    log = _read(events, logging, reading, out)
    _report(json, log, _write(logged_pairs(log.daily, sample, seed), out), out)


@app.command()
@with_groups
def run(events: Events, out: Out, logging: Logging, reading: Reading, json: Json = False) -> None:
    """Production's order, as a run."""
    from ...core.events.views import production_run

    log = _read(events, logging, reading, out)
    _report(json, log, _write(production_run(log.daily), out), out)


@app.command()
@with_groups
def engagement(
    events: Events,
    out: Annotated[str, Option(help="The daily counts, which trainers take as --events.")],
    logging: Logging,
    engaging: Engaging,
    reading: Reading,
    scores: Annotated[str | None, Option(help="Also write each pair's E to this file.")] = None,
    json: Json = False,
) -> None:
    """Daily counts that add up, and engagement E corrected for position."""
    from ...ranker.engagement import engagement_table

    log = _read(events, logging, reading, out, scores)
    if scores:
        _write(engagement_table(log.daily, engaging), scores)
    _report(json, log, _write(log.daily, out), out)


@with_groups
def simulate(
    out: Annotated[str, Option(help="The folder to write.")],
    reading: Reading,
    judgments: Annotated[str | None, Option(help="Real grades; else a made-up catalog.")] = None,
    catalog: Catalog = None,
    scale: ScaleOption = None,
    products: Annotated[int, Option(min=100, help="In a made-up catalog.")] = 2000,
    queries: Annotated[int, Option(min=1, help="In a made-up shop.")] = 300,
    list_size: Annotated[int, Option(min=10, help="A made-up query's candidates.")] = 300,
    searches: Annotated[int, Option(min=1, help="About 23 events each.")] = 20_000,
    days: Annotated[int, Option(min=1, max=3650)] = 28,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Write a simulated shop's catalog, judgments, events and candidates."""
    from ...eval import shop

    made = shop.simulate(
        judgments,
        catalog,
        scale=scale,
        products=products,
        queries=queries,
        list_size=list_size,
        searches=searches,
        days=days,
        seed=seed,
        reading=reading,
    )
    made.save(out, judgments, catalog)
    text = f"Wrote {searches:,} simulated searches over {len(made.catalog):,} products to {out}."
    report(json, {"out": out, "searches": searches, "products": len(made.catalog)}, text)
