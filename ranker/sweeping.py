"""Train many designs on the same features, and show what each costs and gains."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ..core.errors import InputError
from ..core.events.daily import PAIR
from ..core.events.views import for_users
from ..core.files.writer import check_destination, write_figure, write_table
from ..core.origins import Origin
from ..core.progress import progress_bar
from ..eval.intervals import Interval
from .boosting import FEWEST_GRADES, fit
from .lists import Study, build_lists
from .measuring import DEPTH, ENGAGEMENT, JUDGED, RELEVANCE, measure, summarise, tested_run
from .options import ALPHAS, BETAS, VARIANTS, Design, Designing

log = logging.getLogger(__name__)

PRODUCTION, ENGAGEMENT_ONLY = "production", "engagement only"
# With less than this, a ranker that finds good unjudged products would look the worse for it.
LEAST_JUDGED, FEWEST_JUDGED_QUERIES = 0.7, 10


@dataclass(frozen=True)
class Sweep:
    designs: dict[str, Design]
    per_query: dict[str, dict[str, np.ndarray]]  # by design, and production; then by measure
    front: list[str]  # no other design is as good on both relevance and engagement
    pick: str | None
    reason: str
    to_judge: pl.DataFrame  # the test queries' unjudged pairs that some design puts in its top 10
    content: np.ndarray  # C of every pair
    gains: str | None

    @property
    def measures(self) -> dict[str, dict[str, Interval]]:
        return {name: summarise(values) for name, values in self.per_query.items()}

    def table(self) -> pl.DataFrame:
        rows = []
        for name, measures in self.measures.items():
            design = self.designs.get(name)
            row = {
                "design": name,
                "alpha": design and float(design.alpha),
                "beta": design and design.beta,
            }
            for title, found in measures.items():
                row |= {title: found.value, f"{title} low": found.low, f"{title} high": found.high}
            rows.append(row | {"on_front": name in self.front, "picked": name == self.pick})
        return pl.DataFrame(rows)


def sweep(
    study: Study,
    out: str | Path | None = None,
    *,
    alphas: Sequence[float] = ALPHAS,
    betas: Sequence[float] = BETAS,
    engagement_loss: float = 0.0,
) -> Sweep:
    """`engagement_loss` is the share of production's engagement that the pick may give up."""
    if not 0 <= engagement_loss <= 1:
        raise InputError("--engagement-loss is a share from 0 to 1, such as 0.02.")
    if out is not None:
        check_destination(Path(out) / "sweep.csv")
    designs = {**VARIANTS, ENGAGEMENT_ONLY: Designing(content="none", alpha=0).design()}
    for alpha in alphas:
        for beta in betas:
            if (design := Designing(alpha=alpha, beta=beta).design()) not in designs.values():
                designs[f"alpha {alpha:g}, beta {beta:g}"] = design
    lists = build_lists(study, list(designs.values()))
    if len(lists.human.filter(pl.col("split") != "test")) < FEWEST_GRADES:
        log.warning("Without human grades on training queries, baseline and X are left out.")
        designs = {name: design for name, design in designs.items() if design.content != "trees"}
    runs = {PRODUCTION: tested_run(lists, None)}
    with progress_bar(len(designs), "rankers") as bar:
        for name, design in designs.items():
            runs[name] = tested_run(lists, fit(lists, design)[0])
            bar.update()
    per_query = {name: measure(lists, run) for name, run in runs.items()}
    best = pl.col("score").rank("min", descending=True).over("topic") <= DEPTH
    tops = pl.concat(run.filter(best) for run in runs.values())
    to_judge = tops.filter(pl.col("value").is_null()).select(PAIR).unique().sort(PAIR)
    found = Sweep(
        designs,
        per_query,
        *choose(per_query, engagement_loss),
        to_judge=for_users(to_judge).collect(),
        content=lists.rows["content"].drop_nulls().to_numpy(),
        gains=lists.scale.describe_gains() if lists.scale else None,
    )
    if out is not None:
        _save(found, Path(out))
        Origin.of(study.sources.events).write(Path(out))
    return found


def choose(
    per_query: dict[str, dict[str, np.ndarray]], loss: float
) -> tuple[list[str], str | None, str]:
    """The Pareto front, the pick, and why."""
    production = per_query[PRODUCTION]
    queries = len(production.get(RELEVANCE, ()))
    if not queries or ENGAGEMENT not in production:
        return [], None, "The test queries need both human grades and engagement."
    means = {
        name: {title: float(values.mean()) for title, values in measures.items()}
        for name, measures in per_query.items()
        if name != PRODUCTION
    }
    points = {
        name: np.array([found[RELEVANCE], found[ENGAGEMENT]]) for name, found in means.items()
    }
    front = [
        name
        for name, point in points.items()
        if not any((other >= point).all() and (other > point).any() for other in points.values())
    ]
    judged = min(found[JUDGED] for found in means.values())
    if queries < FEWEST_JUDGED_QUERIES or judged < LEAST_JUDGED:
        return front, None, (
            f"Too little is judged: {queries} test queries, and {judged:.0%} of some design's top "
            f"10. A pick needs {FEWEST_JUDGED_QUERIES} and {LEAST_JUDGED:.0%}."
        )  # fmt: skip
    least = (1 - loss) * production[ENGAGEMENT].mean()
    allowed = [name for name in front if means[name][ENGAGEMENT] >= least]
    if not allowed:
        return front, None, f"Every design loses more than {loss:.1%} of production's engagement."
    pick = max(allowed, key=lambda name: means[name][RELEVANCE])
    return front, pick, f"The best relevance within {loss:.1%} of production's engagement."


def _save(found: Sweep, out: Path) -> None:
    from .plots import plot_curves, plot_front

    table = found.table()
    write_table(table, out / "sweep.csv")
    # No column for grades: the next sweep replaces this file, so raters work on a copy.
    write_table(found.to_judge, out / "to_judge.csv")
    curves = {
        name: found.designs[name] for name in ("sigma-l", "sigma-c", "sigma-r", found.pick) if name
    }
    curves = {name: design for name, design in curves.items() if design.alpha}
    write_figure(plot_curves(found.content, curves), out / "curves.png")
    if found.front:
        write_figure(plot_front(table), out / "front.png")
    else:
        (out / "front.png").unlink(missing_ok=True)
