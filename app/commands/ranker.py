"""`shelfjudge ranker ...`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from ... import ranker
from ...core.options import Logging, Reading
from ...labeling.options import DEFAULT_STORE, JudgeOptions
from ...ranker.options import ALPHAS, BETAS, Designing, Engaging, ExportFormat, Sources
from .options import Catalog, Json, StoreOption, with_groups
from .output import report, table

if TYPE_CHECKING:
    from ...eval import Interval

app = Typer(help="Train, compare, run and export LambdaRank rankers.", no_args_is_help=True)

FEATURES_SHOWN = 8
Model = Annotated[str, Argument(help="A ranker's folder.")]


def _measures(rows: dict[str, dict[str, "Interval"]], gains: str | None) -> str:
    titles = list(next(iter(rows.values())))
    lines = [[name, *(f"{found[title]:.3f}" for title in titles)] for name, found in rows.items()]
    note = f"Gains: {gains}." if gains else "No human judgments were given to measure relevance."
    return f"Test queries, 95% intervals. {note}\n{table(['', *titles], lines)}"


@app.command()
@with_groups
def train(
    out: Annotated[str, Option(help="The folder for the ranker.")],
    sources: Sources,
    designing: Designing,
    engaging: Engaging,
    judging: JudgeOptions,
    logging: Logging,
    reading: Reading,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Train a ranker on σ(C)·E from a catalog and search events."""
    from ...eval import Interval

    study = ranker.Study(sources, judging, engaging, logging, store, reading)
    found = ranker.train_ranker(study, out, designing).manifest.report
    rows = {name: {m: Interval(**v) for m, v in row.items()} for name, row in found["test"].items()}
    top = [(name, f"{size:.3f}") for name, size in found["importance"].items()][:FEATURES_SHOWN]
    queries = ", ".join(f"{count:,} {split}" for split, count in found["queries"].items())
    parts = [
        f"{found['trees']} trees are in {out}. Queries: {queries}.",
        _measures(rows, found["gains"]),
        table(["feature", "mean |SHAP|"], top),
    ]
    report(json, {"out": out, **found}, "\n\n".join(parts))


@app.command()
@with_groups
def rank(
    model: Model,
    pairs: Annotated[str, Argument(help="The candidates: query and product_id.")],
    out: Annotated[str, Option(help="The run to write.")],
    reading: Reading,
    catalog: Catalog = None,
    features: Annotated[str | None, Option(help="Your own features, if it has any.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Score candidates with a ranker."""
    run = ranker.Ranker.load(model).rank(
        pairs, catalog=catalog, features=features, store=store, out=out, reading=reading
    )
    failed = run["score"].null_count()
    text = f"Ranked {len(run) - failed:,} pairs into {out}; {failed:,} failed."
    report(json, {"pairs": len(run), "failed": failed, "out": out}, text)
    if failed:
        raise Exit(1)


@app.command()
@with_groups
def sweep(
    out: Annotated[str, Option(help="The folder for the table, plots and pairs to judge.")],
    sources: Sources,
    engaging: Engaging,
    judging: JudgeOptions,
    logging: Logging,
    reading: Reading,
    alphas: Annotated[list[float] | None, Option("--alpha", help="Repeat it for a grid.")] = None,
    betas: Annotated[list[float] | None, Option("--beta", help="Repeat it for a grid.")] = None,
    engagement_loss: Annotated[float, Option(help="The share of production's to give up.")] = 0.0,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Compare the seven variants and a grid of α and β, on relevance and engagement."""
    found = ranker.sweep(
        ranker.Study(sources, judging, engaging, logging, store, reading),
        out,
        alphas=alphas or ALPHAS,
        betas=betas or BETAS,
        engagement_loss=engagement_loss,
    )
    rows = {name + " *" * (name in found.front): row for name, row in found.measures.items()}
    lines = [
        _measures(rows, found.gains),
        "* is on the Pareto front.",
        f"Pick: {found.pick or 'none'}. {found.reason}",
        f"The table, the plots and {len(found.to_judge):,} pairs to judge are in {out}.",
    ]
    result = {"designs": found.table().to_dicts(), "front": found.front, "pick": found.pick}
    report(
        json, result | {"reason": found.reason, "to_judge": len(found.to_judge)}, "\n".join(lines)
    )


@app.command()
def export(
    model: Model,
    out: Annotated[str, Option(help="The file to write.")],
    format: Annotated[ExportFormat, Option(help="lightgbm is what Vespa loads.")] = "lightgbm",
    json: Json = False,
) -> None:
    """Write a ranker for a search engine, or its training lines for RankLib."""
    ranker.export_ranker(ranker.Ranker.load(model), format, out)
    report(json, {"out": out, "format": format}, f"Wrote {out}.")
