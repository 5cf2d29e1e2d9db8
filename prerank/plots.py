"""The ablation's picture: hit rate over k, and the seesaw against order among exposures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..core.files.writer import write_figure


def plot_ablation(
    results: dict[str, dict[str, np.ndarray]], depths: Sequence[int], k: int, out: Path
) -> None:
    figure = Figure(figsize=(13, 5), layout="constrained")
    curves, seesaw = figure.subplots(1, 2)
    metric = "ASPH" if f"ASPH@{k}" in next(iter(results.values())) else "ASH"
    for number, (name, found) in enumerate(results.items()):
        color, width = (
            colormaps["tab20"](2 * number % 20 + 2 * number // 20),
            1 + 1.5 * (name in ("full", "baseline")),
        )
        rates = [found[f"{metric}@{depth}"].mean() for depth in depths]
        end = rates.index(rates[-1]) + 1
        curves.plot(depths[:end], rates[:end], color=color, linewidth=width, label=name)
        if "PAUC@10" in found:
            seesaw.scatter(
                found["PAUC@10"].mean(), found[f"{metric}@{k}"].mean(), 40 * width, color=color
            )
    curves.set(title="Hit rate in the later period", xscale="log", xlabel="k", ylabel=f"{metric}@k")
    seesaw.set(title="The set against the order", xlabel="PAUC@10", ylabel=f"{metric}@{k}")
    figure.legend(loc="outside right upper", frameon=False)
    write_figure(figure, out)
