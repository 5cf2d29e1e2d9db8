"""`shelfjudge eval ...`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from ...core.errors import InputError
from ...core.options import Logging, Reading
from ...labeling.options import DEFAULT_STORE
from .audit import audit
from .options import Json, JudgesStore, ScaleOption, trained_on, with_groups
from .output import ends_of, report, table, values_of

if TYPE_CHECKING:
    from ...eval import Agreement

app = Typer(help="Measure runs and labels against human judgments.", no_args_is_help=True)
app.command()(audit)

JudgmentsOption = Annotated[str, Option(help="The human grades.")]


@app.command()
@with_groups
def run(
    runs: Annotated[list[str], Argument(help="Runs or labels. The first is the baseline.")],
    judgments: JudgmentsOption,
    reading: Reading,
    metric: Annotated[list[str] | None, Option(help="Such as nDCG@10. Repeat it for more.")] = None,
    scale: ScaleOption = None,
    per_query: Annotated[str | None, Option(help="Write each query's values to a file.")] = None,
    store: JudgesStore = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Ranking metrics with 95% intervals, and paired differences between runs."""
    from ...core.files.writer import check_destination, write_table
    from ...eval import evaluate_runs

    if per_query:
        check_destination(per_query, judgments, *runs)
    found = evaluate_runs(
        runs,
        judgments,
        metrics=metric or (),
        scale=scale,
        trained_on=trained_on(store),
        reading=reading,
    )
    if per_query:
        write_table(found.per_query, per_query)
    first = next(iter(found.runs))
    columns = {name: (values, ".4f") for name, values in found.runs.items()}
    columns |= {f"{name} - {first}": (v, "+.4f") for name, v in found.differences.items()}
    rows = [[m, *(f"{v[m]:{spec}}" for v, spec in columns.values())] for m in found.runs[first]]
    result = {
        "runs": {name: values_of(values) for name, values in found.runs.items()},
        "intervals": {name: ends_of(values) for name, values in found.runs.items()},
        "differences": {
            name: {metric: interval._asdict() for metric, interval in values.items()}
            for name, values in found.differences.items()
        },
        "queries": found.queries,
        "left_out": found.left_out,
        "scale": found.scale.name,
        "gains": dict(zip(found.scale.names, found.scale.gains, strict=True)),
    }
    heading = f"{found.queries:,} queries, 95% intervals. Gains: {found.scale.describe_gains()}."
    report(json, result, f"{heading}\n{table(['', *columns], rows)}")


@app.command()
@with_groups
def agreement(
    labels: Annotated[str, Argument(help="A judge's grades.")],
    judgments: JudgmentsOption,
    reading: Reading,
    by: Annotated[str | None, Option(help="Also report for each value of this column.")] = None,
    scale: ScaleOption = None,
    store: JudgesStore = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Accuracy, F1, kappa, calibration and confusion against human grades."""
    from ...eval import evaluate_agreement

    found = evaluate_agreement(
        labels, judgments, by=by, scale=scale, trained_on=trained_on(store), reading=reading
    )
    summary = table(
        [by or "", "pairs", "accuracy", "kappa", "weighted kappa", "macro F1", "calibration error"],
        [
            [name, part.pairs]
            + [f"{x:.3f}" for x in (part.accuracy, part.kappa, part.weighted_kappa, part.macro_f1)]
            + ["" if part.calibration_error is None else f"{part.calibration_error:.3f}"]
            for name, part in [("all", found), *found.groups.items()]
        ],
    )
    confusion = table(
        ["human \\ judge", *found.grades, "F1"],
        [
            [grade, *counts, f"{found.f1[grade]:.3f}" if grade in found.f1 else ""]
            for grade, counts in zip(found.grades, found.confusion, strict=True)
        ],
    )
    text = f"The {found.scale} scale, 95% intervals.\n{summary}\n\n{confusion}"
    report(json, _agreement_json(found), text)


def _agreement_json(found: "Agreement") -> dict[str, Any]:
    intervals = {name: getattr(found, name) for name in ("accuracy", "kappa", "weighted_kappa")}
    groups = {name: _agreement_json(part) for name, part in found.groups.items()}
    return {
        **vars(found),
        **values_of(intervals),
        "intervals": ends_of(intervals),
        "groups": groups,
    }


@app.command()
@with_groups
def interleave(
    a: Annotated[str, Argument(help="One run, such as production's.")],
    b: Annotated[str, Argument(help="The other run.")],
    logging: Logging,
    reading: Reading,
    out: Annotated[str | None, Option(help="Write the interleaved lists to serve.")] = None,
    events: Annotated[str | None, Option(help="Credit the events from serving them.")] = None,
    count: Annotated[Literal["clicks", "carts", "purchases"], Option()] = "carts",
    depth: Annotated[int, Option(min=2, max=1000, help="The length of each list.")] = 20,
    seed: Annotated[int, Option(help="Use the same one to make lists and to credit them.")] = 0,
    json: Json = False,
) -> None:
    """Team-draft interleaving: make the lists with --out, then find the winner with --events."""
    from ...core.events.views import for_users
    from ...core.files.writer import check_destination, write_table
    from ...eval import interleaving

    if out:
        check_destination(out, a, b, events)
        lists = interleaving.interleave(a, b, depth=depth, seed=seed, reading=reading)
        write_table(for_users(lists), out)
        report(json, {"rows": len(lists), "out": out}, f"Wrote {len(lists):,} rows to {out}.")
    elif events:
        found = interleaving.credit_teams(
            a, b, events, count=count, depth=depth, seed=seed, logging=logging, reading=reading
        )
        winner = {"a": a, "b": b}.get(found.winner or "", "neither, so far")
        text = (
            f"{count.capitalize()} over {found.queries:,} queries: {found.credit['a']:,} for {a}, "
            f"{found.credit['b']:,} for {b}.\nThe second's share is {found.share_of_b:.3f}. "
            f"Winner: {winner}."
        )
        report(json, vars(found) | {"share_of_b": found.share_of_b._asdict()}, text)
    else:
        raise InputError("Give --out to make the lists, or --events to credit them.")
