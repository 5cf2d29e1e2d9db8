"""A picture of a judge's agreement with people."""

import numpy as np
from matplotlib.figure import Figure

from .agreement import Agreement, calibration_bins


def plot_agreement(found: Agreement, chances: np.ndarray, true: np.ndarray) -> Figure:
    """`chances` has each pair's probabilities, and `true` the level that people gave it."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    confusion, calibration = figure.subplots(1, 2)
    counts, names = np.array(found.confusion)[::-1, ::-1], found.grades[::-1]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    confusion.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        color = "white" if shares[row, column] > 0.5 else "black"
        confusion.text(column, row, f"{count:,}", ha="center", va="center", color=color)
    for axis in (confusion.xaxis, confusion.yaxis):
        axis.set_ticks(range(len(names)), names, parse_math=False)
    confusion.set(title="Confusion", xlabel="the judge's grade", ylabel="the judgment")
    sizes, claimed, earned = calibration_bins(chances, true)
    calibration.plot([0, 1], [0, 1], color="0.7", linestyle="dashed")
    calibration.scatter(claimed, earned, 15 + 300 * sizes / sizes.sum(), zorder=2)
    calibration.set(
        title="Calibration; a dot's area is its pairs",
        xlabel="the top grade's probability",
        ylabel="how often it is right",
    )
    return figure
