"""The ablation's picture: hit rate over k, and the seesaw against order among exposures."""

import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure


def plot_ablation(table: pl.DataFrame, k: int) -> Figure:
    """From `Ablation.table`. The seesaw is at depth `k`."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    curves, seesaw = figure.subplots(1, 2)
    metric = "ASPH" if f"ASPH@{k}" in table["metric"] else "ASH"
    for number, rows in enumerate(table.partition_by("variant")):
        name, found = rows["variant"][0], dict(rows.select("metric", "value").rows())
        color = colormaps["tab20"](2 * number % 20 + 2 * number // 20)
        width = 2.5 if name in ("full", "baseline") else 1
        depths = sorted(int(m.partition("@")[2]) for m in found if m.startswith(f"{metric}@"))
        rates = [found[f"{metric}@{depth}"] for depth in depths]
        end = rates.index(rates[-1]) + 1
        curves.plot(depths[:end], rates[:end], color=color, linewidth=width, label=name)
        if "PAUC@10" in found:
            seesaw.scatter(found["PAUC@10"], found[f"{metric}@{k}"], 40 * width, color=color)
    curves.set(title="Hit rate in the later period", xscale="log", xlabel="k", ylabel=f"{metric}@k")
    seesaw.set(title="The set against the order", xlabel="PAUC@10", ylabel=f"{metric}@{k}")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
