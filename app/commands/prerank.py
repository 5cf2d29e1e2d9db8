"""`shelfjudge prerank ...`."""

from typing import Annotated

from typer import Argument, Option, Typer

from ... import prerank
from ...core.options import Logging, Reading
from ...labeling.options import DEFAULT_STORE, JudgeOptions, Tuning
from ...prerank.options import KS, Inputs, Objective
from .options import Json, StoreOption, with_groups
from .output import ends_of, report, table, values_of

app = Typer(help="Train, compare, run and export two-tower pre-rankers.", no_args_is_help=True)

Model = Annotated[str, Argument(help="A pre-ranker's folder.")]
NewCatalog = Annotated[str | None, Option(help="Today's products; else those of training.")]


@app.command()
@with_groups
def train(
    out: Annotated[str, Option(help="A new folder for the pre-ranker.")],
    inputs: Inputs,
    objective: Objective,
    tuning: Tuning,
    judging: JudgeOptions,
    logging: Logging,
    reading: Reading,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Train a pre-ranker on what users clicked and bought in any scenario."""
    from ...eval import Interval

    experiment = prerank.Experiment(inputs, judging, logging, store, reading)
    if model := prerank.train_preranker(experiment, out, objective, tuning):
        found = model.manifest.report
        rows = [(name, f"{Interval(**ends):.3f}") for name, ends in found["test"].items()]
        heading = f"The pre-ranker is in {out}. On {found['searches']['test']:,} later searches:"
        report(json, {"out": out, **found}, f"{heading}\n{table(['', '95% intervals'], rows)}")


@app.command()
@with_groups
def ablate(
    inputs: Inputs,
    objective: Objective,
    tuning: Tuning,
    judging: JudgeOptions,
    logging: Logging,
    reading: Reading,
    only: Annotated[list[str] | None, Option(help="A variant to run. Repeat it for more.")] = None,
    k: Annotated[list[int] | None, Option(min=1, help="A depth. Repeat it for more.")] = None,
    seeds: Annotated[int, Option(min=1, help="Average over this many trainings.")] = 1,
    out: Annotated[str | None, Option(help="A folder for the full table and the plots.")] = None,
    store: StoreOption = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Compare ASMOL with a distillation-only baseline, and with each of its parts removed."""
    experiment = prerank.Experiment(inputs, judging, logging, store, reading)
    found = prerank.ablate(
        experiment,
        out,
        only=only or (),
        ks=k or KS,
        seeds=seeds,
        objective=objective,
        tuning=tuning,
    ).measures
    names = list(next(iter(found.values())))
    shown = [name for name in names if name.startswith(("ASPH", "PAUC"))] or names
    rows = [[variant, *(f"{row[name]:.3f}" for name in shown)] for variant, row in found.items()]
    result = {
        "variants": {variant: values_of(row) for variant, row in found.items()},
        "intervals": {variant: ends_of(row) for variant, row in found.items()},
    }
    report(json, result, f"The later period, 95% intervals.\n{table(['', *shown], rows)}")


@app.command()
@with_groups
def select(
    model: Model,
    queries: Annotated[str, Argument(help="Queries; with product_id, their candidates.")],
    out: Annotated[str, Option(help="The run to write.")],
    reading: Reading,
    k: Annotated[int, Option(min=1, help="How many to keep for each query.")] = 1000,
    catalog: NewCatalog = None,
    approximate: Annotated[bool, Option("--approximate", help="Search with FAISS.")] = False,
    json: Json = False,
) -> None:
    """Keep each query's top k, of its candidates or of the whole catalog."""
    run = prerank.PreRanker.load(model).select(
        queries, k, catalog=catalog, approximate=approximate, out=out, reading=reading
    )
    report(json, {"rows": len(run), "out": out}, f"Wrote {len(run):,} rows to {out}.")


@app.command()
def export(
    model: Model,
    out: Annotated[str, Option(help="The folder to write.")],
    catalog: NewCatalog = None,
    json: Json = False,
) -> None:
    """Write the item vectors and an ONNX query tower."""
    loaded = prerank.PreRanker.load(model)
    prerank.export_preranker(loaded.with_catalog(catalog) if catalog else loaded, out)
    report(json, {"out": out}, f"Wrote the item vectors and the query tower to {out}.")
