"""The sweep's two pictures."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ..core.files.writer import write_figure
from ..eval.intervals import Interval
from .measuring import ENGAGEMENT, RELEVANCE
from .options import Design
from .targets import regions, sigma


def plot_front(
    measures: dict[str, dict[str, Interval]], front: list[str], pick: str | None, out: Path
) -> None:
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    line = sorted(
        (measures[name][ENGAGEMENT].value, measures[name][RELEVANCE].value) for name in front
    )
    axes.plot(*zip(*line, strict=True), color="black", linewidth=1, label="Pareto front")
    for number, (name, found) in enumerate(measures.items()):
        x, y = found[ENGAGEMENT], found[RELEVANCE]
        across, up = np.array([x[1:], y[1:]], float)  # NaN where there is no interval
        axes.plot(across, [y.value] * 2, [x.value] * 2, up, color="0.9", zorder=0)
        marker, size = ("*", 220) if name == pick else ("osD"[number // 10 % 3], 45)
        axes.scatter(
            x.value,
            y.value,
            size,
            marker=marker,
            label=name + " (picked)" * (name == pick),
            zorder=3,
        )
    axes.set(xlabel="engagement nDCG@10", ylabel="human-judged nDCG@10")
    axes.set_title("Test queries, with 95% intervals")
    figure.legend(loc="outside right upper", frameon=False)
    write_figure(figure, out)


def plot_curves(content: np.ndarray, designs: dict[str, Design], out: Path) -> None:
    figure = Figure(figsize=(3.6 * len(designs), 3.6), layout="constrained")
    grid, (counts, edges) = np.linspace(0, 1, 200), np.histogram(content, 40, (0, 1))
    panels = figure.subplots(1, len(designs), sharey=True, squeeze=False)[0]
    for axes, (name, design) in zip(panels, designs.items(), strict=True):
        axes.stairs(counts / counts.max(), edges, fill=True, color="0.85", label="pairs")
        axes.plot(grid, sigma(grid, design.alpha, design.beta), label="σ(C)")
        if ends := regions(design.alpha, design.beta):
            borders = np.clip([0, *ends, 1], 0, 1)
            axes.vlines(borders[1:3], 0, 1.15, "0.4", "dotted")
            for number, share in enumerate(np.histogram(content, borders)[0] / len(content)):
                middle = borders[number : number + 2].mean()
                axes.text(middle, 1.03, f"R{number + 1}\n{share:.0%}", ha="center", size=8)
        axes.set(title=f"{name}: α {design.alpha:g}, β {design.beta:g}", xlabel="C", ylim=(0, 1.18))
    panels[0].legend(loc="lower right", framealpha=1)
    write_figure(figure, out)
