"""Pictures of the ranker's labels, its features, and a sweep."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from .measuring import ENGAGEMENT, RELEVANCE
from .options import Design
from .targets import regions, sigma

FEATURES_SHOWN = 15


def plot_front(table: pl.DataFrame) -> Figure:
    """From `Sweep.table`."""
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    front = table.filter("on_front").sort(ENGAGEMENT)
    axes.plot(front[ENGAGEMENT], front[RELEVANCE], color="black", linewidth=1, label="Pareto front")
    for number, row in enumerate(table.rows(named=True)):
        x, y, picked = row[ENGAGEMENT], row[RELEVANCE], row["picked"]
        ends = [
            [row[f"{title} {end}"] for end in ("low", "high")] for title in (ENGAGEMENT, RELEVANCE)
        ]
        across, up = np.array(ends, float)  # NaN where there is no interval
        axes.plot(across, [y] * 2, [x] * 2, up, color="0.9", zorder=0)
        marker, size = ("*", 220) if picked else ("osD"[number // 10 % 3], 45)
        name = row["design"] + " (picked)" * picked
        axes.scatter(x, y, size, marker=marker, label=name, zorder=3)
    axes.set(xlabel="engagement nDCG@10", ylabel="relevance: nDCG@10 on the judgments")
    axes.set_title("Test queries, with 95% intervals")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def plot_curves(content: np.ndarray, designs: dict[str, Design]) -> Figure:
    figure = Figure(figsize=(3.6 * len(designs), 3.6), layout="constrained")
    grid, (counts, edges) = np.linspace(0, 1, 200), np.histogram(content, 40, (0, 1))
    panels = figure.subplots(1, len(designs), sharey=True, squeeze=False)[0]
    for axes, (name, design) in zip(panels, designs.items(), strict=True):
        axes.stairs(counts / counts.max(), edges, fill=True, color="0.8", label="pairs")
        axes.plot(grid, sigma(grid, design.alpha, design.beta), label="σ(C)")
        if ends := regions(design.alpha, design.beta):
            borders = np.clip([0, *ends, 1], 0, 1)
            axes.vlines(borders[1:3], 0, 1.15, "0.4", "dotted")
            for number, share in enumerate(np.histogram(content, borders)[0] / len(content)):
                middle = borders[number : number + 2].mean()
                axes.text(middle, 1.03, f"R{number + 1}\n{share:.0%}", ha="center", size=8)
        axes.set(title=f"{name}: α {design.alpha:g}, β {design.beta:g}", xlabel="C", ylim=(0, 1.18))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def plot_importance(importance: dict[str, float]) -> Figure:
    """The most important comes first."""
    names, sizes = list(importance)[:FEATURES_SHOWN], list(importance.values())[:FEATURES_SHOWN]
    figure = Figure(figsize=(9, 1 + 0.25 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(names)), sizes)
    axes.set_yticks(range(len(names)), [name[:40] for name in names], parse_math=False)
    axes.set(xlabel="mean |SHAP|")
    axes.invert_yaxis()
    return figure
