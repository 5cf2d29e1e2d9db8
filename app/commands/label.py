"""`shelfjudge label`."""

from datetime import timedelta
from typing import Annotated

from typer import Argument, Exit, Option

from ... import labeling
from ...core.options import Reading
from ...labeling.options import DEFAULT_STORE, Cluster, JudgeOptions, without_password
from .options import Catalog, Json, StoreOption, with_groups
from .output import report


@with_groups
def label(
    pairs: Annotated[str, Argument(help="A table of query and product_id: a file, folder or URL.")],
    judging: JudgeOptions,
    cluster: Cluster,
    reading: Reading,
    catalog: Catalog = None,
    out: Annotated[str | None, Option(help="Write the labels; the name sets the format.")] = None,
    store: StoreOption = DEFAULT_STORE,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what it would cost.")] = False,
    json: Json = False,
) -> None:
    """Give each query-product pair a graded relevance label."""
    if dry_run:
        plan = labeling.estimate(
            pairs, catalog=catalog, judge=judging, store=store, reading=reading
        )
        text = (
            f"{plan.pairs:,} pairs: {plan.new:,} new, {plan.reused:,} stored or repeated, "
            f"{plan.failed:,} unusable.\nThe new ones have {plan.tokens:,} tokens "
            f"({plan.distinct_tokens:,} to compute), and will take about "
            f"{timedelta(seconds=round(plan.seconds))}."
        )
        report(json, {**vars(plan), "scored": 0, "scoring_seconds": 0.0}, text)
        return
    done = labeling.label(
        pairs,
        catalog=catalog,
        judge=judging,
        store=store,
        out=out,
        cluster=cluster,
        reading=reading,
    )
    place = out or without_password(store)
    text = (
        f"{done.pairs:,} pairs: {done.scored:,} scored in {done.scoring_seconds:.1f} s, "
        f"{done.reused:,} reused, {done.failed:,} failed. The labels are in {place}."
    )
    if len(done.by_member) > 1:
        shares = (
            f"{rows / max(1, done.pairs):.1%} {name}" for name, rows in done.by_member.items()
        )
        text += f"\nThey come from: {', '.join(shares)}."
    report(json, done.counts, text)
    if done.failed:
        raise Exit(1)
