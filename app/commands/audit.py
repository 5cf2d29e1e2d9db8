"""`shelfjudge eval audit`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ... import labeling
from ...core.errors import InputError
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, JudgeOptions
from .options import Catalog, Json, JudgesStore, trained_on, with_groups
from .output import report, table

if TYPE_CHECKING:
    from ...eval import Audit


@with_groups
def audit(
    runs: Annotated[list[str], Argument(help="Runs to measure. The first is the baseline.")],
    labels: Annotated[str, Option(help="The judge's labels of the runs' results.")],
    judging: JudgeOptions,
    reading: Reading,
    judgments: Annotated[str | None, Option(help="Human grades of random whole queries.")] = None,
    metric: Annotated[str, Option(help="Such as nDCG@10.")] = "nDCG@10",
    margin: Annotated[float, Option(min=1e-6, max=1, help="The ± that you want to reach.")] = 0.02,
    out: Annotated[str | None, Option(help="Write further random queries for raters.")] = None,
    sample: Annotated[int, Option(min=1, help="How many queries --out gets.")] = 30,
    seed: Annotated[int, Option(help="The same seed draws the same queries.")] = 0,
    stress: Annotated[bool, Option("--stress", help="Also try to mislead the judge.")] = False,
    catalog: Catalog = None,
    store: JudgesStore = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Metrics from the judge's labels, with intervals that a few human judgments keep honest."""
    from ...core.files.writer import check_destination, write_table
    from ...eval.audit import audit_runs, holds_grades

    if not (judgments or out or stress):
        raise InputError("Give --out to draw queries for raters, or --judgments with their grades.")
    if out:
        check_destination(out, labels, judgments, catalog, *runs)
        if holds_grades(out):
            raise InputError(f"{out} holds grades. Draw into another file.")
    found = audit_runs(
        runs,
        labels,
        judgments,
        metric=metric,
        catalog=catalog,
        scale=judging.scale,
        trained_on=trained_on(store),
        reading=reading,
    )
    result, parts = _describe(found, margin)
    if out:
        drawn = found.draw(sample, seed)
        write_table(drawn, out)
        result |= {"out": out, "drawn_pairs": len(drawn)}
        parts.append(f"{len(drawn):,} pairs for raters are in {out}. Fill in their grades.")
    if stress:
        tests = labeling.stress_judge(
            labels, catalog=catalog, judge=judging, store=store, reading=reading
        )
        result["stress"] = {n: vars(t) | {"shift": t.shift._asdict()} for n, t in tests.items()}
        rows = [(name, t.pairs, f"{t.fooled:.0%}", f"{t.shift:+.2f}") for name, t in tests.items()]
        parts.append(table(["", "pairs", "fooled", "change in C"], rows))
    report(json, result, "\n\n".join(parts))


def _describe(found: "Audit", margin: float) -> tuple[dict[str, Any], list[str]]:
    estimates, rows = {}, []
    for number, (name, estimate) in enumerate(found.estimates.items()):
        queries, labelled = estimate.needed(margin)
        pairs = round(queries * found.pairs_a_query)
        estimates[name] = {
            **estimate.interval._asdict(),
            "human_only": estimate.human_only._asdict(),
            "judge_only": estimate.judge_only,
            "queries_needed": queries,
            "judgments_needed": pairs,
            "labelled_queries_needed": labelled,
        }
        spec = "+.3f" if number > len(found.estimates) // 2 else ".3f"
        values = estimate.interval, estimate.human_only, estimate.judge_only
        needed = f"{pairs:,} pairs: {queries:,} queries of {labelled:,} labelled"
        rows.append([name, *(f"{value:{spec}}" for value in values), needed])
    counts = {"queries": found.queries, "judged_queries": found.judged_queries}
    result = {"metric": found.metric, "estimates": estimates, "kendall_tau": found.kendall_tau}
    if not rows:
        return result | counts, []
    lines = [
        f"{found.metric} over {found.queries:,} queries, {found.judged_queries:,} of them judged "
        f"by people; 95% intervals. Gains: {found.scale.describe_gains()}.",
        table(["", "estimate", "people alone", "judge alone", f"to judge for ±{margin:g}"], rows),
    ]
    if found.kendall_tau is not None:
        lines.append(f"Kendall's tau of the judge's and people's order: {found.kendall_tau:.2f}")
    return result | counts, ["\n".join(lines)]
