"""The model card: how the judge did before and after training, and whether that is a gain."""

import html
from typing import Any

import numpy as np
import polars as pl

from ...eval.agreement import measure_agreement
from ...eval.intervals import Interval, mean_interval
from ...eval.metrics import Metric, per_query
from ..manifest import Manifest
from .examples import Examples

_NAMES = {
    "nDCG": "nDCG",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "kappa": "kappa",
    "weighted_kappa": "weighted kappa",
    "calibration_error": "calibration error",
}


def log_losses(chances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return -(targets * np.log(chances + 1e-12)).sum(axis=1)


def compare(held: Examples, before: np.ndarray | None, after: np.ndarray) -> dict[str, Any]:
    """`before` and `after` are grade probabilities. A bare encoder has no `before`."""
    judgments = f"{'simulated' if held.simulated else 'human'} judgments"
    report: dict[str, Any] = {
        "split": held.frame["split"][0],
        "against": judgments if held.frame["human"][0] else "the teacher's labels",
        "pairs": len(held),
        "queries": held.frame["query_key"].n_unique(),
    }
    report["after"], new = _measure(held, after)
    if before is None:
        return report | {"verdict": "The base had no scores to compare with."}
    report["before"], old = _measure(held, before)
    change = {name: mean_interval(new[name] - old[name]) for name in new}
    report["change"] = {name: interval._asdict() for name, interval in change.items()}
    return report | {"verdict": _verdict(change["nDCG"], change["log_loss"])}


def _measure(held: Examples, chances: np.ndarray) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    scale, targets = held.scale, held.targets
    frame = held.frame.select(
        topic="query_key",
        product_id="_text",
        score=chances @ scale.values,
        gain=targets @ scale.gains,
        level=chances.argmax(axis=1),
        level_human=targets @ np.arange(len(scale.grades)),
        loss=log_losses(chances, targets),
        **{f"p_{name}": chances[:, level] for level, name in enumerate(scale.names)},
    )
    run = frame.select("topic", "product_id", "score")
    ndcg = per_query(run, frame.drop("score"), {Metric.parse("nDCG"): 1})["nDCG"]
    loss = frame.group_by("topic").agg(pl.mean("loss")).sort("topic")["loss"]
    by_query = {"nDCG": ndcg.to_numpy(), "log_loss": loss.to_numpy()}
    agreement = measure_agreement(frame, scale)
    intervals = {
        "nDCG": mean_interval(ndcg.to_numpy(), 0, 1),
        "log_loss": mean_interval(loss.to_numpy(), 0),
    }
    intervals |= {n: getattr(agreement, n) for n in ("accuracy", "kappa", "weighted_kappa")}
    intervals["calibration_error"] = Interval(agreement.calibration_error or 0, None, None)
    return {name: interval._asdict() for name, interval in intervals.items()}, by_query


def _verdict(ndcg: Interval, loss: Interval) -> str:
    if ndcg.low is None or ndcg.high is None or loss.low is None or loss.high is None:
        return "One held-out query can't show whether training helped."
    if ndcg.high < 0 or loss.low > 0 or (ndcg.value <= 0 and loss.value >= 0):
        return "Training did not help: the base model does as well or better."
    if ndcg.low > 0 or loss.high < 0:
        gains = ["nDCG"] * (ndcg.low > 0) + ["log loss"] * (loss.high < 0)
        return f"Training helped: the gain in {' and '.join(gains)} is beyond chance."
    return "Training did not clearly help: the changes are within chance. Judge more queries."


def render(manifest: Manifest) -> str:
    report = manifest.report or {}
    columns = [name for name in ("before", "after", "change") if name in report]

    def cell(column: str, name: str) -> str:
        interval = report[column].get(name)
        return (
            f"{Interval(**interval):{'+.3f' if column == 'change' else '.3f'}}" if interval else ""
        )

    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    rows += [[title, *(cell(column, name) for column in columns)] for name, title in _NAMES.items()]
    notes = [
        f"Measured against {report['against']} on {report['pairs']:,} pairs of "
        f"{report['queries']:,} {report['split']} queries, with 95% intervals. "
        f"Gains: {manifest.scale.describe_gains()}. Both models are calibrated.",
    ]
    if report["split"] == "validation":
        notes.append(
            "These queries also chose the checkpoint and the calibration, so new queries will "
            "score a little worse."
        )
    if int8 := report.get("int8"):
        notes.append(
            f"The int8 model's rank correlation with float32 is {int8['rank_correlation']:.4f}, so "
            + ("CPUs use it." if int8["kept"] else "it was not kept.")
        )
    cut = f" cut to {report['layers']} layers" if report.get("layers") else ""
    paragraphs = [
        f"# A relevance judge on the {manifest.scale.name} scale",
        f"{manifest.base}{cut}, trained on {report['training_pairs']:,} pairs. It reads "
        f"{', '.join(manifest.fields)}.",
        report["verdict"],
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        *notes,
    ]
    return html.escape("\n\n".join(paragraphs), quote=False) + "\n"
