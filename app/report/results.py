"""The report's sections on rankers and pre-rankers, from the folders that their commands wrote."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from ...core.errors import InputError
from ...core.origins import ORIGIN, Origin
from ...core.records import read_json_object
from ...eval.intervals import Interval
from ...prerank.options import KS
from ...prerank.plots import plot_ablation
from ...ranker.measuring import ENGAGEMENT, RELEVANCE
from ...ranker.plots import plot_front, plot_importance
from .section import Gap, Section


def result_sections(project: Path) -> Iterator[Section | Gap]:
    """Looks in the project's folder, and up to two levels below it."""
    for name, (title, command, describe) in _RESULTS.items():
        found = [path for above in ("", "*/", "*/*/") for path in project.glob(above + name)]
        found = [
            path for path in found if not any(p[0] == "." for p in path.relative_to(project).parts)
        ]
        if not found:
            yield Gap(title, f"`shelfjudge {command} --out FOLDER` makes it.")
        for path in sorted(found):
            try:
                yield describe(path, f"{title} ({path.resolve().parent.name}/)")
            except (KeyError, InputError, pl.exceptions.PolarsError):
                shown = path.relative_to(project)
                yield Gap(title, f"{shown} is not as `shelfjudge {command}` writes it.")


def _ranker(path: Path, title: str) -> Section:
    report = read_json_object(path)["report"]
    tested = report["test"]
    gains = f" Gains: {report['gains']}." if report["gains"] else ""
    return Section(
        title,
        f"Its measures with 95% intervals, and the features that move its scores most.{gains}",
        f"{report['queries'].get('test', 0):,} test queries",
        _origin(report.get("origin"), path),
        [["", *tested["ranker"]], *([name, *_intervals(row)] for name, row in tested.items())],
        plot_importance(report["importance"]),
    )


def _sweep(path: Path, title: str) -> Section:
    table = pl.read_csv(path, infer_schema_length=None)
    titles = [name for name in (RELEVANCE, ENGAGEMENT) if name in table]
    rows = [
        [name, *(f"{value:.3f}" for value in rest)]
        for name, *rest in table["design", *titles].rows()
    ]
    has_front = table["on_front"].any()
    return Section(
        title,
        "No design beats one on the front in both relevance and engagement."
        if has_front
        else "The front needs test queries with both human grades and engagement.",
        f"{len(table) - 1} designs and production, on the test queries",
        _origin_beside(path),
        () if has_front else [["", *titles], *rows],
        plot_front(table) if has_front else None,
    )


def _preranker(path: Path, title: str) -> Section:
    report = read_json_object(path)["report"]
    shown = {
        name: ends for name, ends in report["test"].items() if name.startswith(("ASPH", "PAUC"))
    }
    shown = shown or report["test"]
    return Section(
        title,
        "ASPH@k is the share of purchases that survive a cut to k. PAUC measures the order among "
        "what was shown. Intervals are 95%.",
        f"{report['searches']['test']:,} later searches",
        _origin(report.get("origin"), path),
        [list(shown), _intervals(shown)],
    )


def _ablation(path: Path, title: str) -> Section:
    table = pl.read_csv(path, infer_schema_length=None)
    return Section(
        title,
        "The seesaw: a model that keeps a better set may order the shown products worse.",
        f"{table['variant'].n_unique()} variants, on the later searches",
        _origin_beside(path),
        figure=plot_ablation(table, KS[0]),
    )


def _intervals(measures: dict[str, Any]) -> list[str]:
    return [f"{Interval(**ends):.3f}" for ends in measures.values()]


def _origin(fields: Any, path: Path) -> Origin | None:
    return Origin.parse(fields, path) if fields else None


def _origin_beside(path: Path) -> Origin | None:
    note = path.with_name(ORIGIN)
    return _origin(note.exists() and read_json_object(note), note)


_RESULTS: dict[str, tuple[str, str, Callable[[Path, str], Section]]] = {
    "ranker.json": ("The ranker", "ranker train", _ranker),
    "sweep.csv": ("The trade-off front", "ranker sweep", _sweep),
    "preranker.json": ("The pre-ranker", "prerank train", _preranker),
    "ablation.csv": ("Hit rates and the seesaw", "prerank ablate", _ablation),
}
